//! The keys that this gateway routes by, and the changes to them that the learner has not been sent yet.

use hashbrown::HashMap;
use hashlink::LinkedHashSet;
use pointsman_protocol::{Follow, MAX_FOLLOW_NAMES, Name, lineage};

use crate::recipe::learning_key;

pub(crate) struct UsedKeys {
    capacity: usize,
    composition: Name,
    /// As the learner names them, least recently used first.
    recent: LinkedHashSet<Name>,
    /// The names to follow, each with the number of used keys that need it.
    wanted: HashMap<Name, usize>,
    /// The names that have joined or left `wanted` since the learner was told.
    unsent: HashMap<Name, Standing>,
}

/// Whether the learner must be told when a name in `unsent` is no longer wanted.
#[derive(Clone, Copy, PartialEq)]
enum Standing {
    /// No: it was never sent, so it is simply dropped. This keeps `unsent` bounded during an outage.
    New,
    /// Yes: this gateway may hold the key, and drops it only when the feed says so.
    MayBeHeld,
}

impl UsedKeys {
    pub fn new(capacity: usize, composition: Name) -> Self {
        let (recent, wanted, unsent) = Default::default();
        Self { capacity, composition, recent, wanted, unsent }
    }

    /// Notes a use of the learner's `key`, and returns whether it is new. The least recently used makes room.
    pub fn note(&mut self, key: &Name) -> bool {
        if self.recent.to_back(key) {
            return false;
        }
        self.recent.insert(key.clone());
        for name in names_needed_by(key, &self.composition) {
            let needs = self.wanted.entry(name.clone()).or_default();
            *needs += 1;
            if *needs == 1 {
                self.unsent.entry(name).or_insert(Standing::New);
            }
        }
        if self.recent.len() > self.capacity
            && let Some(oldest) = self.recent.pop_front()
        {
            self.forget(&oldest);
        }
        true
    }

    pub fn is_wanted(&self, name: &str) -> bool {
        self.wanted.contains_key(name)
    }

    /// Least recently used first.
    pub fn list(&self) -> Vec<Name> {
        self.recent.iter().cloned().collect()
    }

    /// Marks every wanted name as unsent, for a learner that follows no key for this gateway.
    pub fn start_over(&mut self) {
        self.unsent = self.wanted.keys().map(|name| (name.clone(), Standing::MayBeHeld)).collect();
    }

    /// As much as one call may tell the learner; `None` if it has been told everything.
    pub fn take_unsent(&mut self, cursor: &str) -> Option<Follow> {
        let names = self.unsent.extract_if(|_, _| true).take(MAX_FOLLOW_NAMES).map(|(name, _)| name);
        let (follow, unfollow): (Vec<_>, Vec<_>) = names.partition(|name| self.wanted.contains_key(name));
        (follow.len() + unfollow.len() > 0).then(|| Follow { cursor: cursor.into(), follow, unfollow })
    }

    fn forget(&mut self, key: &Name) {
        for name in names_needed_by(key, &self.composition) {
            let needs = self.wanted.get_mut(&name).expect("a used key's names are wanted");
            *needs -= 1;
            if *needs == 0 {
                self.wanted.remove(&name);
                if self.unsent.remove(&name) != Some(Standing::New) {
                    self.unsent.insert(name, Standing::MayBeHeld);
                }
            }
        }
    }
}

/// The learner's `key`, and its ancestors under the same recipe.
fn names_needed_by(key: &Name, composition: &str) -> Vec<Name> {
    let ancestors = lineage(key).flatten().filter(|ancestor| !ancestor.is_empty() && ancestor != key);
    ancestors.map(|ancestor| learning_key(ancestor, composition)).chain([key.clone()]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn used(capacity: usize, composition: &str, keys: &[&str]) -> UsedKeys {
        let mut used = UsedKeys::new(capacity, composition.into());
        keys.iter().for_each(|&key| _ = used.note(&key.into()));
        used
    }

    /// What is to be followed, and what no longer.
    fn unsent(used: &mut UsedKeys) -> [String; 2] {
        let Follow { follow, unfollow, .. } = used.take_unsent("").unwrap_or_default();
        [follow, unfollow].map(|mut names| {
            names.sort();
            names.join(" ")
        })
    }

    #[test]
    fn the_least_recently_used_goes_first_and_an_ancestor_goes_with_its_last_key() {
        let mut used = used(2, "default", &["a/x", "b/x", "a/x"]);
        assert_eq!(unsent(&mut used), ["a a/x b b/x", ""]);
        assert!(used.note(&"a/y".into()) && !used.note(&"a/y".into()));
        assert_eq!(unsent(&mut used), ["a/y", "b b/x"]);
        used.note(&"/c".into());
        assert_eq!(unsent(&mut used), ["/c", "a/x"]);
        assert_eq!(unsent(&mut used), ["", ""]);
    }

    #[test]
    fn ancestors_are_followed_under_the_recipe() {
        assert_eq!(unsent(&mut used(1, "r1", &["a/b/c@r1"])), ["a/b/c@r1 a/b@r1 a@r1", ""]);
    }

    #[test]
    fn an_outage_of_any_length_leaves_little_to_tell() {
        let mut used = used(1, "default", &["held"]);
        used.start_over();
        (0..10_000).for_each(|number| _ = used.note(&format!("key-{number}").into()));
        assert_eq!(unsent(&mut used), ["key-9999", "held"]);
    }
}
