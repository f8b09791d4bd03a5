//! The decision time of every stored ts2 row, in two bytes each, so that passes are planned without a read.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::row_id::{self, BUCKET_MS, RowId};

/// In place of the offset of a row that is gone.
pub(crate) const DELETED: u16 = u16::MAX;

#[derive(Debug, Default)]
pub(crate) struct Timeline {
    /// By number. A bucket is removed with its last row.
    pub buckets: BTreeMap<u64, Bucket>,
    len: u64,
}

#[derive(Debug)]
pub(crate) struct Bucket {
    /// Each row's milliseconds into the bucket, by its counter.
    pub offsets: Vec<u16>,
    pub len: u64,
    pub oldest: u16,
    pub newest: u16,
}

impl Timeline {
    pub fn len(&self) -> u64 {
        self.len
    }

    /// The counter for the next row of a bucket.
    pub fn next_counter(&self, bucket: u64) -> usize {
        self.buckets.get(&bucket).map_or(0, |bucket| bucket.offsets.len())
    }

    /// Records a ts2 row's time. A ts1 row is ignored.
    pub fn insert(&mut self, row: RowId, offset: u16) {
        let Some((bucket, counter)) = row_id::split(row) else { return };
        let empty = || Bucket { offsets: Vec::new(), len: 0, oldest: offset, newest: offset };
        let bucket = self.buckets.entry(bucket).or_insert_with(empty);
        if counter >= bucket.offsets.len() {
            bucket.offsets.resize(counter + 1, DELETED);
        }
        bucket.offsets[counter] = offset;
        bucket.len += 1;
        bucket.oldest = bucket.oldest.min(offset);
        bucket.newest = bucket.newest.max(offset);
        self.len += 1;
    }

    /// ts1 rows, which are never deleted, count as live.
    pub fn is_live(&self, row: RowId) -> bool {
        row_id::split(row).is_none() || self.time_of(row).is_some()
    }

    /// The decision time of a ts2 row that is stored.
    pub fn time_of(&self, row: RowId) -> Option<u64> {
        let (bucket, counter) = row_id::split(row)?;
        let offset = *self.buckets.get(&bucket)?.offsets.get(counter)?;
        (offset != DELETED).then(|| bucket * BUCKET_MS + u64::from(offset))
    }

    /// The last `count` stored rows of a bucket with a counter below `end`, in order. `end` moves to the first of them.
    pub fn last_rows(&self, bucket: u64, end: &mut usize, count: usize) -> Vec<RowId> {
        let offsets = &self.buckets[&bucket].offsets;
        let live = (0..offsets.len().min(*end)).rev().filter(|&counter| offsets[counter] != DELETED);
        let counters = Vec::from_iter(live.take(count));
        *end = counters.last().copied().unwrap_or(0);
        counters.into_iter().rev().filter_map(|counter| row_id::ts2_row_id(bucket, counter)).collect()
    }

    pub fn newest(&self) -> Option<u64> {
        self.buckets.last_key_value().map(|(number, bucket)| number * BUCKET_MS + u64::from(bucket.newest))
    }

    /// The oldest time at or after `from_ms`.
    pub fn oldest_from(&self, from_ms: u64) -> Option<u64> {
        self.buckets.range(from_ms / BUCKET_MS..).find_map(|(&number, bucket)| {
            Some(number * BUCKET_MS + u64::from(bucket.oldest_from(edge_in(number, from_ms))?))
        })
    }

    pub fn count_after(&self, time_ms: u64) -> u64 {
        let (first, edge) = (time_ms / BUCKET_MS, (time_ms % BUCKET_MS) as u16);
        let count = |(&number, bucket): (&u64, &Bucket)| {
            if number > first || bucket.oldest > edge {
                bucket.len
            } else if bucket.newest <= edge {
                0
            } else {
                bucket.offsets.iter().filter(|&&offset| offset > edge && offset != DELETED).count() as u64
            }
        };
        self.buckets.range(first..).map(count).sum()
    }

    /// Marks these runs of rows as deleted. Each must lie within one bucket, and they must be in order.
    pub fn delete(&mut self, runs: &[RangeInclusive<RowId>]) {
        let place = |row: &RowId| row_id::split(*row).expect("only ts2 rows are deleted");
        for runs in runs.chunk_by(|one, next| place(one.start()).0 == place(next.start()).0) {
            let number = place(runs[0].start()).0;
            let bucket = self.buckets.get_mut(&number).expect("the rows are stored");
            runs.iter()
                .for_each(|run| bucket.offsets[place(run.start()).1..=place(run.end()).1].fill(DELETED));
            self.len -= bucket.len;
            bucket.recount();
            self.len += bucket.len;
            if bucket.len == 0 {
                self.buckets.remove(&number);
            }
        }
    }
}

impl Bucket {
    /// The least offset at or above `edge`.
    pub fn oldest_from(&self, edge: u16) -> Option<u16> {
        if edge <= self.oldest {
            return Some(self.oldest);
        }
        (edge <= self.newest).then(|| self.live().filter(|&offset| offset >= edge).min())?
    }

    fn live(&self) -> impl Iterator<Item = u16> {
        self.offsets.iter().copied().filter(|&offset| offset != DELETED)
    }

    fn recount(&mut self) {
        self.len = self.live().count() as u64;
        self.oldest = self.offsets.iter().copied().fold(DELETED, u16::min);
        // Adding one wraps `DELETED` to 0, so that the maximum needs no branch to skip it.
        self.newest = self.offsets.iter().map(|offset| offset.wrapping_add(1)).fold(1, u16::max) - 1;
    }
}

/// The offset below which a bucket's rows are older than `time_ms`.
pub(crate) fn edge_in(bucket: u64, time_ms: u64) -> u16 {
    time_ms.saturating_sub(bucket * BUCKET_MS).min(BUCKET_MS) as u16
}
