//! The writer's loop: what it does next in each state.

use std::sync::Arc;
use std::time::Duration;

use pointsman_protocol::DecisionHistory;
use pointsman_registry::decision_history;
use pointsman_store::{Store, StoreError, chain};
use tokio::time::{Instant, sleep, timeout_at};

use crate::loaded_store::LoadedStore;
use crate::maintenance::Compactor;
use crate::pace::Pace;
use crate::queue::{Lookup, ReplySender, unavailable};
use crate::shared::Shared;
use crate::state::{Transition, WriterState};
use crate::{damage, feed, group};

/// How often the store gets its housekeeping, a failing one is probed, and a standby asks to take over.
const TICK: Duration = Duration::from_millis(250);
/// How often waiting jobs are checked against their deadlines.
const EXPIRY_TICK: Duration = Duration::from_millis(40);

pub(crate) struct Writer {
    shared: Arc<Shared>,
    loaded: LoadedStore,
    compactor: Compactor,
    pace: Pace,
}

impl Writer {
    pub async fn start(store: Store, shared: Arc<Shared>) -> Result<Self, StoreError> {
        let mut loaded = LoadedStore::new(store, shared.clone());
        let deadline = Instant::now() + shared.settings.store_timeout;
        while let Err(error) = loaded.take_over().await {
            if !matches!(error, StoreError::Locked | StoreError::Moved) || Instant::now() >= deadline {
                let _ = loaded.store.close().await;
                return Err(error);
            }
            sleep(TICK).await;
        }
        Ok(Self { shared, loaded, compactor: Compactor::new(), pace: Pace::default() })
    }

    pub async fn run(mut self) -> Result<(), StoreError> {
        // A task of its own, so that deadlines hold while the writer is stuck in a slow sync.
        let expiry = tokio::spawn(expire_waiters(self.shared.clone()));
        let rounds = tokio::spawn(feed::make_rounds(self.shared.clone()));
        let ended = self.work().await;
        expiry.abort();
        rounds.abort();
        let is_ready = ended.is_ok() && matches!(self.shared.state(), WriterState::Ready);
        self.shared.queue.close();
        self.shared.transition(Transition::Stop);
        self.refuse_waiting_unless_active();
        if is_ready && let Err(error) = self.loaded.prepare_next_start().await {
            tracing::warn!(
                error = chain(&error),
                "could not fold the journal or save usage; the next start does it instead"
            );
        }
        ended.and(self.loaded.store.close().await)
    }

    async fn work(&mut self) -> Result<(), StoreError> {
        let mut next_tick = Instant::now() + TICK;
        while !(self.shared.queue.is_closed() && self.shared.queue.depth() == 0) {
            if !self.is_active() {
                self.try_to_take_over().await?;
            } else if Instant::now() >= next_tick {
                let result = self.loaded.housekeep().await;
                next_tick = Instant::now() + TICK;
                self.handle_failure(result)?;
            } else {
                self.step(next_tick).await?;
                if self.is_active() && self.shared.queue.depth() == 0 && !self.compactor.is_due() {
                    let _ =
                        timeout_at(next_tick.min(self.compactor.next_run), self.shared.queue.arrival()).await;
                }
            }
        }
        Ok(())
    }

    /// Lookups, and then groups. While compaction is due, it is one group and then about as long again of compaction,
    /// so that neither starves the other.
    async fn step(&mut self, next_tick: Instant) -> Result<(), StoreError> {
        for lookup in self.shared.queue.take_lookups() {
            match lookup {
                Lookup::Decision(decision_id, reply) => self.look_up(decision_id, reply).await,
                Lookup::Usage(lookup) => lookup.answer(&mut self.loaded.store).await,
            }
        }
        let (started, was_compacting) = (Instant::now(), self.compactor.is_due());
        let committed = self.commit_groups(next_tick).await;
        self.handle_failure(committed)?;
        if self.is_active() {
            let allowance = if was_compacting { started.elapsed() } else { Duration::ZERO };
            let compacted = self.compactor.run_if_due(&mut self.loaded, allowance).await;
            self.handle_failure(compacted)?;
        }
        Ok(())
    }

    async fn commit_groups(&mut self, until: Instant) -> Result<(), StoreError> {
        if self.shared.queue.depth() == 0 {
            return Ok(());
        }
        if matches!(self.shared.state(), WriterState::Locked { .. }) {
            group::answer_read_only_jobs(&mut self.loaded).await?;
            // Probe the lock with an empty commit, so that the same group is not judged again at each retry.
            self.loaded.probe().await?;
        }
        group::commit(&mut self.loaded, &mut self.compactor, &mut self.pace, until).await
    }

    async fn look_up(&mut self, decision_id: String, reply: ReplySender<Option<DecisionHistory>>) {
        let stored = self.loaded.store.fetch(&[&decision_id]).await;
        let gate = self.loaded.gate(self.shared.clock.now());
        self.loaded.publish_damage();
        let found = stored.map_err(|error| unavailable(&chain(&error))).and_then(|(stored, _)| {
            damage::check_lookup(self.loaded.store.damage(), &decision_id, &stored, gate)?;
            Ok(decision_history(&decision_id, stored, gate, &self.loaded.registry))
        });
        let _ = reply.send(found);
    }

    /// Makes the transition that a failure calls for, and passes it on only if the learner cannot go on.
    fn handle_failure(&self, result: Result<(), StoreError>) -> Result<(), StoreError> {
        if let Err(error) = result {
            self.shared.transition(Transition::for_error(error)?);
            self.refuse_waiting_unless_active();
        }
        Ok(())
    }

    async fn try_to_take_over(&mut self) -> Result<(), StoreError> {
        match self.loaded.take_over().await {
            Err(error) if error.is_transient() => {
                self.shared.transition(Transition::LostStore { cause: chain(&error) });
            }
            other => other?,
        }
        if !self.is_active() {
            sleep(TICK).await;
        }
        Ok(())
    }

    fn is_active(&self) -> bool {
        self.shared.state().check_is_active().is_ok()
    }

    fn refuse_waiting_unless_active(&self) {
        let Err(refusal) = self.shared.state().check_is_active() else { return };
        let queue = &self.shared.queue;
        queue.take_group(usize::MAX).into_iter().for_each(|job| job.refuse(refusal.clone()));
        queue.take_lookups().into_iter().for_each(|lookup| lookup.refuse(refusal.clone()));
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
