//! A database in memory that fails on demand. The real [`Store`] runs over it, with no thread and no file, so
//! its users' tests can pause time.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use pointsman_protocol::StorageBytes;
use pointsman_registry::Record;
use tokio::time::{Instant, sleep};

use crate::backend::{Backend, Scan, Write, text};
use crate::error::Result;
use crate::head::Seals;
use crate::journal::JournalRow;
use crate::row::{self, Row};
use crate::row_id::RowId;
use crate::row_summary::RowSummary;
use crate::usage::UsageTableRow;
use crate::writer_row::WriterRow;
use crate::{SizeProbe, Store, StoreError, meta};

/// How long a real database waits for a lock before it says so.
const LOCK_WAIT: Duration = Duration::from_millis(10);

/// What is wrong with a [`MemoryDatabase`]; by default, nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    /// Another connection holds the write lock.
    pub locked: bool,
    /// Writes that need space fail.
    pub full: bool,
    /// Writes fail.
    pub writes_fail: bool,
    /// Writes commit, and then report a failure.
    pub commits_go_unreported: bool,
    /// How many of the next fetches of events fail with an I/O error.
    pub failing_fetches: usize,
    /// How many of the next fetches of events report a corrupt page.
    pub corrupt_fetches: usize,
    /// Every call finds the connection gone.
    pub disconnected: bool,
    /// Every call finds the file replaced.
    pub swapped: bool,
    /// Every call takes this long.
    pub delay: Duration,
    /// Another learner has won the election.
    pub has_other_writer: bool,
}

/// A handle on the database, which outlives the stores that are opened on it.
#[derive(Clone, Debug)]
pub struct MemoryDatabase {
    contents: Arc<Mutex<Contents>>,
    lease: Option<Duration>,
}

#[derive(Debug, Default)]
struct Contents {
    faults: Faults,
    writer_row: WriterRow,
    seal: String,
    meta: BTreeMap<String, String>,
    keys: BTreeMap<String, Vec<u8>>,
    journal: BTreeMap<i64, JournalRow>,
    rows: BTreeMap<RowId, Row>,
    usage: BTreeMap<i64, UsageTableRow>,
    state_bytes_written: usize,
    largest_fetch: usize,
}

impl MemoryDatabase {
    /// An empty database. With a `lease` it is one that several learners share, as PostgreSQL is.
    pub fn new(lease: Option<Duration>) -> Self {
        let Seals { writer_row: seal, meta } = Seals::of_new_store();
        let meta = meta.into_iter().chain([(meta::MIN_READER.into(), meta::FORMAT.to_string())]).collect();
        Self { contents: Arc::new(Mutex::new(Contents { seal, meta, ..Contents::default() })), lease }
    }

    /// Opens a new store on it, as a starting learner would.
    pub fn open(&self) -> Store {
        Store::new(Box::new(MemoryConnection { database: self.clone(), heard_from: Instant::now() }))
    }

    /// Replaces its faults. They apply from the next call, to stores that are already open too.
    pub fn set_faults(&self, faults: Faults) {
        self.contents.lock().faults = faults;
    }

    /// Alters the id and the record of the first stored event that has this id.
    ///
    /// # Panics
    /// If there is none.
    pub fn alter_event(&self, id: &str, alter: impl FnOnce(&mut Vec<u8>, &mut Vec<u8>)) {
        let mut contents = self.contents.lock();
        let row = contents.rows.values_mut().find(|row| *row.id == *id).expect("the event is stored");
        let mut id = id.into();
        alter(&mut id, &mut row.record);
        row.id = text(id).into();
    }

    /// How many rows of events it holds.
    pub fn events(&self) -> usize {
        self.contents.lock().rows.len()
    }

    /// The bytes that it holds in `key_states`, and in the journal.
    pub fn state_bytes(&self) -> (usize, usize) {
        let Contents { keys, journal, .. } = &*self.contents.lock();
        (keys.values().map(Vec::len).sum(), journal.values().map(|row| row.patches.len()).sum())
    }

    /// The bytes that were ever written to either.
    pub fn state_bytes_written(&self) -> usize {
        self.contents.lock().state_bytes_written
    }

    /// The bytes that it holds in `usage_pages`.
    pub fn usage_bytes(&self) -> usize {
        self.contents.lock().usage.values().map(|row| row.bytes.len()).sum()
    }

    /// The most events that were ever fetched at once.
    pub fn largest_fetch(&self) -> usize {
        self.contents.lock().largest_fetch
    }
}

struct MemoryConnection {
    database: MemoryDatabase,
    heard_from: Instant,
}

impl MemoryConnection {
    async fn call<T>(&mut self, work: impl FnOnce(&mut Contents) -> Result<T>) -> Result<T> {
        let faults = self.database.contents.lock().faults;
        if !faults.delay.is_zero() {
            sleep(faults.delay).await;
        }
        if faults.disconnected {
            return Err(StoreError::Disconnected("connection reset".into()));
        } else if faults.swapped {
            return Err(StoreError::Swapped);
        }
        self.heard_from = Instant::now();
        work(&mut self.database.contents.lock())
    }
}

impl Contents {
    fn write(&mut self, write: Write<'_>) -> Result<()> {
        let states =
            write.keys.iter().map(|(_, state)| state).chain(write.journal_row.iter().map(|row| &row.patches));
        let state_bytes = states.map(Vec::len).sum::<usize>();
        if self.faults.locked {
            return Err(StoreError::Locked);
        } else if (write.after.token, write.after.commits) != (self.writer_row.token, self.writer_row.commits)
        {
            return Err(StoreError::Moved);
        } else if self.faults.writes_fail {
            return Err(StoreError::Database("disk I/O error".into()));
        } else if self.faults.full && write.rows.len() + state_bytes + write.meta.len() > 0 {
            return Err(StoreError::Database("the disk is full".into()));
        }
        (self.writer_row, self.seal) = (write.writer_row, write.seal);
        self.keys.extend(write.keys.into_iter().map(|(name, state)| (name.into(), state)));
        write.deleted_keys.iter().for_each(|name| _ = self.keys.remove(name.as_str()));
        self.journal.extend(write.journal_row.map(|row| (row.row_id, row)));
        if let Some(freed) = write.freed_journal_rows {
            self.journal.extract_if(freed, |_, _| true).for_each(drop);
        }
        self.state_bytes_written += state_bytes;
        for run in write.deleted_rows {
            self.rows.extract_if(run.clone(), |_, _| true).for_each(drop);
        }
        self.rows.extend(write.rows.into_iter().map(|row| (row.row_id, row)));
        for run in write.deleted_usage_rows {
            self.usage.extract_if(run, |_, _| true).for_each(drop);
        }
        self.usage.extend(write.usage_rows.into_iter().map(|row| (row.row_id, row)));
        self.meta.extend(write.meta);
        if self.faults.commits_go_unreported {
            return Err(StoreError::Database("the sync failed".into()));
        }
        Ok(())
    }

    fn fetch(&mut self, rows: &[RowId]) -> Result<Vec<Record>> {
        if let Some(left) = self.faults.failing_fetches.checked_sub(1) {
            self.faults.failing_fetches = left;
            return Err(StoreError::Database("disk I/O error".into()));
        }
        if let Some(left) = self.faults.corrupt_fetches.checked_sub(1) {
            self.faults.corrupt_fetches = left;
            return Err(StoreError::Damaged("the page is malformed".into()));
        }
        self.largest_fetch = self.largest_fetch.max(rows.len());
        Ok(rows.iter().filter_map(|row| self.rows.get(row)).filter_map(decode).collect())
    }

    fn scan(&self, from: RowId) -> Option<Scan> {
        let (&first, _) = self.rows.range(from..).next()?;
        let rows = self.rows.range(first..first.saturating_add(RowSummary::SPAN));
        let (&last, _) = rows.clone().next_back()?;
        let (ids, marks): (Vec<_>, Vec<_>) = rows.map(|(_, row)| (&*row.id, row.marks.to_string())).unzip();
        Some(Scan::new((first, last, ids.join("\n").into(), marks.join(",").into()), RowSummary::SPAN))
    }
}

#[async_trait]
impl Backend for MemoryConnection {
    async fn acquire(&mut self) -> Result<bool> {
        self.call(|contents| Ok(!contents.faults.has_other_writer)).await
    }

    async fn upgrade(&mut self, _: &Seals) -> Result<()> {
        Ok(())
    }

    async fn begin_check(&mut self) -> Result<()> {
        self.call(|_| Ok(())).await
    }

    async fn end_check(&mut self) -> Result<()> {
        self.call(|_| Ok(())).await
    }

    async fn writer_row(&mut self) -> Result<WriterRow> {
        self.call(|contents| Ok(contents.writer_row)).await
    }

    async fn writer_row_seal(&mut self) -> Result<String> {
        self.call(|contents| Ok(contents.seal.clone())).await
    }

    async fn meta(&mut self) -> Result<Vec<(String, String)>> {
        self.call(|contents| Ok(contents.meta.clone().into_iter().collect())).await
    }

    async fn keys(&mut self) -> Result<Vec<(String, Vec<u8>)>> {
        self.call(|contents| Ok(contents.keys.clone().into_iter().collect())).await
    }

    async fn journal(&mut self, from: i64, limit: i64) -> Result<Vec<JournalRow>> {
        self.call(|contents| Ok(page(&contents.journal, from, limit))).await
    }

    async fn usage_rows(&mut self, ranges: &[RangeInclusive<i64>], limit: i64) -> Result<Vec<UsageTableRow>> {
        self.call(|contents| {
            let ranges = ranges.iter().filter(|range| !range.is_empty());
            let rows = ranges.flat_map(|range| contents.usage.range(range.clone()));
            Ok(rows.take(limit as usize).map(|(_, row)| row.clone()).collect())
        })
        .await
    }

    async fn scan(&mut self, from: RowId) -> Result<Option<Scan>> {
        self.call(|contents| Ok(contents.scan(from))).await
    }

    async fn rows(&mut self, from: RowId, limit: i64) -> Result<Vec<Row>> {
        self.call(|contents| Ok(page(&contents.rows, from, limit))).await
    }

    async fn fetch(&mut self, rows: &[RowId]) -> Result<Vec<Record>> {
        self.call(|contents| contents.fetch(rows)).await
    }

    async fn prepare_pass(&mut self, runs: &[RangeInclusive<RowId>], mask: i64) -> Result<i64> {
        self.call(|contents| {
            let rows = runs.iter().flat_map(|run| contents.rows.range(run.clone()));
            Ok(rows.map(|(_, row)| row.marks & mask).sum())
        })
        .await
    }

    async fn write(&mut self, write: Write<'_>) -> Result<()> {
        let written = self.call(|contents| contents.write(write)).await;
        if matches!(written, Err(StoreError::Locked)) {
            sleep(LOCK_WAIT).await;
        }
        written
    }

    async fn housekeep(&mut self) -> Result<()> {
        self.call(|_| Ok(())).await
    }

    fn lease_ends(&self) -> Option<std::time::Instant> {
        self.database.lease.map(|lease| (self.heard_from + lease).into_std())
    }

    fn size_probe(&self) -> SizeProbe {
        Arc::new(StorageBytes::default)
    }

    async fn close(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

fn page<R: Clone>(table: &BTreeMap<i64, R>, from: i64, limit: i64) -> Vec<R> {
    table.range(from..).take(limit as usize).map(|(_, row)| row.clone()).collect()
}

fn decode(row: &Row) -> Option<Record> {
    row::decode(row.id.clone(), row.decision_at_ms, &row.record)
}
