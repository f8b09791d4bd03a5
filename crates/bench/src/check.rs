//! An operator's check of one host: a scratch learner under a realistic mix, with every answer accounted for.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use futures_util::future::{try_join, try_join_all};
use hdrhistogram::Histogram;
use pointsman_engine::wall_ms;
use pointsman_protocol::{History, LearnerCall, Parameters, Reason};
use serde::Deserialize;

use crate::{
    BenchError, Connection, Decisions, Findings, Latency, Mix, Scratch, Sizing, resident_bytes,
    rewards_request,
};

/// A window just longer than the mix's delays, so that compaction runs for most of even a short check.
const FLAGS: [&str; 6] = [
    "--history-window-s=3",
    "--history-skew-s=1",
    "--history-envelope-ttl-s=1",
    "--history-retry-horizon-s=1",
    "--history-maintenance-interval-s=1",
    "--history-max-events=1000000000",
];

/// How to load the host, and what to size for.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// How long to send for.
    pub duration: Duration,
    /// Events in a request; 1 posts them singly.
    pub batch: usize,
    /// Requests in flight.
    pub connections: usize,
    /// The events a second to size for.
    pub rate: u64,
    /// The window plus the skew to size for.
    pub retention_s: u64,
}

struct Counts {
    accepted: u64,
    observations: u64,
    duplicates: u64,
    too_late: u64,
    latency_us: Histogram<u64>,
}

#[derive(Default)]
struct Peaks {
    events: u64,
    database_bytes: u64,
    resident_bytes: Option<u64>,
}

/// An acknowledgement or a refusal, read without the buffering of an untagged enum.
#[derive(Deserialize)]
struct Answer {
    duplicate: Option<bool>,
    reason: Option<Reason>,
}

#[derive(Deserialize)]
struct Answers {
    results: Vec<Answer>,
}

/// Runs `binary` on a new store in a temporary folder inside `folder`, sends it load, and removes the store.
/// `progress` is called with the time elapsed.
///
/// # Errors
/// If the learner fails, or anything is lost or counted twice.
pub async fn check_host(
    binary: &Path,
    folder: &Path,
    plan: Plan,
    progress: impl FnMut(Duration),
) -> Result<Findings, BenchError> {
    let folder = tempfile::Builder::new().prefix("learner-bench-").tempdir_in(folder)?;
    let learner = Scratch::start(binary, folder.path().join("scratch.db"), &FLAGS)?;
    let idle_bytes = resident_bytes(learner.id());
    let latency_us = Histogram::new(3).expect("three digits are within its range");
    let counts =
        RefCell::new(Counts { accepted: 0, observations: 0, duplicates: 0, too_late: 0, latency_us });
    let started = Instant::now();
    let senders =
        (0..plan.connections).map(|seed| send(learner.address, seed as u64, plan, started, &counts));
    let sent = async { try_join_all(senders).await.map(|_| started.elapsed()) };
    let (elapsed, peaks) = try_join(sent, watch(&learner, plan, started, progress)).await?;

    let counts = counts.into_inner();
    let Parameters { sequence, keys, history, .. } =
        Connection::open(learner.address).await?.get(LearnerCall::Parameters.endpoint().path).await?;
    let pulls = keys.values().flat_map(|key| key.arms.values()).map(|arm| arm.pulls).sum();
    let compacted = history.maintenance.compacted_events;
    for (what, found, sent) in [
        ("the sequence", sequence, counts.accepted),
        ("the sum of pulls", pulls, counts.observations),
        ("stored plus compacted", history.ts2_events + compacted, counts.accepted),
    ] {
        if found != sent {
            return Err(BenchError::Miscount(format!("{what} is {found}, but {sent} were acknowledged")));
        }
    }

    let per_event = |bytes: u64| bytes as f64 / peaks.events.max(1) as f64;
    let memory =
        peaks.resident_bytes.zip(idle_bytes).map(|(peak, idle)| per_event(peak.saturating_sub(idle)));
    let [p50, p99, max] =
        [0.5, 0.99, 1.0].map(|quantile| counts.latency_us.value_at_quantile(quantile) as f64 / 1000.0);
    Ok(Findings {
        events_per_second: (counts.accepted + counts.duplicates) as f64 / elapsed.as_secs_f64(),
        accepted: counts.accepted,
        duplicates: counts.duplicates,
        too_late: counts.too_late,
        compacted,
        latency_ms: Latency { p50, p99, max },
        peak_events: peaks.events,
        bytes_per_event: per_event(peaks.database_bytes),
        memory_bytes_per_event: memory,
        longest_lock_ms: history.maintenance.max_lock_ms,
        sizing: Sizing::new(plan.rate, plan.retention_s, per_event(peaks.database_bytes), memory),
    })
}

async fn send(
    address: SocketAddr,
    seed: u64,
    plan: Plan,
    started: Instant,
    counts: &RefCell<Counts>,
) -> Result<(), BenchError> {
    let (mut connection, mut mix) = (Connection::open(address).await?, Mix::new(Decisions::new(seed, 20, 8)));
    while started.elapsed() < plan.duration {
        let now_ms = wall_ms();
        let (events, retries): (Vec<_>, Vec<_>) = (0..plan.batch).map(|_| mix.next(now_ms)).unzip();
        let (request, sent) = (rewards_request(&events), Instant::now());
        let (status, body) = connection.http(&request).await?;
        let mut counts = counts.borrow_mut();
        let _ = counts.latency_us.record(sent.elapsed().as_micros() as u64);
        let answers = match (status, plan.batch) {
            (200 | 410, 1) => vec![serde_json::from_slice(body)?],
            (200, _) => serde_json::from_slice::<Answers>(body)?.results,
            _ => return Err(BenchError::Learner(String::from_utf8_lossy(body).into())),
        };
        for ((event, is_retry), answer) in events.iter().zip(retries).zip(answers) {
            match (answer.duplicate, is_retry) {
                (Some(false), false) => {
                    counts.accepted += 1;
                    counts.observations += u64::from(event.signal.observation().is_some());
                }
                (Some(true), true) => counts.duplicates += 1,
                (None, _) if answer.reason == Some(Reason::OutsideHistoryWindow) => counts.too_late += 1,
                (duplicate, _) => {
                    let wrong = format!(
                        "an event (retry: {is_retry}) got duplicate: {duplicate:?}, reason: {:?}",
                        answer.reason
                    );
                    return Err(BenchError::Miscount(wrong));
                }
            }
        }
    }
    Ok(())
}

async fn watch(
    learner: &Scratch,
    plan: Plan,
    started: Instant,
    mut progress: impl FnMut(Duration),
) -> Result<Peaks, BenchError> {
    let (mut connection, mut peaks) = (Connection::open(learner.address).await?, Peaks::default());
    while started.elapsed() < plan.duration {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let history: History = connection.get(LearnerCall::History.endpoint().path).await?;
        peaks.events = peaks.events.max(history.ts2_events);
        peaks.database_bytes = peaks.database_bytes.max(history.storage_bytes.database);
        peaks.resident_bytes = peaks.resident_bytes.max(resident_bytes(learner.id()));
        progress(started.elapsed());
    }
    Ok(peaks)
}
