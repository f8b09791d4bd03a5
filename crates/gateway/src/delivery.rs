//! The task that sends rewards to the learner, one batch at a time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use pointsman_protocol::{Answer, Event, Reason};
use tokio::sync::{mpsc, watch};

use crate::backlog::{Backlog, Conditions, NotYet, Waiting};
use crate::batch_size::BatchSize;
use crate::breaker::Breaker;
use crate::client::Answered;
use crate::client_error::is_retryable;
use crate::failure_log::{FailureLog, LogThrottle};
use crate::learner_state::LearnerState;
use crate::queue::Intake;
use crate::reward::Reward;
use crate::{Client, ClientError, Config, Dropped};

/// The wait for a batch to fill, so that a busy gateway does not cost the learner a sync for each reward.
const LINGER: Duration = Duration::from_millis(10);
/// A drain has a deadline, and cannot afford the breaker's long pauses.
const LONGEST_PAUSE_WHILE_DRAINING: Duration = Duration::from_millis(250);
/// How often the rewards that are set aside are checked again.
const REVIEW_INTERVAL: Duration = Duration::from_millis(500);

pub(crate) struct Delivery {
    intake: Arc<Intake>,
    arrivals: mpsc::UnboundedReceiver<Arc<Reward>>,
    backlog: Backlog,
    reviewed_at: Instant,
    was_suspect_last: bool,
    is_learner_outdated: bool,
    learner: Client,
    learner_state: Arc<LearnerState>,
    retry_horizon: Duration,
    batch_size: BatchSize,
    breaker: Breaker,
    failure_log: FailureLog,
    deferral_log: LogThrottle,
    draining: watch::Receiver<bool>,
}

/// The rewards of a call that are neither settled nor deferred.
struct Unsettled {
    rewards: Vec<Waiting>,
    /// `None` if the call succeeded, but the learner gave these rewards refusals that can be retried.
    error: Option<ClientError>,
}

impl Delivery {
    pub fn new(
        config: &Config,
        intake: Arc<Intake>,
        arrivals: mpsc::UnboundedReceiver<Arc<Reward>>,
        learner_state: Arc<LearnerState>,
        draining: watch::Receiver<bool>,
    ) -> Self {
        Self {
            intake,
            arrivals,
            backlog: Backlog::default(),
            reviewed_at: Instant::now(),
            was_suspect_last: false,
            is_learner_outdated: false,
            learner: config.learner.clone(),
            learner_state,
            retry_horizon: config.retry_horizon,
            batch_size: BatchSize::new(),
            breaker: Breaker::new(),
            failure_log: FailureLog::new("rewards"),
            deferral_log: LogThrottle::default(),
            draining,
        }
    }

    pub async fn run(mut self) {
        // Wait for the first poll, which gives the learner's clock.
        tokio::select! {
            () = self.learner_state.poll_ended.notified() => {}
            _ = self.draining.wait_for(|draining| *draining) => {}
        }
        loop {
            if (1..self.batch_size.get()).contains(&(self.backlog.ready() + self.arrivals.len())) {
                tokio::time::sleep(LINGER).await;
            }
            let is_closed = self.arrivals.is_closed();
            self.take_arrivals();
            if is_closed || self.reviewed_at.elapsed() >= REVIEW_INTERVAL {
                self.review().await;
            }
            if self.send_next(&self.conditions()).await {
                continue;
            }
            // Deferred rewards stay in the state folder. Without one, they have had their last chance.
            if is_closed && self.backlog.suspects() == 0 {
                break;
            }
            let is_any_aside = self.backlog.deferred() + self.backlog.suspects() > 0;
            tokio::select! {
                reward = self.arrivals.recv(), if !is_closed => reward.into_iter().for_each(|it| self.backlog.push(it)),
                () = tokio::time::sleep(REVIEW_INTERVAL), if is_any_aside => {}
            }
        }
    }

    fn take_arrivals(&mut self) {
        while let Ok(reward) = self.arrivals.try_recv() {
            self.backlog.push(reward);
        }
    }

    async fn review(&mut self) {
        // Only the answer to a batch gives the learner's version, and an empty one costs it nothing.
        if self.is_learner_outdated
            && self.backlog.deferred() > 0
            && !self.breaker.is_failing()
            && let Ok(answered) = self.learner.send_batch(&[]).await
        {
            self.is_learner_outdated = answered.is_outdated;
        }
        self.backlog.review(&self.conditions());
        self.reviewed_at = Instant::now();
    }

    fn conditions(&self) -> Conditions {
        Conditions {
            now: Instant::now(),
            horizon: self.retry_horizon.min(self.learner_state.retry_horizon().unwrap_or(Duration::MAX)),
            last_poll: self.learner_state.last_poll(),
            is_learner_outdated: self.is_learner_outdated,
            is_last_chance: self.arrivals.is_closed() && self.intake.journal.is_none(),
        }
    }

    /// Sends one suspect or one batch, alternating between the two. Returns whether there was anything to
    /// send.
    async fn send_next(&mut self, conditions: &Conditions) -> bool {
        let is_failing = self.breaker.is_failing();
        let is_suspects_turn = self.backlog.ready() == 0 || !(is_failing || self.was_suspect_last);
        // While the breaker sets the pace, a suspect needs no pause of its own.
        let due_by = (!is_failing).then_some(conditions.now);
        let suspect = if is_suspects_turn { self.backlog.take_suspect(due_by) } else { None };
        self.was_suspect_last = suspect.is_some();
        let size = if self.breaker.is_open() { 1 } else { self.batch_size.get() };
        let batch =
            suspect.map_or_else(|| self.backlog.take_batch(size, conditions), |suspect| vec![suspect]);
        self.publish_set_aside();
        if batch.is_empty() {
            return false;
        }
        let sent = batch.len();
        let unsettled = self.send(batch).await;
        if unsettled.rewards.is_empty() {
            self.failure_log.succeeded();
            self.breaker.answered();
            self.batch_size.passed(Instant::now());
        } else {
            self.retry(unsettled, sent).await;
        }
        true
    }

    async fn send(&mut self, batch: Vec<Waiting>) -> Unsettled {
        let events: Vec<Event> = batch.iter().map(|waiting| waiting.reward.event.clone()).collect();
        let (answers, outdated_url) = match self.learner.send_batch(&events).await {
            Ok(Answered { body, is_outdated, url, .. }) => {
                self.is_learner_outdated = is_outdated;
                (body.results, is_outdated.then(|| url.to_owned()))
            }
            Err(ClientError::Refused { refusal, .. }) if is_verdict_on_events(refusal.reason) => {
                (vec![Answer::Refusal(refusal); events.len()], None)
            }
            Err(error) => return Unsettled { rewards: batch, error: Some(error) },
        };
        let conditions = self.conditions();
        let (mut delivered, mut rewards) = (Vec::new(), Vec::new());
        for (waiting, answer) in batch.into_iter().zip(answers) {
            let Answer::Refusal(refusal) = answer else {
                delivered.push(waiting);
                continue;
            };
            let (refused, why) = match (refusal.reason, &outdated_url) {
                (reason, _) if is_retryable(reason) => {
                    rewards.push(waiting);
                    continue;
                }
                (Reason::Invalid, Some(url)) => {
                    self.failure_log.note_outdated(url);
                    (
                        self.backlog.defer(waiting, NotYet::LearnerOutdated, &conditions),
                        Dropped::RetriesExhausted,
                    )
                }
                (reason @ Reason::DecisionTimeInFuture, _) => {
                    (self.backlog.defer(waiting, NotYet::TooEarly, &conditions), Dropped::Refused(reason))
                }
                (reason, _) => (Some(waiting), Dropped::Refused(reason)),
            };
            self.give_up(refused.as_slice(), why, &refusal.detail);
        }
        self.settle(&delivered);
        self.intake.counts.deliver(delivered.len() as u64);
        Unsettled { rewards, error: None }
    }

    async fn retry(&mut self, Unsettled { mut rewards, error }: Unsettled, sent: usize) {
        let conditions = self.conditions();
        let is_too_large = error.as_ref().is_some_and(ClientError::is_too_large);
        if is_too_large && sent > 1 {
            self.batch_size.was_too_large(sent, conditions.now);
            return self.backlog.put_back(rewards);
        }
        error.iter().for_each(|error| self.failure_log.failed(error));
        let may_be_own_fault = error
            .as_ref()
            .is_none_or(|error| is_too_large || conditions.last_poll.is_some() && !error.is_denial());
        if self.was_suspect_last || sent == 1 && may_be_own_fault {
            rewards.drain(..).for_each(|waiting| self.backlog.suspect(waiting, conditions.now));
        }
        self.backlog.put_back(rewards);
        if self.was_suspect_last && !self.breaker.is_failing() {
            // The others get through, so they are not made to wait for this one.
            let expired = self.backlog.take_expired_suspects(&conditions);
            return self.expire(&expired);
        }
        self.batch_size.failed(sent);
        self.publish_set_aside();
        self.pause().await;
        // Expire rewards only after a failure. A learner that answers decides for itself what is too late.
        self.take_arrivals();
        let expired = self.backlog.take_expired(&self.conditions());
        self.expire(&expired);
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
            () = self.learner_state.learner_is_back.notified() => {}
            Some(()) = drain_is_due => {}
        }
    }

    fn expire(&mut self, rewards: &[Waiting]) {
        self.give_up(rewards, Dropped::RetriesExhausted, "no learner took them within the retry horizon");
    }

    fn give_up(&mut self, rewards: &[Waiting], why: Dropped, detail: &str) {
        self.settle(rewards);
        self.intake.counts.give_up(rewards.len(), why, detail);
    }

    fn settle(&mut self, rewards: &[Waiting]) {
        rewards.iter().for_each(|waiting| self.backlog.settle(waiting));
        if let Some(journal) = &self.intake.journal {
            journal.settle(&rewards.iter().map(|waiting| waiting.reward.number).collect::<Vec<_>>());
        }
    }

    fn publish_set_aside(&mut self) {
        let count = self.backlog.deferred();
        self.intake.counts.set_aside.set((count + self.backlog.suspects()) as f64);
        if count > 0
            && let Some(lead) = self.learner_state.last_poll().and_then(|poll| poll.lead_beyond_skew())
            && self.deferral_log.is_due()
        {
            tracing::warn!(
                count,
                ?lead,
                "this gateway's clock is ahead of the learner's, so rewards wait; check both"
            );
        }
    }
}

/// Whether a refusal of a whole call applies to each of its events. `too_large` and `invalid` describe only
/// the call.
fn is_verdict_on_events(reason: Reason) -> bool {
    !is_retryable(reason) && !matches!(reason, Reason::TooLarge | Reason::Invalid)
}

/// However the task ends, its waiting rewards stay in the state folder or are counted as dropped.
impl Drop for Delivery {
    fn drop(&mut self) {
        self.intake.close();
        let Intake { journal, counts, .. } = &*self.intake;
        if journal.is_none() {
            let left = counts.waiting() as usize;
            counts.give_up(left, Dropped::Shutdown, "no learner took them before this gateway stopped");
        }
    }
}
