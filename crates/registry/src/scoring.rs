//! How a key's scores are composed, once its controls are taken into account.

use pointsman_posterior::{StatedQuality, Weights};
use pointsman_protocol::Controls;

use crate::KeyState;

const DEFAULT_QUALITY_COUNT: f64 = 100.0;
/// A stored control holds until the writer removes it, so that what is published never depends on the time of day.
const BEFORE_ANY_LAPSE_MS: u64 = 0;

/// What one key's scores are composed with, beside its evidence.
#[derive(Clone, Debug, PartialEq)]
pub struct Scoring {
    pub(crate) weights: Weights,
    /// In the order of the arms.
    pub(crate) stated: Vec<Option<StatedQuality>>,
}

/// With no controls.
impl From<Weights> for Scoring {
    fn from(weights: Weights) -> Self {
        Self { weights, stated: Vec::new() }
    }
}

impl KeyState {
    /// Its scoring, given its name, the learner's own weights and every control.
    pub fn scoring(&self, name: &str, defaults: Weights, controls: &Controls) -> Scoring {
        let key = self.callers_key(name);
        let own = controls.of_key(key, BEFORE_ANY_LAPSE_MS);
        let weights = Weights {
            rating: own.rating_weight.unwrap_or(defaults.rating),
            latency: own.latency_weight.unwrap_or(defaults.latency),
            cost: own.cost_weight.unwrap_or(defaults.cost),
        };
        let stated = self.arms.iter().map(|arm| {
            let own = controls.of_arm(key, &arm.name, BEFORE_ANY_LAPSE_MS);
            Some(StatedQuality {
                rating: own.quality?,
                count: own.quality_count.unwrap_or(DEFAULT_QUALITY_COUNT),
            })
        });
        Scoring { weights, stated: stated.collect() }
    }
}
