//! Compaction: runs of short passes between groups, and the inline pass of a full budget.

use std::ops::Range;
use std::time::Duration;

use pointsman_store::{Extent, StoreError, chain};
use tokio::time::Instant;

use crate::loaded_store::LoadedStore;

/// At a full budget every group may compact; their log lines are merged to one in this time.
const INLINE_LOG_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct Compactor {
    pub next_run: Instant,
    run: Option<CompactionRun>,
    inline_logged: Option<Instant>,
    inline_unlogged: u64,
}

#[derive(Clone, Copy, Debug)]
struct CompactionRun {
    started: Instant,
    /// Fixed at the start, or steady load would never let the run end.
    expiry_ms: u64,
    last_progress: Instant,
    passes: u64,
    events: u64,
}

impl Compactor {
    pub fn new() -> Self {
        Self { next_run: Instant::now(), run: None, inline_logged: None, inline_unlogged: 0 }
    }

    pub fn is_due(&self) -> bool {
        self.run.is_some() || Instant::now() >= self.next_run
    }

    /// If a run is due or under way, makes a pass, and more until `allowance` is spent.
    pub async fn run_if_due(
        &mut self,
        loaded: &mut LoadedStore,
        allowance: Duration,
    ) -> Result<(), StoreError> {
        let started = Instant::now();
        while self.is_due() {
            self.advance_run(loaded).await?;
            if started.elapsed() >= allowance || self.run.is_none() {
                break;
            }
        }
        Ok(())
    }

    pub async fn compact_inline(
        &mut self,
        loaded: &mut LoadedStore,
        times_ms: Range<u64>,
    ) -> Result<(), StoreError> {
        // Loop, since the first pass may only finish a bucket that a scheduled run had begun.
        while let Some(pass) = loaded.compact(times_ms.clone(), Extent::Everything).await? {
            loaded.shared.status.lock().history.maintenance.inline_compacted_events += pass.events;
            self.inline_unlogged += pass.events;
        }
        if self.inline_logged.is_none_or(|at| at.elapsed() >= INLINE_LOG_INTERVAL) {
            self.log_inline(loaded);
        }
        Ok(())
    }

    async fn advance_run(&mut self, loaded: &mut LoadedStore) -> Result<(), StoreError> {
        let (expiry_ms, now) =
            (loaded.gate(loaded.shared.clock.now()).expired().end.unix_ms(), Instant::now());
        let fresh = CompactionRun { started: now, expiry_ms, last_progress: now, passes: 0, events: 0 };
        let mut run = self.run.take().unwrap_or(fresh);
        match loaded.compact(0..run.expiry_ms.min(expiry_ms), Extent::Short).await {
            Ok(Some(pass)) => {
                let maintenance = &mut loaded.shared.status.lock().history.maintenance;
                maintenance.passes += 1;
                maintenance.compacted_events += pass.events;
                maintenance.max_lock_ms =
                    maintenance.max_lock_ms.max(pass.lock.as_micros().div_ceil(1000) as u64);
                run = CompactionRun {
                    last_progress: Instant::now(),
                    passes: run.passes + 1,
                    events: run.events + pass.events,
                    ..run
                };
            }
            Err(StoreError::Locked) if run.last_progress.elapsed() < loaded.shared.settings.store_timeout => {
            }
            ended => {
                self.end_run(loaded, run, ended.as_ref().err());
                return ended.map(drop);
            }
        }
        self.run = Some(run);
        Ok(())
    }

    fn end_run(&mut self, loaded: &LoadedStore, run: CompactionRun, error: Option<&StoreError>) {
        self.log_inline(loaded);
        if run.events > 0 {
            let (watermark_ms, retained) = (loaded.store.shown_watermark_ms(), loaded.store.ts2_events());
            tracing::info!(
                events = run.events,
                passes = run.passes,
                watermark_ms,
                retained,
                "compacted the history"
            );
        }
        let error = error.map(|error| chain(error));
        if let Some(error) = &error {
            tracing::error!(error, "a compaction pass failed and changed nothing; the next run tries again");
        }
        let interval = loaded.shared.settings.maintenance_interval;
        // A run that overran its tick waits for the next one.
        let ticks = run.started.elapsed().div_duration_f64(interval) as u32 + 1;
        self.next_run = run.started + interval * ticks;
        let maintenance = &mut loaded.shared.status.lock().history.maintenance;
        maintenance.runs += 1;
        maintenance.last_run_ms = Some(loaded.shared.clock.wall_ms());
        maintenance.last_error = error;
    }

    fn log_inline(&mut self, loaded: &LoadedStore) {
        let events = std::mem::take(&mut self.inline_unlogged);
        if events > 0 {
            self.inline_logged = Some(Instant::now());
            tracing::info!(
                events,
                watermark_ms = loaded.store.shown_watermark_ms(),
                "compacted inline, as the budget was full"
            );
        }
    }
}
