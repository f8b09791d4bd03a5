//! An in-memory index from an event's id to the rows that may hold it, so that a new decision needs no read.
//!
//! ```text
//! an id's hash   63                40 39     32 31                 0
//!               ┌────────────────────┬─────────┬────────────────────┐
//!               │ picks a shard (24) │ unused  │ tag (32)           │
//!               └────────────────────┴─────────┴────────────────────┘
//!               ┌──────────────┬─────────────────────────┐
//! an entry      │ tag, 4 bytes │ row id, 8 bytes         │
//!               └──────────────┴─────────────────────────┘
//! ```
//!
//! Every stored row has an entry in the shard that its id picks.

use std::hash::{BuildHasher, Hasher, RandomState};

use hashbrown::HashTable;

use crate::row_id::RowId;

/// Small tables, so that growing or sweeping one never stalls a commit.
const SHARDS: usize = 512;

/// How many entries are swept for each row deleted; about one entry in this many is dead at any time.
const SWEEP_RATIO: u64 = 6;

/// A hit is only a candidate: the fingerprint is short, and entries outlive their rows until swept.
#[derive(Debug, Default)]
pub(crate) struct Index {
    /// Randomly keyed, so that a sender cannot choose ids that collide.
    hasher: RandomState,
    shards: Vec<HashTable<Entry>>,
    next_to_sweep: usize,
    /// Entries still to be swept for rows already deleted.
    sweep_debt: u64,
}

#[derive(Clone, Copy, Debug)]
#[repr(Rust, packed(4))]
struct Entry {
    tag: u32,
    row: RowId,
}

impl Index {
    pub fn with_capacity(rows: usize) -> Self {
        Self {
            hasher: RandomState::new(),
            shards: (0..SHARDS).map(|_| HashTable::with_capacity(rows * 3 / 4 / SHARDS)).collect(),
            next_to_sweep: 0,
            sweep_debt: 0,
        }
    }

    pub fn insert<'a>(&mut self, rows: impl Iterator<Item = (&'a str, RowId)>) {
        // Hashing first leaves a loop short enough for the processor to wait on several cache misses at once.
        let entries: Vec<_> = rows.map(|(id, row)| (self.fingerprint(id), row)).collect();
        for ((shard, tag), row) in entries {
            self.shards[shard].insert_unique(spread(tag), Entry { tag, row }, |entry| spread(entry.tag));
        }
    }

    /// Takes back what a failed commit inserted.
    pub fn remove<'a>(&mut self, rows: impl Iterator<Item = (&'a str, RowId)>) {
        for (id, row) in rows {
            let (shard, tag) = self.fingerprint(id);
            if let Ok(entry) =
                self.shards[shard].find_entry(spread(tag), |entry| (entry.tag, entry.row) == (tag, row))
            {
                entry.remove();
            }
        }
    }

    pub fn candidates(&self, ids: &[&str]) -> Vec<RowId> {
        let fingerprints: Vec<_> = ids.iter().map(|id| self.fingerprint(id)).collect();
        let matches = |(shard, tag): (usize, u32)| {
            self.shards[shard].iter_hash(spread(tag)).filter(move |entry| entry.tag == tag)
        };
        fingerprints.into_iter().flat_map(matches).map(|entry| entry.row).collect()
    }

    /// Drops dead entries, with work in proportion to the rows just `deleted`.
    pub fn sweep(&mut self, deleted: u64, is_live: impl Fn(RowId) -> bool) {
        self.sweep_debt += deleted * SWEEP_RATIO;
        for _ in 0..SHARDS {
            let shard = &mut self.shards[self.next_to_sweep];
            let Some(debt) = self.sweep_debt.checked_sub(shard.len() as u64) else { return };
            self.sweep_debt = debt;
            shard.retain(|entry| is_live(entry.row));
            shard.shrink_to(shard.len() * 2, |entry| spread(entry.tag));
            self.next_to_sweep = (self.next_to_sweep + 1) % SHARDS;
        }
        self.sweep_debt = 0;
    }

    fn fingerprint(&self, id: &str) -> (usize, u32) {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(id.as_bytes());
        let hash = hasher.finish();
        // Skewed on purpose, so that the fullest shard fills twice as fast as the emptiest. The shards then
        // double in size one by one, and memory grows smoothly with the number of events.
        let even = hash >> 40;
        let bent = even + ((even * ((1 << 24) - even) / 3) >> 24);
        (((bent * SHARDS as u64) >> 24) as usize, hash as u32)
    }
}

/// Repeats the tag in both halves, since hashbrown uses both the high and the low bits of a hash.
fn spread(tag: u32) -> u64 {
    u64::from(tag) << 32 | u64::from(tag)
}
