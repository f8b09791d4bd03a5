//! The one row of table `writer`, which every commit replaces, and which says what the other tables must hold.

use crate::journal::Checksums;
use crate::seal;

const SEAL_NAME: &str = "writer";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct WriterRow {
    /// Chosen at random by each learner when it opens the store.
    pub token: i64,
    pub commits: i64,
    pub sequence: i64,
    pub ts1_events: i64,
    pub ts2_events: i64,
    pub last_arm_id: i64,
}

/// The unary `+` makes each column an expression, which has no declared type. sqlx panics on a declared type
/// that damage has left as invalid UTF-8.
pub(crate) const SELECT_WRITER_ROW: &str =
    "SELECT +token, +commits, +sequence, +ts1_events, +ts2_events, +last_arm_id FROM writer";

pub(crate) type WriterRowColumns = (i64, i64, i64, i64, i64, i64);

impl From<WriterRowColumns> for WriterRow {
    fn from((token, commits, sequence, ts1_events, ts2_events, last_arm_id): WriterRowColumns) -> Self {
        Self { token, commits, sequence, ts1_events, ts2_events, last_arm_id }
    }
}

/// Totals over the other tables. They reveal a row that is lost, extra or out of date, which the row's own
/// checksum cannot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Inventory {
    pub states: Checksums,
    /// See [`Entries::checksum`](crate::entries::Entries::checksum).
    pub entries_checksum: u32,
    /// The latest decision time ever stored, and so the latest that a lost event can have had.
    pub newest_ms: u64,
}

impl WriterRow {
    /// The value of column `seal`: the counters and the inventory. It leaves out the token and the commit
    /// count, which serve only to exclude other writers.
    pub fn seal(self, inventory: Inventory) -> String {
        let Self { sequence, ts1_events, ts2_events, last_arm_id, .. } = self;
        let Inventory {
            states: Checksums { keys, keys_checksum, journal_checksum },
            entries_checksum,
            newest_ms,
        } = inventory;
        let values = format!(
            "[{sequence},{ts1_events},{ts2_events},{last_arm_id},[{keys},{keys_checksum},{journal_checksum}],{entries_checksum},{newest_ms}]"
        );
        seal::of(SEAL_NAME, &values)
    }

    /// The writer's row with the counters that were sealed, and the inventory; `None` if the seal is broken.
    pub fn as_sealed(self, sealed: &str) -> Option<(Self, Inventory)> {
        let (
            sequence,
            ts1_events,
            ts2_events,
            last_arm_id,
            (keys, keys_checksum, journal_checksum),
            entries_checksum,
            newest_ms,
        ) = serde_json::from_str(seal::open(SEAL_NAME, sealed)?).ok()?;
        Some((
            Self { sequence, ts1_events, ts2_events, last_arm_id, ..self },
            Inventory {
                states: Checksums { keys, keys_checksum, journal_checksum },
                entries_checksum,
                newest_ms,
            },
        ))
    }
}
