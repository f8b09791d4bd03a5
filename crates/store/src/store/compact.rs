//! Deletes the events that have left the window.

use std::ops::Range;
use std::time::{Duration, Instant};

use pointsman_fence::{Timestamp, Window};

use super::Store;
use crate::Extent;
use crate::backend::Write;
use crate::entries::Unfinished;
use crate::error::Result;
use crate::pass::Pass;
use crate::row_summary::RowSummary;
use crate::writer_row::WriterRow;

/// What one pass did.
#[derive(Clone, Copy, Debug)]
pub struct Compacted {
    /// How many events it deleted.
    pub events: u64,
    /// How many of the deleted decisions had a rating and no completion.
    pub pending_ratings: u64,
    /// How long its transaction took.
    pub lock: Duration,
}

impl Store {
    /// One pass: deletes the oldest events within `times_ms` and raises the watermark past them, or does neither. If
    /// an earlier pass has left part of a burst behind, it goes on with that instead. `None` if there is nothing to
    /// delete. Whatever has expired must be gone before a pass starts above 0.
    ///
    /// # Errors
    /// If the pass did not commit, or that is not known.
    pub async fn compact(
        &mut self,
        times_ms: Range<u64>,
        window: Window,
        extent: Extent,
    ) -> Result<Option<Compacted>> {
        if !self.has_work_in(&times_ms) {
            return Ok(None);
        }
        let pass = match self.entries.unfinished {
            Some(Unfinished { bucket, .. }) => Pass::resume(&self.timeline, bucket, self.watermark(), extent),
            None => Pass::plan(&self.timeline, times_ms.clone(), extent),
        };
        let pending_bits = self.backend.prepare_pass(&pass.runs, RowSummary::PENDING_BITS).await?;
        let pending = self.deleted_pending + RowSummary::pending_ratings(pending_bits, pass.rows);
        let mut entries = self.entries.clone();
        let oldest_unsaved_ms = self.usage.unsaved.current().oldest_ms().unwrap_or(u64::MAX);
        let takes_unsaved = pass.times_ms.last().is_some_and(|&last_ms| last_ms >= oldest_unsaved_ms);
        let deleted = pass.times_ms.into_iter().map(Timestamp::from_unix_ms);
        entries.watermark.record_deleted(Timestamp::from_unix_ms(times_ms.start), deleted, window);
        entries.losses.forget_covered(&entries.watermark);
        let (shown_ms, watermark_ms) = (self.shown_watermark_ms(), entries.watermark.mark().unix_ms());
        entries.unfinished =
            pass.unfinished_bucket.map(|bucket| Unfinished { bucket, shown_ms, watermark_ms });
        let mut write = Write {
            writer_row: WriterRow {
                ts2_events: self.writer_row.ts2_events - pass.rows as i64,
                ..self.writer_row
            },
            deleted_rows: &pass.runs,
            ..Write::default()
        };
        // In the same transaction, so that on a full disk the sums can take the room that the events leave.
        let saved = takes_unsaved.then(|| self.usage.plan_save(&mut write, &mut entries));
        let started = Instant::now();
        self.write_entries(write, entries).await?;
        let lock = started.elapsed();
        saved.into_iter().for_each(|plan| self.usage.adopt_save(plan));
        self.timeline.delete(&pass.runs);
        self.index.sweep(pass.rows, |row| self.timeline.is_live(row));
        self.damage.forget_compacted(&self.timeline, &self.entries.watermark);
        // The completion that a rating waited for may be among the rows that are left.
        self.deleted_pending = if pass.unfinished_bucket.is_some() { pending } else { 0 };
        let pending_ratings = (pending - self.deleted_pending).max(0) as u64;
        Ok(Some(Compacted { events: pass.rows, pending_ratings, lock }))
    }

    /// Whether [`compact`](Self::compact) would make a pass.
    pub fn has_work_in(&self, times_ms: &Range<u64>) -> bool {
        let has_events =
            || self.timeline.oldest_from(times_ms.start).is_some_and(|oldest_ms| oldest_ms < times_ms.end);
        self.entries.unfinished.is_some() || (!times_ms.is_empty() && has_events())
    }
}
