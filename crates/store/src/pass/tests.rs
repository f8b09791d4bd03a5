use std::collections::BTreeMap;
use std::time::Duration;

use pointsman_fence::{Floor, Timestamp, Window};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// A timeline beside the rows that it stands for.
#[derive(Default)]
struct StoredTimes {
    timeline: Timeline,
    stored: BTreeMap<RowId, u64>,
    watermark: Watermark,
    unfinished_bucket: Option<u64>,
}

impl StoredTimes {
    fn of(times_ms: impl IntoIterator<Item = u64>) -> Self {
        let mut history = Self::default();
        for time_ms in times_ms {
            let row =
                ts2_row_id(time_ms / BUCKET_MS, history.timeline.next_counter(time_ms / BUCKET_MS)).unwrap();
            history.timeline.insert(row, (time_ms % BUCKET_MS) as u16);
            history.stored.insert(row, time_ms);
        }
        history
    }

    /// Makes a short pass, if there is one to make, and checks what must hold of any.
    fn pass(&mut self, times_ms: Range<u64>) -> Option<Pass> {
        let pass = match self.unfinished_bucket {
            Some(bucket) => Pass::resume(&self.timeline, bucket, &self.watermark, Extent::Short),
            None => Some(Pass::plan(&self.timeline, times_ms.clone(), Extent::Short))
                .filter(|pass| pass.rows > 0)?,
        };
        assert!(pass.cost <= SHORT_PASS_COST);
        let window = Window::new(Duration::from_secs(1_000), Floor::default()).unwrap();
        let deleted = pass.times_ms.iter().copied().map(Timestamp::from_unix_ms);
        self.watermark.record_deleted(Timestamp::from_unix_ms(times_ms.start), deleted, window);
        let before = self.stored.len() as u64;
        for run in &pass.runs {
            for (_, time_ms) in self.stored.extract_if(run.clone(), |_, _| true) {
                assert!(times_ms.contains(&time_ms) && is_covered(Some(time_ms), &self.watermark));
            }
        }
        self.timeline.delete(&pass.runs);
        assert_eq!([before - pass.rows, self.timeline.len()], [self.stored.len() as u64; 2]);
        self.unfinished_bucket = pass.unfinished_bucket;
        Some(pass)
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 32, ..ProptestConfig::default()
    })]

    #[test]
    fn passes_delete_exactly_their_stretch_of_time(
        times in prop::collection::vec(prop_oneof![0..200_000u64, 63_990..64_010u64], 0..30_000),
        from in prop_oneof![Just(0), 0..130_000u64, 63_990..64_010u64],
        length in 0..210_000u64,
    ) {
        let (mut history, expiry) = (StoredTimes::of(times), from + length);
        loop {
            let StoredTimes { timeline, stored, watermark, unfinished_bucket } = &history;
            for from in [0, from] {
                prop_assert_eq!(timeline.oldest_from(from), stored.values().copied().filter(|&time| time >= from).min());
            }
            prop_assert_eq!(timeline.newest(), stored.values().copied().max());
            prop_assert_eq!(timeline.count_after(expiry), stored.values().filter(|&&time| time > expiry).count() as u64);
            prop_assert!(stored.keys().all(|&row| timeline.is_live(row)));
            let mut left_behind = stored.values().filter(|&&time| is_covered(Some(time), watermark));
            prop_assert!(left_behind.all(|time| Some(time / BUCKET_MS) == *unfinished_bucket));
            if history.pass(from..expiry).is_none() {
                break;
            }
        }
        prop_assert!(history.stored.values().all(|time| !(from..expiry).contains(time)));
    }
}

#[test]
fn a_burst_takes_no_more_passes_or_runs_than_a_steady_stream() {
    const EVENTS: u64 = 200_000;
    let work = |time_ms: fn(u64) -> u64| {
        let mut history = StoredTimes::of((0..EVENTS).map(time_ms));
        let passes: Vec<_> = std::iter::from_fn(|| history.pass(0..u64::MAX)).collect();
        assert!(history.stored.is_empty());
        (passes.len(), passes.iter().map(|pass| pass.runs.len()).sum::<usize>())
    };
    let steady = work(|number| number * 4);
    let out_of_order = work(|number| number / 300 + number * 7_919 % 10_000);
    let in_one_millisecond = work(|_| 7);
    for burst in [out_of_order, in_one_millisecond] {
        assert!(burst.0 <= steady.0 && burst.1 <= steady.1, "{burst:?} against {steady:?}");
    }
}
