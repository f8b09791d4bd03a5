//! What commits write of the keys, and how the journal is kept short.

use pointsman_engine::Settings;
use pointsman_protocol::{Delete, Event, Reset, Signal};
use pointsman_registry::Limits;
use pointsman_store::{Faults, MemoryDatabase};
use tokio::time::sleep;

use crate::support::*;

const MEGABYTE: usize = 1 << 20;

async fn start_on(database: &MemoryDatabase) -> Learner {
    Learner::start_on(database, Settings { limits: Limits { ts1_events: 0, arms: 10_000 }, ..settings() })
        .await
}

/// Sends the completions with these numbers, which go round the keys and then round the arms.
async fn send(learner: &Learner, numbers: impl Iterator<Item = usize>, keys: usize, arms: usize) {
    let template = completion("template", START_MS);
    let events = numbers.map(|number| {
        Ok(Event {
            id: number.to_string().into(),
            key: format!("key-{}", number % keys).into(),
            signal: Signal::completion(format!("arm-{}", number / keys % arms), (number % 7) as f64 / 7.0),
            ..template.clone()
        })
    });
    learner.submit_batch(events.collect()).await.unwrap();
}

async fn published(learner: &Learner) -> Vec<u8> {
    learner.parameters(Vec::new(), async { Ok(()) }).await.unwrap()[0].to_vec()
}

/// Kills it, and requires its successor to publish the same.
async fn kill_and_restart(learner: Learner) -> Learner {
    let before = published(&learner).await;
    learner.writer.abort();
    let learner = start_on(&learner.database).await;
    assert!(published(&learner).await == before);
    learner
}

#[tokio::test(start_paused = true)]
async fn an_event_costs_about_the_same_however_many_arms_its_key_has() {
    let mut bytes_written = Vec::new();
    for arms in [1, 256] {
        let learner = start_on(&MemoryDatabase::new(None)).await;
        send(&learner, 0..256, 1, arms).await;
        let before = learner.database.state_bytes_written();
        for number in 256..4_000 {
            send(&learner, number..=number, 1, arms).await;
        }
        assert!(learner.database.state_bytes().0 > 0, "the cost of folding is included");
        bytes_written.push(learner.database.state_bytes_written() - before);
    }
    // The wide key's first attempts take a byte each, and the narrow one's a bit.
    assert!(bytes_written[1] < bytes_written[0] * 3 / 2, "{bytes_written:?}");
}

#[tokio::test(start_paused = true)]
async fn the_journal_stays_bounded_and_a_kill_at_any_point_loses_nothing() {
    let mut learner = start_on(&MemoryDatabase::new(None)).await;
    for round in 0..100 {
        send(&learner, round * 300..(round + 1) * 300, 500, 4).await;
        // Keys and arms go and come back, on both sides of a fold.
        let (key, arm) = (format!("key-{}", round * 300 % 500 + round / 5), Some("arm-0".into()));
        let key = key.into();
        match round % 3 {
            0 => _ = learner.delete(Delete { key, arm: None }).await.unwrap(),
            1 => _ = learner.delete(Delete { key, arm }).await.unwrap(),
            _ => _ = learner.reset(Reset { key, arm, composition: None, prior: None }).await.unwrap(),
        }
        let (keys, journal) = learner.database.state_bytes();
        assert!(journal < 5 * keys + 2 * MEGABYTE, "{journal} bytes for {keys} of keys");
        if round % 7 == 0 {
            learner = kill_and_restart(learner).await;
        }
    }
    let (keys, journal) = learner.database.state_bytes();
    assert!(learner.database.state_bytes_written() > 3 * (keys + journal));
}

#[tokio::test(start_paused = true)]
async fn a_stop_folds_the_whole_journal() {
    let mut learner = start_on(&MemoryDatabase::new(None)).await;
    send(&learner, 0..100, 10, 4).await;
    learner.delete(Delete { key: "key-3".into(), arm: None }).await.unwrap();
    let before = published(&learner).await;
    assert!(matches!(learner.database.state_bytes(), (0, 1..)));
    learner.stop();
    (&mut learner.writer).await.unwrap().unwrap();
    assert!(matches!(learner.database.state_bytes(), (1.., 0)));
    assert!(published(&start_on(&learner.database).await).await == before);
}

#[tokio::test(start_paused = true)]
async fn a_fold_that_fails_loses_nothing() {
    let delay = TICK / 10;
    for faults in [
        Faults { full: true, ..Faults::default() },
        Faults { commits_go_unreported: true, ..Faults::default() },
    ] {
        let learner = start_on(&MemoryDatabase::new(None)).await;
        // The delay lets the fault strike between the commit and the fold that it makes due.
        learner.database.set_faults(Faults { delay, ..Faults::default() });
        send(&learner, 0..4_000, 500, 8).await;
        learner.database.set_faults(faults);
        sleep(2 * delay).await;
        assert!(learner.failing().is_some());
        learner.database.set_faults(Faults::default());
        sleep(3 * TICK).await;
        send(&learner, 4_000..8_000, 500, 8).await;
        sleep(TICK).await;
        assert!(learner.database.state_bytes().0 > 0);
        kill_and_restart(learner).await;
    }
}
