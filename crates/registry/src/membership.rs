//! Which family each key is in, and how it joins and leaves.
//!
//! A key is a member of its parent's family. If there are keys under it too, it is a member of their family instead,
//! so that they learn from it as from one another.

use pointsman_posterior::{Family, FamilyShift, Member};
use pointsman_protocol::{ControlField, Controls, MAX_ANCESTORS, Name, Track, lineage};
use smallvec::SmallVec;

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
        let key = self.copy_key(name);
        let places = self.copy_families_of(key);
        let (_, key) = self.keys.at(key);
        const { assert!(MAX_ANCESTORS == 3, "each depth needs a case below") };
        let mut families = match places[..] {
            [] => SmallVec::<[_; MAX_ANCESTORS]>::new(),
            [near] => pooled(self.families.all_at([near])),
            [near, far] => pooled(self.families.all_at([near, far])),
            [near, middle, far, ..] => pooled(self.families.all_at([near, middle, far])),
        };
        let mut member = Member::new(&mut key.bandit, arm, &key.arms[arm].name, &mut families);
        let (result, shifts) = (lesson(&mut member), member.shifts);
        drop(families);
        for FamilyShift { family, kind, shift } in shifts {
            let (arm, sequence) = (self.key_mut(name).arms[arm].name.clone(), self.counters.sequence);
            let noticed =
                Noticed { track: Track::KNOWN[kind], shift: Some(shift), at_ms: self.now_ms(), sequence };
            let (name, state) = self.families.at(places[family]);
            self.detected.push(state.note_change(name, arm, noticed));
        }
        result
    }

    /// The places of the copies of the families that the key at this place is in, nearest first.
    fn copy_families_of(&mut self, key: usize) -> SmallVec<[usize; MAX_ANCESTORS]> {
        let (mut places, mut link) = (SmallVec::new(), self.keys.at(key).1.parent.clone());
        while let Some(Link { name, id }) = link.filter(|_| places.len() < MAX_ANCESTORS)
            && let Some(place) = self.families.copy(&name, || None)
            && let (_, family) = self.families.at(place)
            && family.id == id
        {
            link = family.parent.clone();
            places.push(place);
        }
        places
    }

    /// Puts a key into its family, unless it is there, has none, or is not to borrow.
    pub(crate) fn join_family(&mut self, name: &Name) {
        let Some(key) = self.key(name) else { return };
        let parents = key.families(|name| self.family(name));
        let last_link = parents.last().map_or(&key.parent, |(_, family)| &family.parent);
        let has_no_relatives = || {
            let is_head = || {
                key.relatives_tags()
                    .is_some_and(|tags| self.family(&tags.family_name(key.callers_key(name))).is_some())
            };
            !name.contains('/') && (self.families.is_empty() || !is_head())
        };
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
        let empty = |id| FamilyState {
            id,
            tags: tags.clone(),
            parent: None,
            changes: Vec::new(),
            family: Family::default(),
        };
        let place = self.families.copy(name, || Some(empty(0))).expect("a new family is supplied");
        let (_, state) = self.families.at(place);
        if state.arms() == 0 {
            self.counters.last_arm_id += 1;
            *state = empty(self.counters.last_arm_id);
        }
        if state.parent != parent {
            state.family.forget_parent();
            state.parent = parent;
        }
        Link { name: name.clone(), id: state.id }
    }

    /// The family as this draft has left it, if it has arms.
    fn family(&self, name: &str) -> Option<&FamilyState> {
        self.families.get(name).filter(|family| family.arms() > 0)
    }
}

fn pooled<const N: usize>(states: [&mut FamilyState; N]) -> SmallVec<[&mut Family; MAX_ANCESTORS]> {
    states.into_iter().map(|state| &mut state.family).collect()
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
