//! Rows of `reward_events`, and the row ids that do the work of an index on the decision time.

use std::sync::Arc;

use pointsman_registry::Record;

use crate::backend::text;
use crate::marks::Marks;

/// ts2 rows so sort by decision time, to within a bucket. ts1 rows are negative, and count up from the least number.
///
/// ```text
///   63  62                                30 29                          0
/// ┌────┬────────────────────────────────────┬─────────────────────────────┐
/// │ 0  │ decision time ÷ BUCKET_MS (33)     │ counter in the bucket (30)  │
/// └────┴────────────────────────────────────┴─────────────────────────────┘
/// ```
pub(crate) type RowId = i64;

/// Wide, so that late events touch few pages; below 2^16, so that an offset within it takes two bytes.
pub(crate) const BUCKET_MS: u64 = 64_000;
const COUNTER_BITS: u32 = 30;

/// `None` past a billion rows in a bucket, or for a time after the year 19,000.
pub(crate) fn ts2_row_id(bucket: u64, counter: usize) -> Option<RowId> {
    (bucket < 1 << (63 - COUNTER_BITS) && counter < 1 << COUNTER_BITS)
        .then_some((bucket << COUNTER_BITS) as RowId | counter as RowId)
}

pub(crate) fn ts1_row_id(earlier_ts1_events: i64) -> RowId {
    RowId::MIN + earlier_ts1_events
}

/// The bucket and counter of a ts2 row.
pub(crate) fn split(row: RowId) -> Option<(u64, usize)> {
    u64::try_from(row).ok().map(|row| (row >> COUNTER_BITS, (row & ((1 << COUNTER_BITS) - 1)) as usize))
}

#[derive(Clone, Debug, Hash)]
pub(crate) struct Row {
    pub row_id: RowId,
    pub id: Arc<str>,
    pub decision_at_ms: Option<i64>,
    /// See [`Marks`].
    pub marks: i64,
    pub record: Vec<u8>,
}

pub(crate) type RowColumns = (RowId, Vec<u8>, Option<i64>, i64, Vec<u8>);

impl From<RowColumns> for Row {
    fn from((row_id, id, decision_at_ms, marks, record): RowColumns) -> Self {
        Self { row_id, id: text(id).into(), decision_at_ms, marks, record }
    }
}

impl Row {
    pub fn new(row_id: RowId, record: &Record) -> Self {
        Self {
            row_id,
            id: record.event.id.clone(),
            decision_at_ms: record.event.decision_at_ms.map(|ms| ms as i64),
            marks: Marks::of(row_id, record).0,
            record: record.encode(),
        }
    }

    /// About how much room it takes.
    pub fn bytes(&self) -> usize {
        32 + self.id.len() + self.record.len()
    }
}

/// The decision time's milliseconds into its bucket.
pub(crate) fn offset(record: &Record) -> u16 {
    (record.event.decision_at_ms.unwrap_or_default() % BUCKET_MS) as u16
}

/// Reads a record, if it matches its checksum.
pub(crate) fn decode(id: Arc<str>, decision_at_ms: Option<i64>, bytes: &[u8]) -> Option<Record> {
    Record::decode(id, decision_at_ms.map(|ms| ms as u64), bytes).ok()
}
