//! Decides, and turns reports into events. It has no clock and does no I/O.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use parking_lot::{Mutex, RwLock};
use pointsman_protocol::fields::{NAME_RULE, is_name};
use pointsman_protocol::{
    Choice, Event, KeyParameters, MAX_ARMS_PER_KEY, MAX_ATTEMPT, Name, Refusal, Signal,
};
use rand::{Rng, RngExt};

use crate::decision::{Subject, Terms};
use crate::memo::{Memo, Progress};
use crate::posteriors::Posteriors;
use crate::ranking::Reflexes;
use crate::recipe::learning_key;
use crate::report::Report;
use crate::{Decision, Fault, Recipe, Served};

/// One reading of both clocks.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    /// Times attempts, so that a step of the wall clock upsets nothing.
    pub instant: Instant,
    /// Dates decisions, in Unix milliseconds.
    pub unix_ms: u64,
}

impl Moment {
    /// The present.
    #[expect(clippy::disallowed_methods, reason = "the learner judges decision times against its own clock")]
    pub fn now() -> Self {
        let unix_ms = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
        Self { instant: Instant::now(), unix_ms }
    }
}

/// All the routing of a [`Gateway`](crate::Gateway), for a caller that brings its own time and transport, such as a
/// simulation. Its methods are the gateway's, but return the events that the learner should get.
pub struct Router {
    recipe: Recipe,
    composition: Name,
    posteriors: RwLock<Posteriors>,
    seen: Mutex<Seen>,
}

/// What this gateway has seen for itself.
struct Seen {
    memo: Memo,
    reflexes: Reflexes,
}

impl Router {
    /// A router that knows nothing yet, and remembers up to `memo_capacity` decisions for `memo_ttl` each.
    pub fn new(recipe: Recipe, memo_capacity: usize, memo_ttl: Duration) -> Self {
        let seen = Seen { memo: Memo::new(memo_capacity, memo_ttl), reflexes: Reflexes::default() };
        Self { recipe, composition: recipe.name(), posteriors: RwLock::default(), seen: Mutex::new(seen) }
    }

    /// Routes by these parameters from now on.
    pub fn adopt(&self, keys: BTreeMap<String, KeyParameters>) {
        let posteriors = Posteriors::new(keys);
        // The old ones are freed after the lock is, so that no decision waits for that.
        let _old = std::mem::replace(&mut *self.posteriors.write(), posteriors);
    }

    /// See [`Gateway::decide`](crate::Gateway::decide).
    ///
    /// # Errors
    /// `invalid`.
    pub fn decide(
        &self,
        key: &str,
        arms: &[impl AsRef<str>],
        now: Moment,
        rng: &mut impl Rng,
    ) -> Result<Decision, Refusal> {
        check_offer(key, arms)?;
        let subject = Subject {
            decision_id: format!("{:032x}", rng.random::<u128>()).into(),
            decision_at_ms: now.unix_ms,
            key: learning_key(key, &self.composition),
            composition: self.composition.clone(),
        };
        let drawn = self.posteriors.read().draw(&subject.key, arms, rng);
        let Seen { memo, reflexes } = &mut *self.seen.lock();
        let ranking = reflexes.rank(&subject.key, &drawn, now.instant, rng);
        let attempt = reflexes.with_arm(&subject.key, &ranking[0], now.instant, |arm| arm.begin(now.instant));
        memo.note(&subject, now.instant).progress = Progress::Waiting { rank: 0, attempt };
        let choice = if arms.len() == 1 { Choice::Sole } else { Choice::Learned };
        Ok(Decision { terms: Terms { subject, ranking, recipe: self.recipe, choice } })
    }

    /// See [`Gateway::fail`](crate::Gateway::fail).
    ///
    /// # Errors
    /// `invalid`.
    pub fn fail(
        &self,
        decision: &Decision,
        arm: &str,
        attempt: u8,
        fault: Fault,
        now: Moment,
    ) -> Result<Option<Event>, Refusal> {
        check_attempt(attempt)?;
        let counts = self.report(decision, arm, now, |report| report.failure(attempt, fault))?;
        Ok(counts.then(|| decision.failed_attempt(arm, attempt)))
    }

    /// See [`Gateway::abandon`](crate::Gateway::abandon).
    ///
    /// # Errors
    /// `invalid`.
    pub fn abandon(
        &self,
        decision: &Decision,
        arm: &str,
        attempt: u8,
        now: Moment,
    ) -> Result<Option<Event>, Refusal> {
        check_attempt(attempt)?;
        let counts = self.report(decision, arm, now, |report| report.abandonment())?;
        Ok(counts.then(|| decision.failed_attempt(arm, attempt)))
    }

    /// Notes that `arm` has begun to answer, as [`Gateway::seal`](crate::Gateway::seal) does.
    ///
    /// # Errors
    /// `invalid`.
    pub fn note_first_token(&self, decision: &Decision, arm: &str, now: Moment) -> Result<(), Refusal> {
        self.report(decision, arm, now, |report| report.answer(None))
    }

    /// See [`Gateway::complete`](crate::Gateway::complete). The completion is the last of the events.
    ///
    /// # Errors
    /// `invalid`.
    pub fn complete(
        &self,
        decision: &Decision,
        arm: &str,
        served: Served,
        now: Moment,
    ) -> Result<Vec<Event>, Refusal> {
        let Terms { recipe, choice, .. } = decision.terms;
        let (reward, measures) = (recipe.reward(served)?, served.measures());
        let mut events: Vec<Event> = self.report(decision, arm, now, |report| {
            report.answer(measures.latency_ms.map(|ms| Duration::from_secs_f64(ms / 1000.0)));
            report.remembered.progress = Progress::Served { rank: report.rank };
            let by_others = report.remembered.rejections.drain(..).filter(|&(rank, _)| rank != report.rank);
            by_others
                .map(|(rank, attempt)| decision.failed_attempt(&decision.ranking()[rank], attempt))
                .collect()
        })?;
        events.push(decision.event(Signal::Completion { arm: arm.into(), reward, measures, choice }));
        Ok(events)
    }

    pub(crate) fn recall(&self, decision_id: &str, now: Instant) -> Option<Subject> {
        self.seen.lock().memo.recall(decision_id, now)
    }

    fn report<T>(
        &self,
        decision: &Decision,
        arm: &str,
        now: Moment,
        work: impl FnOnce(&mut Report) -> T,
    ) -> Result<T, Refusal> {
        let rank = decision.rank_of(arm)?;
        let Seen { memo, reflexes } = &mut *self.seen.lock();
        let remembered = memo.note(&decision.terms.subject, now.instant);
        Ok(work(&mut Report { decision, rank, now, remembered, reflexes }))
    }
}

fn check_attempt(attempt: u8) -> Result<(), Refusal> {
    let is_in_range = (1..=MAX_ATTEMPT).contains(&attempt);
    is_in_range
        .then_some(())
        .ok_or_else(|| Refusal::invalid("attempt", &format!("must be from 1 to {MAX_ATTEMPT}")))
}

/// Refuses now what the learner would refuse later, when nobody is left to tell.
fn check_offer(key: &str, arms: &[impl AsRef<str>]) -> Result<(), Refusal> {
    if !is_name(key) {
        return Err(Refusal::invalid("key", &format!("must be {NAME_RULE}")));
    }
    if !(1..=MAX_ARMS_PER_KEY).contains(&arms.len()) {
        return Err(Refusal::invalid("arms", &format!("must hold from 1 to {MAX_ARMS_PER_KEY} arms")));
    }
    for (index, arm) in arms.iter().map(AsRef::as_ref).enumerate() {
        if !is_name(arm) {
            return Err(Refusal::invalid("arms", &format!("must each be {NAME_RULE}; item {index} is not")));
        }
        if arms[..index].iter().any(|earlier| earlier.as_ref() == arm) {
            return Err(Refusal::invalid("arms", &format!("holds {arm:?} twice; offer each arm once")));
        }
    }
    Ok(())
}
