use std::sync::Arc;

use hashbrown::HashMap;
use pointsman_protocol::{Change, Controls, Name};

use crate::{ControlChange, FamilyState, KeyState, RatingChange, Record};

/// The limits that the registry enforces beside the fence's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The most ts1 events that may be stored. They are never compacted, so new ones are refused from then
    /// on.
    pub ts1_events: u64,
    /// The most arms over all keys. An event that would add another is refused.
    pub arms: u64,
}

/// The running totals that are committed with every change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// The sequence of the last event accepted; 0 if there has been none.
    pub sequence: u64,
    /// How many ts1 events are stored.
    pub ts1_events: u64,
    /// The last [`ArmLabel::id`](crate::ArmLabel::id) given out. Families take their ids from the same count.
    pub last_arm_id: u64,
}

/// What a draft asks to have committed, all or nothing.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// The events accepted, in order.
    pub records: Vec<Record>,
    /// What they did to the ratings that usage counts.
    pub rating_changes: Vec<RatingChange>,
    /// The new state of each key that changed. One with no arms is deleted.
    pub keys: Vec<(Name, Arc<KeyState>)>,
    /// The same for each family.
    pub families: Vec<(Name, Arc<FamilyState>)>,
    /// The totals afterwards.
    pub counters: Counters,
    /// The changes that the detectors noticed, for the log.
    pub detected: Vec<Change>,
    /// The ratings of answers that had none, for the metrics.
    pub first_ratings: Vec<FirstRating>,
    /// All the controls afterwards, if any was set or removed.
    pub controls: Option<Controls>,
    /// What happened to them, for the log.
    pub control_changes: Vec<ControlChange>,
}

/// A rating of an answer that had none, with the arm that gave the answer.
#[derive(Clone, Debug)]
pub struct FirstRating {
    /// The key of the rated decision.
    pub key: Name,
    /// The arm that gave the answer.
    pub arm: Name,
    /// From 0 to 1.
    pub rating: f64,
}

impl Changes {
    /// Whether there is nothing to commit.
    pub fn is_empty(&self) -> bool {
        self.records.is_empty() && self.keys.is_empty() && self.controls.is_none()
    }
}

/// Everything committed, other than the history.
#[derive(Clone, Debug, PartialEq)]
pub struct Registry {
    pub(crate) seed: [u8; 32],
    pub(crate) counters: Counters,
    pub(crate) keys: HashMap<Name, Arc<KeyState>>,
    pub(crate) families: HashMap<Name, Arc<FamilyState>>,
    pub(crate) arms: u64,
    pub(crate) controls: Controls,
}

impl Registry {
    /// A registry from its stored parts. The `seed` fixes each arm's draws.
    pub fn new(seed: [u8; 32], counters: Counters, keys: impl IntoIterator<Item = (Name, KeyState)>) -> Self {
        let keys: HashMap<_, _> = keys.into_iter().map(|(name, key)| (name, Arc::new(key))).collect();
        let arms = keys.values().map(|key| key.arms().len() as u64).sum();
        Self { seed, counters, keys, families: HashMap::new(), arms, controls: Controls::default() }
    }

    /// The same with its stored controls.
    #[must_use]
    pub fn with_controls(self, controls: Controls) -> Self {
        Self { controls, ..self }
    }

    /// Applies a draft's changes. Call it only once they have been committed.
    pub fn adopt(&mut self, changes: &Changes) {
        self.counters = changes.counters;
        if let Some(controls) = &changes.controls {
            self.controls = controls.clone();
        }
        changes.keys.iter().for_each(|(name, key)| self.put_key(name, key));
        for (name, family) in &changes.families {
            match family.arms() {
                0 => self.families.remove(name),
                _ => self.families.insert(name.clone(), family.clone()),
            };
        }
    }

    /// A key with no arms is removed.
    pub(crate) fn put_key(&mut self, name: &Name, key: &Arc<KeyState>) {
        let before = match key.arms() {
            [] => self.keys.remove(name),
            _ => self.keys.insert(name.clone(), key.clone()),
        };
        self.arms = self.arms + key.arms().len() as u64 - before.map_or(0, |key| key.arms().len() as u64);
    }

    /// The committed totals.
    pub fn counters(&self) -> Counters {
        self.counters
    }

    /// The committed controls.
    pub fn controls(&self) -> &Controls {
        &self.controls
    }

    /// The number of arms over all keys.
    pub fn arms(&self) -> u64 {
        self.arms
    }

    /// Every family, in no order.
    pub fn families(&self) -> impl Iterator<Item = (&Name, &Arc<FamilyState>)> {
        self.families.iter()
    }

    /// Every key, in no order.
    pub fn keys(&self) -> impl Iterator<Item = (&Name, &Arc<KeyState>)> {
        self.keys.iter()
    }
}
