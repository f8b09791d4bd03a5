//! Carries rewards to the learner, oldest first, one batch at a time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use pointsman_protocol::{Answer, Event, Reason, Refusal};
use tokio::sync::mpsc::{self, error::TrySendError};
use tokio::sync::watch;
use tokio::task::AbortHandle;

use crate::breaker::Breaker;
use crate::client::is_retryable;
use crate::polling::Published;
use crate::tally::Tally;
use crate::trouble::Trouble;
use crate::{Client, ClientError, Config, Dropped, Totals};

/// Stays under the learner's limit on bytes even when every name is as long as can be.
const BATCH_EVENTS: usize = 1_000;
/// Lets a batch gather, so that a busy gateway does not cost the learner a sync for each reward.
const LINGER: Duration = Duration::from_millis(10);
/// A drain has a deadline, and cannot afford the breaker's long pauses.
const LONGEST_PAUSE_WHILE_DRAINING: Duration = Duration::from_millis(250);

struct Waiting {
    event: Event,
    since: Instant,
}

/// The callers' end of the queue.
pub(crate) struct Queue {
    /// Taken away to start the drain.
    sender: Mutex<Option<mpsc::Sender<Waiting>>>,
    /// Closes when the courier has ended.
    draining: watch::Sender<bool>,
    courier: AbortHandle,
    tally: Arc<Tally>,
}

impl Queue {
    pub fn start(config: &Config, published: Arc<Published>) -> Self {
        let (sender, queue) = mpsc::channel(config.queue_capacity);
        let (draining, tally) = (watch::Sender::new(false), Arc::new(Tally::new()));
        let courier = Courier {
            queue,
            batch: Vec::new(),
            learner: config.learner.clone(),
            retry_horizon: config.retry_horizon,
            published,
            breaker: Breaker::new(),
            trouble: Trouble::new("rewards"),
            tally: tally.clone(),
            draining: draining.subscribe(),
        };
        Self {
            sender: Mutex::new(Some(sender)),
            draining,
            courier: tokio::spawn(courier.run()).abort_handle(),
            tally,
        }
    }

    pub fn push(&self, event: Event) -> Result<(), Refusal> {
        self.tally.report();
        let (why, detail) = match self.sender.lock().as_ref().map(mpsc::Sender::try_reserve) {
            Some(Ok(place)) => {
                place.send(Waiting { event, since: Instant::now() });
                return Ok(());
            }
            Some(Err(TrySendError::Full(()))) => (
                Dropped::QueueFull,
                "the queue of rewards is full, as the learner is down or slow; retry later",
            ),
            _ => (Dropped::Shutdown, "this gateway is shutting down; retry at another"),
        };
        self.tally.give_up(1, why, detail);
        Err(Refusal::new(Reason::Overloaded, detail))
    }

    pub fn totals(&self) -> Totals {
        self.tally.totals()
    }

    pub async fn drain(&self, deadline: Duration) {
        self.sender.lock().take();
        self.draining.send_replace(true);
        if tokio::time::timeout(deadline, self.draining.closed()).await.is_err() {
            self.courier.abort();
            self.draining.closed().await;
        }
    }
}

struct Courier {
    queue: mpsc::Receiver<Waiting>,
    /// Out of the queue, and not yet settled.
    batch: Vec<Waiting>,
    learner: Client,
    retry_horizon: Duration,
    published: Arc<Published>,
    breaker: Breaker,
    trouble: Trouble,
    tally: Arc<Tally>,
    draining: watch::Receiver<bool>,
}

impl Courier {
    async fn run(mut self) {
        while !self.batch.is_empty() || self.queue.recv_many(&mut self.batch, BATCH_EVENTS).await > 0 {
            if self.batch.len() < BATCH_EVENTS {
                tokio::time::sleep(LINGER).await;
            }
            while self.batch.len() < BATCH_EVENTS
                && let Ok(waiting) = self.queue.try_recv()
            {
                self.batch.push(waiting);
            }
            if self.expire() > 0 {
                // The queue may hold more that have expired.
                continue;
            }
            if self.send().await {
                self.trouble.succeeded();
                self.breaker.answered();
            } else {
                self.pause().await;
            }
        }
    }

    /// Gives up what has waited past the horizon. A learner that is answering judges for itself what is too late.
    fn expire(&mut self) -> usize {
        if !self.breaker.is_failing() {
            return 0;
        }
        let horizon = self.retry_horizon.min(self.published.retry_horizon().unwrap_or(Duration::MAX));
        let expired = self.batch.extract_if(.., |waiting| waiting.since.elapsed() >= horizon).count();
        self.tally.give_up(
            expired,
            Dropped::RetriesExhausted,
            "no learner took them within the retry horizon",
        );
        expired
    }

    /// Returns whether all that was sent is settled.
    async fn send(&mut self) -> bool {
        let count = if self.breaker.is_open() { 1 } else { self.batch.len() };
        let events: Vec<Event> = self.batch[..count].iter().map(|waiting| waiting.event.clone()).collect();
        let answers = match self.learner.send(&events).await {
            Ok(answers) => answers,
            Err(ClientError::Refused { refusal, .. }) if !is_retryable(refusal.reason) => {
                vec![Answer::Refusal(refusal); count]
            }
            Err(error) => {
                self.trouble.failed(&error);
                return false;
            }
        };
        let unsent = self.batch.len() - count;
        let (mut answers, mut delivered) = (answers.into_iter(), 0);
        self.batch.retain(|_| match answers.next() {
            Some(Answer::Ack(_)) => {
                delivered += 1;
                false
            }
            Some(Answer::Refusal(refusal)) if !is_retryable(refusal.reason) => {
                self.tally.give_up(1, Dropped::Refused(refusal.reason), &refusal.detail);
                false
            }
            Some(Answer::Refusal(_)) | None => true,
        });
        self.tally.deliver(delivered);
        self.batch.len() == unsent
    }

    async fn pause(&mut self) {
        let pause = self.breaker.failed();
        let drain_is_due = async {
            self.draining.wait_for(|draining| *draining).await.ok()?;
            tokio::time::sleep(LONGEST_PAUSE_WHILE_DRAINING).await;
            Some(())
        };
        tokio::select! {
            () = tokio::time::sleep(pause) => {}
            () = self.published.learner_is_back.notified() => {}
            Some(()) = drain_is_due => {}
        }
    }
}

/// However the task ends, by the drain's deadline or with its runtime, what it held is counted.
impl Drop for Courier {
    fn drop(&mut self) {
        self.queue.close();
        let left = self.batch.len() + self.queue.len();
        self.tally.give_up(left, Dropped::Shutdown, "no learner took them before this gateway stopped");
    }
}
