//! Telling a store from any other file, and bringing it up to date.

use sqlx::{AssertSqlSafe, Connection, SqliteConnection};

use super::connect::classify;
use crate::StoreError;
use crate::backend::text;
use crate::error::Result;
use crate::head::Seals;
use crate::meta::{FORMAT, Meta, SEALED_FORMAT};

/// "PtsL", in the file's header.
const APPLICATION_ID: i64 = 0x5074_734c;

const MIGRATIONS: [&str; FORMAT as usize] =
    [include_str!("001_initial.sql"), include_str!("002_measures.sql")];

pub const SET_META: &str = "REPLACE INTO schema_meta (key, value) VALUES (?, ?);";

/// The store's format; 0 for a database with nothing in it.
pub async fn format(connection: &mut SqliteConnection) -> Result<u64> {
    let found: (i64, i64) = sqlx::query_as(
        "SELECT application_id, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id",
    )
    .fetch_one(&mut *connection)
    .await
    .map_err(classify)?;
    match found {
        (0, 0) => Ok(0),
        (APPLICATION_ID, _) => Meta(entries(connection).await?).readable_format(),
        _ => Err(StoreError::Foreign("it is the SQLite database of another program".into())),
    }
}

/// With its columns shifted, every row of a table would seem damaged, and a repair would drop them all.
pub async fn check_columns(connection: &mut SqliteConnection, format: u64) -> Result<()> {
    let tables = [("reward_events", "row_id,id,decision_at_ms,marks,record"), ("key_states", "key,state")];
    let later = (format >= SEALED_FORMAT)
        .then_some([("key_journal", "row_id,patches"), ("usage_pages", "row_id,bytes")]);
    for (table, columns) in tables.into_iter().chain(later.into_iter().flatten()) {
        // A newer format may have added more.
        let sql = "SELECT ifnull(group_concat(name), '') || ',' LIKE ? || ',%' FROM pragma_table_info(?)";
        let query = sqlx::query_scalar::<_, bool>(sql).bind(columns).bind(table);
        if !query.fetch_one(&mut *connection).await.map_err(classify)? {
            return Err(StoreError::Damaged(format!("table {table} is missing or has other columns")));
        }
    }
    Ok(())
}

pub async fn entries(connection: &mut SqliteConnection) -> Result<Vec<(String, String)>> {
    let sql = "SELECT CAST(key AS BLOB), CAST(CAST(value AS TEXT) AS BLOB) FROM schema_meta";
    let entries = sqlx::query_as(sql).fetch_all(connection).await.map_err(classify)?;
    Ok(entries.into_iter().map(|(key, value)| (text(key), text(value))).collect())
}

/// Runs the migrations after format `from`, all or none.
pub async fn migrate(connection: &mut SqliteConnection, from: u64, seals: &Seals) -> sqlx::Result<()> {
    let mut transaction = connection.begin_with("BEGIN IMMEDIATE").await?;
    let script = format!("PRAGMA application_id = {APPLICATION_ID};{}", MIGRATIONS[from as usize..].concat());
    sqlx::raw_sql(AssertSqlSafe(script)).execute(&mut *transaction).await?;
    sqlx::query("UPDATE writer SET seal = ?").bind(&seals.writer_row).execute(&mut *transaction).await?;
    for (key, value) in &seals.meta {
        sqlx::query(SET_META).bind(key).bind(value).execute(&mut *transaction).await?;
    }
    transaction.commit().await
}
