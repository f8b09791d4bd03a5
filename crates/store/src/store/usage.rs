//! Adds committed events to the sums of usage, and saves, merges and expires those. See [`crate::usage`].

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use pointsman_registry::{Changes, RatingChange, Record};
use pointsman_usage::{Step, merge};
use tokio::time::Instant;

use super::Store;
use crate::backend::Write;
use crate::entries::Entries;
use crate::error::Result;
use crate::row_id::RowId;
use crate::usage::{Chore, Directory, DirectoryPlan, UnsavedSums, UsageMark, read_pages};
use crate::{StoreError, UsageRetention};

/// The sums are saved this long after the first unsaved event. A save or chore that failed is retried after
/// the same time.
const SAVE_INTERVAL: Duration = Duration::from_secs(60);
/// Or after this many events, which a start after a kill reads again.
const MOST_UNSAVED_EVENTS: u64 = 250_000;
/// Or once they take some 25 MB of memory.
const MOST_UNSAVED_CELLS: usize = 100_000;
/// A start reads each bucket from its end, in parts that double between these sizes.
const REPLAY_ROWS: [usize; 2] = [16, 2048];
const EVICTION_LOG_INTERVAL: Duration = Duration::from_secs(3600);

#[derive(Debug, Default)]
pub(super) struct UsageState {
    pub directory: Directory,
    pub unsaved: UnsavedSums,
    unsaved_since: Option<Instant>,
    failed_at: Option<Instant>,
    eviction_logged_at: Option<Instant>,
    /// The steps with a page that a merge could not read.
    damaged: BTreeSet<Step>,
}

impl UsageState {
    pub fn new(directory: Directory) -> Self {
        Self { directory, ..Self::default() }
    }

    /// Counts a commit's events, and starts the wait for the next save.
    pub fn add(&mut self, changes: &Arc<Changes>, mark: UsageMark) {
        if !changes.records.is_empty() {
            self.unsaved.add_later(changes.clone(), mark);
            self.unsaved_since.get_or_insert_with(Instant::now);
        }
    }

    /// Adds the unsaved sums to `write`, and moves the mark in `entries` to match.
    pub fn plan_save(&mut self, write: &mut Write, entries: &mut Entries) -> DirectoryPlan {
        let mut plan = self.directory.plan();
        let unsaved = self.unsaved.current();
        unsaved.steps().for_each(|step| plan.add(step, unsaved.pages(step, None), write));
        entries.usage.saved_through = write.writer_row.sequence as u64;
        entries.usage.runs_checksum = plan.checksum;
        plan
    }

    pub fn adopt_save(&mut self, plan: DirectoryPlan) {
        self.directory.adopt(plan);
        (self.unsaved, self.unsaved_since) = Default::default();
    }
}

impl Store {
    /// Saves the sums of usage, or takes one step of their upkeep, and says whether it committed anything. Call it a
    /// few times a second, with the earliest that the time can be.
    ///
    /// # Errors
    /// If the step did not commit, or that is not known. Nothing is lost.
    pub async fn tend_usage(&mut self, retention: UsageRetention, now_ms: u64) -> Result<bool> {
        if self.usage.failed_at.is_some_and(|at| at.elapsed() < SAVE_INTERVAL) {
            return Ok(false);
        }
        let is_save_due = self.unsaved_events() >= MOST_UNSAVED_EVENTS
            || self.usage.unsaved.current().cells() >= MOST_UNSAVED_CELLS
            || self.usage.unsaved_since.is_some_and(|since| since.elapsed() >= SAVE_INTERVAL);
        let result =
            if is_save_due { self.save_usage().await } else { self.do_chore(retention, now_ms).await };
        // Back off after a failure. A disk may have room for events but not for this, and the store should
        // not be marked as failing at every tick.
        self.usage.failed_at = matches!(result, Err(StoreError::Database(_))).then(Instant::now);
        result
    }

    /// Saves the sums of usage, which spares the next start from adding them up again. Says whether there were any.
    ///
    /// # Errors
    /// If they did not commit, or that is not known. Nothing is lost.
    pub async fn save_usage(&mut self) -> Result<bool> {
        if self.usage.unsaved_since.is_none() && self.unsaved_events() == 0 {
            return Ok(false);
        }
        let (mut write, mut entries) =
            (Write { writer_row: self.writer_row, ..Write::default() }, self.entries.clone());
        let plan = self.usage.plan_save(&mut write, &mut entries);
        self.write_entries(write, entries).await?;
        self.usage.adopt_save(plan);
        Ok(true)
    }

    /// Adds up the events that were committed after the last save. Within a bucket, rows are in commit order,
    /// so it reads each bucket from its end.
    pub(super) async fn replay_usage(&mut self, mark: UsageMark, sequence: u64) -> Result<()> {
        let mut events_left = sequence.saturating_sub(mark.saved_through);
        for bucket in Vec::from_iter(self.timeline.buckets.keys().rev().copied()) {
            let (mut end, mut size) = (usize::MAX, REPLAY_ROWS[0]);
            while events_left > 0 {
                let rows = self.timeline.last_rows(bucket, &mut end, size);
                let (mut records, unreadable) = self.read_sound(&rows).await?;
                records.retain(|record| record.sequence > mark.saved_through);
                if records.is_empty() && unreadable.is_empty() {
                    break;
                }
                let ratings = self.replay_ratings(&records).await?;
                self.usage.unsaved.add(&records, &ratings, mark);
                self.usage.unsaved_since.get_or_insert_with(Instant::now);
                events_left = events_left.saturating_sub(records.len() as u64);
                size = REPLAY_ROWS[1].min(2 * size);
            }
        }
        Ok(())
    }

    async fn replay_ratings(&mut self, records: &[Record]) -> Result<Vec<RatingChange>> {
        let records = Vec::from_iter(records.iter().filter(|record| RatingChange::may_follow_from(record)));
        let ids = Vec::from_iter(records.iter().map(|record| &*record.event.id));
        let rows: Vec<RowId> = self.live_once_each(self.index.candidates(&ids));
        Ok(RatingChange::replay(&records, self.read_sound(&rows).await?.0))
    }

    fn unsaved_events(&self) -> u64 {
        (self.writer_row.sequence as u64).saturating_sub(self.entries.usage.saved_through)
    }

    async fn do_chore(&mut self, retention: UsageRetention, now_ms: u64) -> Result<bool> {
        let UsageState { directory, damaged, eviction_logged_at, .. } = &mut self.usage;
        let Some(chore) = directory.next_chore(retention, now_ms, damaged) else { return Ok(false) };
        let (mut write, mut plan) =
            (Write { writer_row: self.writer_row, ..Write::default() }, directory.plan());
        if let Chore::Evict(Step { at_ms, .. }) = chore
            && eviction_logged_at.is_none_or(|at| at.elapsed() >= EVICTION_LOG_INTERVAL)
        {
            *eviction_logged_at = Some(Instant::now());
            tracing::warn!(
                at_ms,
                "usage has reached BANDIT_USAGE_MAX_MB, so its oldest hours are being dropped early"
            );
        }
        match chore {
            Chore::Expire(step) | Chore::Evict(step) => {
                directory.runs_of(step).iter().for_each(|run| plan.remove(run, &mut write));
            }
            Chore::Merge(runs, step) => {
                let wanted = Vec::from_iter(runs.iter().flat_map(|run| run.pages_of(None)));
                let pages = read_pages(self.backend.as_mut(), &wanted).await?;
                if let Some(place) = pages.iter().position(Option::is_none) {
                    // Another writer may have merged it away.
                    if self.backend.writer_row().await? != self.writer_row {
                        return Err(StoreError::Moved);
                    }
                    tracing::error!(
                        fault = wanted[place].fault(),
                        "usage is damaged; `learner repair` drops that part"
                    );
                    damaged.insert(wanted[place].step());
                    return Ok(false);
                }
                let pages = Vec::from_iter(pages.into_iter().flatten().map(|page| page.bytes));
                let merged =
                    tokio::task::spawn_blocking(move || merge(&pages)).await.expect("merging does not panic");
                plan.add(step, merged.map_err(|error| StoreError::Damaged(error.to_string()))?, &mut write);
                runs.iter().for_each(|run| plan.remove(run, &mut write));
            }
        }
        let usage = UsageMark { runs_checksum: plan.checksum, ..self.entries.usage };
        self.write_entries(write, Entries { usage, ..self.entries.clone() }).await?;
        self.usage.directory.adopt(plan);
        Ok(true)
    }
}
