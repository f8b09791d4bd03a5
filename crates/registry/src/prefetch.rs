//! Brings the keys of a group into the processor's cache before it is judged.

use std::hint::black_box;
use std::sync::Arc;

use pointsman_protocol::Event;

use crate::Registry;

/// With fewer arms than this in all, they stay in the cache anyway.
const FROM_ARMS: u64 = 2_000;

impl Registry {
    /// Touches the memory that judging these events will read, and changes nothing. Judging an event takes
    /// about a dozen cache misses, one after another. These short loops let the processor overlap the misses
    /// of many events.
    pub fn prefetch<'a>(&self, events: impl Iterator<Item = &'a Event>) {
        if self.arms < FROM_ARMS {
            return;
        }
        let found =
            events.filter_map(|event| Some((self.keys.get(&event.key)?, event.signal.observation()?.0)));
        let found: Vec<_> = found.collect();
        for (key, _) in &found {
            black_box((
                key.arms.len(),
                key.bandit.arms.first().map(Arc::as_ptr),
                key.first_attempts.0.front().copied(),
            ));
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
