//! One arm's counts.

use pointsman_protocol::{Measures, Name, Signal};
use tokio::time::Instant;

/// The upper bounds of the buckets of latency, in seconds.
pub const LATENCY_BOUNDS_S: [f64; 10] = [0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0, 120.0];

/// What has been accepted for one arm since this process started. No count ever falls.
#[derive(Clone, Debug, Default)]
pub struct ArmTally {
    /// The arm's name within its key.
    pub name: Name,
    /// How many completions, failed attempts and ts1 rewards it has had.
    pub requests: u64,
    /// How many of those were failed attempts.
    pub failures: u64,
    /// The sum of the costs that its completions reported, in dollars.
    pub cost_usd: f64,
    /// How many latencies fell in each bucket of [`LATENCY_BOUNDS_S`], and last beyond them. The counts are
    /// not cumulative.
    pub latencies: [u64; LATENCY_BOUNDS_S.len() + 1],
    /// The sum of those latencies, in seconds.
    pub latency_sum_s: f64,
    /// How many first ratings it has had. Revisions are not counted.
    pub ratings: u64,
    /// The sum of those ratings, each from 0 to 1.
    pub rating_sum: f64,
    /// When a fall of its rewards or ratings was last detected.
    pub last_fall: Option<Instant>,
    pub(super) recent_requests: f64,
    pub(super) is_shown: bool,
}

impl ArmTally {
    pub(super) fn count_request(&mut self, signal: &Signal) {
        let Measures { latency_ms, cost_usd } = signal.measures();
        self.requests += 1;
        self.recent_requests += 1.0;
        self.failures += u64::from(matches!(signal, Signal::FailedAttempt { .. }));
        self.cost_usd += cost_usd.unwrap_or(0.0);
        if let Some(seconds) = latency_ms.map(|ms| ms / 1000.0) {
            self.latencies[LATENCY_BOUNDS_S.partition_point(|&bound| bound < seconds)] += 1;
            self.latency_sum_s += seconds;
        }
    }

    pub(super) fn count_rating(&mut self, rating: f64) {
        self.ratings += 1;
        self.rating_sum += rating;
    }
}
