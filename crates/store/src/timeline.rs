//! The decision time of every stored ts2 row, in two bytes each, so that passes are planned without a read.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::row::{self, BUCKET_MS, RowId};

/// In place of the offset of a row that is gone.
pub(crate) const DELETED: u16 = u16::MAX;

#[derive(Debug, Default)]
pub(crate) struct Timeline {
    /// None is empty.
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

    /// Passes over a ts1 row.
    pub fn insert(&mut self, row: RowId, offset: u16) {
        let Some((bucket, counter)) = row::split(row) else { return };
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
        row::split(row).is_none() || self.time_of(row).is_some()
    }

    /// The decision time of a ts2 row that is stored.
    pub fn time_of(&self, row: RowId) -> Option<u64> {
        let (bucket, counter) = row::split(row)?;
        let offset = *self.buckets.get(&bucket)?.offsets.get(counter)?;
        (offset != DELETED).then(|| bucket * BUCKET_MS + u64::from(offset))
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

    pub fn delete(&mut self, times_ms: Range<u64>) {
        let numbers = times_ms.start / BUCKET_MS..=times_ms.end / BUCKET_MS;
        let emptied = self.buckets.extract_if(numbers, |&number, bucket| {
            let before = bucket.len;
            bucket.delete(edge_in(number, times_ms.start)..edge_in(number, times_ms.end));
            self.len -= before - bucket.len;
            bucket.len == 0
        });
        emptied.for_each(drop);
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

    fn delete(&mut self, offsets: Range<u16>) {
        if offsets.contains(&self.oldest) && offsets.contains(&self.newest) {
            self.len = 0;
        } else if offsets.start <= self.newest && self.oldest < offsets.end {
            for offset in &mut self.offsets {
                *offset = if offsets.contains(offset) { DELETED } else { *offset };
            }
            self.len = self.live().count() as u64;
            self.oldest = self.offsets.iter().copied().fold(DELETED, u16::min);
            if offsets.contains(&self.newest) {
                self.newest = self.live().max().unwrap_or_default();
            }
        }
    }
}

/// The offset below which a bucket's rows are older than `time_ms`.
pub(crate) fn edge_in(bucket: u64, time_ms: u64) -> u16 {
    time_ms.saturating_sub(bucket * BUCKET_MS).min(BUCKET_MS) as u16
}
