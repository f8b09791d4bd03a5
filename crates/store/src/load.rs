//! Rebuilds the index and the timeline from the stored rows.

use crate::StoreError;
use crate::backend::{Backend, SCAN_SPAN, Scan};
use crate::error::Result;
use crate::index::Index;
use crate::meta::Head;
use crate::row::{self, RowId};
use crate::timeline::Timeline;

pub(crate) async fn events(backend: &mut dyn Backend, head: &Head) -> Result<(Index, Timeline)> {
    let expected = (head.tally.ts1_events + head.tally.ts2_events).clamp(0, 1 << 27) as usize;
    let (mut index, mut timeline, mut rows) = (Index::with_capacity(expected), Timeline::default(), 0);
    let mut next = backend.scan(RowId::MIN).await?;
    while let Some(scan) = next {
        // A damaged row id could otherwise ask the timeline for gigabytes.
        let is_plausible =
            row::split(scan.first).is_none_or(|(_, counter)| counter as i64 <= head.tally.sequence);
        let unreadable =
            || StoreError::Damaged(format!("an event row from {} on is not as it was written", scan.first));
        let from = scan.first.checked_add(SCAN_SPAN).filter(|_| is_plausible).ok_or_else(unreadable)?;
        // The database reads the next rows meanwhile.
        let (following, added) =
            tokio::join!(biased; backend.scan(from), async { add(&scan, &mut index, &mut timeline) });
        rows += added.ok_or_else(unreadable)?;
        next = following?;
    }
    let ts2 = timeline.len() as i64;
    head.expect_events(rows - ts2, ts2)?;
    Ok((index, timeline))
}

fn add(Scan { first, ids, places }: &Scan, index: &mut Index, timeline: &mut Timeline) -> Option<i64> {
    let (mut ids, mut rows) = (ids.split('\n'), Vec::with_capacity(SCAN_SPAN as usize));
    for place in places.split(',') {
        let (place, id) =
            place.parse::<i64>().ok().filter(|place| (0..SCAN_SPAN << 31).contains(place)).zip(ids.next())?;
        let (row, offset, marks) = (first + (place >> 31), (place >> 15) as u16, (place & 0x7fff) as i16);
        if marks / 4 != row::checksum(row, id, offset) {
            return None;
        }
        timeline.insert(row, offset);
        rows.push((id, row));
    }
    index.insert(rows.iter().copied());
    ids.next().is_none().then_some(rows.len() as i64)
}
