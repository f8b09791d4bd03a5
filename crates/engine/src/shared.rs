use std::sync::Arc;

use metrics::counter;
use parking_lot::Mutex;
use pointsman_protocol::{Change, ClockStatus, History, Refusal};
use pointsman_registry::Changes;
use pointsman_store::SizeProbe;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{Instant, timeout};

use crate::arm_metrics::ArmMetrics;
use crate::clock::WatchedClock;
use crate::feed::Feed;
use crate::published::Publisher;
use crate::queue::{Lookup, Queue, ReplySender, unavailable};
use crate::state::{Transition, WriterState};
use crate::usage::MOST_READINGS;
use crate::{Clock, Settings, control_log};

/// What the writer and its handles both see.
pub(crate) struct Shared {
    pub settings: Settings,
    pub clock: WatchedClock,
    pub queue: Queue,
    pub published: Arc<Publisher>,
    pub feed: Feed,
    pub status: Mutex<Status>,
    pub arm_metrics: Mutex<ArmMetrics>,
    pub usage_turns: Semaphore,
    size: SizeProbe,
}

#[derive(Debug, Default)]
pub(crate) struct Status {
    /// Without the clock and the sizes, which are read when asked for.
    pub history: History,
    pub state: WriterState,
    /// When another learner may have taken over, unless the store has been heard from again.
    pub lease_ends: Option<Instant>,
    pub last_commit: Option<Instant>,
}

impl Shared {
    pub fn new(settings: Settings, clock: impl Clock, size: SizeProbe) -> Self {
        let floor = settings.window.floor();
        let history = History {
            window_ms: settings.window.length().as_millis() as u64,
            skew_ms: floor.skew.as_millis() as u64,
            envelope_ttl_ms: floor.send_delay.as_millis() as u64,
            retry_horizon_ms: floor.retry_horizon.as_millis() as u64,
            ts2_limit: settings.ts2_limit,
            ts1_limit: settings.limits.ts1_events,
            ..History::default()
        };
        Self {
            settings,
            clock: WatchedClock::new(clock, settings.window),
            queue: Queue::default(),
            published: Arc::new(Publisher::new(settings.weights)),
            feed: Feed::new(),
            status: Mutex::new(Status { history, ..Status::default() }),
            arm_metrics: Mutex::new(ArmMetrics::new(settings.metrics_arms)),
            usage_turns: Semaphore::new(MOST_READINGS),
            size,
        }
    }

    pub fn history(&self) -> History {
        let history = self.status.lock().history.clone();
        let clock = ClockStatus {
            now_ms: self.clock.wall_ms(),
            uncertainty_ms: self.clock.now().uncertainty().as_millis() as u64,
        };
        History { clock, storage_bytes: (self.size)(), ..history }
    }

    /// Shows committed changes to readers, in the metrics and in the log.
    pub fn publish(&self, changes: &Changes) {
        if changes.is_empty() {
            return;
        }
        self.published.update(
            changes.counters.sequence,
            changes.keys.iter().map(|key| (&key.name, &key.after)),
            changes.families.iter().map(|family| (&family.name, &family.after)),
            changes.controls.as_ref(),
            false,
        );
        self.arm_metrics.lock().add(changes);
        changes.detected.iter().for_each(log_change);
        changes.control_changes.iter().for_each(control_log::log);
    }

    pub fn state(&self) -> WriterState {
        self.status.lock().state.clone()
    }

    /// The only way in which the writer's state changes.
    pub fn transition(&self, transition: Transition) {
        let mut status = self.status.lock();
        if matches!(transition, Transition::TookOver | Transition::Committed | Transition::Stored) {
            status.last_commit = Some(Instant::now());
        }
        let next = status.state.after(transition);
        next.log_change_from(&status.state);
        status.state = next;
    }

    /// Queues a read of the store for the writer, and waits up to `store_timeout` for the answer.
    pub async fn look_up<Answer>(
        &self,
        lookup: impl FnOnce(ReplySender<Answer>) -> Lookup,
    ) -> Result<Answer, Refusal> {
        self.check_is_writer()?;
        let (reply, answer) = oneshot::channel();
        self.queue.push_lookup(lookup(reply))?;
        let answer = timeout(self.settings.store_timeout, answer).await.ok().and_then(Result::ok);
        answer.unwrap_or_else(|| Err(unavailable("the store did not answer in time")))
    }

    /// Refuses unless what is published is known to be current.
    pub fn check_is_writer(&self) -> Result<(), Refusal> {
        let status = self.status.lock();
        status.state.check_is_active()?;
        if status.lease_ends.is_some_and(|end| end <= Instant::now()) {
            return Err(unavailable(
                "this learner has not heard from its database, and may have been replaced",
            ));
        }
        Ok(())
    }
}

fn log_change(change @ Change { key, arm, track, from, to, sequence, .. }: &Change) {
    let track = track.as_str();
    tracing::info!(?key, ?arm, track, from, to, sequence, "detected a change; the track starts afresh");
    counter!("bandit.learner.changes.total", "track" => track).increment(1);
    counter!("bandit.learner.falls.total").increment(change.is_fall().into());
}
