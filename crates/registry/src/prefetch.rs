//! Brings the keys of a group into the processor's cache before it is judged.

use std::hint::black_box;
use std::sync::Arc;

use pointsman_protocol::Event;

use crate::Registry;

/// Fewer arms stay in the cache by themselves.
const FROM_ARMS: u64 = 2_000;

impl Registry {
    /// Reads what judging these events will read, and changes nothing. Judging waits for memory a dozen times in a
    /// row for each event. These loops are short, so the processor waits for many events' keys at once.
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
        // A clone of the key counts a reference to each of its arms.
        for (key, _) in &found {
            black_box(key.bandit.arms.iter().map(Arc::strong_count).sum::<usize>());
        }
        arms.into_iter().for_each(|arm| _ = black_box(**arm));
    }
}
