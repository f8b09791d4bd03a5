//! The store, with the registry that was loaded from it, and the status that both give.

use std::ops::Range;
use std::sync::Arc;

use metrics::histogram;
use pointsman_fence::{Gate, Now, Occupancy, Room, Timestamp};
use pointsman_registry::{Counters, Registry};
use pointsman_store::{Compacted, Extent, Store, StoreError, Takeover, chain};
use tokio::time::Instant;

use crate::judge::{HistorySource, Moment, Verdict, judge};
use crate::lookahead::{Lookahead, NextGroup};
use crate::queue::Job;
use crate::shared::Shared;
use crate::state::Transition;

const WARN_ABOVE_UTILIZATION: f64 = 0.8;

pub(crate) struct LoadedStore {
    pub shared: Arc<Shared>,
    pub store: Store,
    /// Empty until the first takeover.
    pub registry: Registry,
}

/// What was done beside a commit that had another group waiting behind it.
pub(crate) struct Overlap {
    pub lookahead: Lookahead,
    /// The outcome of [`Store::tidy`], which has no bearing on the commit.
    pub tidied: Result<(), StoreError>,
}

impl LoadedStore {
    pub fn new(store: Store, shared: Arc<Shared>) -> Self {
        Self { shared, store, registry: Registry::new([0; 32], Counters::default(), []) }
    }

    /// Becomes the writer, unless another learner is.
    pub async fn take_over(&mut self) -> Result<(), StoreError> {
        let mut failure = None;
        match self.store.take_over().await? {
            Takeover::Standby => {
                let cause = "this learner is a standby, and another is the writer".into();
                self.shared.transition(Transition::LostStore { cause });
                return Ok(());
            }
            Takeover::Resumed => {}
            Takeover::Loaded(registry) => self.replace_registry(registry),
            Takeover::Unwritable(registry, error) => {
                self.replace_registry(registry);
                failure = Some(chain(&error));
            }
        }
        self.publish_totals(self.shared.clock.now());
        self.publish_lease();
        self.shared.transition(Transition::TookOver);
        let (sequence, ts2_events) = (self.registry.counters().sequence, self.store.ts2_events());
        tracing::info!(sequence, ts2_events, arms = self.registry.arms(), "this learner is the writer");
        if let Some(cause) = failure {
            self.shared.transition(Transition::Failed { cause });
        }
        Ok(())
    }

    pub async fn judge(&mut self, group: &[Job], now: Now) -> Result<Verdict, StoreError> {
        let (works, moment) = (Vec::from_iter(group.iter().map(|job| job.work.clone())), self.moment(now));
        let history = HistorySource::Store(&mut self.store);
        let verdict = judge(&works, &self.registry, &self.shared.settings, moment, history).await;
        self.publish_damage();
        verdict
    }

    /// Commits a verdict's changes, which must be [published](Shared::publish) afterwards. If there are none, it
    /// confirms that they were judged on current data. While the database works, it judges the `next` group. If
    /// there is one, the store is tidied in that time too.
    pub async fn commit(
        &mut self,
        Verdict { now, changes, encoded, .. }: &mut Verdict,
        next: Option<NextGroup>,
    ) -> Result<Option<Overlap>, StoreError> {
        let (started, undo) = (Instant::now(), self.registry.adopt(changes));
        let (store, registry, has_next) = (&mut self.store, &self.registry, next.is_some());
        let commit = async {
            store.commit(changes, encoded.take().expect("a verdict is committed once")).await?;
            Ok((started.elapsed(), if has_next { store.tidy(registry).await } else { Ok(()) }))
        };
        let look_ahead = async { Some(next?.judge(registry, &self.shared.settings).await) };
        let (committed, lookahead): (Result<_, StoreError>, _) = tokio::join!(biased; commit, look_ahead);
        let (took, tidied) = committed.inspect_err(|_| self.registry.undo(changes, undo))?;
        if !changes.is_empty() {
            histogram!("bandit.learner.commit.seconds").record(took);
            histogram!("bandit.learner.commit.events").record(changes.records.len() as f64);
            self.publish_totals(*now);
            self.shared.transition(Transition::Stored);
        }
        Ok(lookahead.map(|lookahead| Overlap { lookahead, tidied }))
    }

    /// Makes an empty commit, to learn whether the store can commit.
    pub async fn probe(&mut self) -> Result<(), StoreError> {
        self.store.probe().await?;
        self.shared.transition(Transition::Committed);
        Ok(())
    }

    /// Makes one compaction pass. `None` if there is nothing to delete within `times_ms`.
    pub async fn compact(
        &mut self,
        times_ms: Range<u64>,
        extent: Extent,
    ) -> Result<Option<Compacted>, StoreError> {
        let pass = self.store.compact(times_ms, self.shared.settings.window, extent).await?;
        if let Some(pass) = pass {
            self.shared.status.lock().history.maintenance.expired_pending_ratings += pass.pending_ratings;
            let now = self.shared.clock.now();
            self.publish_totals(now);
            self.publish_expired(now);
            self.shared.transition(Transition::Committed);
        }
        Ok(pass)
    }

    /// Renews the lease, checks that the store has not changed, and probes it if it is failing. Otherwise it
    /// does one of these: removes lapsed controls, saves or merges the sums of usage, or rewrites part of an
    /// upgraded store.
    pub async fn housekeep(&mut self) -> Result<(), StoreError> {
        let now = self.shared.clock.now();
        self.publish_totals(now);
        self.publish_expired(now);
        let result = self.store.housekeep().await;
        self.publish_lease();
        result?;
        let mut draft =
            self.registry.draft(self.shared.settings.limits, self.gate(now), self.room(now), Vec::new(), 0);
        draft.lapse_controls(now.early().unix_ms());
        let lapses = draft.finish();
        if self.shared.state().failure().is_some() {
            self.store.probe_for_room().await?;
            self.shared.transition(Transition::Stored);
        } else if !lapses.is_empty() {
            let mut verdict = Verdict::new(now, Vec::new(), lapses);
            self.commit(&mut verdict, None).await?;
            self.shared.publish(&verdict.changes);
        } else if self.store.tend_usage(self.shared.settings.usage, now.early().unix_ms()).await?
            || self.store.reseal(&self.registry).await?
        {
            self.shared.transition(Transition::Committed);
        }
        Ok(())
    }

    /// Folds the journal and saves usage, so that the next start need not replay either.
    pub async fn prepare_next_start(&mut self) -> Result<(), StoreError> {
        self.store.fold_all(&self.registry).await?;
        self.store.save_usage().await.map(drop)
    }

    pub fn publish_damage(&self) {
        self.shared.status.lock().history.damaged_events = self.store.damage().events();
    }

    pub fn gate(&self, now: Now) -> Gate<'_> {
        Gate::new(self.shared.settings.window, self.store.watermark(), now)
    }

    pub fn moment(&self, now: Now) -> Moment {
        Moment { now, room: self.room(now), watermark: self.store.watermark().clone() }
    }

    fn stored_in(&self, times: Range<Timestamp>) -> u64 {
        let stored_from = |time: Timestamp| match time.unix_ms().checked_sub(1) {
            Some(before_ms) => self.store.ts2_events_after(before_ms),
            None => self.store.ts2_events(),
        };
        if times.is_empty() { 0 } else { stored_from(times.start) - stored_from(times.end) }
    }

    fn room(&self, now: Now) -> Room {
        // The oldest time only tells a sender when to retry. A 507 is never retried, so it is not looked up.
        let stored_in = |times| Occupancy { count: self.stored_in(times), oldest: None };
        let gate = self.gate(now);
        gate.room(self.shared.settings.ts2_limit, gate.budget_ranges().map(stored_in))
    }

    /// The decision times that a full budget may delete.
    pub fn reclaimable_ms(&self, now: Now) -> [Range<u64>; 2] {
        self.gate(now).reclaimable().map(|times| times.start.unix_ms()..times.end.unix_ms())
    }

    fn replace_registry(&mut self, registry: Registry) {
        self.shared.published.update(
            registry.counters().sequence,
            registry.keys(),
            registry.families(),
            Some(registry.controls()),
            true,
        );
        self.shared.arm_metrics.lock().follow(&registry);
        self.registry = registry;
    }

    /// Separate from `publish_totals`, since it may scan a bucket, which is too slow for every commit.
    fn publish_expired(&self, now: Now) {
        let expired = self.stored_in(self.gate(now).expired());
        self.shared.status.lock().history.ts2_expired_events = expired;
    }

    fn publish_lease(&self) {
        self.shared.status.lock().lease_ends = self.store.lease_ends().map(Instant::from_std);
    }

    fn publish_totals(&self, now: Now) {
        self.publish_damage();
        let room = self.room(now);
        let (held, limit) = (room.present(), self.shared.settings.ts2_limit);
        let utilization = held as f64 / limit as f64;
        let history = &mut self.shared.status.lock().history;
        if utilization > WARN_ABOVE_UTILIZATION && history.utilization <= WARN_ABOVE_UTILIZATION {
            tracing::warn!(held, limit, "the history is past 80% of its budget; at 100% new events get 507");
        }
        history.utilization = utilization;
        history.ts2_events = self.store.ts2_events();
        history.ts2_future_events = room.ahead();
        history.ts1_events = self.registry.counters().ts1_events;
        history.watermark_ms = self.store.shown_watermark_ms();
    }
}
