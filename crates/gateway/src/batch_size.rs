//! How many rewards go in one call.
//!
//! Batches shrink when they fail and grow when they pass. That finds a proxy's limit on body size however the
//! proxy reports it, and isolates an event that makes every call with it fail.

use std::time::{Duration, Instant};

/// Stays under the learner's limit on bytes even when every name is as long as can be.
const LARGEST: usize = 1_000;
/// How long a limit on body size is kept before larger batches are tried again.
const CEILING_LIFETIME: Duration = Duration::from_secs(60);

pub(crate) struct BatchSize {
    size: usize,
    /// The largest size to use since a 413, and when that came.
    ceiling: Option<(usize, Instant)>,
}

impl BatchSize {
    pub fn new() -> Self {
        Self { size: LARGEST, ceiling: None }
    }

    pub fn get(&self) -> usize {
        self.size
    }

    pub fn passed(&mut self, now: Instant) {
        self.ceiling.take_if(|(_, since)| now.duration_since(*since) >= CEILING_LIFETIME);
        self.size = (self.size * 2).min(self.ceiling.map_or(LARGEST, |(ceiling, _)| ceiling));
    }

    /// Divides the size by 4, so that it reaches 1 by the time that the breaker opens.
    pub fn failed(&mut self, sent: usize) {
        self.size = sent.div_ceil(4);
    }

    pub fn was_too_large(&mut self, sent: usize, now: Instant) {
        self.size = sent.div_ceil(2);
        // If even a few events are too large, one of them is to blame, so set no ceiling.
        self.ceiling = (self.size >= 8).then_some((self.size, now));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stays_under_a_limit_for_a_minute_and_then_tries_more() {
        let (mut size, now) = (BatchSize::new(), Instant::now());
        while size.get() > 300 {
            size.was_too_large(size.get(), now);
        }
        (0..10).for_each(|_| size.passed(now + CEILING_LIFETIME / 2));
        assert_eq!(size.get(), 250);
        (0..10).for_each(|_| size.passed(now + CEILING_LIFETIME));
        assert_eq!(size.get(), LARGEST);
    }

    #[test]
    fn five_failures_leave_a_single_reward() {
        let mut size = BatchSize::new();
        (0..5).for_each(|_| size.failed(size.get()));
        assert_eq!(size.get(), 1);
    }
}
