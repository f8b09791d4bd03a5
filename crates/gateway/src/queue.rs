//! Accepts rewards, from callers and from the state folder, and hands them to the delivery task.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pointsman_protocol::{Event, Reason, Refusal};
use tokio::sync::{mpsc, watch};
use tokio::task::AbortHandle;

use crate::counts::RewardCounts;
use crate::delivery::Delivery;
use crate::instruments::durable_gauge;
use crate::learner_state::LearnerState;
use crate::reward::Reward;
use crate::state::{self, Journal};
use crate::{Config, ConfigError, Dropped, Moment, Totals};

/// How often the state folder is checked for rewards that a stopped gateway left.
const RECOVERY_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Queue {
    intake: Arc<Intake>,
    /// Closes when the delivery task has ended.
    draining: watch::Sender<bool>,
    delivery: AbortHandle,
}

/// The part of the queue that the delivery task shares.
pub(crate) struct Intake {
    /// Set to `None` to stop accepting rewards.
    sender: Mutex<Option<mpsc::UnboundedSender<Arc<Reward>>>>,
    capacity: u64,
    pub journal: Option<Arc<Journal>>,
    pub counts: RewardCounts,
}

impl Queue {
    pub fn start(
        config: &Config,
        journal: Option<Arc<Journal>>,
        learner_state: Arc<LearnerState>,
    ) -> Result<Self, ConfigError> {
        let (sender, arrivals) = mpsc::unbounded_channel();
        let (sender, capacity) = (Mutex::new(Some(sender)), config.queue_capacity as u64);
        let intake = Arc::new(Intake { sender, capacity, journal, counts: RewardCounts::new() });
        if intake.journal.is_some() {
            // Before any new reward, so that order and capacity hold across a restart.
            intake.recover();
            state::repeat("gateway-recover", RECOVERY_INTERVAL, &intake, Intake::recover)
                .map_err(ConfigError::StateDir)?;
        } else {
            _ = durable_gauge(false);
        }
        let draining = watch::Sender::new(false);
        let delivery = Delivery::new(config, intake.clone(), arrivals, learner_state, draining.subscribe());
        Ok(Self { intake, draining, delivery: tokio::spawn(delivery.run()).abort_handle() })
    }

    pub fn push(&self, event: Event) -> Result<(), Refusal> {
        let Intake { sender, journal, counts, .. } = &*self.intake;
        let sender = sender.lock();
        let reward = Reward::new(event, Moment::now());
        let kept = self.intake.check_room(sender.is_some()).and_then(|()| {
            journal.as_ref().map_or(Ok(()), |journal| journal.append(&reward)).map_err(unwritable)
        });
        counts.report(1);
        match kept {
            Ok(()) => {
                _ = sender.as_ref().map(|sender| sender.send(reward));
                Ok(())
            }
            Err((why, refusal)) => {
                counts.give_up(1, why, &refusal.detail);
                Err(refusal)
            }
        }
    }

    /// The refusal that a reward would get now.
    pub fn check_ready(&self) -> Result<(), Refusal> {
        let is_open = self.intake.sender.lock().is_some();
        let failure = self.intake.journal.as_ref().and_then(|journal| journal.failure());
        let checked = self.intake.check_room(is_open).and(failure.map(unwritable).map_or(Ok(()), Err));
        checked.map_err(|(_, refusal)| refusal)
    }

    pub fn totals(&self) -> Totals {
        self.intake.counts.totals()
    }

    pub async fn drain(&self, deadline: Duration) {
        self.intake.close();
        self.draining.send_replace(true);
        if tokio::time::timeout(deadline, self.draining.closed()).await.is_err() {
            self.delivery.abort();
            self.draining.closed().await;
        }
        if let Some(journal) = self.intake.journal.clone() {
            // It fails only when the runtime is shutting down, and the journal then closes as it is dropped.
            let _ = tokio::task::spawn_blocking(move || journal.close()).await;
        }
    }
}

/// Delivery goes on until nothing waits.
impl Drop for Queue {
    fn drop(&mut self) {
        self.intake.close();
    }
}

impl Intake {
    pub fn close(&self) {
        self.sender.lock().take();
    }

    fn check_room(&self, is_open: bool) -> Result<(), (Dropped, Refusal)> {
        let (why, detail) = if !is_open {
            (Dropped::Shutdown, "this gateway is shutting down; retry at another")
        } else if self.counts.waiting() >= self.capacity {
            (Dropped::QueueFull, "the queue of rewards is full, as the learner is down or slow; retry later")
        } else {
            return Ok(());
        };
        Err((why, Refusal::new(Reason::Overloaded, detail)))
    }

    fn recover(&self) {
        let (Some(journal), Some(sender)) = (&self.journal, self.sender.lock().clone()) else { return };
        let recovered = journal.recover(self.capacity.saturating_sub(self.counts.waiting()) as usize);
        self.counts.recover(recovered.rewards.len() + recovered.damaged);
        self.counts.give_up(recovered.damaged, Dropped::StateDamaged, "their records fail their checksums");
        if !recovered.rewards.is_empty() {
            tracing::info!(count = recovered.rewards.len(), "took over rewards that a stopped gateway left");
        }
        recovered.rewards.into_iter().for_each(|reward| _ = sender.send(reward));
    }
}

fn unwritable(cause: String) -> (Dropped, Refusal) {
    let detail =
        format!("rewards cannot be kept, as the state folder cannot be written: {cause}; retry later");
    (Dropped::StateUnwritable, Refusal::new(Reason::Overloaded, detail))
}
