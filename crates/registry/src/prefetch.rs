//! Brings the next few keys into the processor's cache before they are judged or encoded.

use std::hint::black_box;
use std::sync::Arc;

use pointsman_protocol::Event;

use crate::{Draft, KeyState, Replacement};

/// With fewer arms than this in all, they stay in the cache anyway.
const FROM_ARMS: u64 = 2_000;

impl Draft<'_> {
    /// Touches the memory that judging these events will read, and changes nothing. Judging an event takes
    /// about a dozen cache misses, one after another. These short loops let the processor overlap the misses
    /// of many events.
    pub fn prefetch<'a>(&self, events: impl Iterator<Item = &'a Event>) {
        if self.arms < FROM_ARMS {
            return;
        }
        let found = events
            .filter_map(|event| Some((self.registry.keys.get(&event.key)?, event.signal.observation()?.0)));
        let found: Vec<_> = found.collect();
        for (key, _) in &found {
            black_box((key.arms.len(), key.bandit.arms.first().map(Arc::as_ptr)));
        }
        let arms: Vec<_> =
            found.iter().filter_map(|(key, arm)| Some(&key.bandit.arms[key.position(arm)?])).collect();
        // Cloning a key increments the reference count of each of its arms, so load those counts too.
        for (key, _) in &found {
            black_box(key.bandit.arms.iter().map(Arc::strong_count).sum::<usize>());
        }
        arms.into_iter().for_each(|arm| _ = black_box(**arm));
    }
}

/// The same for the parts of these keys that a commit writes.
pub(crate) fn prefetch_changed_arms(keys: &[Replacement<KeyState>]) {
    let pairs = || keys.iter().filter_map(|key| Some((key.before.as_ref()?, &key.after)));
    for (before, after) in pairs() {
        black_box((after.arms.len(), [before, after].map(|key| key.bandit.arms.first().map(Arc::as_ptr))));
    }
    for (before, after) in pairs() {
        let arms = after.bandit.arms.iter().zip(&before.bandit.arms).zip(after.arms.iter());
        arms.filter(|((new, old), _)| !Arc::ptr_eq(new, old))
            .for_each(|((arm, _), label)| _ = black_box((**arm, label.id)));
    }
}
