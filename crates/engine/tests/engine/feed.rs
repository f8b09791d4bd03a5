//! The change feed, read as a gateway reads it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use pointsman_engine::{Engine, Settings};
use pointsman_protocol::{
    Delete, Event, FEED_HOLD, FeedUpdate, Follow, KeyParameters, MAX_COMMON_ARMS, Parameters, Reason,
    Refusal, fields,
};
use pointsman_registry::Limits;
use pointsman_store::{Faults, MemoryDatabase};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::support::*;

const QUARTER_SECOND: Duration = Duration::from_millis(250);

struct Follower {
    engine: Engine,
    cursor: Option<String>,
    held: BTreeMap<String, KeyParameters>,
}

impl Follower {
    async fn start(engine: &Engine) -> Self {
        let mut follower = Self { engine: engine.clone(), cursor: None, held: BTreeMap::new() };
        assert!(follower.next().await.full);
        follower
    }

    async fn try_next(&mut self) -> Result<FeedUpdate, Refusal> {
        let json = self.engine.feed(self.cursor.as_deref(), async { Ok(()) }).await?.concat();
        let update: FeedUpdate = serde_json::from_slice(&json).unwrap();
        self.held.retain(|name, _| !update.full && !update.removed.contains(name));
        self.held.extend(update.keys.clone());
        self.cursor = Some(update.cursor.clone());
        Ok(update)
    }

    async fn next(&mut self) -> FeedUpdate {
        self.try_next().await.unwrap()
    }

    /// Reads until the feed has nothing more, and returns how many keys each update had.
    async fn catch_up(&mut self) -> Vec<usize> {
        let mut sizes = Vec::new();
        loop {
            let update = self.next().await;
            if update.keys.is_empty() && update.removed.is_empty() && update.controls.is_none() {
                return sizes;
            }
            sizes.push(update.keys.len());
        }
    }

    fn change(&self, follow: &[impl AsRef<str>], unfollow: &[&str]) -> Result<usize, Refusal> {
        let follow = Follow {
            cursor: self.cursor.clone().unwrap(),
            follow: follow.iter().map(|name| name.as_ref().into()).collect(),
            unfollow: unfollow.iter().map(|&name| name.into()).collect(),
        };
        self.engine.follow(&follow).map(|done| done.followed)
    }
}

async fn roomy_learner() -> Learner {
    let limits = Limits { arms: 100_000, ..settings().limits };
    Learner::start_on(&MemoryDatabase::new(None), Settings { limits, ..settings() }).await
}

fn names(prefix: &str, numbers: Range<usize>) -> Vec<String> {
    numbers.map(|number| format!("{prefix}{number:05}")).collect()
}

/// One more completion for each of the first `arms` arms of each key.
async fn pull(learner: &Learner, keys: &[impl AsRef<str>], arms: usize) {
    let (first, template) = (learner.history().ts2_events, completion("any", START_MS));
    let places = keys.iter().flat_map(|key| (0..arms).map(move |arm| (key.as_ref(), arm)));
    let events = places.zip(first..).map(|((key, arm), id)| {
        let signal = pointsman_protocol::Signal::completion(&*format!("arm-{arm}"), 1.0);
        Ok(Event { id: id.to_string().into(), key: key.into(), signal, ..template.clone() })
    });
    for batch in Vec::from_iter(events).chunks(10_000) {
        learner.submit_batch(batch.to_vec()).await.unwrap();
    }
}

async fn set(learner: &Learner, body: Value) {
    learner.set(fields::parse(body.to_string().as_bytes()).unwrap()).await.unwrap();
}

async fn delete(learner: &Learner, key: &str) {
    learner.delete(Delete { key: key.into(), arm: None }).await.unwrap();
}

async fn published(learner: &Learner) -> BTreeMap<String, KeyParameters> {
    let json = learner.parameters(Vec::new(), async { Ok(()) }).await.unwrap().concat();
    serde_json::from_slice::<Parameters>(&json).unwrap().keys
}

#[tokio::test(start_paused = true)]
async fn an_idle_learner_sends_only_its_history_within_each_second() {
    let learner = Learner::start().await;
    pull(&learner, &["a", "b"], 2).await;
    let mut follower = Follower::start(&learner).await;
    assert_eq!(follower.held, published(&learner).await);

    let (started, update) = (Instant::now(), follower.next().await);
    assert_eq!((started.elapsed(), update.history.ts2_events), (FEED_HOLD, 4));
    assert_eq!(
        update,
        FeedUpdate { cursor: update.cursor.clone(), history: update.history.clone(), ..Default::default() }
    );
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_change_comes_alone_within_a_quarter_of_a_second() {
    let learner = Learner::start().await;
    pull(&learner, &["a", "a/x", "b", "c"], 2).await;
    let mut follower = Follower::start(&learner).await;
    let mut expect = async |keys: &[&str], removed: &[&str], has_controls: bool| {
        let (started, update) = (Instant::now(), follower.next().await);
        assert!(started.elapsed() < QUARTER_SECOND && !update.full);
        assert_eq!(Vec::from_iter(update.keys.keys()), keys);
        assert_eq!(update.removed, removed);
        assert_eq!(update.controls.is_some(), has_controls);
        let mut held = follower.held.clone();
        assert!(held.get_mut("a").unwrap().family.take().is_some());
        assert_eq!(held, published(&learner).await);
    };
    pull(&learner, &["b"], 1).await;
    expect(&["b"], &[], false).await;
    learner.reset(fields::parse(br#"{"key":"c"}"#).unwrap()).await.unwrap();
    expect(&["c"], &[], false).await;
    delete(&learner, "b").await;
    expect(&[], &["b"], false).await;
    set(&learner, json!({"arm": "arm-0", "off": true})).await;
    expect(&[], &[], true).await;
    set(&learner, json!({"key": "a", "arm": "arm-0", "quality": 0.2})).await;
    expect(&["a", "a/x"], &[], true).await;
    set(&learner, json!({"key": "a", "arm": "arm-0", "quality": null})).await;
    expect(&["a", "a/x"], &[], true).await;
    assert!(follower.held["a/x"].arms["arm-0"].stated_mass.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_lost_update_is_sent_again_and_an_unknown_cursor_is_answered_in_full() {
    let (learner, other) = (Learner::start().await, Learner::start().await);
    pull(&learner, &["a", "b"], 1).await;
    let (mut follower, stranger) = (Follower::start(&learner).await, Follower::start(&other).await);
    follower.change(&["a"], &[]).unwrap();
    let early = follower.cursor.clone();
    follower.catch_up().await;
    pull(&learner, &["a", "b"], 1).await;
    let before = follower.cursor.clone();
    let lost = follower.next().await;
    follower.cursor = before;
    assert_eq!((follower.next().await.keys, lost.keys.len()), (lost.keys.clone(), 2));

    let silent = follower.cursor.clone();
    for cursor in [early, stranger.cursor.clone(), Some("nonsense".into())] {
        follower.cursor = cursor;
        assert!(follower.next().await.full);
    }
    sleep(Duration::from_secs(40)).await;
    assert_eq!(learner.followers(), 0);
    for cursor in [silent, stranger.cursor] {
        follower.cursor = cursor;
        assert_eq!(follower.change(&["a"], &[]).unwrap_err().reason, Reason::Conflict);
        pull(&learner, &["a"], 1).await;
        assert!(follower.next().await.full);
        follower.catch_up().await;
        assert_eq!(follower.held, published(&learner).await);
    }
}

#[tokio::test(start_paused = true)]
async fn of_a_large_learner_a_follower_gets_the_common_keys_and_those_that_it_follows() {
    let (learner, keys) = (roomy_learner().await, names("key-", 0..110));
    pull(&learner, &keys, 100).await;
    let mut follower = Follower::start(&learner).await;
    assert!(follower.held.keys().eq(&keys[..MAX_COMMON_ARMS / 100]));

    let (common, followed, other) = (&*keys[0], &*keys[105], &*keys[106]);
    assert_eq!(follower.change(&[common, followed, "unborn"], &[]), Ok(3));
    let started = Instant::now();
    while !follower.held.contains_key(followed) {
        follower.next().await;
    }
    assert_eq!(started.elapsed(), Duration::ZERO);

    pull(&learner, &[common, followed, other, "unborn"], 1).await;
    assert!(follower.next().await.keys.keys().eq([common, followed, "unborn"]));
    assert_eq!(follower.change(&[""; 0], &[common, followed]), Ok(1));
    assert_eq!(follower.next().await.removed, [followed]);

    // A new key that sorts first pushes the last of the common keys out, and its deletion lets that back in.
    pull(&learner, &["first"], 1).await;
    assert_eq!(follower.next().await.removed, [&*keys[99]]);
    delete(&learner, "first").await;
    follower.catch_up().await;
    let mut expected = published(&learner).await;
    expected.retain(|name, _| *name < keys[100] || name == "unborn");
    assert_eq!(follower.held, expected);
}

#[tokio::test(start_paused = true)]
async fn a_follower_that_misses_too_many_removals_starts_afresh() {
    let learner = roomy_learner().await;
    let mut follower = Follower::start(&learner).await;
    for prefix in ["c", "b", "a"] {
        pull(&learner, &names(prefix, 0..MAX_COMMON_ARMS), 1).await;
        sleep(TICK).await;
    }
    assert!(follower.next().await.full);
    assert!(follower.held.keys().eq(&names("a", 0..MAX_COMMON_ARMS)));
}

#[tokio::test(start_paused = true)]
async fn under_load_busy_keys_take_turns_and_nothing_else_waits_for_them() {
    let (learner, busy) = (roomy_learner().await, names("busy-", 0..400));
    pull(&learner, &busy, 100).await;
    pull(&learner, &["quiet", "reset"], 1).await;
    let mut follower = Follower::start(&learner).await;
    follower.change(&["quiet", "reset"], &[]).unwrap();
    follower.catch_up().await;
    follower.change(&busy, &[]).unwrap();
    follower.catch_up().await;
    pull(&learner, &["reset"], 1).await;
    follower.catch_up().await;

    pull(&learner, &busy, 1).await;
    let first = follower.next().await;
    assert!((1..busy.len() / 2).contains(&first.keys.len()), "{}", first.keys.len());
    pull(&learner, &["quiet"], 1).await;
    learner.reset(fields::parse(br#"{"key":"reset"}"#).unwrap()).await.unwrap();
    let (started, second) = (Instant::now(), follower.next().await);
    assert!(second.keys.contains_key("quiet") && second.keys.contains_key("reset"));
    assert!((Duration::from_millis(100)..QUARTER_SECOND).contains(&started.elapsed()));

    let rest: usize = follower.catch_up().await.iter().sum();
    assert_eq!(first.keys.len() + second.keys.len() + rest, busy.len() + 2);
    assert_eq!(follower.held, published(&learner).await);
}

#[tokio::test(start_paused = true)]
async fn a_replaced_writer_refuses_its_followers_and_then_sends_what_the_other_did() {
    let first = Learner::start_on(&MemoryDatabase::new(Some(Duration::from_secs(2))), settings()).await;
    pull(&first, &["kept", "deleted"], 1).await;
    let mut follower = Follower::start(&first).await;
    let second = Learner::start_on(&first.database, settings()).await;
    first.database.set_faults(Faults { has_other_writer: true, ..Faults::default() });
    delete(&second, "deleted").await;
    pull(&second, &["kept"], 1).await;
    assert_unavailable(follower.try_next().await, "standby");

    second.stop();
    second.writer.await.unwrap().unwrap();
    first.database.set_faults(Faults::default());
    sleep(TICK).await;
    follower.catch_up().await;
    assert!(follower.held.keys().eq(["kept"]) && follower.held["kept"].arms["arm-0"].pulls == 2);
}

#[tokio::test(start_paused = true)]
async fn a_stop_does_not_wait_for_held_calls() {
    let learner = Learner::start().await;
    let (mut follower, started) = (Follower::start(&learner).await, Instant::now());
    tokio::join!(follower.next(), async {
        sleep(TICK).await;
        learner.release_followers();
    });
    assert_eq!(started.elapsed(), TICK);
}
