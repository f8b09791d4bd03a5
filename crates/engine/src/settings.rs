use std::time::Duration;

use pointsman_fence::Window;
use pointsman_registry::{Limits, Weights};
use pointsman_store::UsageRetention;

/// How a learner runs. None of it is stored, so any of it may change between starts.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The history window; its send delay is the gateways' envelope TTL.
    pub window: Window,
    /// The most ts2 events that the history holds. If the window fills it, new events get 507.
    pub ts2_limit: u64,
    /// The limits on ts1 events and arms.
    pub limits: Limits,
    /// How much ratings, latency and cost count.
    pub weights: Weights,
    /// How long a request waits for the store, from its arrival.
    pub store_timeout: Duration,
    /// The time between maintenance runs.
    pub maintenance_interval: Duration,
    /// How many of the busiest arms have metrics of their own.
    pub metrics_arms: usize,
    /// For how long, and in how much space, the sums of usage are kept.
    pub usage: UsageRetention,
}
