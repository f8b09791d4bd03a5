//! The one row of table `writer`, which every commit replaces, and which says what the other tables must hold.

use hashbrown::HashMap;
use pointsman_protocol::Name;

use crate::backend::Write;
use crate::seal;

const SEAL_NAME: &str = "writer";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tally {
    /// Chosen at random by each learner when it opens the store.
    pub token: i64,
    pub commits: i64,
    pub sequence: i64,
    pub ts1_events: i64,
    pub ts2_events: i64,
    pub last_arm_id: i64,
}

/// Expressions have no declared type. sqlx panics at one that damage has left as something other than UTF-8.
pub(crate) const SELECT_TALLY: &str =
    "SELECT +token, +commits, +sequence, +ts1_events, +ts2_events, +last_arm_id FROM writer";

pub(crate) type TallyColumns = (i64, i64, i64, i64, i64, i64);

impl From<TallyColumns> for Tally {
    fn from((token, commits, sequence, ts1_events, ts2_events, last_arm_id): TallyColumns) -> Self {
        Self { token, commits, sequence, ts1_events, ts2_events, last_arm_id }
    }
}

/// What shows a row that is lost, extra or out of date, which its own checksum cannot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Inventory {
    pub keys: u64,
    /// The sum of [`KeyChecksums`].
    pub keys_checksum: u32,
    /// See [`Entries::checksum`](crate::entries::Entries::checksum).
    pub entries_checksum: u32,
    /// The latest decision time ever stored, and so the latest that a lost event can have had.
    pub newest_ms: u64,
}

impl Tally {
    /// Column `seal`: the counters and the inventory. The token and the commit count only fence writers.
    pub fn seal(self, inventory: Inventory) -> String {
        let Self { sequence, ts1_events, ts2_events, last_arm_id, .. } = self;
        let Inventory { keys, keys_checksum, entries_checksum, newest_ms } = inventory;
        let values = format!(
            "[{sequence},{ts1_events},{ts2_events},{last_arm_id},{keys},{keys_checksum},{entries_checksum},{newest_ms}]"
        );
        seal::of(SEAL_NAME, &values)
    }

    /// The tally with the counters that were sealed, and the inventory; `None` if the seal is broken.
    pub fn as_sealed(self, sealed: &str) -> Option<(Self, Inventory)> {
        let (sequence, ts1_events, ts2_events, last_arm_id, keys, keys_checksum, entries_checksum, newest_ms) =
            serde_json::from_str(seal::open(SEAL_NAME, sealed)?).ok()?;
        Some((
            Self { sequence, ts1_events, ts2_events, last_arm_id, ..self },
            Inventory { keys, keys_checksum, entries_checksum, newest_ms },
        ))
    }
}

/// A checksum of each stored key's name and state.
#[derive(Debug, Default)]
pub(crate) struct KeyChecksums(HashMap<Name, u32>);

/// Keys with their new checksums; `None` for one that is deleted.
pub(crate) type KeyChanges<'a> = Vec<(&'a str, Option<u32>)>;

impl KeyChecksums {
    pub fn of(keys: &[(String, Vec<u8>)]) -> Self {
        Self(keys.iter().map(|(name, state)| (name.into(), seal::checksum(name, state))).collect())
    }

    pub fn count(&self) -> u64 {
        self.0.len() as u64
    }

    pub fn sum(&self) -> u32 {
        self.0.values().copied().fold(0, u32::wrapping_add)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Brings `inventory` to what it will be after `write`. [`adopt`](Self::adopt) the result once that commits.
    pub fn account_for<'a>(&self, write: &Write<'a>, inventory: &mut Inventory) -> KeyChanges<'a> {
        let set = write.keys.iter().map(|(name, state)| (*name, Some(seal::checksum(name, state))));
        let changes: Vec<_> = set.chain(write.deleted_keys.iter().map(|&name| (name, None))).collect();
        for &(name, new) in &changes {
            let old = self.0.get(name).copied();
            inventory.keys = inventory.keys + u64::from(new.is_some()) - u64::from(old.is_some());
            inventory.keys_checksum =
                inventory.keys_checksum.wrapping_add(new.unwrap_or(0)).wrapping_sub(old.unwrap_or(0));
        }
        changes
    }

    pub fn adopt(&mut self, changes: KeyChanges) {
        for (name, checksum) in changes {
            match checksum {
                Some(checksum) => _ = self.0.insert(name.into(), checksum),
                None => _ = self.0.remove(name),
            }
        }
    }
}
