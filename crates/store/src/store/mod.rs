mod compact;
mod fetch;
mod fold;
mod reseal;
mod usage;
mod usage_batch;

use std::sync::Arc;
use std::time::Instant;

use pointsman_fence::Watermark;
use pointsman_registry::{Changes, Registry};
use rand::distr::{Alphabetic, SampleString};

pub use self::compact::Compacted;
use self::reseal::Resealing;
use self::usage::UsageState;
pub use self::usage_batch::{UsageBatch, UsageCursor};
use crate::backend::{Backend, Write};
use crate::encoded::{Encoded, EncodedEvent};
use crate::entries::Entries;
use crate::error::Result;
use crate::head::Head;
use crate::index::Index;
use crate::journal::{Journal, JournalPlan};
use crate::meta::FORMAT;
use crate::row::Row;
use crate::row_id::{self, BUCKET_MS, RowId};
use crate::row_summary::RowSummary;
use crate::timeline::Timeline;
use crate::writer_row::{Inventory, WriterRow};
use crate::{Damage, Location, SizeProbe, StoreError, load};

/// The size of the filler that `probe_for_room` writes: more than a full database is likely to have free in
/// its pages. The filler is random, since PostgreSQL compresses.
const BALLAST_BYTES: usize = 128 * 1024;

/// An open store, as its one writer uses it. Its state in memory changes only after the database has
/// committed.
pub struct Store {
    backend: Box<dyn Backend>,
    token: i64,
    /// The `writer` row as this process last saw it. The database has no unique index to catch duplicates, so
    /// every group checks that the row is unchanged, and so that `index` is current.
    writer_row: WriterRow,
    /// Set after a failed write, which may still turn out to be committed after a crash. Until a later write
    /// has succeeded and so ruled that out, no answer may rely on its absence.
    in_doubt: bool,
    inventory: Inventory,
    journal: Journal,
    entries: Entries,
    index: Index,
    timeline: Timeline,
    damage: Damage,
    usage: UsageState,
    resealing: Option<Resealing>,
    /// The sum of [`Record::pending`](pointsman_registry::Record::pending) over what has been deleted of an unfinished bucket.
    deleted_pending: i64,
}

/// The result of asking to be the writer.
#[derive(Debug)]
pub enum Takeover {
    /// Another learner is the writer.
    Standby,
    /// The store is as this process left it.
    Resumed,
    /// The store was read anew.
    Loaded(Registry),
    /// The store was read anew, but cannot be written for now. No other learner can take it meanwhile.
    Unwritable(Registry, StoreError),
}

impl Store {
    /// Opens a store, creating it if need be. Call [`take_over`](Self::take_over) before anything else.
    ///
    /// # Errors
    /// If it is in use, foreign, damaged or too new; it is then left as it was.
    pub async fn open(location: &Location) -> Result<Self> {
        location.open_to_write().await.map(Self::new)
    }

    pub(crate) fn new(backend: Box<dyn Backend>) -> Self {
        Self {
            backend,
            token: rand::random_range(1..i64::MAX),
            writer_row: WriterRow::default(),
            in_doubt: false,
            inventory: Inventory::default(),
            journal: Journal::default(),
            entries: Entries::default(),
            damage: Damage::default(),
            usage: UsageState::default(),
            resealing: None,
            deleted_pending: 0,
            index: Index::default(),
            timeline: Timeline::default(),
        }
    }

    /// Becomes the writer: at the start, and after [`StoreError::Moved`] or [`StoreError::Disconnected`].
    ///
    /// # Errors
    /// If the store cannot be reached, read or written.
    pub async fn take_over(&mut self) -> Result<Takeover> {
        if !self.backend.acquire().await? {
            return Ok(Takeover::Standby);
        }
        if self.writer_row.token == self.token && self.backend.writer_row().await? == self.writer_row {
            self.probe().await?;
            return Ok(Takeover::Resumed);
        }
        let registry = self.load().await?;
        match self.probe().await {
            Ok(()) => Ok(Takeover::Loaded(registry)),
            Err(error @ StoreError::Database(_)) if self.lease_ends().is_none() => {
                Ok(Takeover::Unwritable(registry, error))
            }
            Err(error) => {
                // The caller has not got this registry, so the next attempt must not resume.
                self.writer_row = WriterRow::default();
                Err(error)
            }
        }
    }

    /// Commits and syncs `changes`, given them encoded. If there are none, it still confirms that they were judged on current data.
    ///
    /// # Errors
    /// If nothing was committed, or that is not known.
    pub async fn commit(
        &mut self,
        changes: &Arc<Changes>,
        Encoded { events, patches }: Encoded,
    ) -> Result<()> {
        if changes.is_empty() && !self.in_doubt {
            return self.confirm().await;
        }
        let newest_ms = events.last().and_then(|event| event.decision_at_ms).unwrap_or(0);
        let (rows, ts1_events) = (self.place(events)?, changes.counters.ts1_events as i64);
        let placed = Vec::from_iter(
            rows.iter().map(|row| (row.row_id, row.id.clone(), RowSummary(row.marks).offset())),
        );
        let mut write = Write {
            writer_row: WriterRow {
                sequence: changes.counters.sequence as i64,
                last_arm_id: changes.counters.last_arm_id as i64,
                ts1_events,
                ts2_events: self.writer_row.ts2_events + rows.len() as i64
                    - (ts1_events - self.writer_row.ts1_events),
                ..self.writer_row
            },
            rows,
            ..Write::default()
        };
        let plan = self.journal.plan_append(changes, patches, &mut write);
        let inventory = Inventory { newest_ms: self.inventory.newest_ms.max(newest_ms), ..self.inventory };
        let entries = changes.controls.clone().map(|controls| Entries { controls, ..self.entries.clone() });
        // While the database works, the index is filled and the previous commit's usage is added up.
        let (mut index, mut unsaved) =
            (std::mem::take(&mut self.index), std::mem::take(&mut self.usage.unsaved));
        let ids = || placed.iter().map(|(row, id, _)| (&**id, *row));
        let meanwhile = async {
            index.insert(ids());
            unsaved.current();
        };
        let (written, ()) = tokio::join!(biased; self.write_with(write, inventory, entries, plan), meanwhile);
        (self.index, self.usage.unsaved) = (index, unsaved);
        written.inspect_err(|_| self.index.remove(ids()))?;
        placed.iter().for_each(|&(row, _, offset)| self.timeline.insert(row, offset));
        self.usage.add(changes, self.entries.usage);
        Ok(())
    }

    /// Makes a durable commit that changes no data, to test that the store can commit.
    ///
    /// # Errors
    /// If the store cannot commit.
    pub async fn probe(&mut self) -> Result<()> {
        self.write(Write { writer_row: self.writer_row, ..Write::default() }).await
    }

    /// Tests for free space by committing some filler and removing it. An empty commit can succeed on a full
    /// disk.
    ///
    /// # Errors
    /// If the store has no room, or cannot commit.
    pub async fn probe_for_room(&mut self) -> Result<()> {
        for bytes in [BALLAST_BYTES, 0] {
            let meta = vec![("ballast".into(), Alphabetic.sample_string(&mut rand::rng(), bytes))];
            self.write(Write { writer_row: self.writer_row, meta, ..Write::default() }).await?;
        }
        Ok(())
    }

    /// Renews the lease, trims SQLite's log, and checks that no other writer has committed. Call it a few
    /// times a second.
    ///
    /// # Errors
    /// If the store cannot be reached, or has moved.
    pub async fn housekeep(&mut self) -> Result<()> {
        self.backend.housekeep().await?;
        self.confirm().await
    }

    /// The time until which no other learner can have taken over, so that what this one publishes is current;
    /// `None` if none ever can. Commits do not rely on it.
    pub fn lease_ends(&self) -> Option<Instant> {
        self.backend.lease_ends()
    }

    /// The decision times that have been compacted, and whose events must be refused.
    pub fn watermark(&self) -> &Watermark {
        &self.entries.watermark
    }

    /// The watermark as operators see it, below which no event is stored. It lags while a burst is being deleted.
    pub fn shown_watermark_ms(&self) -> u64 {
        self.entries.shown_watermark_ms()
    }

    /// The damage that is known so far.
    pub fn damage(&self) -> &Damage {
        &self.damage
    }

    /// How many ts2 events are stored. It is answered from memory.
    pub fn ts2_events(&self) -> u64 {
        self.timeline.len()
    }

    /// How many stored ts2 events have a decision time after `time_ms`. It may scan one bucket in memory.
    pub fn ts2_events_after(&self, time_ms: u64) -> u64 {
        self.timeline.count_after(time_ms)
    }

    /// A way for other tasks to read the store's size.
    pub fn size_probe(&self) -> SizeProbe {
        self.backend.size_probe()
    }

    /// Closes the store and releases its lock. A SQLite file is then complete without its log.
    ///
    /// # Errors
    /// If the log could not be folded in; nothing is lost.
    pub async fn close(self) -> Result<()> {
        self.backend.close().await
    }

    async fn confirm(&mut self) -> Result<()> {
        if self.backend.writer_row().await? == self.writer_row { Ok(()) } else { Err(StoreError::Moved) }
    }

    /// Reads the store anew, and upgrades it if it is of an earlier format.
    async fn load(&mut self) -> Result<Registry> {
        let mut head = Head::read_sound(self.backend.as_mut()).await?;
        self.writer_row = WriterRow::default();
        (self.index, self.timeline) = Default::default();
        (self.index, self.timeline, self.damage) = load::events(self.backend.as_mut(), &head).await?;
        self.usage = UsageState::new(std::mem::take(&mut head.usage));
        self.replay_usage(head.entries.usage, head.writer_row.sequence as u64).await?;
        let inventory = head.inventory(self.timeline.newest());
        // Only now, so that a store which cannot be loaded is left as it was.
        if head.format < FORMAT {
            self.backend.upgrade(&head.seals(inventory)).await?;
            tracing::info!(from = head.format, to = FORMAT, "upgraded the store's format");
        }
        self.deleted_pending = 0;
        self.resealing = Resealing::of(&head, inventory.newest_ms);
        (self.writer_row, self.inventory) = (head.writer_row, inventory);
        (self.journal, self.entries) = (head.journal, head.entries);
        Ok(head.registry)
    }

    async fn write(&mut self, write: Write<'_>) -> Result<()> {
        self.write_with(write, self.inventory, None, self.journal.plan_nothing()).await
    }

    async fn write_entries(&mut self, write: Write<'_>, entries: Entries) -> Result<()> {
        self.write_with(write, self.inventory, Some(entries), self.journal.plan_nothing()).await
    }

    /// Commits `write`, and updates memory if that succeeds. The checksums of `plan` and of any new `entries`
    /// are added to `inventory` here.
    async fn write_with(
        &mut self,
        mut write: Write<'_>,
        mut inventory: Inventory,
        entries: Option<Entries>,
        plan: JournalPlan,
    ) -> Result<()> {
        if let Some(entries) = &entries {
            inventory.entries_checksum = entries.checksum();
            write.meta = entries.rows_changed_from(&self.entries);
        }
        inventory.states = plan.sums;
        let writer_row =
            WriterRow { token: self.token, commits: self.writer_row.commits + 1, ..write.writer_row };
        (write.after, write.writer_row, write.seal) =
            (self.writer_row, writer_row, writer_row.seal(inventory));
        let result = self.backend.write(write).await;
        match result {
            Ok(()) => {
                (self.writer_row, self.inventory, self.in_doubt) = (writer_row, inventory, false);
                self.journal.adopt(plan);
                if let Some(entries) = entries {
                    self.entries = entries;
                }
            }
            Err(StoreError::Locked) => {}
            Err(_) => self.in_doubt = true,
        }
        result
    }

    /// Gives each event its row id. They must be in order of time.
    fn place(&self, events: Vec<EncodedEvent>) -> Result<Vec<Row>> {
        let bucket_of = |event: &EncodedEvent| event.decision_at_ms.map(|ms| ms / BUCKET_MS);
        let mut row_ids = Vec::new();
        for neighbours in events.chunk_by(|one, next| bucket_of(one) == bucket_of(next)) {
            let count = neighbours.len() as RowId;
            let end = match bucket_of(&neighbours[0]) {
                None => row_id::ts1_row_id(self.writer_row.ts1_events) + count,
                Some(bucket) => {
                    row_id::ts2_row_id(bucket, self.timeline.next_counter(bucket) + neighbours.len())
                        .ok_or(StoreError::NoRowIdLeft)?
                }
            };
            row_ids.extend(end - count..end);
        }
        Ok(row_ids.into_iter().zip(events).map(|(row_id, event)| Row::placed(row_id, event)).collect())
    }
}
