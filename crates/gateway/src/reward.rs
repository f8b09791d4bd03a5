//! An event that the gateway has accepted.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use pointsman_protocol::Event;

use crate::Moment;

/// A recovered reward is retried for at least this long. After a reboot the learner may start later than the
/// gateway, and the wall clock, which alone tells the reward's age, may be wrong.
const RECOVERY_GRACE: Duration = Duration::from_secs(5 * 60);

pub(crate) struct Reward {
    /// Unique in this process, and rising.
    pub number: u64,
    pub event: Event,
    pub accepted_at_ms: u64,
    queued_at: Instant,
    /// How long it had waited before this process took it over.
    earlier_wait: Duration,
}

impl Reward {
    pub fn new(event: Event, now: Moment) -> Arc<Self> {
        Self::accepted_at(event, now.unix_ms, now)
    }

    pub fn recovered(event: Event, accepted_at_ms: u64) -> Arc<Self> {
        Self::accepted_at(event, accepted_at_ms, Moment::now())
    }

    fn accepted_at(event: Event, accepted_at_ms: u64, now: Moment) -> Arc<Self> {
        static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);
        let earlier_wait = Duration::from_millis(now.unix_ms.saturating_sub(accepted_at_ms));
        let number = NEXT_NUMBER.fetch_add(1, Relaxed);
        Arc::new(Self { number, event, accepted_at_ms, queued_at: now.instant, earlier_wait })
    }

    pub fn is_past(&self, horizon: Duration, now: Instant) -> bool {
        let wait = now.saturating_duration_since(self.queued_at);
        wait + self.earlier_wait >= horizon && wait >= horizon.min(RECOVERY_GRACE)
    }
}
