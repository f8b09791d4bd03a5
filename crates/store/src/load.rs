//! Rebuilds the index and the timeline from the stored rows.

use std::sync::Arc;

use crate::backend::{Backend, Scan};
use crate::damage::MOST_TRACES;
use crate::error::Result;
use crate::examine::{RowVerdict, examine, is_in_place};
use crate::head::Head;
use crate::index::Index;
use crate::row::Row;
use crate::row_id::{BUCKET_MS, RowId};
use crate::row_summary::RowSummary;
use crate::timeline::Timeline;
use crate::{Damage, StoreError};

pub(crate) async fn events(backend: &mut dyn Backend, head: &Head) -> Result<(Index, Timeline, Damage)> {
    let expected = (head.writer_row.ts1_events + head.writer_row.ts2_events).clamp(0, 1 << 27) as usize;
    let mut load = EventLoader {
        index: Index::with_capacity(expected),
        timeline: Timeline::default(),
        damage: Damage::new(&head.entries.losses),
        rows: 0,
        mismarked: Vec::new(),
        head,
    };
    let mut next = backend.scan(RowId::MIN).await?;
    while let Some(scan) = next {
        load.check_row_id(scan.last)?;
        // The database reads the next rows meanwhile.
        let (following, added) =
            tokio::join!(biased; backend.scan(scan.rows.end), async { load.add_scan(&scan) });
        next = following?;
        if added.is_none() {
            let limit =
                scan.last.saturating_sub(scan.rows.start).saturating_add(1).clamp(1, RowSummary::SPAN);
            let rows = backend.rows(scan.rows.start, limit).await?;
            rows.iter()
                .filter(|row| scan.rows.contains(&row.row_id))
                .try_for_each(|row| load.add_row(row))?;
        }
        if let Some(following) = next.as_ref().filter(|following| following.rows.start <= scan.rows.start) {
            return Err(unusable(following.rows.start));
        }
    }
    let ts2 = load.timeline.len() as i64;
    if let Some(fault) = head.miscount(load.rows - ts2, ts2) {
        return Err(StoreError::Damaged(fault));
    }
    load.check_for_copies(backend).await?;
    Ok((load.index, load.timeline, load.damage))
}

struct EventLoader<'a> {
    head: &'a Head,
    index: Index,
    timeline: Timeline,
    damage: Damage,
    rows: i64,
    mismarked: Vec<(RowId, Arc<str>, u64)>,
}

impl EventLoader<'_> {
    /// The fast path: adds all the scanned rows from their ids and marks, or none if any marks are wrong.
    fn add_scan(&mut self, scan: &Scan) -> Option<()> {
        let (mut ids, mut rows) = (scan.ids.split('\n'), Vec::new());
        for marks in scan.marks.split(',') {
            let id = ids.next()?;
            let (row, offset) = RowSummary(marks.parse().ok()?).place(scan.rows.start, id)?;
            rows.push((row, offset, id));
        }
        rows.sort_unstable_by_key(|&(row, ..)| row);
        let are_distinct = rows.is_sorted_by(|one, next| one.0 < next.0);
        if ids.next().is_some()
            || !are_distinct
            || (rows.first()?.0, rows.last()?.0) != (scan.rows.start, scan.last)
        {
            return None;
        }
        rows.iter().for_each(|&(row, offset, _)| self.timeline.insert(row, offset));
        self.index.insert(rows.iter().map(|&(row, _, id)| (id, row)));
        self.rows += rows.len() as i64;
        Some(())
    }

    /// The slow path: adds one row from all of its columns, and notes any damage.
    fn add_row(&mut self, row: &Row) -> Result<()> {
        self.check_row_id(row.row_id)?;
        let (id, at_ms) = match examine(row) {
            RowVerdict::Sound(record) => (Some(record.event.id), record.event.decision_at_ms),
            RowVerdict::Mismarked(record) if is_in_place(row, &record) => {
                self.damage.note_row(row.row_id, &row.id);
                self.mismarked.push((row.row_id, row.id.clone(), record.sequence));
                (Some(record.event.id), record.event.decision_at_ms)
            }
            RowVerdict::Recovered(record) => {
                self.damage.note_unreadable(row.row_id, &record.event.id, record.event.decision_at_ms);
                (None, record.event.decision_at_ms)
            }
            RowVerdict::Traced(trace) => {
                let at_ms = trace.at_ms;
                self.damage.note_row(row.row_id, &row.id);
                self.damage.add_trace(trace);
                (None, at_ms)
            }
            RowVerdict::Mismarked(_) | RowVerdict::Untraceable => return Err(unusable(row.row_id)),
        };
        if self.damage.events() > MOST_TRACES as u64 {
            return Err(StoreError::Damaged(format!(
                "over {MOST_TRACES} events are not as they were written"
            )));
        }
        self.timeline.insert(row.row_id, (at_ms.unwrap_or(0) % BUCKET_MS) as u16);
        self.index.insert(id.iter().map(|id| (&**id, row.row_id)));
        self.rows += 1;
        Ok(())
    }

    /// Rejects a row id that was never issued. It could make the timeline allocate gigabytes, or collide with
    /// the next ts1 event.
    fn check_row_id(&self, row: RowId) -> Result<()> {
        if self.head.could_have_given(row) { Ok(()) } else { Err(unusable(row)) }
    }

    /// A whole event with the wrong marks may be a copy that was written over another event.
    async fn check_for_copies(&self, backend: &mut dyn Backend) -> Result<()> {
        for (row, id, sequence) in &self.mismarked {
            let namesakes = backend.fetch(&self.index.candidates(&[id])).await?;
            if namesakes.iter().filter(|record| record.sequence == *sequence).count() != 1 {
                return Err(unusable(*row));
            }
        }
        Ok(())
    }
}

fn unusable(row: RowId) -> StoreError {
    StoreError::Damaged(format!("event row {row} is out of place or cannot be told from a lost one"))
}
