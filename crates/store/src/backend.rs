use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use pointsman_protocol::{Name, StorageBytes};
use pointsman_registry::Record;

use crate::error::Result;
use crate::head::Seals;
use crate::journal::JournalRow;
use crate::row::Row;
use crate::row_id::RowId;
use crate::usage::UsageTableRow;
use crate::writer_row::WriterRow;

/// Returns the store's size at once, from any task, without a call to the database.
pub type SizeProbe = Arc<dyn Fn() -> StorageBytes + Send + Sync>;

/// The operations that each database implements. It knows nothing of what the rows mean, and returns damaged
/// text lossily instead of failing.
#[async_trait]
pub(crate) trait Backend: Send {
    /// Makes this the only writer, if no other is alive. It stays so until an error says otherwise.
    async fn acquire(&mut self) -> Result<bool>;

    /// Brings a store of an earlier format up to date, all or nothing. Only the writer may.
    async fn upgrade(&mut self, seals: &Seals) -> Result<()>;

    /// Starts a read transaction, so that later reads see one snapshot, and verifies the database's own
    /// structure.
    async fn begin_check(&mut self) -> Result<()>;

    async fn end_check(&mut self) -> Result<()>;

    async fn writer_row(&mut self) -> Result<WriterRow>;

    /// Column `seal` of table `writer`, which format 1 lacks.
    async fn writer_row_seal(&mut self) -> Result<String>;

    async fn meta(&mut self) -> Result<Vec<(String, String)>>;

    async fn keys(&mut self) -> Result<Vec<(String, Vec<u8>)>>;

    /// The next `limit` rows of the journal at or after `from`, in order. Format 1 has no journal.
    async fn journal(&mut self, from: i64, limit: i64) -> Result<Vec<JournalRow>>;

    /// The first `limit` rows of `usage_pages` within these ranges; in order, if the ranges are. Format 1 has none.
    async fn usage_rows(&mut self, ranges: &[RangeInclusive<i64>], limit: i64) -> Result<Vec<UsageTableRow>>;

    /// The ids and marks of the first row at or after `from`, and of those near it.
    async fn scan(&mut self, from: RowId) -> Result<Option<Scan>>;

    /// The next `limit` rows at or after `from`, in order.
    async fn rows(&mut self, from: RowId, limit: i64) -> Result<Vec<Row>>;

    /// The records of those of these rows that exist and match their checksums.
    async fn fetch(&mut self, rows: &[RowId]) -> Result<Vec<Record>>;

    /// Does the part of a compaction pass that needs no write lock, and returns the sum of `marks & mask`
    /// over these rows.
    async fn prepare_pass(&mut self, rows: &[RangeInclusive<RowId>], mask: i64) -> Result<i64>;

    /// One durable transaction, which fails with `Moved` unless the store is as `write.after` says.
    async fn write(&mut self, write: Write<'_>) -> Result<()>;

    /// Starts whatever upkeep can go on by itself while the writer judges its next group.
    fn start_upkeep(&mut self) {}

    /// Periodic upkeep, called a few times a second: SQLite trims its log, and PostgreSQL renews the lease.
    async fn housekeep(&mut self) -> Result<()>;

    /// The time until which no other learner can have taken over; `None` if none ever can.
    fn lease_ends(&self) -> Option<Instant> {
        None
    }

    fn size_probe(&self) -> SizeProbe;

    async fn close(self: Box<Self>) -> Result<()>;
}

#[derive(Debug, Default)]
pub(crate) struct Write<'a> {
    /// The writer's row that the store must have.
    pub after: WriterRow,
    pub writer_row: WriterRow,
    /// See [`WriterRow::seal`].
    pub seal: String,
    /// In order of row id.
    pub rows: Vec<Row>,
    /// Whether `rows` take the place of rows that exist. Such a write deletes nothing.
    pub replaces_rows: bool,
    pub deleted_rows: &'a [RangeInclusive<RowId>],
    pub journal_row: Option<JournalRow>,
    pub freed_journal_rows: Option<RangeInclusive<i64>>,
    pub keys: Vec<(Name, Vec<u8>)>,
    pub deleted_keys: Vec<Name>,
    pub usage_rows: Vec<UsageTableRow>,
    pub deleted_usage_rows: Vec<RangeInclusive<i64>>,
    pub meta: Vec<(String, String)>,
}

impl Write<'_> {
    /// Whether it only adds events and a journal row, as nearly all do.
    pub fn is_usual(&self) -> bool {
        !self.replaces_rows
            && self.deleted_rows.is_empty()
            && self.freed_journal_rows.is_none()
            && self.keys.is_empty()
            && self.deleted_keys.is_empty()
            && self.usage_rows.is_empty()
            && self.deleted_usage_rows.is_empty()
            && self.meta.is_empty()
    }

    /// About how much it adds to the database's log.
    pub fn bytes(&self) -> usize {
        let rows = self.rows.iter().map(Row::bytes);
        let keys = self.keys.iter().map(|(_, state)| state.len());
        let usage = self.usage_rows.iter().map(|row| row.bytes.len());
        rows.chain(keys).chain(usage).chain(self.journal_row.iter().map(|row| row.patches.len())).sum()
    }

    /// The values for the guarded update of table `writer`: its six new columns, then the token and commit
    /// count that it must have now.
    pub fn guard(&self) -> [i64; 8] {
        let WriterRow { token, commits, sequence, ts1_events, ts2_events, last_arm_id } = self.writer_row;
        [token, commits, sequence, ts1_events, ts2_events, last_arm_id, self.after.token, self.after.commits]
    }
}

/// The ids and marks of many rows, joined into two strings. Reading them row by row would take most of a
/// start.
#[derive(Debug)]
pub(crate) struct Scan {
    /// The row ids covered, of which there are at most [`RowSummary::SPAN`](crate::row_summary::RowSummary::SPAN).
    pub rows: Range<RowId>,
    /// The last of them that exists.
    pub last: RowId,
    /// The events' ids, separated by newlines.
    pub ids: String,
    /// Their `marks` in decimal, in the same order, separated by commas.
    pub marks: String,
}

/// The first and last row ids, the ids and the marks.
pub(crate) type ScanColumns = (RowId, RowId, Vec<u8>, Vec<u8>);

impl Scan {
    pub fn new((first, last, ids, marks): ScanColumns, span: i64) -> Self {
        Self { rows: first..first.saturating_add(span), last, ids: text(ids), marks: text(marks) }
    }
}

/// Stored text, which damage may have left as something other than UTF-8.
pub(crate) fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into())
}
