//! The committed keys and controls, and when each last changed.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use hashbrown::HashMap;
use pointsman_protocol::{Control, ControlList, Controls, Name};
use pointsman_registry::{KeyState, Weights};

use super::entry::{Entry, Renderings};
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
    keys: HashMap<Name, Key>,
    /// The names of `keys` in order, apart from them so that a commit costs one hash for each key.
    names: BTreeSet<Name>,
}

/// The versions of the snapshot at which a key's published form last changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct KeyVersion {
    pub latest: u64,
    /// By more than added evidence: an arm came, went, was reset or was found to have changed, or a control
    /// rescored it.
    pub notable: u64,
}

/// Every key at one moment, in no order.
pub(crate) struct Listing {
    pub sequence: u64,
    pub keys: Vec<(Name, Arc<KeyState>)>,
    pub controls: Controls,
}

#[derive(Debug)]
struct Key {
    state: Arc<KeyState>,
    version: KeyVersion,
    renderings: Arc<Renderings>,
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

    /// Takes the controls and these keys, in place of all other keys if `whole`.
    pub fn update<'a>(
        &mut self,
        sequence: u64,
        keys: impl Iterator<Item = (&'a Name, &'a Arc<KeyState>)>,
        controls: &Controls,
        whole: bool,
    ) {
        self.version += 1;
        self.sequence = sequence;
        if whole {
            self.keys.clear();
            self.names.clear();
            self.layout_version = self.version;
        }
        self.adopt_controls(controls);
        keys.for_each(|(name, state)| self.adopt_key(name, state));
    }

    /// When the key last changed; `None` if there is no such key. It must cover all that [`Entry::render`] reads.
    pub fn version_of(&self, name: &str) -> Option<KeyVersion> {
        self.keys.get(name).map(|key| key.version)
    }

    /// The key as it stands, to be rendered once the snapshot's lock is free.
    pub fn entry(&self, name: &str) -> Option<Entry> {
        let (name, key) = self.keys.get_key_value(name)?;
        Some(Entry {
            name: name.clone(),
            state: key.state.clone(),
            version: self.version_of(name)?,
            weights: self.weights,
            controls: self.controls.controls.clone(),
            renderings: key.renderings.clone(),
        })
    }

    /// The key's number of arms; 0 if there is no such key.
    pub fn arms_of(&self, name: &str) -> usize {
        self.keys.get(name).map_or(0, |key| key.state.arms().len())
    }

    /// Every key's name, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(Name::as_str)
    }

    pub fn listing(&self) -> Listing {
        let keys = self.keys.iter().map(|(name, key)| (name.clone(), key.state.clone())).collect();
        Listing { sequence: self.sequence, keys, controls: self.controls.controls.clone() }
    }

    fn adopt_key(&mut self, name: &Name, state: &Arc<KeyState>) {
        let now = self.version;
        match (self.keys.get_mut(name), state.arms()) {
            (_, []) => {
                self.keys.remove(name);
                self.names.remove(name);
                self.layout_version = now;
            }
            (Some(key), arms) => {
                let before = key.state.arms();
                if arms.len() != before.len() {
                    self.layout_version = now;
                }
                // Most commits share the labels, so the addresses settle it.
                if !std::ptr::eq(arms, before) && arms != before {
                    key.version.notable = now;
                }
                (key.state, key.version.latest) = (state.clone(), now);
            }
            (None, _) => {
                let version = KeyVersion { latest: now, notable: now };
                self.keys
                    .insert(name.clone(), Key { state: state.clone(), version, renderings: Arc::default() });
                self.names.insert(name.clone());
                self.layout_version = now;
            }
        }
    }

    fn adopt_controls(&mut self, controls: &Controls) {
        if self.controls.controls.is_same_list(controls) {
            return;
        }
        let new = Arc::new(RenderedControls { controls: controls.clone(), ..Default::default() });
        let old = std::mem::replace(&mut self.controls, new);
        let differing = only_in(&old.controls, controls).chain(only_in(controls, &old.controls));
        let families: BTreeSet<_> = differing.map(|control| control.key.as_deref().unwrap_or("")).collect();
        let version = KeyVersion { latest: self.version, notable: self.version };
        for family in families {
            // Every key of a family starts with its name, whatever the recipe.
            let from_family = self.names.range::<str, _>((Bound::Included(family), Bound::Unbounded));
            for name in from_family.take_while(|name| name.starts_with(family)) {
                self.keys.get_mut(name).expect("each name has its key").version = version;
            }
        }
    }
}

/// The controls of `one` that affect scores, and that `other` lacks.
fn only_in<'a>(one: &'a Controls, other: &'a Controls) -> impl Iterator<Item = &'a Control> {
    one.iter().filter(|control| control.field.affects_scores() && !other.iter().any(|same| same == *control))
}
