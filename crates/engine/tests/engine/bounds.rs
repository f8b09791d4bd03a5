//! What a batch or a read may make the engine hold.

use std::future::pending;

use pointsman_protocol::{Answer, Outcome, Reason, Refusal};
use serde_json::json;
use tokio::time::timeout;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_batch_meets_long_histories_a_part_at_a_time_and_still_sees_its_own_events() {
    let learner = Learner::start().await;
    let ids: Vec<_> = (0..150).map(|number| number.to_string()).collect();
    let rating =
        |id, revision| Ok(event(id, START_MS, json!({"kind": "rating", "revision": revision, "rating": 1})));
    let ratings = ids.iter().flat_map(|id| (2..=64).map(|revision| rating(id, revision)));
    learner.submit_batch(ratings.collect()).await.unwrap();

    let completions = ids.iter().map(|id| Ok(completion(id, START_MS)));
    let events = completions.clone().chain(ids.iter().map(|id| rating(id, 1))).chain(completions);
    let answers = learner.submit_batch(events.collect()).await.unwrap();
    let expected = [(Outcome::Applied, false), (Outcome::Superseded, false), (Outcome::Applied, true)];
    for (place, answer) in answers.into_iter().enumerate() {
        let Answer::Ack(ack) = answer else { panic!("{answer:?}") };
        assert_eq!((ack.outcome, ack.duplicate), expected[place / ids.len()]);
    }
    assert_eq!(learner.pulls().await, Ok(150));
    assert!(learner.database.largest_fetch() < 6_000, "the decisions hold 9,450 events");
}

#[tokio::test(start_paused = true)]
async fn large_reads_wait_for_room_one_at_a_time_and_small_ones_never() {
    let learner = Learner::start().await;
    let events = (0..600).map(|number| {
        let mut event = event(
            &number.to_string(),
            START_MS,
            json!({"kind": "completion", "arm": format!("arm-{number}"), "reward": 1}),
        );
        event.key = format!("key-{}", number % 3).into();
        Ok(event)
    });
    learner.submit_batch(events.collect()).await.unwrap();
    let keys = |count| (0..count).map(|number| format!("key-{number}")).collect::<Vec<_>>();
    let no_room = || async { Err(Refusal::new(Reason::Overloaded, "no room")) };
    for (count, is_served) in [(0, false), (2, true), (3, false)] {
        assert_eq!(learner.parameters(keys(count), no_room()).await.is_ok(), is_served);
    }
    assert!(learner.report(keys(3), no_room()).await.is_err());

    let mut waiting = Box::pin(learner.parameters(keys(3), pending()));
    assert!(timeout(TICK, &mut waiting).await.is_err());
    assert!(timeout(TICK, learner.parameters(keys(3), async { Ok(()) })).await.is_err());
    learner.parameters(keys(1), no_room()).await.unwrap();
    drop(waiting);
    learner.parameters(keys(3), async { Ok(()) }).await.unwrap();
}
