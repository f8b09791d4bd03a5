//! The writer's loop: what it does next, and how it meets a store that fails.

use std::sync::Arc;
use std::time::{Duration, Instant};

use pointsman_fence::{Gate, Now, Room};
use pointsman_registry::{Counters, Registry, decision_history};
use pointsman_store::{Store, StoreError, Takeover, chain};
use tokio::time::{sleep, timeout_at};

use crate::maintenance::Schedule;
use crate::pace::Pace;
use crate::queue::{Lookup, unavailable};
use crate::shared::Shared;

/// How often the store is tended, a failing one is probed, and a standby asks to take over.
const TICK: Duration = Duration::from_millis(250);
/// How often waiting jobs are checked against their deadlines.
const EXPIRY_TICK: Duration = Duration::from_millis(40);
const WARN_ABOVE_UTILIZATION: f64 = 0.8;

pub(crate) struct Writer {
    pub shared: Arc<Shared>,
    pub store: Store,
    pub registry: Registry,
    pub schedule: Schedule,
    pace: Pace,
    /// Whether memory is known to match the store.
    loaded: bool,
    /// Whether the last write found the store locked.
    locked: bool,
}

impl Writer {
    pub async fn start(store: Store, shared: Arc<Shared>) -> Result<Self, StoreError> {
        let registry = Registry::new([0; 32], Counters::default(), []);
        let mut writer = Self {
            shared,
            store,
            registry,
            schedule: Schedule::new(),
            pace: Pace::default(),
            loaded: false,
            locked: false,
        };
        let deadline = Instant::now() + writer.shared.settings.store_timeout;
        loop {
            match writer.take_over().await {
                Ok(()) => return Ok(writer),
                Err(StoreError::Locked | StoreError::Moved) if Instant::now() < deadline => sleep(TICK).await,
                Err(error) => {
                    let _ = writer.store.close().await;
                    return Err(error);
                }
            }
        }
    }

    pub async fn run(mut self) -> Result<(), StoreError> {
        // A task of its own, so that deadlines hold while the writer is stuck in a slow sync.
        let expiry = tokio::spawn(expire_waiters(self.shared.clone()));
        let ended = self.work().await;
        expiry.abort();
        self.shared.queue.close();
        self.refuse_waiting("the writer has stopped");
        ended.and(self.store.close().await)
    }

    async fn work(&mut self) -> Result<(), StoreError> {
        let mut next_tick = Instant::now() + TICK;
        while !(self.shared.queue.is_closed() && self.shared.queue.depth() == 0) {
            if !self.loaded {
                self.recover().await?;
                continue;
            }
            if Instant::now() >= next_tick {
                let tended = self.tend().await;
                next_tick = Instant::now() + TICK;
                self.survive(tended)?;
                continue;
            }
            let result = self.step().await;
            self.survive(result)?;
            if self.loaded && self.shared.queue.depth() == 0 && !self.schedule.is_due() {
                let _ = timeout_at(next_tick.min(self.schedule.next_run).into(), self.shared.queue.arrival())
                    .await;
            }
        }
        Ok(())
    }

    /// One group, then about as long again of compaction, so that neither starves the other.
    async fn step(&mut self) -> Result<(), StoreError> {
        for lookup in self.shared.queue.take_lookups() {
            self.look_up(lookup).await;
        }
        let started = Instant::now();
        let committed = self.commit_group().await;
        if matches!(committed, Ok(()) | Err(StoreError::Locked | StoreError::Database(_))) {
            self.maintain(started.elapsed()).await?;
        }
        committed
    }

    async fn commit_group(&mut self) -> Result<(), StoreError> {
        if self.shared.queue.depth() == 0 {
            return Ok(());
        }
        if self.locked {
            self.screen().await?;
            // Waiting on an empty commit spares judging the same group over and over.
            self.store.probe().await?;
            self.note_commit();
        }
        let group = self.pace.next_group(&self.shared.queue).await;
        let (events, started) = (group.iter().map(|job| job.weight).sum(), Instant::now());
        let committed = self.commit(group).await;
        self.pace.note_commit(events, started, &self.shared.queue);
        committed
    }

    async fn look_up(&mut self, Lookup { decision_id, reply }: Lookup) {
        let stored = self.store.fetch(&[&decision_id]).await;
        let found =
            stored.map(|stored| decision_history(&decision_id, stored, self.gate(self.shared.clock.now())));
        let _ = reply.send(found.map_err(|error| unavailable(&chain(&error))));
    }

    async fn tend(&mut self) -> Result<(), StoreError> {
        self.publish_totals(self.shared.clock.now());
        let tended = self.store.tend().await;
        self.shared.status.lock().lease_ends = self.store.lease_ends();
        tended?;
        if self.shared.status.lock().failing.is_some() {
            self.store.probe_for_room().await?;
            self.note_commit();
            self.note_recovery();
        }
        Ok(())
    }

    /// Notes a failure, and passes it on only if the learner cannot go on.
    fn survive(&mut self, result: Result<(), StoreError>) -> Result<(), StoreError> {
        let Err(error) = result else { return Ok(()) };
        match error {
            StoreError::Locked => self.locked = true,
            StoreError::Swapped => return Err(error),
            StoreError::Moved | StoreError::Disconnected(_) => {
                self.loaded = false;
                self.stand_by(&chain(&error));
            }
            _ => {
                let cause = chain(&error);
                if self.shared.status.lock().failing.replace(unavailable(&cause)).is_none() {
                    tracing::error!(error = cause, "the store cannot commit; events get 503 until it can");
                }
            }
        }
        Ok(())
    }

    async fn recover(&mut self) -> Result<(), StoreError> {
        match self.take_over().await {
            Err(error) if error.is_transient() => self.stand_by(&chain(&error)),
            other => other?,
        }
        if !self.loaded {
            sleep(TICK).await;
        }
        Ok(())
    }

    async fn take_over(&mut self) -> Result<(), StoreError> {
        match self.store.take_over().await? {
            Takeover::Standby => {
                self.stand_by("this learner is a standby, and another is the writer");
                return Ok(());
            }
            Takeover::Resumed => {}
            Takeover::Loaded(registry) => {
                self.shared.published.update(registry.counters().sequence, registry.keys(), true);
                self.registry = registry;
            }
        }
        self.loaded = true;
        self.note_commit();
        self.publish_totals(self.shared.clock.now());
        let mut status = self.shared.status.lock();
        (status.standing_by, status.lease_ends) = (None, self.store.lease_ends());
        let (sequence, ts2_events) = (self.registry.counters().sequence, self.store.ts2_events());
        tracing::info!(sequence, ts2_events, arms = self.registry.arms(), "this learner is the writer");
        Ok(())
    }

    fn stand_by(&mut self, cause: &str) {
        let refusal = Some(unavailable(cause));
        if std::mem::replace(&mut self.shared.status.lock().standing_by, refusal.clone()) != refusal {
            tracing::warn!(cause, "standing by");
        }
        self.refuse_waiting(cause);
    }

    fn refuse_waiting(&self, cause: &str) {
        let timeout = self.shared.settings.store_timeout;
        self.shared.queue.take_expiring(timeout).into_iter().for_each(|job| job.refuse(unavailable(cause)));
        self.shared.queue.take_lookups();
    }

    pub fn note_commit(&mut self) {
        self.locked = false;
        self.shared.status.lock().last_commit = Some(Instant::now());
    }

    pub fn note_recovery(&self) {
        if self.shared.status.lock().failing.take().is_some() {
            tracing::info!("the store can commit again");
        }
    }

    pub fn gate(&self, now: Now) -> Gate<'_> {
        Gate::new(self.shared.settings.window, self.store.watermark(), now)
    }

    pub fn room(&self, now: Now) -> Room {
        self.gate(now).room(self.shared.settings.ts2_limit, self.store.ts2_events(), |ms| {
            self.store.ts2_events_after(ms)
        })
    }

    pub fn publish_totals(&self, now: Now) {
        let room = self.room(now);
        // While the clock is in doubt, new events may be landing on either side of the present.
        let held = if now.uncertainty_ms() > 0 { room.present().max(room.ahead()) } else { room.present() };
        let limit = self.shared.settings.ts2_limit;
        let utilization = held as f64 / limit as f64;
        let history = &mut self.shared.status.lock().history;
        if utilization > WARN_ABOVE_UTILIZATION && history.utilization <= WARN_ABOVE_UTILIZATION {
            tracing::warn!(held, limit, "the history is past 80% of its budget; at 100% new events get 507");
        }
        history.utilization = utilization;
        history.ts2_events = self.store.ts2_events();
        history.ts2_future_events = room.ahead();
        history.ts1_events = self.registry.counters().ts1_events;
        history.watermark_ms = self.store.watermark().ms();
    }
}

async fn expire_waiters(shared: Arc<Shared>) {
    loop {
        sleep(EXPIRY_TICK).await;
        for job in shared.queue.take_expiring(EXPIRY_TICK) {
            job.refuse(unavailable(
                "the store stayed locked or busy for the whole of BANDIT_DB_TIMEOUT_SECS",
            ));
        }
    }
}
