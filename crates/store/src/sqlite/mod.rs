//! The store as one SQLite file with a write-ahead log, synced at every commit.

mod backup;
mod connect;
mod files;
mod read;
mod replacement;
mod schema;
mod write;

use std::mem;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::FutureExt;
use pointsman_protocol::StorageBytes;
use pointsman_registry::Record;
use sqlx::{AssertSqlSafe, Row as _, SqliteConnection};

pub use self::backup::{backup, restore};
use self::connect::{WAL_LIMIT_BYTES, classify};
use self::files::{Lock, sibling};
pub(crate) use self::replacement::Replacement;
use crate::backend::{Backend, Scan, Write, text};
use crate::error::Result;
use crate::head::Seals;
use crate::journal::JournalRow;
use crate::meta::FORMAT;
use crate::row::Row;
use crate::row_id::RowId;
use crate::usage::UsageTableRow;
use crate::writer_row::{SELECT_WRITER_ROW, WriterRow, WriterRowColumns};
use crate::{SizeProbe, StoreError, Tolerance};

/// A checkpoint is started once about this much has been written to the log.
const CHECKPOINT_BYTES: usize = 4 << 20;
/// What any commit adds to the log, since that holds whole pages.
const COMMIT_BYTES: usize = 4 * 4096;

pub(crate) struct Sqlite {
    connection: SqliteConnection,
    path: PathBuf,
    wal: PathBuf,
    /// Unset until the first write: a store that is refused must be left as it was.
    writing: Option<Opened>,
    /// Whether `connection` is the reader for a full disk.
    found_disk_full: bool,
    wal_is_large: bool,
    last_was_pass: bool,
    bytes_since_checkpoint: usize,
    _lock: Option<Lock>,
}

/// What the database's and the log's names pointed to when they were opened.
type Opened = [Option<(u64, u64)>; 2];

impl Sqlite {
    pub async fn open_to_read(path: &Path) -> Result<Self> {
        let mut store =
            Self::connect(path.canonicalize().map_err(StoreError::file("open", path))?, None).await?;
        let checked = match schema::format(&mut store.connection).await {
            Ok(0) => Err(StoreError::Foreign("it is empty".into())),
            found => found.map(drop),
        };
        match checked {
            Ok(()) => Ok(store),
            Err(error) => store.give_up(error).await,
        }
    }

    pub async fn open_to_write(path: &Path) -> Result<Self> {
        files::check_log_has_database(path)?;
        let lock = Lock::take_creating(path)?;
        let mut store = Self::connect(lock.path.clone(), Some(lock)).await?;
        match store.prepare().await {
            Ok(()) => Ok(store),
            Err(error) => store.give_up(error).await,
        }
    }

    async fn connect(path: PathBuf, lock: Option<Lock>) -> Result<Self> {
        files::check_log_has_database(&path)?;
        let (connection, wal) = (connect::reader(&path).await?, sibling(&path, "-wal"));
        Ok(Self {
            connection,
            path,
            wal,
            writing: None,
            found_disk_full: false,
            wal_is_large: false,
            last_was_pass: false,
            bytes_since_checkpoint: 0,
            _lock: lock,
        })
    }

    async fn give_up(self, error: StoreError) -> Result<Self> {
        let _ = Box::new(self).close().await;
        Err(error)
    }

    async fn prepare(&mut self) -> Result<()> {
        let format = match schema::format(&mut self.connection).await {
            Err(StoreError::Database(_)) if files::check_room(&self.path).is_err() => {
                self.replace_connection(connect::reader_needing_no_space(&self.path).await?).await?;
                self.found_disk_full = true;
                schema::format(&mut self.connection).await?
            }
            format => format?,
        };
        // Loading reads every page of the events, the keys and the journal. This covers the rest, and the free list.
        if format > 0 {
            let pragmas = "PRAGMA quick_check(sqlite_schema); PRAGMA quick_check(key_states)";
            connect::check_structure(&mut self.connection, &self.path, pragmas).await?;
        }
        if format == 0 { self.upgrade(&Seals::of_new_store()).await } else { Ok(()) }
    }

    async fn replace_connection(&mut self, unused: SqliteConnection) -> Result<()> {
        connect::close(mem::replace(&mut self.connection, unused)).await
    }

    async fn start_writing(&mut self) -> Result<()> {
        if self.found_disk_full {
            files::check_room(&self.path).map_err(|error| StoreError::Database(error.into()))?;
            self.replace_connection(connect::reader(&self.path).await?).await?;
            self.found_disk_full = false;
        }
        let reader = mem::replace(&mut self.connection, connect::writer(&self.path).await?);
        // The first read after a change of journal mode is what opens the log.
        schema::format(&mut self.connection).await?;
        connect::close(reader).await?;
        self.writing = Some([&self.path, &self.wal].map(|path| files::identity(path)));
        self.execute(connect::AUTO_CHECKPOINT).await?;
        self.execute(connect::IMPATIENT).await
    }

    async fn get_ready_to_write(&mut self, is_pass: bool) -> Result<()> {
        if self.writing.is_none() {
            self.start_writing().await?;
        }
        self.check_not_swapped(false)?;
        // A compaction pass fills the log by itself. Turn automatic checkpoints off for it, so that the
        // checkpoint runs before the next pass and does not lengthen this one's commit.
        if mem::replace(&mut self.last_was_pass, is_pass) != is_pass {
            self.execute(if is_pass { "PRAGMA wal_autocheckpoint = 0" } else { connect::AUTO_CHECKPOINT })
                .await?;
        }
        Ok(())
    }

    /// Fails if the file was moved or replaced: SQLite would go on writing to the old one, and a restart
    /// would lose it all. The log is checked only if `log_too`, since on Linux a `stat` can make its next
    /// sync slower. If the log has gone, closing still checkpoints it into the database.
    fn check_not_swapped(&self, log_too: bool) -> Result<()> {
        let Some([database, log]) = self.writing else { return Ok(()) };
        if files::identity(&self.path) != database || (log_too && files::identity(&self.wal) != log) {
            return Err(StoreError::Swapped);
        }
        Ok(())
    }

    async fn execute(&mut self, sql: &'static str) -> Result<()> {
        sqlx::raw_sql(sql).execute(&mut self.connection).await.map(drop).map_err(classify)
    }
}

#[async_trait]
impl Backend for Sqlite {
    async fn acquire(&mut self) -> Result<bool> {
        Ok(true)
    }

    async fn upgrade(&mut self, seals: &Seals) -> Result<()> {
        let from = schema::format(&mut self.connection).await?;
        if from >= FORMAT {
            return Ok(());
        }
        if from > 0 {
            // The earlier release will refuse the upgraded store, so a rollback needs this copy.
            let numbered = (2..).map(|number| format!(".format-{from}-{number}"));
            let mut names = [format!(".format-{from}")]
                .into_iter()
                .chain(numbered)
                .map(|name| sibling(&self.path, &name));
            let aside = names.find(|name| !name.exists()).expect("the names have no end");
            backup(&self.path, &aside, Tolerance::DamagedEvents).await?;
            tracing::info!(
                ?aside,
                "kept a copy of the store for a rollback; delete it once there is no going back"
            );
        }
        if self.writing.is_none() {
            self.start_writing().await?;
        }
        schema::migrate(&mut self.connection, from, seals).await.map_err(classify)
    }

    async fn begin_check(&mut self) -> Result<()> {
        self.execute("BEGIN").await?;
        connect::check_structure(&mut self.connection, &self.path, "PRAGMA integrity_check(1)").await?;
        let sql = "SELECT 'the definition of reward_events has lost its primary key'
            WHERE NOT EXISTS (SELECT 1 FROM pragma_table_info('reward_events') WHERE name LIKE 'row_id' AND type LIKE 'integer' AND pk)";
        connect::check_structure(&mut self.connection, &self.path, sql).await
    }

    async fn end_check(&mut self) -> Result<()> {
        self.execute("COMMIT").await
    }

    async fn writer_row(&mut self) -> Result<WriterRow> {
        self.check_not_swapped(false)?;
        let columns =
            sqlx::query_as::<_, WriterRowColumns>(SELECT_WRITER_ROW).fetch_one(&mut self.connection).await;
        columns.map(WriterRow::from).map_err(classify)
    }

    async fn writer_row_seal(&mut self) -> Result<String> {
        let seal =
            sqlx::query_scalar("SELECT CAST(seal AS BLOB) FROM writer").fetch_one(&mut self.connection);
        seal.await.map(text).map_err(classify)
    }

    async fn meta(&mut self) -> Result<Vec<(String, String)>> {
        schema::entries(&mut self.connection).await
    }

    async fn keys(&mut self) -> Result<Vec<(String, Vec<u8>)>> {
        read::keys(&mut self.connection).await
    }

    async fn journal(&mut self, from: i64, limit: i64) -> Result<Vec<JournalRow>> {
        read::journal(&mut self.connection, from, limit).await
    }

    async fn usage_rows(&mut self, ranges: &[RangeInclusive<i64>], limit: i64) -> Result<Vec<UsageTableRow>> {
        read::usage_rows(&mut self.connection, ranges, limit).await
    }

    async fn scan(&mut self, from: RowId) -> Result<Option<Scan>> {
        read::scan(&mut self.connection, from).await
    }

    async fn rows(&mut self, from: RowId, limit: i64) -> Result<Vec<Row>> {
        read::rows(&mut self.connection, from, limit).await
    }

    async fn fetch(&mut self, rows: &[RowId]) -> Result<Vec<Record>> {
        read::fetch(&mut self.connection, rows).await
    }

    async fn prepare_pass(&mut self, rows: &[RangeInclusive<RowId>], mask: i64) -> Result<i64> {
        connect::checkpoint(&mut self.connection, connect::PASSIVE).await?;
        let sql = write::for_runs(&format!("SELECT ifnull(sum(marks & {mask}), 0) FROM reward_events"), rows);
        let sums =
            sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut self.connection).await.map_err(classify)?;
        sums.iter().map(|sum| sum.try_get::<i64, _>(0).map_err(classify)).sum()
    }

    async fn write(&mut self, write: Write<'_>) -> Result<()> {
        self.get_ready_to_write(!write.deleted_rows.is_empty()).await?;
        self.bytes_since_checkpoint += COMMIT_BYTES + write.bytes();
        write::write(&mut self.connection, write).await.map_err(classify)
    }

    /// Starts a checkpoint without waiting for it. Polling once hands the statement to sqlx's thread, where
    /// later ones queue behind it. A failure loses nothing, and leaves the work to the next checkpoint.
    fn start_upkeep(&mut self) {
        if self.bytes_since_checkpoint >= CHECKPOINT_BYTES {
            self.bytes_since_checkpoint = 0;
            sqlx::query(connect::PASSIVE).execute(&mut self.connection).now_or_never();
        }
    }

    async fn housekeep(&mut self) -> Result<()> {
        self.check_not_swapped(true)?;
        let wal_bytes = files::size(&self.wal);
        let held = self.writing.is_some()
            && wal_bytes > WAL_LIMIT_BYTES
            && !(connect::checkpoint(&mut self.connection, connect::PASSIVE).await?
                && connect::checkpoint(&mut self.connection, connect::TRUNCATE).await?);
        if held && !self.wal_is_large {
            tracing::warn!(
                wal_bytes,
                "the WAL is growing because another reader holds a snapshot; it shrinks when that reader goes"
            );
        }
        self.wal_is_large = held;
        Ok(())
    }

    fn size_probe(&self) -> SizeProbe {
        let paths = [self.path.clone(), self.wal.clone()];
        Arc::new(move || {
            let [database, wal] = paths.each_ref().map(|path| files::size(path));
            StorageBytes { database, wal, total: database + wal }
        })
    }

    async fn close(mut self: Box<Self>) -> Result<()> {
        if self.writing.is_some() {
            self.execute(connect::PATIENT).await?;
            let whole = connect::checkpoint(&mut self.connection, connect::PASSIVE).await?
                || connect::checkpoint(&mut self.connection, connect::TRUNCATE).await?;
            if !whole {
                tracing::warn!(
                    "another reader holds a snapshot, so the -wal file is still part of the store"
                );
            } else if self.check_not_swapped(false).is_err() {
                // Left as it is, the log would be replayed into whatever file has the name now.
                connect::checkpoint(&mut self.connection, connect::TRUNCATE).await?;
            }
        }
        connect::close(self.connection).await
    }
}
