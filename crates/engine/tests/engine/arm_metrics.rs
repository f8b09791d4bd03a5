//! The counts of the busiest arms.

use std::time::Duration;

use pointsman_engine::{ArmTally, Clock, Settings};
use pointsman_protocol::Delete;
use pointsman_store::{Faults, MemoryDatabase};
use serde_json::json;
use tokio::time::sleep;

use crate::support::*;

async fn serve(learner: &Learner, arm: &str, ids: std::ops::Range<usize>) {
    for id in ids {
        let fields = json!({"kind": "completion", "arm": arm, "reward": 1});
        learner.submit(Ok(event(&format!("{arm}-{id}"), learner.clock.wall_ms(), fields))).await.unwrap();
    }
}

fn tallies(learner: &Learner) -> Vec<(ArmTally, f64)> {
    learner.busiest_arms().into_values().flat_map(|key| key.arms).collect()
}

/// Each arm that is shown, with its requests.
fn shown(learner: &Learner) -> String {
    let mut arms =
        Vec::from_iter(tallies(learner).iter().map(|(arm, _)| format!("{}={}", arm.name, arm.requests)));
    arms.sort();
    arms.join(" ")
}

#[tokio::test(start_paused = true)]
async fn an_arm_gives_way_to_a_much_busier_one_and_comes_back_with_its_counts() {
    let learner =
        Learner::start_on(&MemoryDatabase::new(None), Settings { metrics_arms: 2, ..settings() }).await;
    for (arm, requests) in [("a", 40), ("b", 9), ("c", 1)] {
        serve(&learner, arm, 0..requests).await;
    }
    assert_eq!(shown(&learner), "a=40 b=9");
    assert!(tallies(&learner).iter().all(|(arm, share)| *share == arm.requests as f64 / 50.0));
    serve(&learner, "c", 1..18).await;
    assert_eq!(shown(&learner), "a=40 b=9");
    serve(&learner, "c", 18..19).await;
    assert_eq!(shown(&learner), "a=40 c=19");

    sleep(Duration::from_secs(3_600)).await;
    assert_eq!(shown(&learner), "a=40 c=19");
    serve(&learner, "b", 9..10).await;
    assert_eq!(shown(&learner), "a=40 b=10");
}

#[tokio::test(start_paused = true)]
async fn only_what_was_committed_counts_and_a_rating_counts_once() {
    let learner = Learner::start().await;
    let rate = async |id, revision: u8, rating: Option<f64>| {
        let fields = json!({"kind": "rating", "revision": revision, "rating": rating});
        learner.submit(Ok(event(id, START_MS, fields))).await.unwrap();
    };
    rate("early", 1, Some(0.25)).await;
    assert_eq!(shown(&learner), "");
    for id in ["early", "late", "late"] {
        learner.send(id).await.unwrap();
    }
    for (revision, rating) in [(1, Some(1.0)), (1, Some(1.0)), (2, Some(0.0)), (3, None)] {
        rate("late", revision, rating).await;
    }
    learner.database.set_faults(Faults { locked: true, ..Faults::default() });
    learner.send("refused").await.unwrap_err();
    let (arm, _) = &tallies(&learner)[0];
    assert_eq!((arm.requests, arm.ratings, arm.rating_sum), (2, 2, 1.25));
}

#[tokio::test(start_paused = true)]
async fn deleted_arms_go_even_if_another_writer_deleted_them() {
    let delete = async |learner: &Learner, arm: &str| {
        learner.delete(Delete { key: "chat".into(), arm: Some(arm.into()) }).await.unwrap();
    };
    let first = Learner::start_on(&MemoryDatabase::new(Some(Duration::from_secs(2))), settings()).await;
    for arm in ["a", "b", "c"] {
        serve(&first, arm, 0..1).await;
    }
    delete(&first, "a").await;
    assert_eq!(shown(&first), "b=1 c=1");

    let second = Learner::start_on(&first.database, settings()).await;
    first.database.set_faults(Faults { has_other_writer: true, ..Faults::default() });
    delete(&second, "b").await;
    sleep(10 * TICK).await;
    assert_eq!(shown(&first), "");
    second.stop();
    second.writer.await.unwrap().unwrap();
    first.database.set_faults(Faults::default());
    sleep(TICK).await;
    assert_eq!(shown(&first), "c=1");
    delete(&first, "c").await;
    assert!(first.busiest_arms().is_empty());
}
