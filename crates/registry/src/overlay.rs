//! A draft's copies of the keys or families that it has changed, laid over the registry's own.

use std::sync::Arc;

use hashbrown::HashMap;
use pointsman_protocol::Name;

use crate::Replacement;

/// States by name. Each is copied when it is first written to.
#[derive(Debug)]
pub(crate) struct Overlay<'a, State> {
    base: &'a HashMap<Name, Arc<State>>,
    copies: Vec<Changed<'a, State>>,
    places: HashMap<Name, usize>,
    /// The place of the copy that was last written to. An event names its key many times, and this saves hashing it.
    latest: usize,
}

#[derive(Debug)]
struct Changed<'a, State> {
    name: Name,
    original: Option<&'a Arc<State>>,
    state: State,
}

impl<'a, State: Clone> Overlay<'a, State> {
    pub fn new(base: &'a HashMap<Name, Arc<State>>, expected_copies: usize) -> Self {
        let capacity = expected_copies.min(base.len());
        Self {
            base,
            copies: Vec::with_capacity(capacity),
            places: HashMap::with_capacity(capacity),
            latest: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.base.is_empty() && self.copies.is_empty()
    }

    pub fn get(&self, name: &str) -> Option<&State> {
        match self.place_of_copy(name) {
            Some(place) => Some(&self.copies[place].state),
            None => self.base.get(name).map(Arc::as_ref),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, &State)> {
        let unchanged = self.base.iter().filter(|(name, _)| !self.places.contains_key(*name));
        let copies = self.copies.iter().map(|copy| (&copy.name, &copy.state));
        unchanged.map(|(name, state)| (name, &**state)).chain(copies)
    }

    /// The place of this state's copy, which is made now if need be. If there is no such state, `new` may supply one.
    pub fn copy(&mut self, name: &Name, new: impl FnOnce() -> Option<State>) -> Option<usize> {
        self.latest = match self.place_of_copy(name) {
            Some(place) => place,
            None => {
                let original = self.base.get(name);
                let state = original.map(|state| State::clone(state)).or_else(new)?;
                self.places.insert(name.clone(), self.copies.len());
                self.copies.push(Changed { name: name.clone(), original, state });
                self.copies.len() - 1
            }
        };
        Some(self.latest)
    }

    pub fn at(&mut self, place: usize) -> (&Name, &mut State) {
        let Changed { name, state, .. } = &mut self.copies[place];
        (name, state)
    }

    /// The copies at these places, which must differ.
    pub fn all_at<const N: usize>(&mut self, places: [usize; N]) -> [&mut State; N] {
        self.copies.get_disjoint_mut(places).expect("the places differ").map(|copy| &mut copy.state)
    }

    pub fn into_replacements(self) -> Vec<Replacement<State>> {
        let replacement = |Changed { name, original, state }: Changed<State>| Replacement {
            name,
            before: original.cloned(),
            after: Arc::new(state),
        };
        self.copies.into_iter().map(replacement).collect()
    }

    fn place_of_copy(&self, name: &str) -> Option<usize> {
        let is_latest = self.copies.get(self.latest).is_some_and(|copy| copy.name == name);
        if is_latest { Some(self.latest) } else { self.places.get(name).copied() }
    }
}
