//! The registry as a store sees it: named states, each a head and a list of arms, all as opaque bytes. This
//! lets a store write only the arms that a commit has changed.

use std::sync::Arc;

use pointsman_protocol::Name;

use super::{Damaged, format_1, format_2};
use crate::prefetch::prefetch_changed_arms;
use crate::{Changes, KeyState, Registry, Replacement};

/// Ends the stored name of a family. No key's name holds a control character.
const FAMILY_MARK: &str = "\u{1f}";

/// This many keys' changed arms fit in the processor's own cache.
const PREFETCHED_KEYS: usize = 32;

fn stored_name(family: &str) -> Name {
    [family, FAMILY_MARK].into_iter().collect()
}

/// A state that is stored in parts. One with no arms is deleted.
pub trait StoredState {
    /// How many arms it has. `write_arm` takes the indices below this.
    fn arm_count(&self) -> usize;

    /// Appends the encoding of everything but the arms.
    fn write_head(&self, bytes: &mut Vec<u8>);

    /// Appends the encoding of the arm at this index.
    fn write_arm(&self, arm: usize, bytes: &mut Vec<u8>);
}

/// A state as a commit leaves it.
#[derive(Clone, Copy)]
pub struct ChangedState<'a> {
    /// The name that it is stored under. A family's ends with a control character.
    pub name: &'a Name,
    /// The whole new state, including the arms that did not change.
    pub state: &'a dyn StoredState,
    /// Whether the arm at this place may differ from the one that was there before.
    pub is_arm_changed: &'a dyn Fn(usize) -> bool,
}

impl Changes {
    /// Shows `visit` each key and family that changes.
    pub fn visit_states(&self, mut visit: impl FnMut(ChangedState)) {
        let prefetched =
            self.keys.chunks(PREFETCHED_KEYS).inspect(|keys| prefetch_changed_arms(keys)).flatten();
        for Replacement { name, before, after } in prefetched {
            let is_arm_changed = &|arm| before.as_ref().is_none_or(|before| !after.shares_arm(before, arm));
            visit(ChangedState { name, state: &**after, is_arm_changed });
        }
        for Replacement { name, before, after } in &self.families {
            let before = before.as_ref().map_or(&[][..], |before| &before.family.arms);
            let is_arm_changed = &|arm: usize| {
                before.get(arm).is_none_or(|before| !Arc::ptr_eq(before, &after.family.arms[arm]))
            };
            visit(ChangedState { name: &stored_name(name), state: &**after, is_arm_changed });
        }
    }
}

impl Registry {
    /// Every state, in no order.
    pub fn stored_states(&self) -> impl Iterator<Item = (Name, &dyn StoredState)> {
        let keys = self.keys.iter().map(|(name, key)| (name.clone(), &**key as &dyn StoredState));
        keys.chain(self.families.iter().map(|(name, family)| (stored_name(name), &**family as _)))
    }

    /// The key or family that is stored under this name, if there is one.
    pub fn stored_state(&self, name: &str) -> Option<&dyn StoredState> {
        match name.strip_suffix(FAMILY_MARK) {
            Some(name) => self.families.get(name).map(|family| &**family as _),
            None => self.keys.get(name).map(|key| &**key as _),
        }
    }

    /// Adds a state from its stored parts.
    ///
    /// # Errors
    /// If they are not what a [`StoredState`] wrote.
    pub fn restore(&mut self, name: Name, head: &[u8], arms: &[Vec<u8>]) -> Result<(), Damaged> {
        match name.strip_suffix(FAMILY_MARK) {
            Some(name) => {
                _ = self
                    .families
                    .insert(name.into(), format_2::family_state(head, arms).ok_or(Damaged)?.into())
            }
            None => self.put_key(&name, Some(&Arc::new(format_2::key_state(head, arms).ok_or(Damaged)?))),
        }
        Ok(())
    }

    /// Adds a key as store format 1 held it, in one piece.
    ///
    /// # Errors
    /// If the bytes were altered.
    pub fn restore_format_1(&mut self, name: Name, bytes: &[u8]) -> Result<(), Damaged> {
        self.put_key(&name, Some(&Arc::new(format_1::key_state(bytes).ok_or(Damaged)?)));
        Ok(())
    }
}

impl KeyState {
    /// Whether an arm is unchanged between two states. Arms are copied on write, so comparing pointers is
    /// enough.
    fn shares_arm(&self, other: &Self, arm: usize) -> bool {
        other.bandit.arms.get(arm).is_some_and(|evidence| Arc::ptr_eq(evidence, &self.bandit.arms[arm]))
            && (Arc::ptr_eq(&self.arms, &other.arms) || self.arms[arm] == other.arms[arm])
    }
}
