//! Which family each key is in, and how it joins and leaves.
//!
//! A key is a member of its parent's family. If there are keys under it too, it is a member of their family instead,
//! so that they learn from it as from one another.

use hashbrown::hash_map::EntryRef;
use pointsman_posterior::{Family, FamilyShift, Member};
use pointsman_protocol::{ControlField, Controls, MAX_ANCESTORS, Name, Track, lineage};

use crate::family::{FamilyState, Link, Tags};
use crate::key::Noticed;
use crate::scoring::BEFORE_ANY_LAPSE_MS;
use crate::{Draft, KeyState};

impl Draft<'_> {
    /// Runs `lesson` on one arm of a key, linked to the key's families, and records the changes that they
    /// detect.
    pub(crate) fn with_member<T>(
        &mut self,
        name: &Name,
        arm: usize,
        lesson: impl FnOnce(&mut Member) -> T,
    ) -> T {
        let mut names = [const { Name::const_new("") }; MAX_ANCESTORS];
        let mut link = self.key_mut(name).parent.clone();
        for place in &mut names {
            let Some(Link { name, id }) = link else { break };
            let Some(family) = self.family_mut(&name).filter(|family| family.id == id) else { break };
            (link, *place) = (family.parent.clone(), name);
        }
        let key = self.touched.get_mut(name).expect("it was just touched");
        let arm_name = &key.arms[arm].name;
        if names[0].is_empty() {
            return lesson(&mut Member::new(&mut key.bandit, arm, arm_name, &mut []));
        }
        let states = self.touched_families.get_disjoint_mut(names.each_ref());
        let mut families = Vec::from_iter(states.into_iter().flatten().map(|state| &mut state.family));
        let mut member = Member::new(&mut key.bandit, arm, arm_name, &mut families);
        let (result, shifts) = (lesson(&mut member), member.shifts);
        for FamilyShift { family, kind, shift } in shifts {
            let (arm, sequence) = (self.key_mut(name).arms[arm].name.clone(), self.counters.sequence);
            let noticed =
                Noticed { track: Track::KNOWN[kind], shift: Some(shift), at_ms: self.now_ms(), sequence };
            let state = self.family_mut(&names[family]).expect("it has just learned");
            let change = state.note_change(&names[family], arm, noticed);
            self.detected.push(change);
        }
        result
    }

    /// Puts a key into its family, unless it is there, has none, or is not to borrow.
    pub(crate) fn join_family(&mut self, name: &Name) {
        let Some(key) = self.key(name) else { return };
        let parents = key.families(|name| self.family(name));
        let last_link = parents.last().map_or(&key.parent, |(_, family)| &family.parent);
        let has_no_relatives = || !name.contains('/') && !self.has_families();
        if (key.parent.is_some() && last_link.is_none()) || has_no_relatives() || !self.borrows(name, key) {
            return;
        }
        let Some(tags) = key.relatives_tags() else { return };
        let callers_key = key.callers_key(name);
        let mut parents = Vec::from_iter(lineage(callers_key).flatten().filter(|parent| !parent.is_empty()));
        let is_parent = self.family(&tags.family_name(callers_key)).is_some_and(|own| own.tags == tags);
        parents.truncate(parents.len() - usize::from(!is_parent));
        let names = Vec::from_iter(parents.into_iter().map(|parent| tags.family_name(parent)));
        // A key that contains `@` can give the same family name as another composition. It then joins no
        // family.
        if names.is_empty()
            || names.iter().filter_map(|name| self.family(name)).any(|other| other.tags != tags)
        {
            return;
        }

        let heads = Vec::from_iter(names.iter().filter(|name| self.family(name).is_none()).cloned());
        let heads = Vec::from_iter(heads.iter().filter_map(|family| self.key_at_head_of(family, &tags)));
        // They leave first, since that may empty a family that is about to be joined.
        heads.iter().chain([name]).for_each(|key| self.leave_family(key));
        let link = names.iter().fold(None, |parent, name| Some(self.link_to(name, &tags, parent)));
        let key = self.key_mut(name);
        key.bandit.forget_parent();
        key.parent = link;
        self.give_all(name);
        heads.iter().for_each(|key| self.join_family(key));
    }

    /// Takes back all that a key has given.
    pub(crate) fn leave_family(&mut self, name: &Name) {
        let Some(key) = self.key(name).filter(|key| key.parent.is_some()) else { return };
        for arm in 0..key.arms.len() {
            self.with_member(name, arm, |member| member.leave());
        }
        let key = self.key_mut(name);
        key.bandit.forget_parent();
        key.parent = None;
    }

    /// Renews the gifts of all of a key's arms.
    pub(crate) fn give_all(&mut self, name: &Name) {
        for arm in 0..self.key_mut(name).arms.len() {
            self.with_member(name, arm, |member| member.give_all());
        }
    }

    /// Adopts new controls, and moves the keys whose `borrow` they change.
    pub(crate) fn replace_controls(&mut self, controls: Controls) {
        let of_borrow = |all: &Controls| {
            Vec::from_iter(all.iter().filter(|one| one.field == ControlField::Borrow).cloned())
        };
        let (before, is_unchanged) =
            (self.controls().clone(), of_borrow(self.controls()) == of_borrow(&controls));
        self.changed_controls = Some(controls);
        if is_unchanged {
            return;
        }
        let moves =
            self.keys().map(|(name, key)| (name, self.borrows(name, key), key.borrows(name, &before)));
        let mut moves = Vec::from_iter(
            moves.filter(|(_, now, then)| now != then).map(|(name, now, _)| (now, name.clone())),
        );
        // Gifts depend on their order, which a hash map's would leave to chance.
        moves.sort_unstable();
        for (borrows, name) in moves {
            if borrows { self.join_family(&name) } else { self.leave_family(&name) }
        }
    }

    fn borrows(&self, name: &str, key: &KeyState) -> bool {
        key.borrows(name, self.controls())
    }

    /// The key that has the same name and tags as this family, if there is one: `chat` for the keys under
    /// `chat/`.
    fn key_at_head_of(&self, family: &Name, tags: &Tags) -> Option<Name> {
        let without_suffix = family.rsplit_once('@').map(|(parent, _)| parent);
        let is_head = |name: &&str| {
            self.key(name).is_some_and(|key| {
                key.relatives_tags().as_ref() == Some(tags)
                    && tags.family_name(key.callers_key(name)) == family
            })
        };
        [family.as_str()].into_iter().chain(without_suffix).find(is_head).map(Name::from)
    }

    /// Creates the family if need be, and puts it under `parent`.
    fn link_to(&mut self, name: &Name, tags: &Tags, parent: Option<Link>) -> Link {
        if self.family(name).is_none() {
            self.counters.last_arm_id += 1;
            let (id, tags) = (self.counters.last_arm_id, tags.clone());
            let state =
                FamilyState { id, tags, parent: None, changes: Vec::new(), family: Family::default() };
            self.touched_families.insert(name.clone(), state);
        }
        let state = self.family_mut(name).expect("it exists or was just made");
        if state.parent != parent {
            state.family.forget_parent();
            state.parent = parent;
        }
        Link { name: name.clone(), id: state.id }
    }

    fn has_families(&self) -> bool {
        !self.registry.families.is_empty() || !self.touched_families.is_empty()
    }

    /// The family as this draft has left it, if it has arms.
    fn family(&self, name: &str) -> Option<&FamilyState> {
        let family = self
            .touched_families
            .get(name)
            .or_else(|| self.registry.families.get(name).map(|family| &**family));
        family.filter(|family| family.arms() > 0)
    }

    fn family_mut(&mut self, name: &Name) -> Option<&mut FamilyState> {
        match self.touched_families.entry_ref(name) {
            EntryRef::Occupied(touched) => Some(touched.into_mut()),
            EntryRef::Vacant(place) => {
                Some(place.insert(FamilyState::clone(self.registry.families.get(name)?)))
            }
        }
    }
}

impl KeyState {
    fn borrows(&self, name: &str, controls: &Controls) -> bool {
        controls.of_key(self.callers_key(name), BEFORE_ANY_LAPSE_MS).borrow != Some(false)
    }

    /// `None` until its first observation.
    fn relatives_tags(&self) -> Option<Tags> {
        Some(Tags { semantics: self.semantics?, composition: self.composition.clone()? })
    }
}
