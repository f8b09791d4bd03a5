//! Rewrites what an upgraded store still holds in format 1, whose checksums leave out a key's name and an event's
//! acknowledgement. Each step is one commit that also records how far it got.

use pointsman_registry::Registry;

use super::Store;
use crate::backend::Write;
use crate::entries::Entries;
use crate::error::Result;
use crate::examine::{RowVerdict, examine};
use crate::head::Head;
use crate::journal::FOLD_BYTES;
use crate::meta::FORMAT;
use crate::row::Row;
use crate::row_id::{self, BUCKET_MS, RowId};

/// A step takes about as long as a compaction pass.
const STEP_ROWS: i64 = 2_000;

#[derive(Clone, Copy)]
pub(super) struct Resealing {
    /// Later buckets hold only new rows, and may grow faster than the steps advance.
    last_bucket: u64,
}

impl Resealing {
    pub fn of(head: &Head, newest_ms: u64) -> Option<Self> {
        (head.entries.unsealed_from.is_some() && head.format <= FORMAT)
            .then_some(Self { last_bucket: newest_ms / BUCKET_MS })
    }
}

impl Store {
    /// Takes one step of rewriting an upgraded store in today's format, and says whether there was one to take.
    /// `registry` must be as committed.
    ///
    /// # Errors
    /// If the step did not commit, or that is not known.
    pub async fn reseal(&mut self, registry: &Registry) -> Result<bool> {
        let Some((resealing, from)) = self.resealing.zip(self.entries.unsealed_from) else {
            return Ok(false);
        };
        if self.journal.has_format_1() {
            self.fold(registry, FOLD_BYTES).await?;
        } else {
            self.reseal_rows(from, resealing.last_bucket).await?;
        }
        Ok(true)
    }

    async fn reseal_rows(&mut self, from: RowId, last_bucket: u64) -> Result<()> {
        let found = self.backend.rows(from, STEP_ROWS).await?;
        let next = found.get(STEP_ROWS as usize - 1).map(|last| last.row_id.max(from).saturating_add(1));
        let unsealed_from =
            next.filter(|&next| row_id::split(next).is_none_or(|(bucket, _)| bucket <= last_bucket));
        // A damaged row stays as it is, so that it is still seen to be damaged.
        let resealed = |old: &Row| match examine(old) {
            RowVerdict::Sound(record) => {
                Some(Row::new(old.row_id, &record)).filter(|new| new.record != old.record)
            }
            _ => None,
        };
        let rows = found.iter().filter_map(resealed).collect();
        let write = Write { writer_row: self.writer_row, rows, replaces_rows: true, ..Write::default() };
        self.write_entries(write, Entries { unsealed_from, ..self.entries.clone() }).await?;
        if unsealed_from.is_none() {
            tracing::info!("every key and event of the upgraded store now has a full checksum");
        }
        Ok(())
    }
}
