//! What an accepted event does to its key.

use pointsman_posterior::{Observation, Shift};
use pointsman_protocol::{Choice, Event, Measures, Name, Outcome, Signal, Track};

use crate::history::{Context, attempt_order};
use crate::key::Noticed;
use crate::{Draft, FirstRating, KeyState, Pull, RatingPlace, Record};

impl Draft<'_> {
    pub(crate) fn observe(&mut self, event: &Event, arm: &Name, reward: f64, context: &Context) -> Pull {
        let decided_at_ms = event.decision_at_ms.unwrap_or(self.now_ms());
        let Measures { latency_ms, cost_usd } = event.signal.measures();
        let failed = matches!(event.signal, Signal::FailedAttempt { .. });
        let sole = event.signal.choice() == Choice::Sole;
        let observation = Observation { reward, failed, latency_ms, cost_usd, sole };

        let arm = self.arm_or_new(&event.key, arm);
        let key = self.key_mut(&event.key);
        key.semantics = Some(event.semantics());
        key.composition.get_or_insert_with(|| event.composition.clone());
        let has_forgotten = key.note_measuring(&observation);
        count_first_attempt(key, arm, &event.signal, context);
        let arm_id = key.arms[arm].id;
        self.join_family(&event.key);
        if has_forgotten {
            self.give_all(&event.key);
        }
        let observed = self.with_member(&event.key, arm, |member| member.observe(observation, decided_at_ms));
        let pull = Pull { arm_id, draw: observed.draw, share: observed.share };

        self.note_shift(&event.key, arm, Track::Reward, observed.reward_shift);
        self.note_shift(&event.key, arm, Track::Latency, observed.latency_shift);
        self.note_shift(&event.key, arm, Track::Cost, observed.cost_shift);
        pull
    }

    /// Makes `rating` the decision's rating of the arm that completed it, unless that is too late.
    pub(crate) fn rate(
        &mut self,
        record: &mut Record,
        completion: Pull,
        rating: Option<f64>,
        context: &Context,
    ) {
        let name = &record.event.key;
        let Some(arm) = self.key(name).and_then(|key| key.position_of_id(completion.arm_id)) else {
            record.outcome = Outcome::Stale;
            return;
        };
        self.join_family(name);
        let held = context.rated.and(context.highest).and_then(|(_, held)| held);
        if let (Some(rating), None) = (rating, held) {
            let arm = self.key_mut(name).arms[arm].name.clone();
            self.first_ratings.push(FirstRating { key: name.clone(), arm, rating });
        }
        if let (Some(place), Some((_, before))) = (context.rated, context.highest) {
            let as_held =
                |rating: f64| if place.is_win_or_loss { completion.draw.wins(rating).into() } else { rating };
            let (from, to) = (before.map(as_held), rating.map(as_held));
            if self.with_member(name, arm, |member| member.revise(place.share, from, to)).is_err() {
                record.outcome = Outcome::Stale;
            }
            return;
        }
        let rated = self.with_member(name, arm, |member| member.rate(completion.draw, rating));
        record.rated = Some(RatingPlace { share: rated.share, is_win_or_loss: false });
        self.note_shift(name, arm, Track::Rating, rated.shift);
    }

    fn note_shift(&mut self, key: &Name, arm: usize, track: Track, shift: Option<Shift>) {
        if shift.is_some() {
            let noticed = Noticed { track, shift, at_ms: self.now_ms(), sequence: self.counters.sequence };
            let change = self.key_mut(key).note_change(key, arm, noticed);
            self.detected.push(change);
        }
    }
}

/// Counts each decision once: for its lowest failed attempt, or else for its completion. Events arrive in any
/// order, so an earlier attempt may replace one that was already counted.
fn count_first_attempt(key: &mut KeyState, arm: usize, signal: &Signal, context: &Context) {
    let attempt = attempt_order(signal);
    if let Some((earliest, pull)) = context.earliest_attempt {
        if earliest < attempt {
            return;
        }
        if let Some(later) = key.position_of_id(pull.arm_id) {
            key.first_attempts.retract(later);
        }
    } else {
        key.guarded.note(signal.choice() == Choice::Guarded);
    }
    key.first_attempts.note(arm);
}
