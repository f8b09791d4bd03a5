//! Thompson sampling on the parameters last published.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use pointsman_posterior::Sampler;
use pointsman_protocol::fields::{NAME_RULE, is_name};
use pointsman_protocol::{KeyParameters, MAX_ARMS_PER_KEY, Name, Refusal};
use rand::Rng;

#[derive(Default)]
pub(crate) struct Routes {
    keys: HashMap<String, HashMap<String, Sampler>>,
}

impl Routes {
    pub fn new(keys: BTreeMap<String, KeyParameters>) -> Self {
        let samplers = |key: KeyParameters| {
            key.arms.into_iter().map(|(name, arm)| (name, Sampler::new(arm.alpha, arm.beta))).collect()
        };
        Self { keys: keys.into_iter().map(|(name, key)| (name, samplers(key))).collect() }
    }

    /// The arms by one draw each, highest first. An arm that was not published draws from the prior.
    pub fn rank(&self, key: &str, arms: &[impl AsRef<str>], rng: &mut impl Rng) -> Vec<Name> {
        let known = self.keys.get(key);
        let mut draw = |arm| known.and_then(|arms| arms.get(arm)).copied().unwrap_or_default().sample(rng);
        let mut drawn: Vec<(f64, &str)> =
            arms.iter().map(AsRef::as_ref).map(|arm| (draw(arm), arm)).collect();
        drawn.sort_unstable_by(|one, other| other.0.total_cmp(&one.0));
        drawn.iter().map(|(_, arm)| Name::new(arm)).collect()
    }
}

/// Refuses now what the learner would refuse later, when nobody is left to tell.
pub(crate) fn check_offer(key: &str, arms: &[impl AsRef<str>]) -> Result<(), Refusal> {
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
