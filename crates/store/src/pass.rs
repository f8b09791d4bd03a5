//! Chooses the rows of one compaction pass, before the lock is taken.

use std::ops::{Range, RangeInclusive};

use crate::row::{BUCKET_MS, RowId, ts2_row_id};
use crate::timeline::{Bucket, DELETED, Timeline, edge_in};

/// The work of a short pass, counted in rows.
const SHORT_PASS_COST: u64 = 20_000;
/// Each separate run of rows has a page or two rewritten, which costs as much as deleting this many rows.
const RUN_COST: u64 = 28;

/// How much of what has expired one pass takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// Some 20 ms of work. The events of one millisecond are never parted, however many they are.
    Short,
    /// All of it.
    Everything,
}

/// Every row in some stretch of time, and no other.
#[derive(Debug, Default)]
pub(crate) struct Pass {
    pub runs: Vec<RangeInclusive<RowId>>,
    /// The distinct times of those rows, oldest first.
    pub times_ms: Vec<u64>,
    pub rows: u64,
}

impl Pass {
    pub fn plan(timeline: &Timeline, times_ms: Range<u64>, extent: Extent) -> Self {
        let mut pass = Self::default();
        let budget = if extent == Extent::Short { SHORT_PASS_COST } else { u64::MAX };
        for (&number, bucket) in timeline.buckets.range(times_ms.start / BUCKET_MS..) {
            let Some(oldest) = bucket.oldest_from(edge_in(number, times_ms.start)) else { continue };
            let mut edge = edge_in(number, times_ms.end).min(bucket.newest + 1);
            if edge <= oldest {
                break;
            }
            let rows_at = histogram(bucket, oldest..edge);
            let left = budget.saturating_sub(pass.cost());
            let mut row_limit = left;
            let part = loop {
                edge = oldest + edge_for(&rows_at, row_limit);
                let part = Self::of(number, bucket, oldest, &rows_at[..usize::from(edge - oldest)]);
                if part.cost() <= left || edge == oldest + 1 {
                    break part;
                }
                row_limit = (part.rows * left / part.cost()).min(part.rows * 3 / 4);
            };
            if part.cost() > left && pass.rows > 0 {
                break;
            }
            pass.runs.extend(part.runs);
            pass.times_ms.extend(part.times_ms);
            pass.rows += part.rows;
            if edge <= bucket.newest {
                break;
            }
        }
        pass
    }

    /// The bucket's rows in the milliseconds that `rows_at` counts, of which `oldest` is the first.
    fn of(number: u64, bucket: &Bucket, oldest: u16, rows_at: &[u32]) -> Self {
        let taken = oldest..oldest + rows_at.len() as u16;
        let row_id = |counter| ts2_row_id(number, counter).expect("the row was stored under this id");
        let mut runs = Vec::new();
        let mut next = 0;
        while let Some(skipped) = bucket.offsets[next..].iter().position(|offset| taken.contains(offset)) {
            let first = next + skipped;
            let rest = &bucket.offsets[first..];
            // A run goes on over rows that are already gone.
            next = first
                + rest
                    .iter()
                    .position(|offset| !taken.contains(offset) && *offset != DELETED)
                    .unwrap_or(rest.len());
            runs.push(row_id(first)..=row_id(next - 1));
        }
        let times_ms = (number * BUCKET_MS + u64::from(oldest)..).zip(rows_at);
        Self {
            runs,
            times_ms: times_ms.filter(|(_, rows)| **rows > 0).map(|(time_ms, _)| time_ms).collect(),
            rows: rows_at.iter().copied().map(u64::from).sum(),
        }
    }

    fn cost(&self) -> u64 {
        self.rows + RUN_COST * self.runs.len() as u64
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
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 32, ..ProptestConfig::default()
        })]

        #[test]
        fn passes_delete_exactly_their_stretch_of_time(
            times in prop::collection::vec(prop_oneof![0..200_000u64, 63_990..64_010u64], 0..12_000),
            from in prop_oneof![Just(0), 0..130_000u64, 63_990..64_010u64],
            length in 0..210_000u64,
        ) {
            let (mut timeline, mut stored) = (Timeline::default(), BTreeMap::new());
            for time in times {
                let counter = timeline.next_counter(time / BUCKET_MS);
                let row = ts2_row_id(time / BUCKET_MS, counter).unwrap();
                timeline.insert(row, (time % BUCKET_MS) as u16);
                stored.insert(row, time);
            }
            let expiry = from + length;
            loop {
                for from in [0, from] {
                    prop_assert_eq!(timeline.oldest_from(from), stored.values().copied().filter(|&time| time >= from).min());
                }
                prop_assert_eq!(timeline.count_after(expiry), stored.values().filter(|&&time| time > expiry).count() as u64);
                let pass = Pass::plan(&timeline, from..expiry, Extent::Short);
                let Some(&newest) = pass.times_ms.last() else { break };
                prop_assert!(pass.cost() <= SHORT_PASS_COST && pass.times_ms[0] >= from && newest < expiry);
                let mut deleted = Vec::new();
                for run in &pass.runs {
                    deleted.extend(stored.extract_if(run.clone(), |_, _| true).map(|(_, time)| time));
                }
                prop_assert_eq!(deleted.len() as u64, pass.rows);
                deleted.sort();
                deleted.dedup();
                prop_assert_eq!(deleted, pass.times_ms);
                timeline.delete(from..newest + 1);
                prop_assert_eq!(timeline.len(), stored.len() as u64);
                prop_assert!(stored.iter().all(|(&row, &time)| !(from..=newest).contains(&time) && timeline.is_live(row)));
            }
            prop_assert!(stored.values().all(|time| !(from..expiry).contains(time)));
        }
    }

    #[test]
    fn one_millisecond_goes_whole() {
        let mut timeline = Timeline::default();
        (0..50_000).for_each(|counter| timeline.insert(counter, if counter < 40_000 { 7 } else { 8 }));
        assert_eq!(Pass::plan(&timeline, 0..u64::MAX, Extent::Short).rows, 40_000);
        assert_eq!(Pass::plan(&timeline, 0..u64::MAX, Extent::Everything).rows, 50_000);
    }
}
