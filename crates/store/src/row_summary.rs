//! Column `marks`: all that a start or a compaction needs of a row beside its id. It is one number, because each
//! value that is bound or read takes time.
//!
//! ```text
//!  46           33 32           17 16           2 1         0
//! ┌───────────────┬───────────────┬──────────────┬───────────┐
//! │ row id's low  │ time's offset │ checksum     │ pending   │
//! │ bits (14)     │ in bucket (16)│ (15)         │ + 1 (2)   │
//! └───────────────┴───────────────┴──────────────┴───────────┘
//! ```
//!
//! The checksum covers the row id, the offset, the event's id and the last two bits. `pending` is
//! [`Record::pending`]: over a decision's rows it adds up to 1 while a rating awaits its completion, and else to 0.

use pointsman_registry::Record;

use crate::row_id::{self, RowId};

const NOT_PENDING: i64 = 1;
/// Repeats the pending bits across the checksum.
const PENDING_SPREAD: i64 = 0x1555;

/// One row's `marks`, laid out as the module's diagram shows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct RowSummary(pub i64);

impl RowSummary {
    /// How many consecutive row ids their low bits tell apart.
    pub const SPAN: i64 = 1 << 14;
    pub const PENDING_BITS: i64 = 0b11;

    /// The ratings that await a completion, among `rows` rows whose pending bits add up to `sum`.
    pub fn pending_ratings(sum: i64, rows: u64) -> i64 {
        sum - NOT_PENDING * rows as i64
    }

    pub fn of(row: RowId, record: &Record) -> Self {
        Self::new(row, &record.event.id, record.event.decision_at_ms, record.pending)
    }

    pub fn new(row: RowId, id: &str, decision_at_ms: Option<u64>, pending: i8) -> Self {
        Self::from_parts(row, row_id::offset(decision_at_ms), id, i64::from(pending + 1))
    }

    /// The marks as format 1 wrote them, with the pending bits left out of the checksum.
    pub fn of_format_1(row: RowId, record: &Record) -> Self {
        let checked =
            Self::from_parts(row, row_id::offset(record.event.decision_at_ms), &record.event.id, NOT_PENDING);
        Self(checked.0 & !Self::PENDING_BITS | i64::from(record.pending + 1))
    }

    /// The row id, which is within [`SPAN`](Self::SPAN) from `first`, and the offset; `None` if anything was
    /// altered. An altered id would never be looked up, and its retry would count again.
    pub fn place(self, first: RowId, id: &str) -> Option<(RowId, u16)> {
        let row = first.checked_add((self.0 >> 33).wrapping_sub(first) & (Self::SPAN - 1))?;
        (self == Self::from_parts(row, self.offset(), id, self.0 & Self::PENDING_BITS))
            .then_some((row, self.offset()))
    }

    /// Whether these marks were computed, in either format, for this row and this id.
    pub fn vouch_for(self, row: RowId, id: &str) -> bool {
        [self.0 & Self::PENDING_BITS, NOT_PENDING]
            .into_iter()
            .any(|pending| self.0 >> 2 == Self::from_parts(row, self.offset(), id, pending).0 >> 2)
    }

    /// Whether these marks hold this row id's low bits.
    pub fn are_of_row(self, row: RowId) -> bool {
        self.0 >> 33 == row & (Self::SPAN - 1)
    }

    /// The decision time's milliseconds into its bucket. The checksum is not verified.
    pub fn offset(self) -> u16 {
        (self.0 >> 17) as u16
    }

    fn from_parts(row: RowId, offset: u16, id: &str, pending: i64) -> Self {
        let mut crc = crc32fast::Hasher::new_with_initial((row ^ row >> 32) as u32 ^ u32::from(offset) << 16);
        crc.update(id.as_bytes());
        let checksum = i64::from(crc.finalize() >> 17) ^ ((pending ^ NOT_PENDING) * PENDING_SPREAD);
        Self((((row & (Self::SPAN - 1)) << 16 | i64::from(offset)) << 15 | checksum) << 2 | pending)
    }
}
