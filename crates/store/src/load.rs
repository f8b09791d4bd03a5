//! Rebuilds the index and the timeline from the stored rows.

use crate::StoreError;
use crate::backend::{Backend, Scan};
use crate::error::Result;
use crate::index::Index;
use crate::marks::Marks;
use crate::meta::Head;
use crate::row::{self, RowId};
use crate::timeline::Timeline;

pub(crate) async fn events(backend: &mut dyn Backend, head: &Head) -> Result<(Index, Timeline)> {
    let expected = (head.tally.ts1_events + head.tally.ts2_events).clamp(0, 1 << 27) as usize;
    let (mut index, mut timeline, mut rows) = (Index::with_capacity(expected), Timeline::default(), 0);
    let mut next = backend.scan(RowId::MIN).await?;
    while let Some(scan) = next {
        let unreadable = || {
            StoreError::Damaged(format!("an event row from {} on is not as it was written", scan.rows.start))
        };
        // A damaged row id could otherwise ask the timeline for gigabytes.
        if row::split(scan.rows.start).is_some_and(|(_, counter)| counter as i64 > head.tally.sequence) {
            return Err(unreadable());
        }
        // The database reads the next rows meanwhile.
        let (following, added) = tokio::join!(biased; backend.scan(scan.rows.end), async { add(&scan, &mut index, &mut timeline) });
        rows += added.ok_or_else(unreadable)?;
        next = following?;
    }
    let ts2 = timeline.len() as i64;
    head.expect_events(rows - ts2, ts2)?;
    Ok((index, timeline))
}

fn add(scan: &Scan, index: &mut Index, timeline: &mut Timeline) -> Option<i64> {
    let (mut ids, mut rows) = (scan.ids.split('\n'), Vec::new());
    for marks in scan.marks.split(',') {
        let id = ids.next()?;
        let (row, offset) = Marks(marks.parse().ok()?).place(scan.rows.start, id)?;
        timeline.insert(row, offset);
        rows.push((id, row));
    }
    index.insert(rows.iter().copied());
    ids.next().is_none().then_some(rows.len() as i64)
}
