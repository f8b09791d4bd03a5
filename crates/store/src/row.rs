//! Rows of `reward_events`.

use std::sync::Arc;

use pointsman_registry::Record;

use crate::backend::text;
use crate::encoded::EncodedEvent;
use crate::row_id::RowId;
use crate::row_summary::RowSummary;

#[derive(Clone, Debug, Hash)]
pub(crate) struct Row {
    pub row_id: RowId,
    pub id: Arc<str>,
    pub decision_at_ms: Option<i64>,
    /// See [`RowSummary`].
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
        Self::placed(row_id, EncodedEvent::of(record))
    }

    pub fn placed(row_id: RowId, EncodedEvent { id, decision_at_ms, pending, record }: EncodedEvent) -> Self {
        let marks = RowSummary::new(row_id, &id, decision_at_ms, pending).0;
        Self { row_id, id, decision_at_ms: decision_at_ms.map(|ms| ms as i64), marks, record }
    }

    /// About how much room it takes.
    pub fn bytes(&self) -> usize {
        32 + self.id.len() + self.record.len()
    }
}

/// Reads a record, if it matches its checksum.
pub(crate) fn decode(id: Arc<str>, decision_at_ms: Option<i64>, bytes: &[u8]) -> Option<Record> {
    Record::decode(id, decision_at_ms.map(|ms| ms as u64), bytes).ok()
}
