use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Kind, Reason};

/// The body of `GET /policy/history`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct History {
    /// How far back decision times are accepted and remembered, in milliseconds.
    pub window_ms: u64,
    /// The allowed difference between a gateway's clock and the learner's.
    pub skew_ms: u64,
    /// How long gateways may honour an envelope.
    pub envelope_ttl_ms: u64,
    /// How long gateways may hold a reward.
    pub retry_horizon_ms: u64,
    /// Just past the time of the newest decision ever compacted, in Unix milliseconds.
    pub watermark_ms: u64,
    /// How many ts2 events are stored.
    pub ts2_events: u64,
    /// Those of them dated beyond now + skew, which only a wrong clock lets in.
    pub ts2_future_events: u64,
    /// Those that have left the window and wait for compaction. They give way to new events.
    pub ts2_expired_events: u64,
    /// The budget: the most ts2 events that the history holds. If the window fills it, new events get 507.
    pub ts2_limit: u64,
    /// The share of the budget that is held; above 1 if the budget was lowered.
    pub utilization: f64,
    /// How many ts1 events are stored. They are never compacted.
    pub ts1_events: u64,
    /// The most ts1 events that may be stored. At this count, new ones are refused.
    pub ts1_limit: u64,
    /// How many stored events have been found damaged.
    pub damaged_events: u64,
    /// Compaction since the process started.
    pub maintenance: Maintenance,
    /// Refused events since the process started, by kind and then by reason.
    pub refused: BTreeMap<Kind, BTreeMap<Reason, u64>>,
    /// When each of those reasons was last given, in Unix milliseconds.
    pub last_refused_ms: BTreeMap<Reason, u64>,
    /// The learner's wall clock, and how far it is trusted.
    pub clock: ClockStatus,
    /// The size of the store, in bytes.
    pub storage_bytes: StorageBytes,
}

/// What compaction has done since the process started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Maintenance {
    /// How many scheduled runs of compaction have finished.
    pub runs: u64,
    /// The transactions that those runs made.
    pub passes: u64,
    /// Events deleted by runs.
    pub compacted_events: u64,
    /// Events deleted because a new one found the budget full.
    pub inline_compacted_events: u64,
    /// Decisions compacted with a rating and no completion.
    pub expired_pending_ratings: u64,
    /// When the last run ended, in Unix milliseconds; `null` before the first.
    pub last_run_ms: Option<u64>,
    /// Why the last run failed, if it did.
    pub last_error: Option<String>,
    /// The longest that a run's pass has held the write lock, rounded up.
    pub max_lock_ms: u64,
}

/// The learner's wall clock, and how far it is trusted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct ClockStatus {
    /// The wall clock, in Unix milliseconds.
    pub now_ms: u64,
    /// How far the wall clock has stepped from the monotonic one; 0 while it is trusted.
    pub uncertainty_ms: u64,
}

/// The size of the store, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct StorageBytes {
    /// The SQLite file, or the learner's tables and indexes in PostgreSQL.
    pub database: u64,
    /// SQLite's write-ahead log; 0 on PostgreSQL, whose log belongs to the whole server.
    pub wal: u64,
    /// The sum of `database` and `wal`.
    pub total: u64,
}
