use std::collections::BTreeMap;
use std::sync::Arc;

use pointsman_posterior::Bandit;
use pointsman_protocol::{
    ArmParameters, ArmReport, Change, DEFAULT_COMPOSITION, KeyParameters, KeyReport, Name, Semantics, Track,
};
use serde::{Deserialize, Serialize};

use crate::Damaged;

const CHANGES_KEPT_PER_ARM: usize = 4;

/// One key's tags and arms: the checkpoint, which never needs the history.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KeyState {
    /// Unset until the first observation, so that a warm start does not choose them.
    pub(crate) semantics: Option<Semantics>,
    pub(crate) composition: Option<Name>,
    /// In the order of the bandit's arms. Shared, since few commits change it.
    pub(crate) arms: Arc<Vec<ArmLabel>>,
    pub(crate) bandit: Bandit,
}

/// What the registry knows of an arm beside its evidence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ArmLabel {
    /// Its name.
    pub name: Name,
    /// Unique in the store, and replaced by a reset: it tells this arm from a later one of the same name.
    pub id: u64,
    changes: Vec<Noticed>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Noticed {
    track: Track,
    at_ms: u64,
    sequence: u64,
}

impl KeyState {
    /// Its arms, oldest first.
    pub fn arms(&self) -> &[ArmLabel] {
        &self.arms
    }

    /// What gateways route by.
    pub fn parameters(&self, rating_weight: f64) -> KeyParameters {
        let (semantics, composition) = self.tags();
        let arms = self.by_name(self.bandit.published(rating_weight).map(|arm| ArmParameters {
            alpha: arm.alpha,
            beta: arm.beta,
            pulls: arm.pulls,
            evidence_mass: arm.evidence_mass,
            rating_mass: arm.rating_mass,
            epoch: arm.epoch,
        }));
        KeyParameters { semantics, composition, arms }
    }

    /// What people read.
    pub fn report(&self, rating_weight: f64) -> KeyReport {
        let (semantics, composition) = self.tags();
        let arms = self.by_name(self.bandit.report(rating_weight).into_iter().map(|arm| ArmReport {
            mean: arm.mean,
            interval: arm.interval,
            probability_best: arm.probability_best,
            traffic_share: arm.traffic_share,
        }));
        KeyReport { semantics, composition, arms }
    }

    /// The last few detected changes of each arm, given the key's name.
    pub fn changes(&self, key: &str) -> impl Iterator<Item = Change> {
        self.arms
            .iter()
            .flat_map(move |arm| arm.changes.iter().map(move |noticed| noticed.describe(key, arm)))
    }

    /// The stored form: a CRC-32, then postcard. A later format may append to it.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(64 + 256 * self.arms.len());
        bytes.extend([0; 4]);
        let mut bytes = postcard::to_extend(self, bytes).expect("a key's state has a postcard form");
        let checksum = crc32fast::hash(&bytes[4..]);
        bytes[..4].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    /// Reads what [`encode`](Self::encode) wrote.
    ///
    /// # Errors
    /// If the bytes were altered.
    pub fn decode(bytes: &[u8]) -> Result<Self, Damaged> {
        match bytes.split_first_chunk() {
            Some((checksum, body)) if u32::from_le_bytes(*checksum) == crc32fast::hash(body) => {
                Ok(postcard::from_bytes(body)?)
            }
            _ => Err(Damaged::Checksum),
        }
    }

    pub(crate) fn position(&self, arm: &str) -> Option<usize> {
        self.arms.iter().position(|label| label.name == arm)
    }

    pub(crate) fn add_arm(&mut self, name: Name, id: u64, seed: [u8; 32]) -> usize {
        Arc::make_mut(&mut self.arms).push(ArmLabel { name, id, changes: Vec::new() });
        self.bandit.add_arm(seed)
    }

    pub(crate) fn remove_arm(&mut self, arm: usize) {
        Arc::make_mut(&mut self.arms).remove(arm);
        self.bandit.remove_arm(arm);
    }

    pub(crate) fn note_change(
        &mut self,
        key: &str,
        arm: usize,
        track: Track,
        at_ms: u64,
        sequence: u64,
    ) -> Change {
        let label = &mut Arc::make_mut(&mut self.arms)[arm];
        if label.changes.len() >= CHANGES_KEPT_PER_ARM {
            label.changes.remove(0);
        }
        let noticed = Noticed { track, at_ms, sequence };
        label.changes.push(noticed);
        noticed.describe(key, label)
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
    fn describe(self, key: &str, arm: &ArmLabel) -> Change {
        let Self { track, at_ms, sequence } = self;
        Change { key: key.into(), arm: arm.name.to_string(), track, at_ms, sequence }
    }
}
