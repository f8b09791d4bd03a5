//! A batch that waits behind another is judged while that one commits. No answer may show it.

use std::time::Duration;

use pointsman_engine::Settings;
use pointsman_protocol::{Answer, Event, Refusal};
use pointsman_store::{Faults, MemoryDatabase};
use serde_json::{Value, json};
use tokio::join;
use tokio::time::sleep;

use crate::support::*;

/// Too many for two batches to share a group.
const BATCH: usize = 600;

fn completions(ids: impl Iterator<Item = usize>, at_ms: u64) -> Vec<Event> {
    ids.map(|id| completion(&id.to_string(), at_ms)).collect()
}

fn slow(ms: u64) -> Faults {
    Faults { delay: Duration::from_millis(ms), ..Faults::default() }
}

async fn send(learner: &Learner, events: &[Event]) -> Result<Vec<Answer>, Refusal> {
    learner.submit_batch(events.iter().cloned().map(Ok).collect()).await
}

async fn published(learner: &Learner) -> Value {
    let parameters = learner.parameters(Vec::new(), async { Ok(()) }).await.unwrap().concat();
    serde_json::from_slice::<Value>(&parameters).unwrap()["keys"].take()
}

/// Retries, conflicts, ratings and failed attempts of the same few hundred decisions, with new ones among them.
fn entangled(batch: usize) -> Vec<Event> {
    let one = |number: usize| {
        let id = (number * (2 * batch + 1) % (BATCH + 150 * batch)).to_string();
        let fields = match (number + batch) % 5 {
            0 => json!({"kind": "rating", "revision": 1 + (number + batch) % 3, "rating": batch % 2}),
            1 => json!({"kind": "failed_attempt", "arm": "large", "attempt": 1}),
            2 => json!({"kind": "completion", "arm": "large", "reward": 0}),
            _ => json!({"kind": "completion", "arm": "small", "reward": 1, "latency_ms": 400}),
        };
        event(&id, START_MS, fields)
    };
    (0..BATCH).map(one).collect()
}

#[tokio::test(start_paused = true)]
async fn batches_sent_at_once_get_what_they_would_one_after_another() {
    let [first, second, third] = [0, 1, 2].map(entangled);
    for ts2_limit in [100_000, 1_000] {
        let settings = Settings { ts2_limit, ..settings() };
        let learner = Learner::start_on(&MemoryDatabase::new(None), settings).await;
        let in_turn =
            (send(&learner, &first).await, send(&learner, &second).await, send(&learner, &third).await);
        let is_full = |answer: &Answer| matches!(answer, Answer::Refusal(refusal) if refusal.status == 507);
        assert_eq!(in_turn.2.as_ref().unwrap().iter().any(is_full), ts2_limit == 1_000);

        let busy = Learner::start_on(&MemoryDatabase::new(None), settings).await;
        sleep(TICK).await;
        assert_eq!(join!(biased; send(&busy, &first), send(&busy, &second), send(&busy, &third)), in_turn);
        assert_eq!(published(&busy).await, published(&learner).await);
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_a_duplicate_of_a_commit_that_failed() {
    let (learner, events) = (Learner::start().await, completions(0..BATCH, START_MS));
    sleep(TICK).await;
    learner.database.set_faults(Faults { writes_fail: true, ..slow(200) });
    let recover = async {
        sleep(Duration::from_millis(201)).await;
        learner.database.set_faults(Faults::default());
    };
    let (first, second, ()) = join!(biased; send(&learner, &events), send(&learner, &events), recover);
    assert_unavailable(first, "I/O error");
    let is_new = |(answer, sequence): (&Answer, u64)| matches!(answer, Answer::Ack(ack) if !ack.duplicate && ack.sequence == sequence);
    assert!(second.unwrap().iter().zip(1..).all(is_new));
    assert_eq!(learner.pulls().await, Ok(BATCH as u64));
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_expires_after_it_was_judged_counts_for_nothing() {
    let learner = Learner::start().await;
    let [first, second, third] =
        [0, 1, 2].map(|batch| completions(batch * BATCH..(batch + 1) * BATCH, START_MS));
    sleep(TICK).await;
    learner.database.set_faults(slow(6_000));
    let later = async {
        sleep(TIMEOUT).await;
        learner.database.set_faults(Faults::default());
        send(&learner, &third).await
    };
    let (first, second, third) = join!(biased; send(&learner, &first), send(&learner, &second), later);
    assert_unavailable(second, "BANDIT_DB_TIMEOUT_SECS");
    assert!(
        first.is_ok() && matches!(&third.unwrap()[0], Answer::Ack(ack) if ack.sequence == BATCH as u64 + 1)
    );
    assert_eq!(learner.pulls().await, Ok(2 * BATCH as u64));
    assert!(!learner.send(&BATCH.to_string()).await.unwrap().duplicate);
}

/// The second batch leaves the window while the first commits, which shows when it was judged. Compaction that falls
/// due meanwhile must wait, or the batch would be stored below the watermark.
#[tokio::test(start_paused = true)]
async fn a_batch_that_was_judged_early_is_committed_before_any_compaction() {
    let settings = Settings { maintenance_interval: Duration::from_secs(1), ..settings() };
    let learner = Learner::start_on(&MemoryDatabase::new(None), settings).await;
    learner.send("to be compacted").await.unwrap();
    sleep(RETENTION - Duration::from_millis(100)).await;
    learner.database.set_faults(slow(200));
    let (recent, old) = (completions(0..BATCH, START_MS + 60_000), completions(BATCH..2 * BATCH, START_MS));
    let recover = async {
        sleep(Duration::from_millis(50)).await;
        learner.database.set_faults(Faults::default());
    };
    let (_, answers, ()) = join!(biased; send(&learner, &recent), send(&learner, &old), recover);
    assert!(answers.unwrap().iter().all(|answer| matches!(answer, Answer::Ack(_))));
    sleep(TICK).await;
    assert_eq!(learner.history().maintenance.compacted_events, BATCH as u64 + 1);
    assert_eq!(learner.pulls().await, Ok(2 * BATCH as u64 + 1));
}

#[tokio::test(start_paused = true)]
async fn a_failed_read_for_the_next_batch_refuses_neither() {
    let learner = Learner::start().await;
    learner.send(&BATCH.to_string()).await.unwrap();
    let [first, second] = [0, 1].map(|batch| completions(batch * BATCH..(batch + 1) * BATCH, START_MS));
    learner.database.set_faults(Faults { failing_fetches: 1, ..Faults::default() });
    let (first, second) = join!(biased; send(&learner, &first), send(&learner, &second));
    assert!(first.is_ok() && matches!(&second.unwrap()[0], Answer::Ack(ack) if ack.duplicate));
    assert_eq!(learner.pulls().await, Ok(2 * BATCH as u64));
}

#[tokio::test(start_paused = true)]
async fn slow_commits_one_after_another_do_not_let_the_lease_end() {
    let learner = Learner::start_on(&MemoryDatabase::new(Some(Duration::from_secs(2))), settings()).await;
    let [first, second] = [0, 1].map(|batch| completions(batch * BATCH..(batch + 1) * BATCH, START_MS));
    sleep(TICK).await;
    learner.database.set_faults(slow(550));
    let reads = async {
        for _ in 0..30 {
            sleep(Duration::from_millis(100)).await;
            learner.pulls().await.unwrap();
        }
    };
    let (first, second, ()) = join!(biased; send(&learner, &first), send(&learner, &second), reads);
    assert!(first.is_ok() && second.is_ok());
}
