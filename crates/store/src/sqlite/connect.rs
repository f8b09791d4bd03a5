//! Connections, and what SQLite's errors mean here.

use std::path::Path;
use std::time::Duration;

use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection};
use sqlx::{ConnectOptions, Connection};

use super::files::{sibling, size};
use crate::StoreError;
use crate::error::Result;

/// Up to 3.51.2, a checkpoint racing a commit could corrupt the database.
const OLDEST_SAFE_SQLITE: [u32; 3] = [3, 51, 3];

/// A long wait for the lock, for work that no event is waiting on.
pub const PATIENT: &str = "PRAGMA busy_timeout = 5000";
/// A short wait for the lock. The engine retries by itself, so that it can keep each event's own deadline.
pub const IMPATIENT: &str = "PRAGMA busy_timeout = 10";

/// An automatic checkpoint runs inside a commit and delays the writer. The threshold is high, so that it runs
/// only if `start_upkeep` has fallen behind.
pub const AUTO_CHECKPOINT: &str = "PRAGMA wal_autocheckpoint = 3000";

/// A large log is cut back to this once it has been checkpointed.
pub const WAL_LIMIT_BYTES: u64 = 24 << 20;

fn options(path: &Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new()
        .filename(path)
        .foreign_keys(false)
        .busy_timeout(Duration::from_secs(5))
        .pragma("temp_store", "MEMORY")
        // On macOS, a plain fsync stops at the drive's cache.
        .pragma("fullfsync", "ON")
        .row_buffer_size(1024)
        .disable_statement_logging()
}

/// A connection that leaves the files as it found them. Closing a writable one would fold a log into the
/// database; a read-only one would leave an empty log behind where there was none.
pub async fn reader(path: &Path) -> Result<SqliteConnection> {
    options(path).read_only(sibling(path, "-wal").exists()).connect().await.map_err(classify)
}

/// A reader for a full disk. It keeps the log's index in memory, where others need a `-shm` file. It takes no locks,
/// so only the holder of the store's own lock may use it, and must close it before another connection reads.
pub async fn reader_needing_no_space(path: &Path) -> Result<SqliteConnection> {
    let options = options(path).read_only(true).vfs("unix-none").pragma("locking_mode", "EXCLUSIVE");
    options.connect().await.map_err(classify)
}

pub async fn writer(path: &Path) -> Result<SqliteConnection> {
    let mut connection = options(path)
        .pragma("journal_mode", "WAL")
        .pragma("synchronous", "FULL")
        // A page that is spilled and then changed again makes SQLite read and rewrite the transaction's whole log.
        .pragma("cache_spill", "4000")
        .pragma("journal_size_limit", WAL_LIMIT_BYTES.to_string())
        .connect()
        .await
        .map_err(classify)?;
    let (version, mode): (String, String) =
        sqlx::query_as("SELECT sqlite_version(), journal_mode FROM pragma_journal_mode")
            .fetch_one(&mut connection)
            .await
            .map_err(classify)?;
    if version.split('.').map(|part| part.parse().unwrap_or(0)).lt(OLDEST_SAFE_SQLITE) {
        return Err(StoreError::Unsuitable(format!(
            "SQLite {version} can corrupt a store; build with the bundled one"
        )));
    }
    if mode != "wal" {
        return Err(StoreError::Unsuitable(
            "this file system cannot hold a write-ahead log; use a local disk".into(),
        ));
    }
    Ok(connection)
}

pub async fn close(connection: SqliteConnection) -> Result<()> {
    connection.close().await.map_err(classify)
}

/// Runs `PRAGMA integrity_check` or another query that gives a row for each fault.
pub async fn check_structure(
    connection: &mut SqliteConnection,
    path: &Path,
    pragma: &'static str,
) -> Result<()> {
    let sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
    let bytes: i64 = sqlx::query_scalar(sql).fetch_one(&mut *connection).await.map_err(classify)?;
    // SQLite fills a last page that was cut short with zeros, and may not notice.
    if size(&sibling(path, "-wal")) == 0 && size(path) < bytes as u64 {
        return Err(StoreError::Damaged("the file has been cut short".into()));
    }
    let verdicts: Vec<String> = sqlx::query_scalar(pragma).fetch_all(connection).await.map_err(classify)?;
    let fault = verdicts.into_iter().find(|verdict| verdict != "ok");
    fault.map_or(Ok(()), |fault| Err(StoreError::Damaged(fault.replace('\n', " "))))
}

/// Moves the log into the database. Says whether all of it went.
pub async fn checkpoint(connection: &mut SqliteConnection, pragma: &'static str) -> Result<bool> {
    let (busy, frames, moved): (bool, i64, i64) =
        sqlx::query_as(pragma).fetch_one(connection).await.map_err(classify)?;
    Ok(!busy && frames == moved)
}

pub const PASSIVE: &str = "PRAGMA wal_checkpoint(PASSIVE)";
pub const TRUNCATE: &str = "PRAGMA wal_checkpoint(TRUNCATE)";

pub fn classify(error: sqlx::Error) -> StoreError {
    const BUSY: i32 = 5;
    const CORRUPT: i32 = 11;
    const NOT_A_DATABASE: i32 = 26;
    /// Of all our statements, only the check of table `writer` can break such a constraint.
    const NOT_NULL_CONSTRAINT: i32 = 1299;
    let Some(cause) = error.as_database_error() else {
        return match error {
            sqlx::Error::RowNotFound | sqlx::Error::ColumnDecode { .. } => {
                StoreError::Damaged(error.to_string())
            }
            _ => StoreError::Database(error.into()),
        };
    };
    let code = cause.code().and_then(|code| code.parse::<i32>().ok()).unwrap_or_default();
    match code & 0xff {
        BUSY => StoreError::Locked,
        // SQLite reports a read that failed with EIO in the same way.
        CORRUPT => StoreError::Damaged(format!("{}, or the disk failed to read it", cause.message())),
        NOT_A_DATABASE => StoreError::Foreign(cause.message().into()),
        _ if code == NOT_NULL_CONSTRAINT => StoreError::Moved,
        _ => StoreError::Database(error.into()),
    }
}
