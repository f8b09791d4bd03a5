//! Tells how much of one event's row can be trusted.
//!
//! A row has two checksums. Its marks cover the row id, the time and the id, and its record covers the id, the
//! time and itself. So whichever column is damaged, the others still say which decision the row belongs to.

use std::sync::Arc;

use pointsman_registry::Record;

use crate::damage::{Clues, Trace};
use crate::row::{self, Row};
use crate::row_id::{self, BUCKET_MS};
use crate::row_summary::RowSummary;

pub(crate) enum RowVerdict {
    Sound(Record),
    /// The event is whole, and its marks or its row id are not.
    Mismarked(Record),
    /// The id or the time was altered, and the checksums show what it was.
    Recovered(Record),
    /// The event is lost, but its decision can be recognised.
    Traced(Trace),
    /// Not even its decision is known, so it is as if the row were gone.
    Untraceable,
}

pub(crate) fn examine(row: &Row) -> RowVerdict {
    let marks = RowSummary(row.marks);
    if let Some(record) = row::decode(row.id.clone(), row.decision_at_ms, &row.record) {
        let is_marked = marks == RowSummary::of(row.row_id, &record)
            || (marks == RowSummary::of_format_1(row.row_id, &record) && record.encode() != row.record);
        return if is_marked && is_in_place(row, &record) {
            RowVerdict::Sound(record)
        } else {
            RowVerdict::Mismarked(record)
        };
    }
    let at_ms = row_id::split(row.row_id).map(|(bucket, _)| bucket * BUCKET_MS + u64::from(marks.offset()));
    let recover = |id: Arc<str>| Record::decode(id, at_ms, &row.record).ok();
    let trace = |clues| RowVerdict::Traced(Trace { id: row.id.to_string(), at_ms, clues });
    // An all-zero row would pass its checksum, and hide the loss of the event that it replaced.
    if row.marks == 0 || u64::from(marks.offset()) >= BUCKET_MS {
        return RowVerdict::Untraceable;
    }
    let mut ids = with_one_bit_flipped(&row.id).filter(|id| marks.vouch_for(row.row_id, id));
    if let Some(record) = recover(row.id.clone()).or_else(|| ids.find_map(|id| recover(id.into()))) {
        RowVerdict::Recovered(record)
    } else if marks.vouch_for(row.row_id, &row.id) {
        trace(None)
    } else if row.decision_at_ms == at_ms.map(|ms| ms as i64) && marks.are_of_row(row.row_id) {
        trace(Some(Clues { row_id: row.row_id, marks: row.marks, record: row.record.clone() }))
    } else {
        RowVerdict::Untraceable
    }
}

/// Whether the row id is one that an event of this time can have.
pub(crate) fn is_in_place(row: &Row, record: &Record) -> bool {
    row_id::split(row.row_id).map(|(bucket, _)| bucket)
        == record.event.decision_at_ms.map(|ms| ms / BUCKET_MS)
}

/// Every id that differs from this one by one bit. With numbered ids, a flipped bit turns one decision's id
/// into another's. Finding the true id keeps that other decision from being refused.
fn with_one_bit_flipped(id: &str) -> impl Iterator<Item = String> {
    const LONGER_THAN_ANY_ID: usize = 1024;
    (0..8 * id.len().min(LONGER_THAN_ANY_ID)).filter_map(move |bit| {
        let mut bytes = id.as_bytes().to_vec();
        bytes[bit / 8] ^= 1 << (bit % 8);
        String::from_utf8(bytes).ok()
    })
}
