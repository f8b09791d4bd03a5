use pointsman_protocol::{ClockStatus, Event};

use super::*;
use crate::Moment;

const NOW_MS: u64 = 1_800_000_000_000;
const SKEW_S: u64 = 300;
const HORIZON_S: u64 = 1_800;

struct Rig {
    backlog: Backlog,
    start: Instant,
    conditions: Conditions,
}

impl Rig {
    fn new() -> Self {
        let (now, horizon) = (Instant::now(), Duration::from_secs(HORIZON_S));
        let conditions =
            Conditions { now, horizon, last_poll: None, is_learner_outdated: false, is_last_chance: false };
        Self { backlog: Backlog::default(), start: now, conditions }
    }

    fn moment(&self) -> Moment {
        let instant = self.conditions.now;
        Moment { instant, unix_ms: NOW_MS + (instant - self.start).as_millis() as u64 }
    }

    /// Queues a completion that is dated this far ahead of the true time.
    fn push(&mut self, id: &str, lead_s: u64) {
        let event = Event {
            id: id.into(),
            decision_at_ms: Some(self.moment().unix_ms + lead_s * 1000),
            key: "chat".into(),
            composition: "default".into(),
            signal: Signal::completion("small", 1.0),
        };
        self.backlog.push(Reward::new(event, self.moment()));
    }

    fn wait(&mut self, seconds: u64) {
        self.conditions.now += Duration::from_secs(seconds);
    }

    /// A second later, polls a learner whose clock is this far behind.
    fn poll(&mut self, lag_s: u64, uncertainty_s: u64) {
        self.wait(1);
        let answered_at = self.moment();
        let clock =
            ClockStatus { now_ms: answered_at.unix_ms - lag_s * 1000, uncertainty_ms: uncertainty_s * 1000 };
        self.conditions.last_poll =
            Some(LastPoll { asked_at: answered_at.instant, answered_at, clock, skew_ms: SKEW_S * 1000 });
    }

    fn take(&mut self) -> Vec<Waiting> {
        self.backlog.review(&self.conditions);
        self.backlog.take_batch(100, &self.conditions)
    }

    /// The ids of what goes next, which is then settled.
    fn deliver(&mut self) -> String {
        let batch = self.take();
        batch.iter().for_each(|waiting| self.backlog.settle(waiting));
        batch.iter().map(|waiting| &*waiting.reward.event.id).collect()
    }

    /// Refuses the one reward that goes next, and returns whether that is final.
    fn refuse(&mut self, why: NotYet) -> bool {
        let [waiting] = self.take().try_into().ok().unwrap();
        self.backlog.defer(waiting, why, &self.conditions).is_some()
    }
}

#[test]
fn an_early_reward_waits_for_the_learners_clock_and_others_pass_it() {
    let mut rig = Rig::new();
    rig.poll(0, 0);
    [("a", SKEW_S + 100), ("b", 0), ("c", SKEW_S)].into_iter().for_each(|(id, lead)| rig.push(id, lead));
    assert_eq!(rig.deliver(), "bc");
    rig.wait(99);
    assert_eq!(rig.deliver(), "");
    rig.wait(1);
    assert_eq!(rig.deliver(), "a");
}

#[test]
fn at_the_horizon_an_early_reward_is_sent_once() {
    let mut rig = Rig::new();
    rig.poll(0, 0);
    rig.push("a", 86_400);
    rig.wait(HORIZON_S - 1);
    assert_eq!(rig.deliver(), "");
    rig.wait(1);
    assert!(rig.backlog.take_expired(&rig.conditions).is_empty());
    assert!(rig.refuse(NotYet::TooEarly));
}

#[test]
fn a_clock_that_goes_wrong_between_polls_costs_nothing_however_often() {
    let mut rig = Rig::new();
    rig.push("a", 0);
    for _ in 0..3 {
        rig.poll(0, 0);
        assert!(!rig.refuse(NotYet::TooEarly));
        assert_eq!(rig.deliver(), "", "the poll is older than the refusal");
        rig.poll(600, 0);
        assert_eq!(rig.deliver(), "");
    }
    rig.poll(0, 0);
    assert_eq!(rig.deliver(), "a");
}

#[test]
fn a_second_refusal_that_no_poll_explains_is_final() {
    let mut rig = Rig::new();
    rig.push("a", 0);
    assert!(!rig.refuse(NotYet::TooEarly));
    rig.poll(0, 0);
    assert!(rig.refuse(NotYet::TooEarly));
}

#[test]
fn a_learner_in_doubt_is_tried_and_its_refusal_believed() {
    let mut rig = Rig::new();
    rig.push("a", 0);
    rig.poll(600, 600);
    assert!(!rig.refuse(NotYet::TooEarly));
    rig.poll(600, 600);
    assert_eq!(rig.deliver(), "");
}

#[test]
fn a_second_completion_does_not_overtake_the_first() {
    let mut rig = Rig::new();
    rig.conditions.is_learner_outdated = true;
    rig.push("a", 0);
    assert!(!rig.refuse(NotYet::LearnerOutdated));
    ["a", "b"].into_iter().for_each(|id| rig.push(id, 0));
    assert_eq!(rig.deliver(), "b");
    rig.conditions.is_learner_outdated = false;
    assert_eq!([rig.deliver(), rig.deliver()], ["a", "a"]);
    assert!(rig.backlog.completions_aside.is_empty());
}

#[test]
fn a_suspect_is_retried_alone_at_least_every_ten_seconds_until_the_horizon() {
    let mut rig = Rig::new();
    rig.push("a", 0);
    let mut suspect = rig.take().pop();
    for _ in 0..HORIZON_S / 10 {
        rig.backlog.suspect(suspect.unwrap(), rig.conditions.now);
        rig.push("b", 0);
        assert_eq!(rig.deliver(), "b");
        assert!(rig.backlog.take_expired(&rig.conditions).is_empty());
        rig.wait(10);
        suspect = rig.backlog.take_suspect(Some(rig.conditions.now));
    }
    rig.backlog.suspect(suspect.unwrap(), rig.conditions.now);
    assert!(rig.backlog.take_suspect(Some(rig.conditions.now)).is_none());
    assert_eq!(rig.backlog.take_expired(&rig.conditions).len(), 1);
}
