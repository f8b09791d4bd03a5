//! Thompson draws from the parameters last published.

use std::collections::BTreeMap;
use std::time::Duration;

use hashbrown::HashMap;
use pointsman_posterior::Sampler;
use pointsman_protocol::{ArmParameters, KeyParameters};
use rand::Rng;

#[derive(Default)]
pub(crate) struct Posteriors {
    keys: HashMap<String, KeyPosteriors>,
}

struct KeyPosteriors {
    arms: HashMap<String, Posterior>,
    prior: Posterior,
}

#[derive(Clone, Copy)]
struct Posterior {
    sampler: Sampler,
    hope: f64,
    latency: Option<Duration>,
}

/// One arm on offer, with its draw.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Drawn<'a> {
    pub arm: &'a str,
    pub draw: f64,
    /// The factor by which the draw would rise at the arm's best recent latency.
    pub hope: f64,
    /// Its typical latency, over all gateways.
    pub latency: Option<Duration>,
}

impl Posteriors {
    pub fn new(keys: BTreeMap<String, KeyParameters>) -> Self {
        let of_key = |key: KeyParameters| KeyPosteriors {
            prior: Posterior::untried(Sampler::new(key.prior.alpha, key.prior.beta)),
            arms: key.arms.into_iter().map(|(name, arm)| (name, Posterior::of(arm))).collect(),
        };
        Self { keys: keys.into_iter().map(|(name, key)| (name, of_key(key))).collect() }
    }

    /// One draw for each arm, in the order offered.
    pub fn draw<'a>(&self, key: &str, arms: &'a [impl AsRef<str>], rng: &mut impl Rng) -> Vec<Drawn<'a>> {
        let known = self.keys.get(key);
        let prior = known.map_or_else(|| Posterior::untried(Sampler::default()), |key| key.prior);
        let draw = |arm| {
            let Posterior { sampler, hope, latency } =
                known.and_then(|key| key.arms.get(arm)).unwrap_or(&prior);
            Drawn { arm, draw: sampler.sample(rng), hope: *hope, latency: *latency }
        };
        arms.iter().map(AsRef::as_ref).map(draw).collect()
    }
}

impl Posterior {
    fn untried(sampler: Sampler) -> Self {
        Self { sampler, hope: 1.0, latency: None }
    }

    fn of(arm: ArmParameters) -> Self {
        Self {
            sampler: Sampler::new(arm.alpha, arm.beta),
            hope: arm.hope.unwrap_or(1.0),
            latency: arm.latency_ms.and_then(|ms| Duration::try_from_secs_f64(ms / 1000.0).ok()),
        }
    }
}
