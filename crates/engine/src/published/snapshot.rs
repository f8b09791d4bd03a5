//! The committed keys and controls, and when each last changed.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use hashbrown::HashMap;
use pointsman_protocol::{Control, ControlList, Controls, Name, lineage};
use pointsman_registry::{FamilyState, KeyState, MAX_INHERITED, Weights};

use super::entry::{PublishedEntry, Renderings};
use super::json;

#[derive(Debug, Default)]
pub(crate) struct Snapshot {
    /// Rises with each commit.
    pub version: u64,
    /// The version at which a key or an arm last came or went.
    pub layout_version: u64,
    pub sequence: u64,
    pub controls: Arc<RenderedControls>,
    weights: Weights,
    keys: HashMap<Name, Versioned<KeyState>>,
    families: HashMap<Name, Versioned<FamilyState>>,
    /// The sorted names of keys and families. The maps stay unordered, so that a commit costs one hash lookup
    /// for each key.
    names: BTreeSet<Name>,
}

/// The versions of the snapshot at which a key's published form last changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct KeyVersion {
    pub latest: u64,
    /// Its last change other than added evidence: an arm was added, deleted, reset or found to have changed,
    /// or a control changed its score.
    pub notable: u64,
}

/// Every key and family at one moment, in no order.
pub(crate) struct Listing {
    pub sequence: u64,
    pub keys: Vec<(Name, Arc<KeyState>)>,
    pub families: Vec<(Name, Arc<FamilyState>)>,
    pub controls: Controls,
}

#[derive(Debug)]
struct Versioned<State> {
    state: Arc<State>,
    version: KeyVersion,
    renderings: Arc<Renderings>,
}

impl<State> Versioned<State> {
    fn new(state: &Arc<State>, now: u64) -> Self {
        Self {
            state: state.clone(),
            version: KeyVersion { latest: now, notable: now },
            renderings: Arc::default(),
        }
    }
}

impl AsRef<FamilyState> for Versioned<FamilyState> {
    fn as_ref(&self) -> &FamilyState {
        &self.state
    }
}

impl KeyVersion {
    fn newest(self, other: Self) -> Self {
        Self { latest: self.latest.max(other.latest), notable: self.notable.max(other.notable) }
    }
}

#[derive(Debug, Default)]
pub(crate) struct RenderedControls {
    pub controls: Controls,
    array: OnceLock<Bytes>,
    list: OnceLock<Bytes>,
}

impl RenderedControls {
    /// The JSON array, as parameters hold it.
    pub fn array(&self) -> &Bytes {
        self.array.get_or_init(|| json(&self.controls))
    }

    /// The body of `GET /policy/controls`.
    pub fn list(&self) -> &Bytes {
        self.list.get_or_init(|| json(&ControlList { controls: self.controls.clone() }))
    }
}

impl Snapshot {
    pub fn new(weights: Weights) -> Self {
        Self { weights, ..Self::default() }
    }

    /// Takes the controls and these keys and families, in place of all others if `whole`.
    pub fn update<'a>(
        &mut self,
        sequence: u64,
        keys: impl Iterator<Item = (&'a Name, &'a Arc<KeyState>)>,
        families: impl Iterator<Item = (&'a Name, &'a Arc<FamilyState>)>,
        controls: Option<&Controls>,
        whole: bool,
    ) {
        self.version += 1;
        self.sequence = sequence;
        if whole {
            self.keys.clear();
            self.families.clear();
            self.names.clear();
            self.layout_version = self.version;
        }
        if let Some(controls) = controls {
            self.adopt_controls(controls);
        }
        keys.for_each(|(name, state)| self.adopt_key(name, state));
        families.for_each(|(name, state)| self.adopt_family(name, state));
    }

    /// When the key or the family of this name last changed; `None` if there is neither. It must cover all
    /// that an [`PublishedEntry`] holds, including the families above. That is how a family's change reaches its keys
    /// without the writer visiting them.
    pub fn version_of(&self, name: &str) -> Option<KeyVersion> {
        let families = self.families_of_key(name).chain(self.families_from(name));
        let own = self.keys.get(name).map(|key| key.version);
        families.map(|(_, family)| family.version).chain(own).reduce(KeyVersion::newest)
    }

    /// The key and the family of this name as they stand, to be rendered once the snapshot's lock is free.
    pub fn entry(&self, name: &str) -> Option<PublishedEntry> {
        let (key, family) = (self.keys.get(name), self.families.get(name));
        Some(PublishedEntry {
            name: name.into(),
            version: self.version_of(name)?,
            key: key.map(|key| {
                (key.state.clone(), self.families_of_key(name).map(|(_, one)| one.state.clone()).collect())
            }),
            family: self.families_from(name).map(|(_, family)| family.state.clone()).collect(),
            weights: self.weights,
            controls: self.controls.controls.clone(),
            renderings: key.map(|key| &key.renderings).or(family.map(|family| &family.renderings))?.clone(),
        })
    }

    /// The names of the families that a key is in, or would be in if it had been seen.
    pub fn families_around<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        let above = lineage(key).flatten().filter(|name| self.families.contains_key(*name));
        self.families_of_key(key).map(|(name, _)| name.as_str()).chain(above)
    }

    /// About how many arms are published under this name; 0 if nothing is.
    pub fn arms_of(&self, name: &str) -> usize {
        let inherited = |(_, family): (_, &Versioned<FamilyState>)| family.state.arms().min(MAX_INHERITED);
        let own = self.keys.get(name).map_or(0, |key| key.state.arms().len());
        self.families_of_key(name).map(inherited).fold(own, usize::max)
            + self.families_from(name).map(inherited).max().unwrap_or(0)
    }

    fn families_of_key(&self, name: &str) -> impl Iterator<Item = (&Name, &Versioned<FamilyState>)> {
        self.keys.get(name).into_iter().flat_map(|key| key.state.families(|name| self.families.get(name)))
    }

    /// The family of this name, and then the larger ones that it is in.
    fn families_from(&self, name: &str) -> impl Iterator<Item = (&Name, &Versioned<FamilyState>)> {
        let own = self.families.get_key_value(name);
        own.into_iter()
            .chain(own.into_iter().flat_map(|(_, own)| own.state.families(|name| self.families.get(name))))
    }

    /// The name of every key and family, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(Name::as_str)
    }

    pub fn listing(&self) -> Listing {
        let keys = self.keys.iter().map(|(name, key)| (name.clone(), key.state.clone())).collect();
        let families =
            self.families.iter().map(|(name, family)| (name.clone(), family.state.clone())).collect();
        Listing { sequence: self.sequence, keys, families, controls: self.controls.controls.clone() }
    }

    fn adopt_key(&mut self, name: &Name, state: &Arc<KeyState>) {
        let now = self.version;
        match (self.keys.get_mut(name), state.arms()) {
            (_, []) => {
                self.keys.remove(name);
                self.note_came_or_went(name);
            }
            (Some(key), arms) => {
                let before = key.state.arms();
                if arms.len() != before.len() {
                    self.layout_version = now;
                }
                // Most commits leave the labels shared, so comparing addresses avoids comparing them in full.
                if !std::ptr::eq(arms, before) && arms != before {
                    key.version.notable = now;
                }
                (key.state, key.version.latest) = (state.clone(), now);
            }
            (None, _) => {
                self.keys.insert(name.clone(), Versioned::new(state, now));
                self.note_came_or_went(name);
            }
        }
    }

    fn adopt_family(&mut self, name: &Name, state: &Arc<FamilyState>) {
        let now = self.version;
        match (self.families.get_mut(name), state.arms()) {
            (Some(family), arms @ 1..) => {
                if arms != family.state.arms() {
                    self.layout_version = now;
                }
                if state.last_change() != family.state.last_change() {
                    family.version.notable = now;
                }
                (family.state, family.version.latest) = (state.clone(), now);
                return;
            }
            (_, 0) => _ = self.families.remove(name),
            (None, _) => _ = self.families.insert(name.clone(), Versioned::new(state, now)),
        }
        self.note_came_or_went(name);
    }

    fn note_came_or_went(&mut self, name: &Name) {
        self.layout_version = self.version;
        if self.note_notable_change(name) {
            self.names.insert(name.clone());
        } else {
            self.names.remove(name);
        }
    }

    /// Returns whether there is a key or a family of this name.
    fn note_notable_change(&mut self, name: &str) -> bool {
        let version = KeyVersion { latest: self.version, notable: self.version };
        let key = self.keys.get_mut(name).map(|key| key.version = version);
        self.families.get_mut(name).map(|family| family.version = version).or(key).is_some()
    }

    fn adopt_controls(&mut self, controls: &Controls) {
        if self.controls.controls.is_same_list(controls) {
            return;
        }
        let new = Arc::new(RenderedControls { controls: controls.clone(), ..Default::default() });
        let old = std::mem::replace(&mut self.controls, new);
        let differing = only_in(&old.controls, controls).chain(only_in(controls, &old.controls));
        let families: BTreeSet<_> = differing.map(|control| control.key.as_deref().unwrap_or("")).collect();
        for family in families {
            // Every key of a family starts with its name, whatever the recipe.
            let from_family = self.names.range::<str, _>((Bound::Included(family), Bound::Unbounded));
            for name in Vec::from_iter(from_family.take_while(|name| name.starts_with(family)).cloned()) {
                self.note_notable_change(&name);
            }
        }
    }
}

/// The controls of `one` that affect scores, and that `other` lacks.
fn only_in<'a>(one: &'a Controls, other: &'a Controls) -> impl Iterator<Item = &'a Control> {
    one.iter().filter(|control| control.field.affects_scores() && !other.iter().any(|same| same == *control))
}
