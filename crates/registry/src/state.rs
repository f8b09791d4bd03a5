use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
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
    /// Each key that changed.
    pub keys: Vec<Replacement<KeyState>>,
    /// Each family that changed.
    pub families: Vec<Replacement<FamilyState>>,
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

/// The new state of one key or family.
#[derive(Clone, Debug)]
pub struct Replacement<State> {
    /// The key, or the family's parent key.
    pub name: Name,
    /// The state that it replaces; `None` for a new one.
    pub(crate) before: Option<Arc<State>>,
    /// If it has no arms, the key or family is deleted.
    pub after: Arc<State>,
}

/// What [`Registry::undo`] needs beside the changes themselves.
#[derive(Debug)]
pub struct Undo {
    counters: Counters,
    controls: Controls,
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

    /// Those of its records that have one of these ids.
    pub fn records_of(&self, ids: &[&str]) -> impl Iterator<Item = &Record> {
        let ids = HashSet::<_>::from_iter(ids.iter().copied());
        self.records.iter().filter(move |record| ids.contains(&*record.event.id))
    }
}

/// Everything that has been learned or set, other than the history.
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

    /// Applies a draft's changes, so that the next draft builds on them.
    pub fn adopt(&mut self, changes: &Changes) -> Undo {
        let undo = Undo { counters: self.counters, controls: self.controls.clone() };
        self.counters = changes.counters;
        if let Some(controls) = &changes.controls {
            self.controls = controls.clone();
        }
        changes.keys.iter().for_each(|key| self.put_key(&key.name, Some(&key.after)));
        changes.families.iter().for_each(|family| self.put_family(&family.name, Some(&family.after)));
        undo
    }

    /// Takes back the changes that it adopted last.
    pub fn undo(&mut self, changes: &Changes, Undo { counters, controls }: Undo) {
        (self.counters, self.controls) = (counters, controls);
        changes.keys.iter().for_each(|key| self.put_key(&key.name, key.before.as_ref()));
        changes.families.iter().for_each(|family| self.put_family(&family.name, family.before.as_ref()));
    }

    /// A key with no arms is removed.
    pub(crate) fn put_key(&mut self, name: &Name, key: Option<&Arc<KeyState>>) {
        let arms = |key: Option<&Arc<KeyState>>| key.map_or(0, |key| key.arms().len() as u64);
        let before = match key.filter(|key| !key.arms().is_empty()) {
            Some(key) => self.keys.insert(name.clone(), key.clone()),
            None => self.keys.remove(name),
        };
        self.arms = self.arms + arms(key) - arms(before.as_ref());
    }

    fn put_family(&mut self, name: &Name, family: Option<&Arc<FamilyState>>) {
        match family.filter(|family| family.arms() > 0) {
            Some(family) => self.families.insert(name.clone(), family.clone()),
            None => self.families.remove(name),
        };
    }

    /// The totals, as of the changes last adopted.
    pub fn counters(&self) -> Counters {
        self.counters
    }

    /// The controls in force.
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
