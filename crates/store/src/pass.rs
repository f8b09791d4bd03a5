//! Chooses the rows of one compaction pass, before the lock is taken.

use std::ops::{Range, RangeInclusive};

use pointsman_fence::Watermark;

use crate::damage::is_covered;
use crate::row_id::{BUCKET_MS, RowId, ts2_row_id};
use crate::timeline::{Bucket, DELETED, Timeline, edge_in};

/// The work of a short pass, counted in rows.
const SHORT_PASS_COST: u64 = 20_000;
/// The cost of a run of rows far from any other, counted in rows deleted. It makes the database rewrite a
/// page or two.
const RUN_COST: u64 = 28;
/// A run near the one before shares its page, and costs this plus the number of rows between them.
const NEAR_RUN_COST: u64 = 2;

/// How much of what has expired one pass takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// Some 20 ms of work.
    Short,
    /// All of it.
    Everything,
}

/// The rows that one pass deletes: as a rule, exactly those in some range of decision times.
///
/// In a burst, even a short range has too many rows, or has them scattered over many pages. The pass then
/// moves the watermark over all of the bucket's expired times at once, deletes only the first of their rows,
/// and leaves the rest to the next passes.
#[derive(Debug, Default)]
pub(crate) struct Pass {
    pub runs: Vec<RangeInclusive<RowId>>,
    /// The distinct times for the watermark to cover, oldest first.
    pub times_ms: Vec<u64>,
    pub rows: u64,
    /// The bucket that still holds rows of such times afterwards.
    pub unfinished_bucket: Option<u64>,
    cost: u64,
}

impl Extent {
    fn budget(self) -> u64 {
        if self == Self::Short { SHORT_PASS_COST } else { u64::MAX }
    }
}

impl Pass {
    pub fn plan(timeline: &Timeline, times_ms: Range<u64>, extent: Extent) -> Self {
        let mut pass = Self::default();
        for (&number, bucket) in timeline.buckets.range(times_ms.start / BUCKET_MS..) {
            let Some(oldest) = bucket.oldest_from(edge_in(number, times_ms.start)) else { continue };
            let mut edge = edge_in(number, times_ms.end).min(bucket.newest + 1);
            if edge <= oldest {
                break;
            }
            let rows_at = histogram(bucket, oldest..edge);
            let left = extent.budget().saturating_sub(pass.cost);
            let mut row_limit = left;
            let part = loop {
                edge = oldest + edge_for(&rows_at, row_limit);
                let part = Self::of(number, bucket, oldest, &rows_at[..usize::from(edge - oldest)], u64::MAX);
                if part.cost <= left || edge == oldest + 1 {
                    break part;
                }
                row_limit = (part.rows * left / part.cost).min(part.rows * 3 / 4);
            };
            let is_cut_short = usize::from(edge - oldest) < rows_at.len();
            if pass.rows == 0 && (part.cost > left || (is_cut_short && part.rows < left / 2)) {
                return Self::of(number, bucket, oldest, &rows_at, left);
            } else if part.cost > left {
                break;
            }
            pass.runs.extend(part.runs);
            pass.times_ms.extend(part.times_ms);
            pass.rows += part.rows;
            pass.cost += part.cost;
            if edge <= bucket.newest {
                break;
            }
        }
        pass
    }

    /// Goes on with an unfinished bucket.
    pub fn resume(timeline: &Timeline, number: u64, watermark: &Watermark, extent: Extent) -> Self {
        let is_taken = |offset| is_covered(Some(number * BUCKET_MS + u64::from(offset)), watermark);
        let bucket = timeline.buckets.get(&number);
        bucket.map_or_else(Self::default, |bucket| {
            Self::in_row_order(number, bucket, is_taken, extent.budget())
        })
    }

    /// The bucket's rows in the milliseconds that `rows_at` counts, of which `oldest` is the first.
    fn of(number: u64, bucket: &Bucket, oldest: u16, rows_at: &[u32], budget: u64) -> Self {
        let taken = oldest..oldest + rows_at.len() as u16;
        let times_ms = (number * BUCKET_MS + u64::from(oldest)..).zip(rows_at);
        Self {
            times_ms: times_ms.filter(|(_, rows)| **rows > 0).map(|(time_ms, _)| time_ms).collect(),
            ..Self::in_row_order(number, bucket, |offset| taken.contains(&offset), budget)
        }
    }

    fn in_row_order(number: u64, bucket: &Bucket, is_taken: impl Fn(u16) -> bool, budget: u64) -> Self {
        let (mut pass, mut kept_between) = (Self::default(), RUN_COST);
        // A run continues across rows that were already deleted.
        for (counter, &offset) in bucket.offsets.iter().enumerate().filter(|(_, offset)| **offset != DELETED)
        {
            if !is_taken(offset) {
                kept_between += 1;
                continue;
            }
            let cost = if kept_between == 0 { 1 } else { 1 + RUN_COST.min(NEAR_RUN_COST + kept_between) };
            if pass.cost + cost > budget {
                pass.unfinished_bucket = Some(number);
                break;
            }
            let row = ts2_row_id(number, counter).expect("the row was stored under this id");
            match pass.runs.last_mut().filter(|_| kept_between == 0) {
                Some(run) => *run = *run.start()..=row,
                None => pass.runs.push(row..=row),
            }
            (pass.rows, pass.cost, kept_between) = (pass.rows + 1, pass.cost + cost, 0);
        }
        pass
    }
}

/// The rows in each of these milliseconds of the bucket.
fn histogram(bucket: &Bucket, offsets: Range<u16>) -> Vec<u32> {
    let mut rows_at = vec![0; offsets.len()];
    for &offset in bucket.offsets.iter().filter(|offset| offsets.contains(offset)) {
        rows_at[usize::from(offset - offsets.start)] += 1;
    }
    rows_at
}

/// How many milliseconds fit in `row_limit`; at least one.
fn edge_for(rows_at: &[u32], row_limit: u64) -> u16 {
    let mut rows = 0;
    let fitting = rows_at.iter().take_while(|&&more| {
        rows += u64::from(more);
        rows <= row_limit
    });
    fitting.count().max(1) as u16
}

#[cfg(test)]
mod tests;
