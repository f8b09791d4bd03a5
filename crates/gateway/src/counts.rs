//! Counts what becomes of rewards.

use std::collections::BTreeMap;
use std::fmt;

use metrics::{Counter, Gauge, counter, describe_counter};
use parking_lot::Mutex;
use pointsman_protocol::Reason;

use crate::failure_log::LogThrottle;
use crate::instruments::{described_counter, described_gauge};

const DROPPED: &str = "gateway.bandit.rewards.dropped";

/// Why a reward never counted. It displays as the `reason` label of `gateway.bandit.rewards.dropped`.
///
/// ```
/// # use pointsman_gateway::{Dropped, Reason};
/// assert_eq!(Dropped::Refused(Reason::Conflict).to_string(), "refused_conflict");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Dropped {
    /// The learner refused it for good.
    Refused(Reason),
    /// No learner acknowledged it within the retry horizon.
    RetriesExhausted,
    /// The queue had no room.
    QueueFull,
    /// The gateway stopped first, and has no state folder; or it was already stopping.
    Shutdown,
    /// The state folder could not be written, so the caller was refused.
    StateUnwritable,
    /// Its record in the state folder was damaged.
    StateDamaged,
}

impl fmt::Display for Dropped {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Refused(reason) => write!(formatter, "refused_{}", reason.as_str()),
            Self::RetriesExhausted => formatter.write_str("retries_exhausted"),
            Self::QueueFull => formatter.write_str("queue_full"),
            Self::Shutdown => formatter.write_str("shutdown"),
            Self::StateUnwritable => formatter.write_str("state_unwritable"),
            Self::StateDamaged => formatter.write_str("state_damaged"),
        }
    }
}

/// What became of every reward since the start: each is in exactly one of these.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// Queued or being sent. After a shutdown, those left in the state folder.
    pub waiting: u64,
    /// Acknowledged by a learner, as new or as a duplicate.
    pub delivered: u64,
    /// Given up, by reason.
    pub dropped: BTreeMap<Dropped, u64>,
}

/// Keeps the [`Totals`], and the metrics and warnings that go with them.
pub(crate) struct RewardCounts {
    totals: Mutex<Totals>,
    warnings: Mutex<BTreeMap<Dropped, LogThrottle>>,
    reported: Counter,
    delivered: Counter,
    recovered: Counter,
    waiting: Gauge,
    pub set_aside: Gauge,
}

impl RewardCounts {
    pub fn new() -> Self {
        // A series that appears with its first drop would hide that drop from `rate()`.
        let refusals = [
            Reason::OutsideHistoryWindow,
            Reason::HistoryFullWithinWindow,
            Reason::Conflict,
            Reason::CompositionMismatch,
            Reason::SemanticsMismatch,
            Reason::DecisionTimeInFuture,
            Reason::TooManyRevisions,
            Reason::ArmsFull,
            Reason::HistoryDamaged,
            Reason::Invalid,
        ];
        let others = [
            Dropped::RetriesExhausted,
            Dropped::QueueFull,
            Dropped::Shutdown,
            Dropped::StateUnwritable,
            Dropped::StateDamaged,
        ];
        describe_counter!(DROPPED, "Rewards given up, by reason");
        refusals.map(Dropped::Refused).into_iter().chain(others).for_each(|why| dropped(why).increment(0));
        Self {
            totals: Mutex::default(),
            warnings: Mutex::default(),
            reported: described_counter("gateway.bandit.rewards.reported", "Rewards handed to this gateway"),
            delivered: described_counter(
                "gateway.bandit.rewards.delivered",
                "Rewards that a learner acknowledged",
            ),
            recovered: described_counter(
                "gateway.bandit.rewards.recovered",
                "Rewards taken over from the state folder",
            ),
            set_aside: described_gauge(
                "gateway.bandit.rewards.set_aside",
                "Waiting rewards that the learner cannot take yet, and that others pass",
                0.0,
            ),
            waiting: described_gauge("gateway.bandit.rewards.waiting", "Rewards queued or being sent", 0.0),
        }
    }

    pub fn totals(&self) -> Totals {
        self.totals.lock().clone()
    }

    pub fn waiting(&self) -> u64 {
        self.totals.lock().waiting
    }

    pub fn report(&self, count: u64) {
        self.reported.increment(count);
        self.update(|totals| totals.waiting += count);
    }

    pub fn recover(&self, count: usize) {
        self.recovered.increment(count as u64);
        self.report(count as u64);
    }

    pub fn deliver(&self, count: u64) {
        self.delivered.increment(count);
        self.update(|totals| {
            totals.waiting -= count;
            totals.delivered += count;
        });
    }

    pub fn give_up(&self, count: usize, why: Dropped, detail: &str) {
        let count = count as u64;
        if count == 0 {
            return;
        }
        dropped(why).increment(count);
        self.update(|totals| {
            totals.waiting -= count;
            *totals.dropped.entry(why).or_default() += count;
        });
        if self.warnings.lock().entry(why).or_default().is_due() {
            tracing::warn!(reason = %why, count, detail, "dropping rewards; {DROPPED} counts them all");
        }
    }

    fn update(&self, change: impl FnOnce(&mut Totals)) {
        let mut totals = self.totals.lock();
        change(&mut totals);
        self.waiting.set(totals.waiting as f64);
    }
}

fn dropped(why: Dropped) -> Counter {
    counter!(DROPPED, "reason" => why.to_string())
}
