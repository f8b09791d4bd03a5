//! Column `marks`: all that a start or a pass needs of a row beside its id, as one number, since sqlx charges
//! for each value bound and SQLite for each one read.

use pointsman_registry::Record;

use crate::row::{self, RowId};

/// From the top: the row id's low 14 bits, the time's offset in its bucket (16), a checksum (15), and
/// [`Record::pending`] + 1 (2).
#[derive(Clone, Copy, Debug)]
pub(crate) struct Marks(pub i64);

impl Marks {
    /// How many row ids in a row their low bits tell apart.
    pub const SPAN: i64 = 1 << 14;

    pub fn of(row: RowId, record: &Record) -> Self {
        Self(checked_part(row, row::offset(record), &record.event.id) << 2 | i64::from(record.pending + 1))
    }

    /// The row id, which is within [`SPAN`](Self::SPAN) from `first`, and the offset; `None` if anything was
    /// altered. An altered id would never be looked up, and its retry would count again.
    pub fn place(self, first: RowId, id: &str) -> Option<(RowId, u16)> {
        let row = first.checked_add((self.0 >> 33).wrapping_sub(first) & (Self::SPAN - 1))?;
        let offset = (self.0 >> 17) as u16;
        (self.0 >> 2 == checked_part(row, offset, id)).then_some((row, offset))
    }
}

fn checked_part(row: RowId, offset: u16, id: &str) -> i64 {
    let mut crc = crc32fast::Hasher::new_with_initial((row ^ row >> 32) as u32 ^ u32::from(offset) << 16);
    crc.update(id.as_bytes());
    ((row & (Marks::SPAN - 1)) << 16 | i64::from(offset)) << 15 | i64::from(crc.finalize() >> 17)
}
