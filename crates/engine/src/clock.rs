use std::time::{Instant, SystemTime};

use parking_lot::Mutex;
use pointsman_fence::{ClockWatch, Now, Window};

/// The wall clock as it stands, in Unix milliseconds. The learner's rules go by its watched clock instead.
#[expect(clippy::disallowed_methods, reason = "this is the one reading")]
pub fn wall_ms() -> u64 {
    SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

/// The wall clock, watched for steps.
#[derive(Debug)]
pub(crate) struct Clock {
    origin: Instant,
    /// With whether the last reading was in doubt.
    watch: Mutex<(ClockWatch, bool)>,
}

impl Clock {
    pub fn new(window: Window) -> Self {
        let clock = Self { origin: Instant::now(), watch: Mutex::new((ClockWatch::new(window), false)) };
        clock.now();
        clock
    }

    pub fn now(&self) -> Now {
        let (watch, was_in_doubt) = &mut *self.watch.lock();
        let now = watch.read(wall_ms(), self.origin.elapsed().as_millis() as u64);
        let uncertainty_ms = now.uncertainty_ms();
        match (std::mem::replace(was_in_doubt, uncertainty_ms > 0), uncertainty_ms > 0) {
            (false, true) => tracing::warn!(
                uncertainty_ms,
                "the wall clock has stepped; until it comes back or settles, history is kept by the earlier reading"
            ),
            (true, false) => tracing::info!("the wall clock is trusted again"),
            _ => {}
        }
        now
    }
}
