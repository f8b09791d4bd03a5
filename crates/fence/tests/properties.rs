//! The fence's promises, over the whole range of its integers.

use std::collections::HashSet;
use std::time::Duration;

use pointsman_fence::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const YEAR: u64 = 365 * 86_400_000;
const START: u64 = 1_800_000_000_000;

const END: u64 = Timestamp::MAX.unix_ms();

fn at(ms: u64) -> Timestamp {
    Timestamp::from_unix_ms(ms)
}

fn ms(ms: u64) -> Duration {
    Duration::from_millis(ms)
}

fn window(length_ms: u64, skew_ms: u64) -> Window {
    Window::new(ms(length_ms), Floor { skew: ms(skew_ms), ..Floor::default() }).unwrap()
}

/// Any integer, with the ends of the range well represented.
fn integer() -> impl Strategy<Value = u64> {
    prop_oneof![any::<u64>(), 0..2_000u64, END - 2_000..=END, u64::MAX - 2_000..=u64::MAX]
}

fn offer(ledger: &Ledger<u64, ()>, id: u64, time_ms: u64, now: Now) -> Result<Admission<()>, Refusal> {
    match ledger.begin(id, Message { time: at(time_ms), payload: PayloadHash::of(b"") }, now)? {
        Attempt::New(reservation) => {
            reservation.commit(());
            Ok(Admission::New)
        }
        Attempt::Duplicate(()) => Ok(Admission::Duplicate(())),
        unfinished => panic!("{unfinished:?}"),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 512, ..ProptestConfig::default()
    })]

    #[test]
    fn the_floor_is_the_exact_sum(length in integer(), delay in integer(), retry in integer(), skew in integer()) {
        let floor = Floor { send_delay: ms(delay), retry_horizon: ms(retry), skew: ms(skew) };
        let fits = delay.checked_add(retry).and_then(|sum| sum.checked_add(skew)).is_some_and(|sum| sum <= length);
        prop_assert_eq!(Window::new(ms(length), floor).is_ok(), fits);
    }

    #[test]
    fn edges_are_exact(a in integer(), b in integer(), one in integer(), other in integer(), mark in integer(), time in integer()) {
        let (length, skew, now) = (a.max(b), a.min(b), Now::between(at(one), at(other)));
        let watermark = Watermark::at(at(mark));
        let gate = Gate::new(window(length, skew), &watermark, now);
        let lower = i128::from(now.early().unix_ms()) - i128::from(length) - i128::from(skew);
        let upper = (i128::from(now.late().unix_ms()) + i128::from(skew)).min((END - 1).into());
        let near_edges = [lower, upper, mark.into(), time.into()].into_iter().flat_map(|edge| edge - 1..=edge + 1);
        for time in near_edges.filter_map(|time| u64::try_from(time).ok()) {
            match gate.check_time(at(time)) {
                Err(Refusal::InFuture { .. }) => prop_assert!(i128::from(time) > upper),
                Err(_) => prop_assert!(i128::from(time) <= upper && (i128::from(time) < lower || time < mark)),
                Ok(()) => prop_assert!((lower..=upper).contains(&time.into()) && time >= mark),
            }
        }
    }

    #[test]
    fn the_watermark_never_falls_and_readmits_nothing(
        deleted in prop::collection::vec(integer().prop_map(|time| time.min(END - 1)), 1..60),
        skew in 0..500u64,
        now in integer(),
    ) {
        let mut watermark = Watermark::default();
        for &time in &deleted {
            let before = watermark.mark();
            watermark.record_deleted(Timestamp::MIN, [at(time)], window(500, skew));
            prop_assert_eq!(watermark.mark(), before.max(at(time + 1)));
        }
        prop_assert!(watermark.gaps().len() <= 16);
        prop_assert_eq!(Watermark::from_parts(watermark.mark(), watermark.gaps().to_vec()), Ok(watermark.clone()));
        let widened = Gate::new(window(u64::MAX, skew), &watermark, Now::between(at(now), Timestamp::MAX));
        prop_assert!(deleted.iter().all(|&time| widened.check_time(at(time)).is_err()));
    }

    #[test]
    fn answers_do_not_depend_on_when_compaction_ran(
        steps in prop::collection::vec((0..400u64, 0..1_500u64, any::<bool>()), 1..80),
    ) {
        let window = window(1_000, 100);
        let (mut compacted, untouched) = (Watermark::default(), Watermark::default());
        let (mut now, mut stored) = (START, Vec::new());
        for (wait, age, compact) in steps {
            now += wait;
            let lazy = Gate::new(window, &untouched, Now::at(at(now)));
            if compact {
                stored.sort();
                let deleted = stored.extract_if(.., |time| lazy.expired().contains(time));
                compacted.record_deleted(Timestamp::MIN, deleted, window);
            }
            let time = now + 200 - age;
            let answer = Gate::new(window, &compacted, Now::at(at(now))).check_time(at(time));
            prop_assert_eq!(answer, lazy.check_time(at(time)));
            stored.extend(answer.map(|()| at(time)));
        }
    }

    #[test]
    fn no_clock_makes_the_ledger_work_twice(
        steps in prop::collection::vec((0..4u64, 0..3_000u64, 0..40u64), 1..200),
        limit in 1..30u64,
    ) {
        let ledger = Ledger::new(window(1_000, 100), limit);
        let (mut times, mut done) = (std::collections::HashMap::new(), HashSet::new());
        for (years, offset, id) in steps {
            let now = START + years * YEAR + offset;
            let time = *times.entry(id).or_insert(now);
            if let Ok(Admission::New) = offer(&ledger, id, time, Now::at(at(now))) {
                prop_assert!(done.insert(id));
            }
        }
    }

    /// Senders' clocks read anything between the two ends, and the ledger is often full.
    #[test]
    fn doubt_forgets_and_refuses_only_what_neither_reading_needs(
        doubt in prop_oneof![1..2_500u64, 2_500..20_000u64],
        steps in prop::collection::vec((0..40u64, any::<prop::sample::Index>()), 1..300),
        limit in 1..40u64,
    ) {
        let window = window(1_000, 100);
        let (ledger, mut early, mut taken) = (Ledger::new(window, limit), START, Vec::<u64>::new());
        for (wait, place) in steps {
            early += wait;
            let now = Now::between(at(early), at(early + doubt));
            let windows = [early, early + doubt].map(|reading| reading - 1_100..=reading + 100);
            let time = early - 1_100 + place.index(doubt as usize + 1_201) as u64;
            let before = ledger.snapshot().forgotten;
            match offer(&ledger, taken.len() as u64, time, now) {
                Ok(_) => taken.push(time),
                Err(Refusal::Full { .. }) if ledger.len() as u64 == 2 * limit => {}
                Err(Refusal::Full { .. }) => for held in windows.iter().filter(|held| held.contains(&time)) {
                    prop_assert!(taken.iter().filter(|time| held.contains(time)).count() as u64 >= limit);
                },
                Err(_) => prop_assert!(!windows[1].contains(&time)),
            }
            prop_assert!(ledger.len() as u64 <= 2 * limit);
            // What a reading holds stays on record, unless it had been deleted before.
            let after = ledger.snapshot().forgotten;
            for &time in taken.iter().filter(|time| windows.iter().any(|held| held.contains(time))) {
                prop_assert_eq!(after.covers(at(time)), before.covers(at(time)));
            }
        }
        for reading in [early, early + doubt] {
            for (id, &time) in taken.iter().enumerate() {
                prop_assert_ne!(offer(&ledger, id as u64, time, Now::at(at(reading))), Ok(Admission::New));
            }
        }
    }

    /// The clock may be in doubt, and messages are dated by either reading.
    #[test]
    fn a_full_budget_says_exactly_when_there_is_room(
        doubt in prop_oneof![Just(0), Just(YEAR)],
        messages in prop::collection::vec((0..1_200u64, any::<bool>()), 1..20),
        is_late in any::<bool>(),
    ) {
        let ledger = Ledger::new(window(1_000, 100), 3);
        let now = |waited| Now::between(at(START + waited), at(START + doubt + waited));
        let reading = |is_late: bool| START + doubt * u64::from(is_late);
        for (id, (age, is_late)) in (1..).zip(messages) {
            _ = offer(&ledger, id, reading(is_late) + 100 - age, now(0));
        }
        let try_after = |waited| offer(&ledger, 0, reading(is_late) + waited, now(waited));
        if let Err(Refusal::Full { retry_after, .. }) = try_after(0) {
            let wait = retry_after.as_millis() as u64;
            prop_assert_eq!(try_after(wait - 1), Err(Refusal::Full { limit: 3, retry_after: ms(1) }));
            prop_assert_eq!(try_after(wait), Ok(Admission::New));
        }
    }

    #[test]
    fn the_detector_takes_any_readings(readings in prop::collection::vec((integer(), integer()), 1..20)) {
        let mut detector = ClockStepDetector::new(window(1_000, 300));
        for (wall, monotonic) in readings {
            let now = detector.now(at(wall), ms(monotonic));
            prop_assert!(now.early() == at(wall) || now.late() == at(wall));
        }
    }
}

#[test]
fn doubt_ends_when_the_clock_comes_back_and_each_step_is_trusted_in_its_own_time() {
    let mut detector = ClockStepDetector::new(window(10_000, 1_000));
    let mut doubt = |error: u64, elapsed: u64| {
        detector.now(at(START + error + elapsed), ms(elapsed)).uncertainty().as_millis() as u64
    };
    assert_eq!(doubt(0, 0), 0);
    assert_eq!(doubt(1_000, 1), 0);
    assert_eq!(doubt(1_001, 2), 1_001);
    assert_eq!(doubt(0, 3), 0);
    assert_eq!(doubt(YEAR, 4), YEAR);
    assert_eq!(doubt(2 * YEAR, 10_000), 2 * YEAR);
    assert_eq!(doubt(2 * YEAR, 11_003), 2 * YEAR);
    assert_eq!(doubt(2 * YEAR, 11_004), YEAR);
    assert_eq!(doubt(2 * YEAR, 20_999), YEAR);
    assert_eq!(doubt(2 * YEAR, 21_000), 0);
}

#[test]
fn the_present_gets_in_after_each_of_many_false_futures() {
    let ledger = Ledger::new(window(1_000, 100), 3);
    let mut ids = 0..;
    let mut live = |ledger: &Ledger<u64, ()>, from: u64| {
        for now in (from..from + 5_000).step_by(500) {
            assert_eq!(offer(ledger, ids.next().unwrap(), now, Now::at(at(now))), Ok(Admission::New));
        }
    };
    for (round, error) in [YEAR, 3 * YEAR, YEAR / 2, 3_600_000].into_iter().enumerate() {
        let now = START + round as u64 * 20_000;
        live(&ledger, now);
        live(&ledger, now + error);
        live(&ledger, now + 10_000);
    }
    assert!(matches!(offer(&ledger, 0, START, Now::at(at(START))), Err(Refusal::TooOld { .. })));
}

#[test]
fn lulls_before_and_during_a_false_future_do_not_crowd_out_the_present() {
    const HOUR: u64 = 3_600_000;
    let window = window(2 * HOUR, HOUR / 12);
    for error in [4 * HOUR, 24 * HOUR, YEAR] {
        let (mut watermark, now) = (Watermark::default(), START + 50 * 72 * HOUR);
        watermark.record_deleted(Timestamp::MIN, (START..=now).step_by(72 * HOUR as usize).map(at), window);
        let false_future = (now + error..now + error + 3 * HOUR).step_by(HOUR as usize / 10);
        watermark.record_deleted(Timestamp::MIN, false_future.map(at), window);
        let corrected = now + 3 * HOUR;
        assert_eq!(Gate::new(window, &watermark, Now::at(at(corrected))).check_time(at(corrected)), Ok(()));
    }
}

#[test]
fn a_clock_that_steps_at_every_reading_is_still_followed() {
    let mut detector = ClockStepDetector::new(window(10_000, 1_000));
    for elapsed in (0..200_000).step_by(10) {
        let now = detector.now(at(START + elapsed * 1_000), ms(elapsed));
        assert!(now.early().unix_ms() >= START + elapsed.saturating_sub(22_020) * 1_000, "{elapsed}");
    }
}

#[test]
fn what_is_left_of_a_false_future_holds_neither_readings_budget() {
    let ledger = Ledger::new(window(1_000, 100), 1);
    let now = Now::between(at(START), at(START + YEAR));
    _ = offer(&ledger, 0, START + 2 * YEAR, Now::at(at(START + 2 * YEAR))).unwrap();
    assert_eq!(offer(&ledger, 1, START, now), Ok(Admission::New));
    assert_eq!(offer(&ledger, 2, START + YEAR, now), Ok(Admission::New));
    assert_eq!(offer(&ledger, 3, START + YEAR, now), Err(Refusal::Full { limit: 1, retry_after: ms(1_101) }));
}
