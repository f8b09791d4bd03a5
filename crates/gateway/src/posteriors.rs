//! Thompson draws from the parameters last published.

use std::collections::BTreeMap;
use std::time::Duration;

use hashbrown::HashMap;
use pointsman_posterior::{Sampler, StatedQuality, Weights};
use pointsman_protocol::{
    ArmParameters, Controls, DEFAULT_COMPOSITION, KeyParameters, Name, Semantics, lineage,
};
use rand::Rng;
use serde::Serialize;

use crate::offer::Candidate;
use crate::recipe::learning_key;

/// An arm is failing if the lower bound of its failure rate is this much above the best rate on offer.
const FAILING_MARGIN: f64 = 0.05;

#[derive(Default)]
pub(crate) struct Posteriors {
    keys: HashMap<String, KeyPosteriors>,
}

struct KeyPosteriors {
    arms: HashMap<String, Posterior>,
    prior: Posterior,
    /// The published `quality_evidence`, without stated qualities.
    quality_evidence: f64,
    /// `None` for a ts1 key.
    composition: Option<Name>,
    /// Whether the learner has this key. If not, it has only keys under it.
    is_known: bool,
    /// What a new key under this one starts from.
    family: Option<Box<Self>>,
}

/// The key that a request is for.
#[derive(Clone, Copy)]
pub(crate) struct Requested<'a> {
    /// As the learner names it.
    pub key: &'a str,
    pub callers_key: &'a str,
    pub composition: &'a str,
    pub controls: &'a Controls,
    pub now_ms: u64,
}

impl Requested<'_> {
    fn borrows(&self, key: &str) -> bool {
        self.controls.of_key(key, self.now_ms).borrow != Some(false)
    }

    fn rating_weight(&self) -> f64 {
        self.controls.of_key(self.callers_key, self.now_ms).rating_weight.unwrap_or(Weights::default().rating)
    }

    fn stated(&self, key: &str, arm: &str) -> Option<StatedQuality> {
        let (rating, count) = self.controls.of_arm(key, arm, self.now_ms).stated()?;
        Some(StatedQuality { rating, count })
    }

    /// The stated quality of each arm, if every arm has one and the `relative`'s posteriors do not already
    /// include them.
    fn unpublished_qualities(
        &self,
        relative: Option<(&str, &KeyPosteriors)>,
        arms: &[Candidate],
    ) -> Option<Vec<StatedQuality>> {
        let stated: Vec<_> =
            arms.iter().map(|arm| self.stated(self.callers_key, arm.name)).collect::<Option<_>>()?;
        let is_published = |(arm, &stated): (&Candidate, &StatedQuality)| {
            relative.is_some_and(|(name, key)| {
                key.arms.contains_key(arm.name) && self.stated(name, arm.name) == Some(stated)
            })
        };
        (!arms.iter().zip(&stated).all(is_published)).then_some(stated)
    }
}

/// What one request's draws rest on.
#[derive(Clone, Copy, Default)]
pub(crate) struct Basis {
    pub source: Source,
    pub quality_evidence: f64,
}

/// Where the posteriors that were drawn from came from.
#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Source {
    Key,
    Family,
    StatedQuality,
    #[default]
    Nothing,
}

#[derive(Clone, Copy)]
struct Posterior {
    sampler: Sampler,
    hope: f64,
    latency: Option<Duration>,
    stated_mass: Option<f64>,
    failure_rate: f64,
    /// The failure rate less two standard errors.
    least_failure_rate: f64,
}

/// One arm's draw for one request, with the published figures that ranking needs.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Drawn {
    pub draw: f64,
    /// The factor by which the draw would rise at the arm's best recent latency.
    pub hope: f64,
    /// Its typical latency, over all gateways.
    pub latency: Option<Duration>,
    least_failure_rate: f64,
}

impl Posteriors {
    pub fn new(keys: BTreeMap<String, KeyParameters>) -> Self {
        Self { keys: keys.into_iter().map(|(name, key)| (name, KeyPosteriors::of(key))).collect() }
    }

    /// Puts the `changed` keys in and takes those `removed` out. Returns the old ones, to be freed outside any lock.
    pub fn amend(&mut self, changed: Self, removed: &[String]) -> impl Sized + use<> {
        let mut old: Vec<_> = removed.iter().filter_map(|name| self.keys.remove(name)).collect();
        old.extend(changed.keys.into_iter().filter_map(|(name, key)| self.keys.insert(name, key)));
        old
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.keys.keys()
    }

    /// Draws for each arm and marks those that are failing.
    ///
    /// Stated qualities count only if every arm has one. An arm without is assumed to be good, and with no ratings to
    /// say otherwise, the cheapest of those would win.
    pub fn draw(&self, requested: Requested, arms: &mut [Candidate], rng: &mut impl Rng) -> Basis {
        let own = self.keys.get(requested.key).filter(|key| key.is_known);
        let relative = own.map_or_else(|| self.nearest_relative(requested), |_| None);
        let known = own.or(relative.map(|(_, key)| key));
        // The learner publishes nothing for a key before its first event, so until then its stated qualities apply here.
        let unpublished = own.map_or_else(|| requested.unpublished_qualities(relative, arms), |_| None);
        let rating_weight = unpublished.as_ref().map_or(0.0, |_| requested.rating_weight());
        let prior = known.map_or_else(|| Posterior::untried(Sampler::default()), |key| key.prior);
        let (mut best_failure_rate, mut all_stated) = (1.0, Some(0.0));
        for (index, arm) in arms.iter_mut().enumerate() {
            let &Posterior { sampler, hope, latency, stated_mass, failure_rate, least_failure_rate } =
                known.and_then(|key| key.arms.get(arm.name)).unwrap_or(&prior);
            let (draw, stated_mass) = match unpublished.as_ref().map(|stated| stated[index]) {
                None => (sampler.sample(rng), stated_mass),
                Some(stated) => {
                    let score = 1.0 - rating_weight + rating_weight * stated.sampler().sample(rng);
                    ((1.0 - failure_rate) * score, Some(stated.count))
                }
            };
            arm.drawn = Drawn { draw, hope, latency: own.and(latency), least_failure_rate };
            best_failure_rate = failure_rate.min(best_failure_rate);
            all_stated = all_stated.zip(stated_mass).map(|(sum, mass)| sum + mass);
        }
        for arm in arms {
            arm.is_in_trouble = arm.drawn.least_failure_rate > best_failure_rate + FAILING_MARGIN;
        }
        let source = match (own, &unpublished, relative) {
            (Some(_), ..) => Source::Key,
            (_, Some(_), _) => Source::StatedQuality,
            (.., Some(_)) => Source::Family,
            _ => Source::Nothing,
        };
        let quality_evidence = known.map_or(0.0, |key| key.quality_evidence) + all_stated.unwrap_or(0.0);
        Basis { source, quality_evidence }
    }

    /// What a key never seen starts from: the nearest family that it would be in, or the nearest key above it, with its name.
    fn nearest_relative<'a>(&self, requested: Requested<'a>) -> Option<(&'a str, &KeyPosteriors)> {
        let Requested { callers_key, composition, .. } = requested;
        let is_relative = |other: &&KeyPosteriors| other.composition.as_deref() == Some(composition);
        let relatives = lineage(callers_key).flatten().filter_map(|ancestor| {
            let entry = self.keys.get(learning_key(ancestor, composition).as_str())?;
            let key =
                || Some(entry).filter(|key| key.is_known && requested.borrows(ancestor)).filter(is_relative);
            Some((ancestor, entry.family.as_deref().filter(is_relative).or_else(key)?))
        });
        relatives.last().filter(|_| requested.borrows(callers_key))
    }
}

impl KeyPosteriors {
    fn of(key: KeyParameters) -> Self {
        let all = || key.arms.values().chain(key.inherited.values());
        Self {
            prior: Posterior::untried(Sampler::new(key.prior.alpha, key.prior.beta)),
            // Another recipe's rewards are below 1 for their latency and cost alone, and say nothing of quality.
            quality_evidence: if key.composition == DEFAULT_COMPOSITION {
                key.quality_evidence - all().filter_map(|arm| arm.stated_mass).sum::<f64>()
            } else {
                all().map(|arm| arm.rating_mass + arm.borrowed_rating_mass.unwrap_or(0.0)).sum()
            },
            composition: (key.semantics == Semantics::Ts2).then(|| key.composition.into()),
            is_known: !key.arms.is_empty(),
            arms: key
                .arms
                .into_iter()
                .chain(key.inherited)
                .map(|(name, arm)| (name, Posterior::of(arm)))
                .collect(),
            family: key.family.map(|family| Box::new(Self::of(*family))),
        }
    }
}

impl Posterior {
    fn untried(sampler: Sampler) -> Self {
        Self {
            sampler,
            hope: 1.0,
            latency: None,
            stated_mass: None,
            failure_rate: 0.0,
            least_failure_rate: 0.0,
        }
    }

    fn of(arm: ArmParameters) -> Self {
        let failure_rate = arm.failure_rate.unwrap_or(0.0);
        Self {
            stated_mass: arm.stated_mass,
            failure_rate,
            // Two standard errors are at most 1 / sqrt(n), since the variance of a 0-or-1 outcome is at most
            // a quarter.
            least_failure_rate: failure_rate
                - (arm.evidence_mass + arm.borrowed_mass.unwrap_or(0.0)).sqrt().recip(),
            sampler: Sampler::new(arm.alpha, arm.beta),
            hope: arm.hope.unwrap_or(1.0),
            latency: arm.latency_ms.and_then(|ms| Duration::try_from_secs_f64(ms / 1000.0).ok()),
        }
    }
}
