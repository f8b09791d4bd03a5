//! How a key's scores are composed, once its controls and its families are taken into account.

use std::sync::Arc;

use pointsman_posterior::{Kin, MAX_INHERITED, StatedQuality, Weights};
use pointsman_protocol::{ControlField, Controls, Name};

use crate::{FamilyState, KeyState};

/// The time at which to look controls up so that none has lapsed. A stored control holds until the writer
/// removes it, so what is published never depends on the time of day.
pub(crate) const BEFORE_ANY_LAPSE_MS: u64 = 0;

/// What one key's scores are composed with, beside its evidence.
#[derive(Clone, Debug, PartialEq)]
pub struct Scoring {
    pub(crate) weights: Weights,
    /// In the order of its arms, and then of the inherited ones.
    pub(crate) stated: Vec<Option<StatedQuality>>,
    /// Nearest first.
    families: Vec<Arc<FamilyState>>,
    /// The arms that only its families have tried, and then untried ones with a stated quality.
    pub(crate) inherited: Vec<Name>,
}

impl Scoring {
    pub(crate) fn with_kin<T>(&self, key: &KeyState, publish: impl FnOnce(Kin) -> T) -> T {
        let families = Vec::from_iter(self.families.iter().map(|state| &state.family));
        let names = key.arms.iter().map(|arm| &arm.name).chain(&self.inherited).map(Name::as_str);
        publish(Kin { families: &families, names: &Vec::from_iter(names) })
    }
}

/// With no controls and no family.
impl From<Weights> for Scoring {
    fn from(weights: Weights) -> Self {
        Self { weights, stated: Vec::new(), families: Vec::new(), inherited: Vec::new() }
    }
}

impl KeyState {
    /// Its scoring, given its name, the learner's own weights, every control and its [families](Self::families).
    pub fn scoring(
        &self,
        name: &str,
        defaults: Weights,
        controls: &Controls,
        families: &[Arc<FamilyState>],
    ) -> Scoring {
        let key = self.callers_key(name);
        let own = controls.of_key(key, BEFORE_ANY_LAPSE_MS);
        let weights = Weights {
            rating: own.rating_weight.unwrap_or(defaults.rating),
            latency: own.latency_weight.unwrap_or(defaults.latency),
            cost: own.cost_weight.unwrap_or(defaults.cost),
        };
        let names = Vec::from_iter(self.arms.iter().map(|arm| arm.name.as_str()));
        let mut inherited =
            Kin::inherited(&Vec::from_iter(families.iter().map(|state| &state.family)), &names);
        // List untried arms that have a stated quality. Otherwise gateways would draw them from the plain
        // prior.
        let qualities = controls.reaching(key).filter(|control| control.field == ControlField::Quality);
        for arm in qualities.filter_map(|control| control.arm.as_deref()) {
            if inherited.len() < MAX_INHERITED && !names.contains(&arm) && !inherited.contains(&arm) {
                inherited.push(arm);
            }
        }
        let stated = names.iter().chain(&inherited).map(|arm| {
            let (rating, count) = controls.of_arm(key, arm, BEFORE_ANY_LAPSE_MS).stated()?;
            Some(StatedQuality { rating, count })
        });
        Scoring {
            weights,
            stated: stated.collect(),
            families: families.into(),
            inherited: inherited.into_iter().map(Name::from).collect(),
        }
    }
}
