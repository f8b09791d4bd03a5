use std::time::Duration;

use crate::Timestamp;

/// The present: an instant while the clock is trusted, an interval while it is not.
///
/// A [`ClockStepDetector`](crate::ClockStepDetector) makes the intervals.
///
/// ```
/// use std::time::Duration;
/// use pointsman_fence::{Now, Timestamp};
///
/// let [earlier, later] = [5_000, 9_000].map(Timestamp::from_unix_ms);
/// assert_eq!(Now::at(later).uncertainty(), Duration::ZERO);
/// let now = Now::between(later, earlier);
/// assert_eq!((now.early(), now.late()), (earlier, later));
/// assert_eq!(now.uncertainty(), Duration::from_secs(4));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Now {
    early: Timestamp,
    late: Timestamp,
}

impl Now {
    /// Exactly this time, which may be a [`SystemTime`](std::time::SystemTime).
    pub fn at(time: impl Into<Timestamp>) -> Self {
        let time = time.into();
        Self::between(time, time)
    }

    /// Some time between two readings, given in either order.
    pub fn between(one: Timestamp, other: Timestamp) -> Self {
        Self { early: one.min(other), late: one.max(other) }
    }

    /// The earliest that it may be. Compaction uses this end, so that nothing is deleted too soon.
    pub fn early(self) -> Timestamp {
        self.early
    }

    /// The latest that it may be. The check for messages from the future goes by this end.
    pub fn late(self) -> Timestamp {
        self.late
    }

    /// The width of the interval; zero while the clock is trusted.
    pub fn uncertainty(self) -> Duration {
        self.late.duration_since(self.early)
    }
}
