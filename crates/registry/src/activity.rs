//! How much and how lately a key has been used, and the removal of those that are idle.

use pointsman_protocol::{Delete, KeySummary, Name};

use crate::{Draft, KeyState};

impl KeyState {
    /// The pulls of all its arms.
    pub fn pulls(&self) -> u64 {
        self.bandit.arms.iter().map(|arm| arm.pulls).sum()
    }

    /// The time of its newest decision; `None` if it has had only a warm start, or none since store format 1, which kept no time.
    pub fn last_seen_ms(&self) -> Option<u64> {
        // Both are needed: the key's time survives the deletion of an arm, and an arm's survives a very late
        // event of another arm, which sets the key's time back.
        let of_arms = self.bandit.arms.iter().filter_map(|arm| arm.last_seen_ms);
        of_arms.chain([self.bandit.newest_ms]).max().filter(|&at_ms| at_ms > 0)
    }

    /// Whether it is known to have had no decision from `before_ms` on.
    pub fn is_idle(&self, before_ms: u64) -> bool {
        self.last_seen_ms().is_some_and(|at_ms| at_ms < before_ms)
    }

    /// The share of its latest decisions that were `guarded`.
    pub fn guarded_share(&self) -> f64 {
        self.guarded.share()
    }

    /// The sequence of the event that revealed its last detected change.
    pub fn last_change(&self) -> Option<u64> {
        self.arms.iter().filter_map(|arm| arm.changes.last()).map(|noticed| noticed.sequence).max()
    }

    /// Its line in a list of keys, given its name.
    pub fn summary(&self, name: &str) -> KeySummary {
        KeySummary {
            key: name.into(),
            arms: self.arms.len(),
            pulls: self.pulls(),
            last_seen_ms: self.last_seen_ms(),
            guarded_share: self.guarded_share(),
            last_change: self.changes(name).max_by_key(|change| change.sequence),
        }
    }
}

impl Draft<'_> {
    /// Deletes those of `keys` that are still [idle](KeyState::is_idle), and returns them as they were.
    pub fn delete_idle(&mut self, keys: &[Name], before_ms: u64) -> Vec<KeySummary> {
        let delete_if_idle = |name: &Name| {
            let summary = self.key(name).filter(|key| key.is_idle(before_ms))?.summary(name);
            self.delete(&Delete { key: name.clone(), arm: None }).ok().map(|_| summary)
        };
        keys.iter().filter_map(delete_if_idle).collect()
    }
}
