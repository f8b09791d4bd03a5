//! The *common* keys, which every follower gets without asking. If a learner is small, that is all its keys.

use std::sync::Arc;

use hashbrown::HashSet;
use hashlink::LinkedHashMap;
use pointsman_protocol::MAX_COMMON_ARMS;

use super::slots::{Rendered, Slot, Slots};
use crate::published::{JsonMember, Publisher};

/// Room for every common key, and as many again that are common no longer.
const CHANGES_KEPT: usize = 2 * MAX_COMMON_ARMS;

#[derive(Default)]
pub(super) struct CommonKeys {
    pub slots: Slots,
    /// The snapshot's `layout_version` when they were chosen.
    layout_version: Option<u64>,
    /// The board's version at each key's last change or removal, oldest first.
    changes: LinkedHashMap<Arc<str>, u64>,
    /// Changes up to this version have been forgotten.
    forgotten_version: u64,
}

impl CommonKeys {
    /// Chooses them again, if keys or arms have come or gone. Removals are noted under `version`.
    pub fn choose(&mut self, published: &Publisher, version: u64) {
        let snapshot = published.snapshot();
        if self.layout_version.replace(snapshot.layout_version) == Some(snapshot.layout_version) {
            return;
        }
        let mut arms = 0;
        let fits = |name: &&str| {
            arms += snapshot.arms_of(name);
            arms <= MAX_COMMON_ARMS
        };
        let chosen: HashSet<&str> = snapshot.names().take_while(fits).collect();
        for (name, _) in Vec::from_iter(self.slots.extract_if(|name, _| !chosen.contains(&**name))) {
            self.note_change(name, version);
        }
        for name in chosen {
            if !self.slots.contains_key(name) {
                self.slots.insert(name.into(), Slot::default());
            }
        }
    }

    pub fn put(&mut self, name: Arc<str>, rendered: Rendered, version: u64) {
        if let Some(slot) = self.slots.get_mut(&name) {
            (slot.rendered, slot.rendered_at) = (Some(rendered), version);
            self.note_change(name, version);
        }
    }

    /// `None` unless the key is common.
    pub fn member(&self, name: &str) -> Option<&JsonMember> {
        self.slots.get(name)?.rendered.as_ref()?.member.as_ref()
    }

    /// Whether [`changed_since`](Self::changed_since) is complete for this version.
    pub fn remembers(&self, version: u64) -> bool {
        version >= self.forgotten_version
    }

    /// The keys that have changed, or are common no longer.
    pub fn changed_since(&self, version: u64) -> impl Iterator<Item = &Arc<str>> {
        self.changes.iter().rev().take_while(move |(_, changed)| **changed > version).map(|(name, _)| name)
    }

    fn note_change(&mut self, name: Arc<str>, version: u64) {
        self.changes.insert(name, version);
        if self.changes.len() > CHANGES_KEPT
            && let Some((_, oldest)) = self.changes.pop_front()
        {
            self.forgotten_version = oldest;
        }
    }
}
