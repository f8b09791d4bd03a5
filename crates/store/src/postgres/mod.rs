//! The store in a PostgreSQL database, which any number of learners may share.

mod address;
mod connect;
mod connection;
mod election;
mod parameters;
mod password_file;
mod replacement;
mod session;
mod tls;
mod write;

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use pointsman_protocol::StorageBytes;
use pointsman_registry::Record;

pub use self::address::Address;
use self::address::Wanted;
use self::election::Election;
use self::session::Session;
use self::write::column;
use crate::backend::{Backend, Scan, Write, text};
use crate::error::Result;
use crate::head::Seals;
use crate::journal::JournalRow;
use crate::meta::{FORMAT, Meta};
use crate::row::{self, Row, RowColumns};
use crate::row_id::RowId;
use crate::row_summary::RowSummary;
use crate::usage::UsageTableRow;
use crate::writer_row::{SELECT_WRITER_ROW, WriterRow, WriterRowColumns};
use crate::{SizeProbe, StoreError};

const MIGRATIONS: [&str; FORMAT as usize] =
    [include_str!("001_initial.sql"), include_str!("002_measures.sql")];

/// Format 1 lacks the last two.
const TABLES: [&str; 6] =
    ["schema_meta", "writer", "key_states", "reward_events", "key_journal", "usage_pages"];

/// A writer serves reads for this long after it last heard from the database, and its successor waits as long
/// before its first commit. So a replaced writer never publishes what is out of date.
const LEASE: Duration = Duration::from_secs(2);

/// The token of a store that no learner is serving.
const NO_WRITER: i64 = 0;

pub(crate) struct Postgres {
    session: Session,
    election: Election,
    /// When this session got the lock.
    elected: Option<Instant>,
    /// The `writer` row of this learner's last commit, and its seal.
    last_written: Option<(WriterRow, String)>,
    is_checking: bool,
    bytes: Arc<AtomicU64>,
}

impl Postgres {
    /// Connects, and checks what is there. Only a writer, once elected, creates the tables.
    pub async fn open(address: &Address, must_exist: bool) -> Result<Self> {
        let session = Session::open(address, if must_exist { Wanted::Any } else { Wanted::Primary }).await?;
        let mut store = Self {
            session,
            election: Election::new(),
            elected: None,
            last_written: None,
            is_checking: false,
            bytes: Arc::default(),
        };
        if store.format().await? == 0 && must_exist {
            return Err(StoreError::Foreign("it is empty".into()));
        }
        Ok(store)
    }

    async fn format(&mut self) -> Result<u64> {
        let sql = "SELECT to_regclass('schema_meta') IS NOT NULL, to_regclass('reward_events') IS NOT NULL";
        match self.session.one(sql, &[]).await? {
            (false, false) => Ok(0),
            (true, true) => Meta(self.meta().await?).readable_format(),
            _ => Err(StoreError::Foreign(
                "another program's tables have the names that the learner needs".into(),
            )),
        }
    }

    /// Lets a check go on past a damaged page, and still see the same moment.
    async fn step_over_damage<T>(&mut self, read: Result<T>) -> Result<T> {
        if self.is_checking && matches!(read, Err(StoreError::Damaged(_))) {
            self.session.script("ROLLBACK TO readable").await?;
        }
        read
    }
}

#[async_trait]
impl Backend for Postgres {
    async fn acquire(&mut self) -> Result<bool> {
        if !self.session.is_connected() {
            self.elected = None;
            self.session.reconnect().await?;
        }
        // The lock is free only once the last holder's session is gone, and with it any commit still in doubt.
        if self.elected.is_none() && self.election.stand(&mut self.session).await? {
            self.elected = Some(Instant::now());
        }
        if self.elected.is_some() {
            self.session.require_writable().await?;
            if self.format().await? == 0 {
                self.upgrade(&Seals::of_new_store()).await?;
            }
            self.housekeep().await?;
        }
        Ok(self.elected.is_some())
    }

    async fn upgrade(&mut self, seals: &Seals) -> Result<()> {
        let from = self.format().await?;
        if from >= FORMAT {
            return Ok(());
        }
        let quoted = |value: &str| value.replace('\'', "''");
        let seal = format!("UPDATE writer SET seal = '{}';", quoted(&seals.writer_row));
        let entries = seals.meta.iter().map(|(key, value)| {
            let value = quoted(value);
            format!("INSERT INTO schema_meta VALUES ('{key}', '{value}') ON CONFLICT (key) DO UPDATE SET value = excluded.value;")
        });
        self.session
            .script(&(MIGRATIONS[from as usize..].concat() + &seal + &entries.collect::<String>()))
            .await
            .map(drop)
    }

    async fn begin_check(&mut self) -> Result<()> {
        self.is_checking = true;
        self.session
            .script("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SAVEPOINT readable")
            .await
            .map(drop)
    }

    async fn end_check(&mut self) -> Result<()> {
        self.is_checking = false;
        self.session.script("COMMIT").await.map(drop)
    }

    async fn writer_row(&mut self) -> Result<WriterRow> {
        self.session.one::<WriterRowColumns>(SELECT_WRITER_ROW, &[]).await.map(WriterRow::from)
    }

    async fn writer_row_seal(&mut self) -> Result<String> {
        self.session.one("SELECT textsend(seal) FROM writer", &[]).await.map(|(seal,)| text(seal))
    }

    async fn meta(&mut self) -> Result<Vec<(String, String)>> {
        let entries = self.session.all("SELECT textsend(key), textsend(value) FROM schema_meta", &[]).await?;
        Ok(entries.into_iter().map(|(key, value)| (text(key), text(value))).collect())
    }

    async fn keys(&mut self) -> Result<Vec<(String, Vec<u8>)>> {
        let keys = self.session.all("SELECT textsend(key), state FROM key_states", &[]).await?;
        Ok(keys.into_iter().map(|(name, state)| (text(name), state)).collect())
    }

    async fn journal(&mut self, from: i64, limit: i64) -> Result<Vec<JournalRow>> {
        let sql = "SELECT row_id, patches FROM key_journal WHERE row_id >= $1 ORDER BY row_id LIMIT $2";
        let rows = self.session.all(sql, &[&from, &limit]).await;
        let rows = self.step_over_damage(rows).await?.into_iter();
        Ok(rows.map(|(row_id, patches)| JournalRow { row_id, patches }).collect())
    }

    async fn usage_rows(&mut self, ranges: &[RangeInclusive<i64>], limit: i64) -> Result<Vec<UsageTableRow>> {
        // `OFFSET 0` keeps the planner to one search of the index for each range.
        let sql =
            "SELECT row_id, bytes FROM unnest($1::bigint[], $2::bigint[]) AS run (first, last), LATERAL (
                SELECT * FROM usage_pages WHERE row_id BETWEEN first AND last ORDER BY row_id OFFSET 0
            ) AS page LIMIT $3";
        let (firsts, lasts) = (column(ranges, |run| *run.start()), column(ranges, |run| *run.end()));
        let rows = self.session.all(sql, &[&firsts, &lasts, &limit]).await;
        let rows = self.step_over_damage(rows).await?.into_iter();
        Ok(rows.map(|(row_id, bytes)| UsageTableRow { row_id, bytes }).collect())
    }

    async fn scan(&mut self, from: RowId) -> Result<Option<Scan>> {
        let sql = "SELECT first, last, textsend(ids), textsend(marks)
            FROM (SELECT min(row_id) AS first FROM reward_events WHERE row_id >= $1) AS start,
            LATERAL (
                SELECT max(row_id) AS last, string_agg(id, chr(10)) AS ids, string_agg(marks::text, ',') AS marks
                FROM reward_events WHERE row_id >= first AND row_id < first + $2
            ) AS span WHERE first IS NOT NULL";
        let found = self.session.all(sql, &[&from, &RowSummary::SPAN]).await?.pop();
        Ok(found.map(|columns| Scan::new(columns, RowSummary::SPAN)))
    }

    async fn rows(&mut self, from: RowId, limit: i64) -> Result<Vec<Row>> {
        let sql = "SELECT row_id, textsend(id), decision_at_ms, marks, record FROM reward_events
            WHERE row_id >= $1 ORDER BY row_id LIMIT $2";
        let rows = self.session.all::<RowColumns>(sql, &[&from, &limit]).await;
        Ok(self.step_over_damage(rows).await?.into_iter().map(Row::from).collect())
    }

    async fn fetch(&mut self, rows: &[RowId]) -> Result<Vec<Record>> {
        let sql = "SELECT textsend(id), decision_at_ms, record FROM reward_events WHERE row_id = ANY($1)";
        let found = self.session.all::<(Vec<u8>, Option<i64>, Vec<u8>)>(sql, &[&rows]).await?.into_iter();
        Ok(found.filter_map(|(id, at_ms, record)| row::decode(text(id).into(), at_ms, &record)).collect())
    }

    async fn prepare_pass(&mut self, rows: &[RangeInclusive<RowId>], mask: i64) -> Result<i64> {
        let sql = "SELECT coalesce(sum(marks & $3), 0)::bigint FROM unnest($1::bigint[], $2::bigint[]) AS run (first, last)
            JOIN reward_events ON row_id BETWEEN first AND last";
        let (firsts, lasts) = (column(rows, |run| *run.start()), column(rows, |run| *run.end()));
        self.session.one(sql, &[&firsts, &lasts, &mask]).await.map(|(sum,)| sum)
    }

    async fn write(&mut self, write: Write<'_>) -> Result<()> {
        let (writer_row, seal) = (write.writer_row, write.seal.clone());
        if let Some(elected) =
            self.elected.filter(|_| ![NO_WRITER, writer_row.token].contains(&write.after.token))
        {
            tokio::time::sleep_until((elected + LEASE).into()).await;
        }
        write::write(&mut self.session, write).await?;
        self.last_written = Some((writer_row, seal));
        Ok(())
    }

    /// Refreshes the size. The query also renews the lease, and shows standbys that the writer is alive.
    async fn housekeep(&mut self) -> Result<()> {
        let sql = "SELECT sum(pg_total_relation_size(to_regclass(name)))::bigint, pg_backend_pid()::text
            FROM unnest($1::text[]) AS name";
        let (bytes, backend): (i64, String) = self.session.one(sql, &[&TABLES.as_slice()]).await?;
        self.session.require_backend(&backend)?;
        self.bytes.store(bytes as u64, Relaxed);
        Ok(())
    }

    fn lease_ends(&self) -> Option<Instant> {
        Some(self.session.heard_from + LEASE)
    }

    /// The write-ahead log is the whole server's, so none of it is counted.
    fn size_probe(&self) -> SizeProbe {
        let bytes = self.bytes.clone();
        Arc::new(move || {
            let database = bytes.load(Relaxed);
            StorageBytes { database, wal: 0, total: database }
        })
    }

    async fn close(mut self: Box<Self>) -> Result<()> {
        // Hand the store over: clearing the token spares the next writer its wait for the lease. Nothing is
        // lost if this fails.
        if let Some((after, seal)) = self.last_written.take() {
            let writer_row = WriterRow { token: NO_WRITER, commits: after.commits + 1, ..after };
            let _ =
                write::write(&mut self.session, Write { after, writer_row, seal, ..Write::default() }).await;
        }
        let _ = self.session.script("SELECT pg_advisory_unlock_all()").await;
        self.session.close().await;
        Ok(())
    }
}
