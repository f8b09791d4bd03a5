//! Wall clocks that step while the budget is nearly used.

use std::time::Duration;

use pointsman_engine::{Clock, Settings};
use pointsman_protocol::Event;
use pointsman_store::MemoryDatabase;
use tokio::time::sleep;

use crate::support::*;

const HOUR_MS: i64 = 3_600_000;

fn budget(ts2_limit: u64) -> Settings {
    Settings { ts2_limit, ..settings() }
}

/// Sends one new event a second, dated by the learner's wall clock. Each must be taken.
async fn learn(learner: &Learner, seconds: u64, taken: &mut Vec<Event>) {
    for _ in 0..seconds {
        sleep(Duration::from_secs(1)).await;
        let event = completion(&format!("d-{}", taken.len()), learner.clock.wall_ms());
        assert!(!learner.submit(Ok(event.clone())).await.unwrap().duplicate);
        taken.push(event);
    }
}

async fn assert_none_counts_again(learner: &Learner, taken: &[Event]) {
    for event in taken {
        assert!(!learner.submit(Ok(event.clone())).await.is_ok_and(|ack| !ack.duplicate));
    }
    assert_eq!(learner.pulls().await, Ok(taken.len() as u64));
}

#[tokio::test(start_paused = true)]
async fn a_brief_leap_of_the_clock_compacts_nothing() {
    let learner = Learner::start().await;
    learner.send("old").await.unwrap();
    learner.clock.set_offset_ms(86_400_000);
    sleep(RETENTION / 2).await;
    assert_eq!(learner.history().clock.uncertainty_ms, 86_400_000);
    learner.clock.set_offset_ms(0);
    assert!(learner.send("old").await.unwrap().duplicate);
    assert_eq!(learner.history().clock.uncertainty_ms, 0);
}

#[tokio::test(start_paused = true)]
async fn a_slow_boot_that_is_put_right_costs_no_room() {
    // The two readings' windows overlap, touch, or lie apart.
    for slow_ms in [2_000, 30_000, 61_000, 62_500, 90_000, HOUR_MS] {
        // Just enough for a steady clock.
        let (database, settings, mut taken) = (MemoryDatabase::new(None), budget(62), Vec::new());
        let before = Learner::start_on(&database, settings).await;
        learn(&before, 100, &mut taken).await;
        before.writer.abort();
        before.clock.set_offset_ms(-slow_ms);
        let learner = Learner::start_under(before.clock.clone(), &database, settings).await;
        learner.clock.set_offset_ms(0);
        for _ in 0..13 {
            learn(&learner, 10, &mut taken).await;
            for recent in &taken[taken.len() - 62..] {
                assert!(learner.submit(Ok(recent.clone())).await.unwrap().duplicate);
            }
            assert_none_counts_again(&learner, &taken).await;
        }
        assert_eq!(learner.history().clock.uncertainty_ms, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn repeated_sleeps_do_not_stop_maintenance() {
    let (learner, mut taken) = (Learner::start_on(&MemoryDatabase::new(None), budget(100)).await, Vec::new());
    for sleeps in 0..30 {
        learner.clock.set_offset_ms(sleeps * HOUR_MS);
        learn(&learner, 20, &mut taken).await;
        // The window's worth, and what one interval of maintenance adds.
        assert!(learner.history().ts2_events <= 73, "{}", learner.history().ts2_events);
    }
    assert_eq!(learner.history().maintenance.inline_compacted_events, 0);
    assert_none_counts_again(&learner, &taken).await;
}

#[tokio::test(start_paused = true)]
async fn compacting_between_the_readings_spares_the_true_window() {
    let (learner, mut taken) = (Learner::start_on(&MemoryDatabase::new(None), budget(10)).await, Vec::new());
    for hours in [0, 1, 2, 3] {
        learner.clock.set_offset_ms(hours * HOUR_MS);
        learn(&learner, 8, &mut taken).await;
    }
    assert_eq!(learner.history().maintenance.inline_compacted_events, 16);
    learner.clock.set_offset_ms(0);
    for first in &taken[..8] {
        assert!(learner.submit(Ok(first.clone())).await.unwrap().duplicate);
    }
    learn(&learner, 2, &mut taken).await;
    for hours in [0, 1, 2, 3] {
        learner.clock.set_offset_ms(hours * HOUR_MS);
        assert_none_counts_again(&learner, &taken).await;
    }
}
