//! Deleting the keys that have had no decision for a time.

use std::time::Duration;

use pointsman_engine::OverviewQuery;
use pointsman_engine::{Clock, Settings};
use pointsman_protocol::{DeleteIdle, DeleteIdleDone, Event, fields};
use pointsman_registry::Limits;
use pointsman_store::{Faults, MemoryDatabase};
use tokio::time::sleep;

use crate::support::*;

const YEAR_MS: i64 = 365 * 86_400_000;
const IDLE: Duration = Duration::from_secs(30);

fn decision(learner: &Learner, key: &str) -> Event {
    let now_ms = learner.clock.wall_ms();
    Event { key: key.into(), ..completion(&format!("{key}-{now_ms}"), now_ms) }
}

async fn decide(learner: &Learner, keys: &[impl AsRef<str>]) {
    learner.submit_batch(keys.iter().map(|key| Ok(decision(learner, key.as_ref()))).collect()).await.unwrap();
}

fn request(idle: Duration) -> DeleteIdle {
    DeleteIdle { idle_s: idle.as_secs(), dry_run: false, after: None }
}

fn names(done: &DeleteIdleDone) -> Vec<&str> {
    done.keys.iter().map(|key| &*key.key).collect()
}

async fn keys_left(learner: &Learner) -> Vec<String> {
    let mut keys = Vec::from_iter(
        learner
            .overview(OverviewQuery { limit: 100, ..Default::default() })
            .await
            .unwrap()
            .keys
            .into_iter()
            .map(|key| key.key),
    );
    keys.sort();
    keys
}

#[tokio::test(start_paused = true)]
async fn only_keys_known_to_be_idle_go_and_a_dry_run_names_the_same() {
    let learner = Learner::start().await;
    decide(&learner, &["idle", "used-again"]).await;
    learner.reset(fields::parse(br#"{"key":"warm","arm":"small"}"#).unwrap()).await.unwrap();
    sleep(IDLE).await;
    assert!(learner.delete_idle(request(IDLE)).await.unwrap().keys.is_empty());
    decide(&learner, &["used-again"]).await;
    sleep(TICK).await;

    let dry = learner.delete_idle(DeleteIdle { dry_run: true, ..request(IDLE) }).await.unwrap();
    assert_eq!((names(&dry), dry.undated_keys, dry.is_cautious), (vec!["idle"], 1, false));
    assert_eq!(keys_left(&learner).await.len(), 3);
    assert_eq!(learner.delete_idle(request(IDLE)).await, Ok(dry));
    assert_eq!(keys_left(&learner).await, ["used-again", "warm"]);
}

#[tokio::test(start_paused = true)]
async fn a_key_whose_decision_is_still_waiting_for_the_writer_survives() {
    let learner = Learner::start().await;
    decide(&learner, &["idle", "just-used"]).await;
    sleep(IDLE + TICK).await;
    learner.database.set_faults(Faults { locked: true, ..Faults::default() });
    let (_, done, ()) =
        tokio::join!(decide(&learner, &["just-used"]), learner.delete_idle(request(IDLE)), async {
            sleep(TICK).await;
            learner.database.set_faults(Faults::default());
        });
    assert_eq!(names(&done.unwrap()), ["idle"]);
    assert_eq!(keys_left(&learner).await, ["just-used"]);
}

#[tokio::test(start_paused = true)]
async fn many_keys_go_a_commit_at_a_time() {
    let limits = Limits { arms: 10_000, ..settings().limits };
    let learner = Learner::start_on(&MemoryDatabase::new(None), Settings { limits, ..settings() }).await;
    decide(&learner, &Vec::from_iter((0..2_500).map(|number| format!("key-{number}")))).await;
    sleep(IDLE + TICK).await;
    for dry_run in [true, false] {
        let mut after = None;
        for expected in [1_000, 1_000, 500] {
            let done = learner.delete_idle(DeleteIdle { dry_run, after, ..request(IDLE) }).await.unwrap();
            assert_eq!((done.keys.len(), done.next.is_some()), (expected, expected == 1_000));
            after = done.next.map(Into::into);
        }
    }
    assert!(keys_left(&learner).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_clock_that_is_ahead_makes_no_key_idle_whether_it_stepped_or_was_so_at_the_start() {
    let (learner, day) = (Learner::start().await, Duration::from_secs(86_400));
    decide(&learner, &["chat"]).await;
    learner.clock.set_offset_ms(YEAR_MS);
    let done = learner.delete_idle(request(IDLE)).await.unwrap();
    assert!(done.keys.is_empty() && done.is_cautious);

    learner.stop();
    learner.writer.await.unwrap().unwrap();
    let learner = Learner::start_under(learner.clock, &learner.database, settings()).await;
    let done = learner.delete_idle(request(day)).await.unwrap();
    assert!(done.keys.is_empty() && done.is_cautious);

    // A gateway agrees with the clock, so a year has indeed passed.
    decide(&learner, &["code"]).await;
    assert_eq!(names(&learner.delete_idle(request(day)).await.unwrap()), ["chat"]);
}
