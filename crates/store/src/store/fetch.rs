//! Reads decisions' histories, and notes the rows among them that are damaged.

use hashbrown::HashSet;
use pointsman_registry::Record;

use super::Store;
use crate::StoreError;
use crate::error::Result;
use crate::row_id::RowId;

/// A fetch takes no further ids once it has this many rows.
const FETCH_ROWS: usize = 4096;
/// Ids are looked up this many at a time, so their rows can take a fetch past `FETCH_ROWS`.
const FETCH_STEP: usize = 16;

impl Store {
    /// Fetches the history of a prefix of `ids`: as many as a bounded number of records allows, and at least
    /// one. Returns their sound records, once each and perhaps with a few others, and the length of the
    /// prefix. Their unreadable records are noted in [`damage`](Self::damage).
    ///
    /// # Errors
    /// If the database cannot be read.
    pub async fn fetch(&mut self, ids: &[&str]) -> Result<(Vec<Record>, usize)> {
        let (mut wanted, mut covered) = (Vec::new(), 0);
        while covered < ids.len() && wanted.len() < FETCH_ROWS {
            let step = &ids[covered..ids.len().min(covered + FETCH_STEP)];
            wanted.extend(self.index.candidates(step));
            covered += step.len();
        }
        let wanted = self.live_once_each(wanted);
        let (mut records, mut unreadable) = self.read_sound(&wanted).await?;
        if unreadable.iter().any(|&row| !self.damage.has_row(row)) {
            // Refusing an event as damaged is permanent, so read the rows once more. The empty commit first
            // rules out a failed disk, and another writer having compacted them.
            self.probe().await?;
            let (more, still_unreadable) = self.read_sound(&unreadable).await?;
            records.extend(more);
            unreadable = still_unreadable;
        }
        if !unreadable.is_empty() {
            for &id in &ids[..covered] {
                for row in self.index.candidates(&[id]) {
                    if unreadable.binary_search(&row).is_ok() {
                        self.damage.note_unreadable(row, id, self.timeline.time_of(row));
                    }
                }
            }
        }
        Ok((records, covered))
    }

    pub(super) fn live_once_each(&self, mut rows: Vec<RowId>) -> Vec<RowId> {
        rows.retain(|&row| self.timeline.is_live(row));
        rows.sort_unstable();
        rows.dedup();
        rows
    }

    /// The sound records of these rows, and the rows that could not be read, in order. It finds those by
    /// bisection.
    pub(super) async fn read_sound(&mut self, rows: &[RowId]) -> Result<(Vec<Record>, Vec<RowId>)> {
        let (mut records, mut unreadable, mut parts) = (Vec::new(), Vec::new(), vec![rows]);
        while let Some(part) = parts.pop().filter(|part| !part.is_empty()) {
            let found = match self.backend.fetch(part).await {
                Err(StoreError::Damaged(_)) => Vec::new(),
                found => found?,
            };
            if self.are_records_of(part, &found) {
                records.extend(found);
            } else if let [row] = part {
                unreadable.push(*row);
            } else {
                let (earlier, later) = part.split_at(part.len() / 2);
                parts.extend([later, earlier]);
            }
        }
        Ok((records, unreadable))
    }

    /// Whether the records are those that the index expects. A row that was overwritten with another
    /// decision's passes its checksum, but fails this.
    fn are_records_of(&self, rows: &[RowId], records: &[Record]) -> bool {
        let ids: HashSet<_> = records.iter().map(|record| &*record.event.id).collect();
        let indexed: HashSet<_> = self.index.candidates(&Vec::from_iter(ids)).into_iter().collect();
        records.len() == rows.len() && rows.iter().all(|row| indexed.contains(row))
    }
}
