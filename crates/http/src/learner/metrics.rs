//! The history's figures as metrics. They are copied at each scrape, so the two cannot disagree.

use metrics::{Counter, counter, describe_counter, describe_gauge, describe_histogram, gauge};
use pointsman_engine::Engine;
use pointsman_protocol::{History, Kind, Reason, Track};

use super::description::EVENT_REFUSALS;

type Figure<T> = (&'static str, &'static str, fn(&History) -> T);

const GAUGES: [Figure<f64>; 19] = [
    ("history.window.seconds", "The history window.", |h| seconds(h.window_ms)),
    ("history.skew.seconds", "The allowed clock difference.", |h| seconds(h.skew_ms)),
    ("history.envelope_ttl.seconds", "How long gateways may honour an envelope.", |h| {
        seconds(h.envelope_ttl_ms)
    }),
    ("history.retry_horizon.seconds", "How long gateways may hold a reward.", |h| {
        seconds(h.retry_horizon_ms)
    }),
    ("history.watermark.seconds", "The Unix time below which events are compacted.", |h| {
        seconds(h.watermark_ms)
    }),
    ("history.ts2.events", "The ts2 events stored.", |h| h.ts2_events as f64),
    ("history.ts2.future_events", "The ts2 events dated beyond now plus the skew.", |h| {
        h.ts2_future_events as f64
    }),
    ("history.ts2.limit", "The budget of ts2 events.", |h| h.ts2_limit as f64),
    ("history.utilization", "The share of the budget that is held.", |h| h.utilization),
    ("history.ts1.events", "The ts1 events stored.", |h| h.ts1_events as f64),
    ("history.ts1.limit", "The cap on ts1 events.", |h| h.ts1_limit as f64),
    ("history.damaged_events", "The stored events that have been found damaged.", |h| {
        h.damaged_events as f64
    }),
    ("maintenance.last_run.seconds", "The Unix time of the last run's end.", |h| {
        seconds(h.maintenance.last_run_ms.unwrap_or(0))
    }),
    ("maintenance.failing", "1 if the last run failed.", |h| h.maintenance.last_error.is_some().into()),
    ("maintenance.max_lock.seconds", "The longest that a pass has held the lock.", |h| {
        seconds(h.maintenance.max_lock_ms)
    }),
    ("clock.now.seconds", "The learner's wall clock.", |h| seconds(h.clock.now_ms)),
    ("clock.uncertainty.seconds", "How far the wall clock has stepped.", |h| seconds(h.clock.uncertainty_ms)),
    ("storage.database.bytes", "The size of the database.", |h| h.storage_bytes.database as f64),
    ("storage.wal.bytes", "The size of its write-ahead log.", |h| h.storage_bytes.wal as f64),
];

const COUNTERS: [Figure<u64>; 5] = [
    ("maintenance.runs.total", "Finished maintenance runs.", |h| h.maintenance.runs),
    ("maintenance.passes.total", "Transactions made by runs.", |h| h.maintenance.passes),
    ("maintenance.compacted_events.total", "Events deleted by runs.", |h| h.maintenance.compacted_events),
    ("maintenance.inline_compacted_events.total", "Events deleted at a full budget.", |h| {
        h.maintenance.inline_compacted_events
    }),
    ("maintenance.expired_pending_ratings.total", "Ratings compacted with no completion.", |h| {
        h.maintenance.expired_pending_ratings
    }),
];

pub fn describe() {
    GAUGES.iter().for_each(|&(name, help, _)| describe_gauge!(full(name), help));
    COUNTERS.iter().for_each(|&(name, help, _)| describe_counter!(full(name), help));
    describe_gauge!(full("writer"), "1 if this learner is its store's writer, 0 if it stands by.");
    describe_gauge!(full("store.failing"), "1 while commits fail.");
    describe_gauge!(full("queue.depth"), "Events waiting for the writer.");
    describe_gauge!(full("feed.followers"), "Gateways that have called the feed in the last half minute.");
    describe_counter!(full("refused.total"), "Refused events, by kind and reason.");
    describe_counter!(full("changes.total"), "Detected changes of an arm, by track.");
    describe_counter!(full("falls.total"), "Detected falls of an arm's rewards or ratings.");
    describe_histogram!(full("commit.seconds"), "The time to commit and sync one group.");
    describe_histogram!(full("commit.events"), "The events accepted in one group.");
    // A series that appeared with its first count would hide that count from `increase()`.
    for kind in [Kind::Completion, Kind::FailedAttempt, Kind::Rating, Kind::Ts1, Kind::Unknown] {
        EVENT_REFUSALS.iter().for_each(|&reason| refused(kind, reason).increment(0));
    }
    counter!(full("falls.total")).increment(0);
    for track in Track::KNOWN {
        counter!(full("changes.total"), "track" => track.as_str()).increment(0);
    }
}

pub fn update(engine: &Engine) {
    let history = engine.history();
    GAUGES.iter().for_each(|(name, _, read)| gauge!(full(name)).set(read(&history)));
    COUNTERS.iter().for_each(|(name, _, read)| counter!(full(name)).absolute(read(&history)));
    gauge!(full("writer")).set(u8::from(engine.check_is_writer().is_ok()));
    gauge!(full("store.failing")).set(u8::from(engine.failing().is_some()));
    gauge!(full("queue.depth")).set(engine.queue_depth() as f64);
    gauge!(full("feed.followers")).set(engine.followers() as f64);
    for (kind, reasons) in history.refused {
        reasons.into_iter().for_each(|(reason, count)| refused(kind, reason).absolute(count));
    }
}

fn refused(kind: Kind, reason: Reason) -> Counter {
    counter!(full("refused.total"), "kind" => kind.as_str(), "reason" => reason.as_str())
}

fn full(name: &str) -> String {
    format!("bandit.learner.{name}")
}

fn seconds(ms: u64) -> f64 {
    ms as f64 / 1000.0
}
