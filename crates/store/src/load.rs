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
            || StoreError::Damaged(format!("the event rows from {} on cannot be read", scan.first));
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
    let places: Vec<u32> = places.split(',').map(|place| place.parse().ok()).collect::<Option<_>>()?;
    let ids: Vec<_> = ids.split('\n').collect();
    let row_at = |place: &u32| first + RowId::from(place >> 16);
    places.iter().for_each(|place| timeline.insert(row_at(place), *place as u16));
    index.insert(ids.iter().copied().zip(places.iter().map(row_at)));
    (ids.len() == places.len()).then_some(ids.len() as i64)
}
