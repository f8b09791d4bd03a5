//! The time that the demo's gateway and learner share.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use pointsman_gateway::Moment;

/// A clock that starts in the past, advances as the past is simulated, and then keeps the real time.
#[derive(Clone, Debug)]
pub struct StoryClock {
    started: Moment,
    past: Duration,
    /// The clock shows no later time than this.
    limit_ms: Arc<AtomicU64>,
}

impl StoryClock {
    /// A clock that stands `past` before the present.
    pub fn starting_before_now(past: Duration) -> Self {
        let started = Moment::now();
        Self { started, past, limit_ms: Arc::new((started.unix_ms - past.as_millis() as u64).into()) }
    }

    /// The time in Unix milliseconds. It never steps back.
    pub fn now_ms(&self) -> u64 {
        self.real_ms().min(self.limit_ms.load(Relaxed))
    }

    pub(crate) fn real_ms(&self) -> u64 {
        self.started.unix_ms + self.started.instant.elapsed().as_millis() as u64
    }

    pub(crate) fn past(&self) -> Duration {
        self.past
    }

    /// How long before the demo's start the clock stands.
    pub(crate) fn before_start(&self) -> Duration {
        Duration::from_millis(self.started.unix_ms.saturating_sub(self.now_ms()))
    }

    pub(crate) fn advance_to(&self, unix_ms: u64) {
        self.limit_ms.fetch_max(unix_ms, Relaxed);
    }

    pub(crate) fn moment(&self) -> Moment {
        let unix_ms = self.now_ms();
        let instant = self.started.instant
            + (Duration::from_millis(unix_ms) + self.past - Duration::from_millis(self.started.unix_ms));
        Moment { instant, unix_ms }
    }
}
