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

/// The tables of format 1 other than `schema_meta`, each with its columns in order.
const FORMAT_1_TABLES: [(&str, &str); 3] = [
    ("writer", "token,commits,sequence,ts1_events,ts2_events,last_arm_id"),
    ("key_states", "key,state"),
    ("reward_events", "row_id,id,decision_at_ms,marks,record"),
];
/// The tables that format 2 adds or extends.
const FORMAT_2_TABLES: [(&str, &str); 3] = [
    ("writer", "token,commits,sequence,ts1_events,ts2_events,last_arm_id,seal"),
    ("key_journal", "row_id,patches"),
    ("usage_pages", "row_id,bytes"),
];

pub const SET_META: &str = "REPLACE INTO schema_meta (key, value) VALUES (?, ?);";

/// The store's format; 0 for a database with nothing in it. It fails unless every table of that format is there.
pub async fn format(connection: &mut SqliteConnection) -> Result<u64> {
    let found: (i64, i64) = sqlx::query_as(
        "SELECT application_id, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id",
    )
    .fetch_one(&mut *connection)
    .await
    .map_err(classify)?;
    match found {
        (0, 0) => Ok(0),
        (APPLICATION_ID, _) => {
            check_columns(connection, &[("schema_meta", "key,value")]).await?;
            let format = Meta(entries(connection).await?).readable_format()?;
            check_columns(connection, &FORMAT_1_TABLES).await?;
            if format >= SEALED_FORMAT {
                check_columns(connection, &FORMAT_2_TABLES).await?;
            }
            Ok(format)
        }
        _ => Err(StoreError::Foreign("it is the SQLite database of another program".into())),
    }
}

/// Asks the schema, since SQLite has no error code for a missing table or column. The order matters too: with
/// its columns shifted, every row of a table would seem damaged, and a repair would drop them all.
async fn check_columns(connection: &mut SqliteConnection, tables: &[(&str, &str)]) -> Result<()> {
    for &(table, columns) in tables {
        // Only the first columns must match, since a newer format may have added more.
        let sql = "SELECT instr(lower(ifnull(group_concat(name), '')) || ',', ? || ',') = 1 FROM pragma_table_info(?)";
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

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_missing_table_or_column_is_damage() {
        for (change, table) in [
            ("DROP TABLE schema_meta", "schema_meta"),
            ("DROP TABLE key_journal", "key_journal"),
            ("ALTER TABLE writer DROP COLUMN seal", "writer"),
            ("ALTER TABLE reward_events RENAME decision_at_ms TO decision0at_ms", "reward_events"),
        ] {
            let mut connection = SqliteConnection::connect("sqlite::memory:").await.unwrap();
            migrate(&mut connection, 0, &Seals::of_new_store()).await.unwrap();
            assert_eq!(format(&mut connection).await.unwrap(), FORMAT);
            sqlx::raw_sql(change).execute(&mut connection).await.unwrap();
            let found = format(&mut connection).await;
            assert!(matches!(&found, Err(StoreError::Damaged(fault)) if fault.contains(table)), "{found:?}");
        }
    }
}
