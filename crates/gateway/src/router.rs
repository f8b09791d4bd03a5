//! Decides, and turns reports into events. It has no clock and does no I/O.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use parking_lot::{Mutex, RwLock};
use pointsman_protocol::sidecar::Decide;
use pointsman_protocol::{
    Choice, Controls, Event, KeyParameters, MAX_ATTEMPT, Name, Reason, Refusal, Signal,
};
use rand::{Rng, RngExt};

use crate::chooser::{Ballot, Experience, Guidance};
use crate::decision::{Subject, Terms};
use crate::memo::{Memo, Progress};
use crate::offer::{Candidate, check_arms, check_name};
use crate::posteriors::{Basis, Posteriors};
use crate::recipe::learning_key;
use crate::report::Report;
use crate::sessions::Session;
use crate::shares::Cause;
use crate::{Decision, Fault, Recipe, Served};

/// One reading of both clocks.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    /// The monotonic clock, which times attempts, so that a step of the wall clock upsets nothing.
    pub instant: Instant,
    /// The wall clock, which dates decisions, in Unix milliseconds.
    pub unix_ms: u64,
}

impl Moment {
    /// Reads the machine's own clocks.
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
    guidance: RwLock<Guidance>,
    seen: Mutex<Seen>,
}

/// What this gateway has seen for itself.
struct Seen {
    memo: Memo,
    experience: Experience,
}

impl Router {
    /// A router that knows nothing yet, and remembers up to `memo_capacity` decisions for `memo_ttl` each.
    pub fn new(recipe: Recipe, memo_capacity: usize, memo_ttl: Duration) -> Self {
        let seen = Seen { memo: Memo::new(memo_capacity, memo_ttl), experience: Experience::new() };
        Self { recipe, composition: recipe.name(), guidance: RwLock::default(), seen: Mutex::new(seen) }
    }

    /// Routes by these parameters and controls from now on.
    pub fn adopt(&self, keys: BTreeMap<String, KeyParameters>, controls: Controls) {
        let guidance = Guidance { posteriors: Posteriors::new(keys), controls };
        // The old ones are freed after the lock is, so that no decision waits for that.
        let _old = std::mem::replace(&mut *self.guidance.write(), guidance);
    }

    /// Puts these keys in and takes those `removed` out, and replaces the controls if there are any.
    pub(crate) fn amend(
        &self,
        keys: BTreeMap<String, KeyParameters>,
        removed: &[String],
        controls: Option<Controls>,
    ) {
        let changed = Posteriors::new(keys);
        let mut guidance = self.guidance.write();
        let _old = guidance.posteriors.amend(changed, removed);
        if let Some(controls) = controls {
            guidance.controls = controls;
        }
        drop(guidance);
    }

    pub(crate) fn keys_held(&self) -> Vec<String> {
        self.guidance.read().posteriors.names().cloned().collect()
    }

    /// Ranks `arms` for one request, as [`Gateway::decide`](crate::Gateway::decide) does.
    ///
    /// # Errors
    /// `invalid`, if a name or the list of arms breaks a rule; `no_arms`, if every arm is off.
    pub fn decide(
        &self,
        key: &str,
        arms: &[impl AsRef<str>],
        now: Moment,
        rng: &mut impl Rng,
    ) -> Result<Decision, Refusal> {
        let arms = arms.iter().map(|arm| Candidate::named(arm.as_ref())).collect();
        self.choose(key, arms, [None, None], now, rng).map(|(decision, _)| decision)
    }

    /// Ranks a request that has a session, its own id or models, as
    /// [`Gateway::decide_on`](crate::Gateway::decide_on) does.
    ///
    /// # Errors
    /// As [`decide`](Self::decide); `conflict`, if this router still remembers the `decision_id`.
    pub fn decide_on(&self, request: &Decide, now: Moment, rng: &mut impl Rng) -> Result<Decision, Refusal> {
        let Decide { key, arms, session, decision_id } = request;
        let arms = arms.iter().map(Candidate::of).collect();
        self.choose(key, arms, [session.as_deref(), decision_id.as_deref()], now, rng)
            .map(|(decision, _)| decision)
    }

    /// Also returns the ballot, which tells how the decision came about.
    pub(crate) fn choose<'a>(
        &self,
        key: &str,
        arms: Vec<Candidate<'a>>,
        [session, callers_id]: [Option<&str>; 2],
        now: Moment,
        rng: &mut impl Rng,
    ) -> Result<(Decision, Ballot<'a>), Refusal> {
        for (field, name) in [("key", Some(key)), ("session", session), ("decision_id", callers_id)] {
            check_name(field, name)?;
        }
        check_arms(&arms)?;
        let subject = Subject {
            decision_id: callers_id.map_or_else(|| random_id(rng), Into::into),
            decision_at_ms: now.unix_ms,
            key: learning_key(key, &self.composition),
            composition: self.composition.clone(),
        };
        let choice = if arms.len() == 1 { Choice::Sole } else { Choice::Learned };
        let (session, basis, cause) = (session.map(Session::named), Basis::default(), Cause::Ranking);
        let mut ballot = Ballot { key: subject.key.clone(), session, arms, choice, basis, cause };
        self.guidance.read().prepare(&mut ballot, [key, &self.composition], now, rng)?;

        let Seen { memo, experience } = &mut *self.seen.lock();
        if callers_id.is_some_and(|id| memo.recall(id, now.instant).is_some()) {
            return Err(Refusal::new(
                Reason::Conflict,
                "`decision_id` has been used; send a new one for each request",
            ));
        }
        experience.rank(&mut ballot, now.instant, rng);
        let Ballot { ref arms, choice, .. } = ballot;
        let attempt = experience
            .reflexes
            .with_arm(&subject.key, arms[0].name, now.instant, |arm| arm.begin(now.instant));
        memo.note(&subject, now.instant).progress = Progress::Waiting { rank: 0, attempt };
        let ranking = arms.iter().map(|arm| Name::new(arm.name)).collect();
        Ok((Decision { terms: Terms { subject, ranking, recipe: self.recipe, choice, session } }, ballot))
    }

    /// Notes a failed attempt, as [`Gateway::fail`](crate::Gateway::fail) does, and returns its event if it
    /// counts now.
    ///
    /// # Errors
    /// `invalid`, if `arm` is not in the ranking or `attempt` is not from 1 to 64.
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

    /// Notes that the caller gave up, as [`Gateway::abandon`](crate::Gateway::abandon) does, and returns an
    /// event if that counts as a failure.
    ///
    /// # Errors
    /// As [`fail`](Self::fail).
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
    /// `invalid`, if `arm` is not in the ranking.
    pub fn note_first_token(&self, decision: &Decision, arm: &str, now: Moment) -> Result<(), Refusal> {
        self.report(decision, arm, now, |report| report.answer(None))
    }

    /// Notes that `arm` served the request, as [`Gateway::complete`](crate::Gateway::complete) does. Returns
    /// the rejections that now count, and last the completion.
    ///
    /// # Errors
    /// `invalid`, if `arm` is not in the ranking or a value is out of range.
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
        let Seen { memo, experience } = &mut *self.seen.lock();
        let remembered = memo.note(&decision.terms.subject, now.instant);
        Ok(work(&mut Report { decision, rank, now, remembered, experience }))
    }
}

/// 128 random bits, in hexadecimal.
fn random_id(rng: &mut impl Rng) -> Arc<str> {
    let bits: u128 = rng.random();
    let digits: [u8; 32] =
        std::array::from_fn(|place| b"0123456789abcdef"[(bits >> (4 * place)) as usize % 16]);
    str::from_utf8(&digits).expect("digits are text").into()
}

fn check_attempt(attempt: u8) -> Result<(), Refusal> {
    let is_in_range = (1..=MAX_ATTEMPT).contains(&attempt);
    is_in_range
        .then_some(())
        .ok_or_else(|| Refusal::invalid("attempt", &format!("must be from 1 to {MAX_ATTEMPT}")))
}
