//! The pooled evidence of the keys under one parent, as the registry holds and publishes it.

use std::sync::Arc;

use pointsman_posterior::{Family, Weights};
use pointsman_protocol::{
    Change, Controls, DEFAULT_COMPOSITION, KeyParameters, Name, Semantics, callers_key,
};

use crate::KeyState;
use crate::key::Noticed;

const CHANGES_KEPT: usize = 8;
/// Used in place of the composition in the name of a family of ts1 keys.
const TS1: &str = "ts1";

/// One family's tags and arms. It exists while any of its members has an arm in it.
#[derive(Clone, Debug, PartialEq)]
pub struct FamilyState {
    /// Unique in the store: it tells this family from a later one of the same name.
    pub(crate) id: u64,
    pub(crate) tags: Tags,
    pub(crate) parent: Option<Link>,
    /// Its latest detected changes, each with its arm's name, oldest first.
    pub(crate) changes: Vec<(Name, Noticed)>,
    pub(crate) family: Family,
}

/// Only keys with the same tags are relatives.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Tags {
    pub semantics: Semantics,
    pub composition: Name,
}

/// Names the family that a key or a smaller family is a member of.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Link {
    pub name: Name,
    pub id: u64,
}

impl Tags {
    /// The name of the family of the keys with these tags under the caller's key `parent`.
    pub fn family_name(&self, parent: &str) -> Name {
        match self.suffix() {
            DEFAULT_COMPOSITION => parent.into(),
            suffix => [parent, "@", suffix].into_iter().collect(),
        }
    }

    fn suffix(&self) -> &str {
        if self.semantics == Semantics::Ts1 { TS1 } else { &self.composition }
    }
}

/// The chain of families that starts at `link`, nearest first. It ends early at one that a repair has
/// dropped.
pub(crate) fn follow_links<'a, F: AsRef<FamilyState> + 'a>(
    link: Option<&'a Link>,
    find: impl Fn(&str) -> Option<&'a F>,
) -> impl Iterator<Item = (&'a Name, &'a F)> {
    let follow = move |link: Option<&'a Link>| {
        let Link { name, id } = link?;
        Some((name, find(name).filter(|family| family.as_ref().id == *id)?))
    };
    std::iter::successors(follow(link), move |&(_, family)| follow(family.as_ref().parent.as_ref()))
}

impl AsRef<Self> for FamilyState {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl KeyState {
    /// The families that it is in, nearest first, each as `find` gives it by its name.
    pub fn families<'a, F: AsRef<FamilyState> + 'a>(
        &'a self,
        find: impl Fn(&str) -> Option<&'a F>,
    ) -> impl Iterator<Item = (&'a Name, &'a F)> {
        follow_links(self.parent.as_ref(), find)
    }
}

impl FamilyState {
    /// The larger families that it is in, nearest first, each as `find` gives it by its name.
    pub fn families<'a, F: AsRef<Self> + 'a>(
        &'a self,
        find: impl Fn(&str) -> Option<&'a F>,
    ) -> impl Iterator<Item = (&'a Name, &'a F)> {
        follow_links(self.parent.as_ref(), find)
    }

    /// How many arms its members have tried. A family with none is deleted.
    pub fn arms(&self) -> usize {
        self.family.arms.len()
    }

    /// The sequence of the event that revealed its last detected change.
    pub fn last_change(&self) -> Option<u64> {
        self.changes.last().map(|(_, noticed)| noticed.sequence)
    }

    /// Its last few detected changes, given its name.
    pub fn changes(&self, name: &str) -> impl Iterator<Item = Change> {
        self.changes.iter().map(move |(arm, noticed)| noticed.describe(name, arm))
    }

    /// The parameters that a new key in this family starts from. `families` is this family and then the
    /// larger ones.
    pub fn parameters(
        &self,
        name: &str,
        defaults: Weights,
        controls: &Controls,
        families: &[Arc<Self>],
    ) -> KeyParameters {
        let Tags { semantics, composition } = self.tags.clone();
        let key =
            KeyState { semantics: Some(semantics), composition: Some(composition), ..KeyState::default() };
        key.parameters(key.scoring(callers_key(name, self.tags.suffix()), defaults, controls, families))
    }

    pub(crate) fn note_change(&mut self, name: &str, arm: Name, noticed: Noticed) -> Change {
        if self.changes.len() >= CHANGES_KEPT {
            self.changes.remove(0);
        }
        let change = noticed.describe(name, &arm);
        self.changes.push((arm, noticed));
        change
    }
}
