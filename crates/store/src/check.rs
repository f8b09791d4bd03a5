use crate::backend::Backend;
use crate::error::Result;
use crate::marks::Marks;
use crate::meta::Head;
use crate::row::{self, BUCKET_MS, Row, RowId};
use crate::{Location, StoreError};

/// Rows read at a time.
const PAGE: i64 = 10_000;

/// What a sound store holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// The store's format.
    pub format: u64,
    /// The number of the last event accepted.
    pub sequence: u64,
    /// The ts2 events stored.
    pub ts2_events: u64,
    /// The ts1 events stored.
    pub ts1_events: u64,
    /// The keys.
    pub keys: u64,
    /// The arms over all keys.
    pub arms: u64,
    /// The watermark.
    pub watermark_ms: u64,
}

/// Verifies every page, key and event of a store, which may be in use. It changes nothing.
///
/// # Errors
/// The first fault found.
pub async fn check(location: &Location) -> Result<Summary> {
    let mut backend = location.open_to_read().await?;
    let checked = verify(backend.as_mut(), |_| {}).await;
    let closed = backend.close().await;
    checked.and_then(|head| closed.map(|()| summarise(&head)))
}

pub(crate) fn summarise(head: &Head) -> Summary {
    Summary {
        format: head.format,
        sequence: head.tally.sequence as u64,
        ts2_events: head.tally.ts2_events as u64,
        ts1_events: head.tally.ts1_events as u64,
        keys: head.registry.keys().count() as u64,
        arms: head.registry.arms(),
        watermark_ms: head.watermark.ms(),
    }
}

/// Checks everything, showing each page of rows to `visit`.
pub(crate) async fn verify(backend: &mut dyn Backend, mut visit: impl FnMut(&[Row])) -> Result<Head> {
    backend.begin_check().await?;
    let head = Head::read(backend).await?;
    let (mut sequences, mut ts1) = (Vec::new(), 0);
    let mut pages = Pages::default();
    while let Some(rows) = pages.next(backend).await? {
        for row in &rows {
            sequences.push(verify_row(row, &head, ts1)?);
            ts1 += i64::from(row.decision_at_ms.is_none());
        }
        visit(&rows);
    }
    backend.end_check().await?;
    head.expect_events(ts1, sequences.len() as i64 - ts1)?;
    sequences.sort_unstable();
    if let Some(pair) = sequences.windows(2).find(|pair| pair[0] == pair[1]) {
        return Err(StoreError::Damaged(format!("two events have sequence {}", pair[0])));
    }
    Ok(head)
}

fn verify_row(row: &Row, head: &Head, earlier_ts1: i64) -> Result<u64> {
    let record = row::decode(row.id.clone(), row.decision_at_ms, &row.record)?;
    let watermark = &head.watermark;
    let fault = match record.event.decision_at_ms {
        None if row.row_id != row::ts1_row_id(earlier_ts1) => "is out of place",
        Some(at_ms) if row::split(row.row_id).is_none_or(|(bucket, _)| bucket != at_ms / BUCKET_MS) => {
            "is out of place"
        }
        Some(at_ms) if at_ms < watermark.ms() && !watermark.gaps().iter().any(|gap| gap.contains(&at_ms)) => {
            "lies below the watermark"
        }
        _ if !(1..=head.tally.sequence as u64).contains(&record.sequence) => {
            "has a sequence that was never given"
        }
        _ if row.marks != Marks::of(row.row_id, &record).0 => "disagrees with its record",
        _ => return Ok(record.sequence),
    };
    Err(StoreError::Damaged(format!("event row {} {fault}", row.row_id)))
}

/// Walks all the rows in order.
pub(crate) struct Pages {
    from: Option<RowId>,
}

impl Default for Pages {
    fn default() -> Self {
        Self { from: Some(RowId::MIN) }
    }
}

impl Pages {
    pub async fn next(&mut self, backend: &mut dyn Backend) -> Result<Option<Vec<Row>>> {
        let Some(from) = self.from else { return Ok(None) };
        let rows = backend.rows(from, PAGE).await?;
        self.from = rows.last().and_then(|last| last.row_id.checked_add(1));
        Ok(Some(rows).filter(|rows| !rows.is_empty()))
    }
}
