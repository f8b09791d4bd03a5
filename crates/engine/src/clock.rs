use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use pointsman_fence::{ClockStepDetector, Now, Timestamp, Window};

/// The raw wall clock, in Unix milliseconds. The history rules use a clock that is watched for steps instead.
#[expect(clippy::disallowed_methods, reason = "this is the one reading")]
pub fn wall_ms() -> u64 {
    SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

/// Where the history rules get the time. Timeouts and ticks go by tokio's clock, which tests can pause.
pub trait Clock: Send + Sync + 'static {
    /// The time of day in Unix milliseconds. It may step either way.
    fn wall_ms(&self) -> u64;

    /// Milliseconds since any fixed moment. It never steps.
    fn monotonic_ms(&self) -> u64;
}

/// The machine's own clocks.
#[derive(Clone, Copy, Debug)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn wall_ms(&self) -> u64 {
        wall_ms()
    }

    fn monotonic_ms(&self) -> u64 {
        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        ORIGIN.elapsed().as_millis() as u64
    }
}

/// A clock, watched for steps.
pub(crate) struct WatchedClock {
    source: Box<dyn Clock>,
    /// The detector, and whether the last reading was in doubt.
    watch: Mutex<(ClockStepDetector, bool)>,
}

impl WatchedClock {
    pub fn new(source: impl Clock, window: Window) -> Self {
        let clock =
            Self { source: Box::new(source), watch: Mutex::new((ClockStepDetector::new(window), false)) };
        clock.now();
        clock
    }

    pub fn wall_ms(&self) -> u64 {
        self.source.wall_ms()
    }

    pub fn now(&self) -> Now {
        let (watch, was_in_doubt) = &mut *self.watch.lock();
        let wall = Timestamp::from_unix_ms(self.source.wall_ms());
        let now = watch.now(wall, Duration::from_millis(self.source.monotonic_ms()));
        let uncertainty_ms = now.uncertainty().as_millis() as u64;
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
