//! Usage over days, at its bound, and under faults.

use std::time::Duration;

use pointsman_engine::Settings;
use pointsman_fence::Window;
use pointsman_protocol::{Event, Reason, Refusal, Usage, UsageQuery};
use pointsman_store::{Faults, MemoryDatabase, UsageRetention};
use tokio::time::sleep;

use crate::support::*;

const STEP_MS: u64 = 300_000;
const HOUR_MS: u64 = 3_600_000;
const DAY_MS: u64 = 24 * HOUR_MS;

/// A window that takes events of the last 30 days, and keeps usage for `days` in `max_bytes`.
fn keeping(days: u64, max_bytes: u64) -> Settings {
    let mut settings = Settings {
        window: Window::new(Duration::from_millis(30 * DAY_MS), settings().window.floor()).unwrap(),
        usage: UsageRetention { span: Duration::from_millis(days * DAY_MS), max_bytes },
        ..settings()
    };
    settings.limits.arms = 100_000;
    settings
}

/// One completion of each key in each of so many steps before the start.
async fn fill(learner: &Learner, steps: u64, keys: u64) {
    for step in 1..=steps {
        let event = |key| Event {
            key: format!("chat/{key:0>200}").into(),
            ..completion(&format!("{step}-{key}"), START_MS - step * STEP_MS)
        };
        learner.submit_batch((0..keys).map(event).map(Ok).collect()).await.unwrap();
    }
}

async fn read(learner: &Learner, from_ms: u64, step_s: Option<u64>) -> Result<Usage, Refusal> {
    let query = UsageQuery { from_ms: Some(from_ms), to_ms: Some(START_MS + 1), step_s, key: None };
    Ok(serde_json::from_slice(&learner.usage(&query, async { Ok(()) }).await?).unwrap())
}

async fn completions(learner: &Learner, from_ms: u64) -> u64 {
    read(learner, from_ms, None).await.unwrap().total.completions
}

/// Long enough for a save and over a thousand chores.
async fn settle() {
    sleep(Duration::from_secs(400)).await;
}

#[tokio::test(start_paused = true)]
async fn old_steps_become_hours_and_then_expire() {
    let learner = Learner::start_on(&MemoryDatabase::new(None), keeping(3, u64::MAX)).await;
    fill(&learner, 4 * DAY_MS / STEP_MS, 1).await;
    settle().await;
    let usage = read(&learner, 0, Some(300)).await.unwrap();
    let hours_ago = |ms: Option<u64>| (START_MS - ms.unwrap()) / HOUR_MS;
    assert_eq!([usage.kept_from_ms, usage.hourly_until_ms].map(hours_ago), [79, 55]);
    let is_whole = |at_ms| if Some(at_ms) < usage.hourly_until_ms { 12 } else { 1 };
    assert!(usage.rows.iter().all(|row| row.figures.completions == is_whole(row.at_ms)));
    assert_eq!(usage.total.completions, 79 * 12);

    // A late event finds its hour, and a range that starts within that hour takes all of it.
    let at_ms = START_MS - 70 * HOUR_MS + STEP_MS;
    learner.submit(Ok(completion("late", at_ms))).await.unwrap();
    for _ in 0..2 {
        assert_eq!(completions(&learner, at_ms + STEP_MS).await, 70 * 12 + 1);
        settle().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_start_under_a_clock_that_is_years_ahead_expires_nothing_though_the_gateways_share_it() {
    let learner = Learner::start_on(&MemoryDatabase::new(None), keeping(3, u64::MAX)).await;
    fill(&learner, 3 * DAY_MS / STEP_MS, 1).await;
    learner.stop();
    learner.writer.await.unwrap().unwrap();
    learner.clock.set_offset_ms(1_000 * DAY_MS as i64);
    let learner = Learner::start_under(learner.clock, &learner.database, keeping(3, u64::MAX)).await;
    learner.submit(Ok(completion("false future", START_MS + 1_000 * DAY_MS))).await.unwrap();
    settle().await;
    assert_eq!(learner.database.events(), 1);
    let usage = read(&learner, 0, None).await.unwrap();
    assert_eq!(usage.total.completions, 3 * DAY_MS / STEP_MS);
    assert!(usage.hourly_until_ms <= Some(START_MS - 2 * DAY_MS));
}

#[tokio::test(start_paused = true)]
async fn at_its_bound_it_loses_detail_and_then_its_oldest_hours() {
    for (max_bytes, is_all_kept) in [(150_000, true), (100_000, false)] {
        let learner = Learner::start_on(&MemoryDatabase::new(None), keeping(35, max_bytes)).await;
        fill(&learner, 2 * DAY_MS / STEP_MS, 4).await;
        settle().await;
        assert!(learner.database.usage_bytes() as u64 <= max_bytes);
        let usage = read(&learner, 0, None).await.unwrap();
        let kept_ms = START_MS - usage.kept_from_ms.unwrap();
        assert_eq!((kept_ms == 2 * DAY_MS, usage.total.completions), (is_all_kept, 4 * kept_ms / STEP_MS));
        assert!(usage.hourly_until_ms > Some(START_MS - DAY_MS));
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_reading_is_exact_while_steps_are_rolled_up_beneath_it() {
    let (database, keys) = (MemoryDatabase::new(None), 4_000);
    let learner = Learner::start_on(&database, keeping(35, u64::MAX)).await;
    fill(&learner, 12, keys).await;
    learner.stop();
    learner.writer.await.unwrap().unwrap();
    learner.clock.set_offset_ms(3 * DAY_MS as i64);
    let learner = Learner::start_under(learner.clock, &database, keeping(35, u64::MAX)).await;
    let later = (1..=72).map(|hours| Ok(completion(&hours.to_string(), START_MS + hours * HOUR_MS)));
    learner.submit_batch(later.collect()).await.unwrap();
    sleep(Duration::from_secs(60)).await;
    // Each batch now takes long enough for a chore to fall before the next.
    database.set_faults(Faults { delay: TICK, ..Faults::default() });
    let mut sizes = vec![database.usage_bytes()];
    for _ in 0..4 {
        assert_eq!(completions(&learner, 0).await, 12 * keys);
        sizes.push(database.usage_bytes());
    }
    assert!(sizes[1] < sizes[0], "{sizes:?}");
}

#[tokio::test(start_paused = true)]
async fn a_save_that_fails_or_goes_unreported_counts_nothing_twice() {
    let faults = [
        Faults { locked: true, ..Faults::default() },
        Faults { full: true, ..Faults::default() },
        Faults { commits_go_unreported: true, ..Faults::default() },
    ];
    for fault in faults {
        let learner = Learner::start_on(&MemoryDatabase::new(None), keeping(35, u64::MAX)).await;
        fill(&learner, 3, 5).await;
        learner.database.set_faults(fault);
        sleep(Duration::from_secs(90)).await;
        if !fault.commits_go_unreported {
            assert_eq!((completions(&learner, 0).await, learner.database.usage_bytes()), (15, 0));
        }
        learner.database.set_faults(Faults::default());
        settle().await;
        assert_eq!(completions(&learner, 0).await, 15);
        assert!(learner.database.usage_bytes() > 0);
    }
}

#[tokio::test(start_paused = true)]
async fn too_many_rows_are_refused_with_advice() {
    let learner = Learner::start_on(&MemoryDatabase::new(None), keeping(35, u64::MAX)).await;
    for step in 0..201 {
        let event = |arm: u64| Event {
            signal: pointsman_protocol::Signal::completion(arm.to_string(), 1.0),
            ..completion(&format!("{step}-{arm}"), START_MS - step * STEP_MS)
        };
        learner.submit_batch((0..250).map(event).map(Ok).collect()).await.unwrap();
    }
    let refusal = read(&learner, 0, Some(300)).await.unwrap_err();
    assert!(refusal.reason == Reason::Invalid && refusal.detail.contains("longer steps"), "{refusal:?}");
    assert_eq!(read(&learner, 0, Some(3_600)).await.unwrap().total.completions, 201 * 250);
}
