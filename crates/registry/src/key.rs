use std::collections::BTreeMap;
use std::sync::Arc;

use pointsman_posterior::{Bandit, Estimate, Observation, Posterior, Shape, Shift, Weights};
use pointsman_protocol::{
    ArmParameters, ArmReport, Change, DEFAULT_COMPOSITION, KeyParameters, KeyReport, Name, Semantics, Shapes,
    Track, callers_key,
};

use crate::Scoring;
use crate::family::Link;
use crate::first_attempts::{FirstAttempts, GuardedDecisions};

const CHANGES_KEPT_PER_ARM: usize = 4;

/// All that has been learned for one key. It is stored as it is, so loading it needs no replay of events.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KeyState {
    /// This and the composition are unset until the first observation, so that a warm start does not fix
    /// them.
    pub(crate) semantics: Option<Semantics>,
    pub(crate) composition: Option<Name>,
    pub(crate) measuring: Measuring,
    /// In the order of the bandit's arms. Shared, since few commits change it.
    pub(crate) arms: Arc<Vec<ArmLabel>>,
    pub(crate) first_attempts: FirstAttempts,
    pub(crate) guarded: GuardedDecisions,
    /// Its family.
    pub(crate) parent: Option<Link>,
    pub(crate) bandit: Bandit,
}

/// Whether a key's completions come with measures. Without them, a reward may have latency and cost mixed in.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Measuring {
    #[default]
    NoCompletion,
    Unmeasured,
    Measured,
}

/// What the registry knows of an arm beside its evidence.
#[derive(Clone, Debug, PartialEq)]
pub struct ArmLabel {
    /// The name that events give for it, unique within its key.
    pub name: Name,
    /// Unique in the store, and replaced by a reset: it tells this arm from a later one of the same name.
    pub id: u64,
    pub(crate) changes: Vec<Noticed>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Noticed {
    pub track: Track,
    /// `None` for a change from store format 1, which did not record the values.
    pub shift: Option<Shift>,
    pub at_ms: u64,
    pub sequence: u64,
}

impl KeyState {
    /// Its arms, oldest first.
    pub fn arms(&self) -> &[ArmLabel] {
        &self.arms
    }

    /// The published parameters, which gateways draw from to route.
    pub fn parameters(&self, scoring: impl Into<Scoring>) -> KeyParameters {
        let scoring = scoring.into();
        let ((semantics, composition), weights) = (self.tags(), self.applicable(scoring.weights));
        let posteriors =
            scoring.with_kin(self, |kin| self.bandit.posteriors_given(weights, &scoring.stated, kin));
        let positive = |value: f64| Some(value).filter(|&value| value > 0.0);
        let mut all = posteriors.arms.into_iter().enumerate().map(|(arm, posterior)| {
            let Posterior { shape, hope, failure_rate, borrowed_mass, borrowed_rating_mass, facts } =
                posterior;
            ArmParameters {
                alpha: shape.alpha,
                beta: shape.beta,
                pulls: facts.pulls,
                evidence_mass: facts.evidence_mass,
                rating_mass: facts.rating_mass,
                epoch: facts.epoch,
                stated_mass: scoring.stated.get(arm).copied().flatten().map(|stated| stated.count),
                borrowed_mass: positive(borrowed_mass),
                borrowed_rating_mass: positive(borrowed_rating_mass),
                failure_rate: failure_rate.and_then(positive),
                latency_ms: facts.latency_ms,
                hope: Some(hope).filter(|&hope| hope > 1.0),
            }
        });
        let Shape { alpha, beta } = posteriors.prior;
        KeyParameters {
            semantics,
            composition,
            arms: self.by_name(&mut all),
            inherited: scoring.inherited.iter().map(Name::to_string).zip(all).collect(),
            prior: Shapes { alpha, beta },
            quality_evidence: posteriors.quality_evidence,
            family: None,
        }
    }

    /// The figures for people: each arm's score with its interval, its share of traffic and its measures.
    pub fn report(&self, scoring: impl Into<Scoring>) -> KeyReport {
        let scoring = scoring.into();
        let (semantics, composition) = self.tags();
        let weights = self.applicable(scoring.weights);
        let estimates =
            scoring.with_kin(self, |kin| self.bandit.estimates_given(weights, &scoring.stated, kin));
        let arms = self.bandit.facts().zip(estimates).enumerate().map(|(arm, (facts, estimate))| {
            let Estimate { mean, interval, probability_best, traffic_share } = estimate;
            ArmReport {
                mean,
                interval,
                probability_best,
                traffic_share,
                recent_share: self.first_attempts.share(arm),
                reward: facts.reward,
                failure_rate: facts.failure_rate,
                rating: facts.rating,
                latency_ms: facts.latency_ms,
                cost_usd: facts.cost_usd,
                last_seen_ms: facts.last_seen_ms,
            }
        });
        KeyReport { semantics, composition, arms: self.by_name(arms), guarded_share: self.guarded.share() }
    }

    /// The last few detected changes of each arm, given the key's name.
    pub fn changes(&self, key: &str) -> impl Iterator<Item = Change> {
        self.arms
            .iter()
            .flat_map(move |arm| arm.changes.iter().map(move |noticed| noticed.describe(key, &arm.name)))
    }

    /// The key as the caller named it, without the composition suffix of `name`. Controls are looked up by
    /// this.
    pub(crate) fn callers_key<'a>(&self, name: &'a str) -> &'a str {
        callers_key(name, self.composition.as_deref().unwrap_or(DEFAULT_COMPOSITION))
    }

    pub(crate) fn position(&self, arm: &str) -> Option<usize> {
        self.arms.iter().position(|label| label.name == arm)
    }

    pub(crate) fn position_of_id(&self, id: u64) -> Option<usize> {
        self.arms.iter().position(|label| label.id == id)
    }

    pub(crate) fn add_arm(&mut self, name: Name, id: u64, seed: [u8; 32]) -> usize {
        Arc::make_mut(&mut self.arms).push(ArmLabel { name, id, changes: Vec::new() });
        self.bandit.add_arm(seed)
    }

    pub(crate) fn remove_arm(&mut self, arm: usize) {
        Arc::make_mut(&mut self.arms).remove(arm);
        self.first_attempts.remove_arm(arm);
        self.bandit.remove_arm(arm);
    }

    /// At the first measured completion, forgets rewards that may have had latency and cost mixed in, and returns true.
    pub(crate) fn note_measuring(&mut self, observation: &Observation) -> bool {
        if self.measuring == Measuring::Measured || observation.failed || !self.weighs_measures() {
            return false;
        }
        let forgets = observation.is_measured() && self.measuring == Measuring::Unmeasured;
        if forgets {
            self.bandit.forget_rewards();
        }
        self.measuring = if observation.is_measured() { Measuring::Measured } else { Measuring::Unmeasured };
        forgets
    }

    pub(crate) fn note_change(&mut self, key: &str, arm: usize, noticed: Noticed) -> Change {
        let label = &mut Arc::make_mut(&mut self.arms)[arm];
        if label.changes.len() >= CHANGES_KEPT_PER_ARM {
            label.changes.remove(0);
        }
        label.changes.push(noticed);
        noticed.describe(key, &label.name)
    }

    /// Only the default composition has latency and cost weighed here. Any other has them in its reward
    /// already.
    fn weighs_measures(&self) -> bool {
        self.composition.as_ref().is_none_or(|name| name == DEFAULT_COMPOSITION)
    }

    fn applicable(&self, weights: Weights) -> Weights {
        if self.weighs_measures() { weights } else { Weights { latency: 0.0, cost: 0.0, ..weights } }
    }

    fn tags(&self) -> (Semantics, String) {
        (
            self.semantics.unwrap_or(Semantics::Ts2),
            self.composition.as_deref().unwrap_or(DEFAULT_COMPOSITION).into(),
        )
    }

    fn by_name<T>(&self, values: impl Iterator<Item = T>) -> BTreeMap<String, T> {
        self.arms.iter().map(|arm| arm.name.to_string()).zip(values).collect()
    }
}

impl Noticed {
    pub fn describe(self, key: &str, arm: &str) -> Change {
        let Self { track, shift, at_ms, sequence } = self;
        let (from, to) = shift.map(|Shift { from, to }| (from, to)).unzip();
        Change { key: key.into(), arm: arm.into(), track, from, to, at_ms, sequence }
    }
}
