//! Chooses which waiting rewards go next. It has no clock and does no I/O.
//!
//! Rewards go oldest first, but one that cannot go yet is set aside, so that it holds up no other.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use pointsman_protocol::Signal;

use crate::learner_state::LastPoll;
use crate::reward::Reward;

const SUSPECT_PAUSES: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(100)..=Duration::from_secs(10);

/// What the choice depends on.
#[derive(Clone, Copy)]
pub(crate) struct Conditions {
    pub now: Instant,
    pub horizon: Duration,
    /// `None` while polls fail.
    pub last_poll: Option<LastPoll>,
    /// Whether the learner's last answer to a batch showed an older version of events.
    pub is_learner_outdated: bool,
    /// The gateway is stopping and has no state folder, so whatever is not sent now is lost.
    pub is_last_chance: bool,
}

/// A refusal that may go away with time.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NotYet {
    /// The decision's time is ahead of the learner's clock.
    TooEarly,
    /// The learner does not know the event's fields.
    LearnerOutdated,
}

pub(crate) struct Waiting {
    pub reward: Arc<Reward>,
    refused: Option<(NotYet, Instant)>,
    /// It was refused as too early, and no poll since has shown the learner's clock to be behind.
    is_refusal_unexplained: bool,
    suspect_pause: Duration,
}

#[derive(Default)]
pub(crate) struct Backlog {
    ready: VecDeque<Waiting>,
    /// The learner would not take these yet.
    deferred: Vec<Waiting>,
    /// Rewards that failed when sent alone, though the learner answers polls. Each is retried alone, at the
    /// time beside it.
    suspects: Vec<(Waiting, Instant)>,
    /// For each decision, the number of its first completion that was set aside. A second one must not
    /// overtake it.
    completions_aside: HashMap<Arc<str>, u64>,
}

impl Backlog {
    pub fn push(&mut self, reward: Arc<Reward>) {
        let suspect_pause = Duration::ZERO;
        self.ready.push_back(Waiting { reward, refused: None, is_refusal_unexplained: false, suspect_pause });
    }

    pub fn ready(&self) -> usize {
        self.ready.len()
    }

    pub fn deferred(&self) -> usize {
        self.deferred.len()
    }

    pub fn suspects(&self) -> usize {
        self.suspects.len()
    }

    /// Up to `size` rewards that may go now.
    pub fn take_batch(&mut self, size: usize, conditions: &Conditions) -> Vec<Waiting> {
        let mut batch = Vec::new();
        while batch.len() < size
            && let Some(mut waiting) = self.ready.pop_front()
        {
            if self.must_wait(&mut waiting, conditions) {
                self.note_aside(&waiting);
                self.deferred.push(waiting);
            } else {
                batch.push(waiting);
            }
        }
        batch
    }

    /// Takes the suspect that has waited longest, among those due by `due_by`, or among all if that is
    /// `None`.
    pub fn take_suspect(&mut self, due_by: Option<Instant>) -> Option<Waiting> {
        let place = self.suspects.iter().position(|(_, due)| due_by.is_none_or(|now| *due <= now))?;
        Some(self.suspects.remove(place).0)
    }

    /// Returns rewards to the front of the queue.
    pub fn put_back(&mut self, batch: Vec<Waiting>) {
        batch.into_iter().rev().for_each(|waiting| self.ready.push_front(waiting));
    }

    pub fn suspect(&mut self, mut waiting: Waiting, now: Instant) {
        let due = now + waiting.suspect_pause;
        waiting.suspect_pause =
            (waiting.suspect_pause * 2).clamp(*SUSPECT_PAUSES.start(), *SUSPECT_PAUSES.end());
        self.note_aside(&waiting);
        self.suspects.push((waiting, due));
    }

    /// Keeps a refused reward for later, or gives it back if the refusal is final.
    ///
    /// A clock may be corrected between a refusal and the next poll, so a reward survives one refusal that no
    /// poll explains.
    pub fn defer(&mut self, mut waiting: Waiting, why: NotYet, conditions: &Conditions) -> Option<Waiting> {
        let is_too_early = why == NotYet::TooEarly;
        if is_last_try(&waiting, conditions) || is_too_early && waiting.is_refusal_unexplained {
            return Some(waiting);
        }
        (waiting.refused, waiting.is_refusal_unexplained) = (Some((why, conditions.now)), is_too_early);
        self.note_aside(&waiting);
        self.deferred.push(waiting);
        None
    }

    /// Puts the deferred rewards that may now be sent back at the front of the queue.
    pub fn review(&mut self, conditions: &Conditions) {
        let mut deferred = std::mem::take(&mut self.deferred);
        let mut due: Vec<_> =
            deferred.extract_if(.., |waiting| !self.must_wait(waiting, conditions)).collect();
        self.deferred = deferred;
        due.sort_by_key(|waiting| waiting.reward.number);
        self.put_back(due);
    }

    /// Takes out what has waited past the horizon. Deferred rewards stay, since they are yet to be sent once.
    pub fn take_expired(&mut self, conditions: &Conditions) -> Vec<Waiting> {
        let is_expired = |waiting: &Waiting| waiting.reward.is_past(conditions.horizon, conditions.now);
        let mut ready = Vec::from(std::mem::take(&mut self.ready));
        let mut expired = self.take_expired_suspects(conditions);
        expired.extend(ready.extract_if(.., |waiting| is_expired(waiting)));
        self.ready = ready.into();
        expired
    }

    pub fn take_expired_suspects(&mut self, conditions: &Conditions) -> Vec<Waiting> {
        let expired =
            self.suspects.extract_if(.., |(it, _)| it.reward.is_past(conditions.horizon, conditions.now));
        expired.map(|(waiting, _)| waiting).collect()
    }

    /// Notes that a reward which was taken out will not come back.
    pub fn settle(&mut self, Waiting { reward, .. }: &Waiting) {
        if self.completions_aside.get(&reward.event.id) == Some(&reward.number) {
            self.completions_aside.remove(&reward.event.id);
        }
    }

    fn note_aside(&mut self, Waiting { reward, .. }: &Waiting) {
        if is_completion(reward) {
            self.completions_aside.entry(reward.event.id.clone()).or_insert(reward.number);
        }
    }

    fn must_wait(&self, waiting: &mut Waiting, conditions: &Conditions) -> bool {
        if is_last_try(waiting, conditions) {
            return false;
        }
        let Waiting { reward, refused, is_refusal_unexplained, .. } = waiting;
        let lead_ms = |poll: LastPoll| {
            reward.event.decision_at_ms.unwrap_or(0).saturating_sub(poll.latest_decision_ms(conditions.now))
        };
        let would_be_refused = match (*refused, conditions.last_poll) {
            (None, None) => false,
            // A learner that doubts its clock may accept later times than its wall clock suggests.
            (None, Some(poll)) => lead_ms(poll) > poll.clock.uncertainty_ms,
            (Some((NotYet::TooEarly, at)), Some(poll)) if poll.asked_at > at => {
                *is_refusal_unexplained &= lead_ms(poll) == 0;
                lead_ms(poll) > 0
            }
            (Some((NotYet::TooEarly, _)), _) => true,
            (Some((NotYet::LearnerOutdated, _)), _) => conditions.is_learner_outdated,
        };
        would_be_refused
            || is_completion(reward)
                && self.completions_aside.get(&reward.event.id).is_some_and(|first| *first < reward.number)
    }
}

fn is_completion(reward: &Reward) -> bool {
    matches!(reward.event.signal, Signal::Completion { .. })
}

fn is_last_try(waiting: &Waiting, conditions: &Conditions) -> bool {
    conditions.is_last_chance || waiting.reward.is_past(conditions.horizon, conditions.now)
}
