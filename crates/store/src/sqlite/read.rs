//! Reads keys and events. Each value is cast, since damage can change its type as well as its bytes.

use std::ops::RangeInclusive;

use pointsman_registry::Record;
use sqlx::SqliteConnection;

use super::connect::classify;
use crate::StoreError;
use crate::backend::{Scan, text};
use crate::error::Result;
use crate::journal::JournalRow;
use crate::row::{self, Row, RowColumns};
use crate::row_id::RowId;
use crate::usage::UsageTableRow;

pub async fn keys(connection: &mut SqliteConnection) -> Result<Vec<(String, Vec<u8>)>> {
    let sql = "SELECT CAST(key AS BLOB), CAST(state AS BLOB) FROM key_states";
    match sqlx::query_as(sql).fetch_all(&mut *connection).await.map_err(classify) {
        Err(StoreError::Damaged(_)) => keys_one_by_one(connection).await,
        keys => Ok(keys?.into_iter().map(|(name, state)| (text(name), state)).collect()),
    }
}

/// Goes by the index of names, so that a damaged page costs only its own keys. Those come with an empty state.
async fn keys_one_by_one(connection: &mut SqliteConnection) -> Result<Vec<(String, Vec<u8>)>> {
    let names = sqlx::query_scalar("SELECT CAST(key AS BLOB) FROM key_states ORDER BY key");
    let mut keys = Vec::new();
    for name in names.fetch_all(&mut *connection).await.map_err(classify)?.into_iter().map(text) {
        let query =
            sqlx::query_scalar("SELECT CAST(state AS BLOB) FROM key_states WHERE key = ?").bind(&name);
        let state = match query.fetch_one(&mut *connection).await.map_err(classify) {
            Err(StoreError::Damaged(_)) => Vec::new(),
            state => state?,
        };
        keys.push((name, state));
    }
    Ok(keys)
}

pub async fn journal(connection: &mut SqliteConnection, from: i64, limit: i64) -> Result<Vec<JournalRow>> {
    let sql = "SELECT +rowid, CAST(patches AS BLOB) FROM key_journal WHERE rowid >= ? ORDER BY rowid LIMIT ?";
    let rows = sqlx::query_as(sql).bind(from).bind(limit).fetch_all(connection).await.map_err(classify)?;
    Ok(rows.into_iter().map(|(row_id, patches)| JournalRow { row_id, patches }).collect())
}

pub async fn usage_rows(
    connection: &mut SqliteConnection,
    ranges: &[RangeInclusive<i64>],
    limit: i64,
) -> Result<Vec<UsageTableRow>> {
    let sql = "SELECT +page.rowid, CAST(bytes AS BLOB) FROM json_each(?)
        CROSS JOIN usage_pages page ON page.rowid BETWEEN value ->> 'start' AND value ->> 'end' LIMIT ?";
    let query = sqlx::query_as(sql).bind(serde_json::json!(ranges).to_string()).bind(limit);
    let rows = query.fetch_all(connection).await.map_err(classify)?;
    Ok(rows.into_iter().map(|(row_id, bytes)| UsageTableRow { row_id, bytes }).collect())
}

pub async fn scan(connection: &mut SqliteConnection, from: RowId) -> Result<Option<Scan>> {
    // Row ids per scan. More would make strings so long that the allocator maps fresh pages for each.
    const SPAN: i64 = 3500;
    let sql = "SELECT first, (SELECT max(row_id) FROM reward_events WHERE row_id < first + ?2),
            CAST(group_concat(id, x'0a') AS BLOB), CAST(group_concat(marks) AS BLOB)
        FROM (SELECT min(row_id) AS first FROM reward_events WHERE row_id >= ?1)
        CROSS JOIN reward_events WHERE row_id >= first AND row_id < first + ?2 HAVING count(*) > 0";
    let found = sqlx::query_as(sql).bind(from).bind(SPAN).fetch_optional(connection).await;
    Ok(found.map_err(classify)?.map(|columns| Scan::new(columns, SPAN)))
}

/// Reads rows by `rowid`, SQLite's built-in name, which works even if the table's definition is damaged.
pub async fn rows(connection: &mut SqliteConnection, from: RowId, limit: i64) -> Result<Vec<Row>> {
    let sql = "SELECT +rowid, CAST(id AS BLOB), CAST(decision_at_ms AS INTEGER), CAST(marks AS INTEGER), CAST(record AS BLOB)
        FROM reward_events WHERE rowid >= ? ORDER BY rowid LIMIT ?";
    let rows = sqlx::query_as::<_, RowColumns>(sql).bind(from).bind(limit).fetch_all(connection).await;
    Ok(rows.map_err(classify)?.into_iter().map(Row::from).collect())
}

/// The ids, the times, the records' lengths and the records.
type Fetched = (Vec<u8>, Vec<u8>, String, Vec<u8>);

/// Reads the records joined into one result row, since sqlx takes longer to hand over a row than SQLite takes
/// to find it.
pub async fn fetch(connection: &mut SqliteConnection, rows: &[RowId]) -> Result<Vec<Record>> {
    let sql = "SELECT CAST(group_concat(e.id, x'0a') AS BLOB), CAST(group_concat(ifnull(decision_at_ms, '')) AS BLOB),
            group_concat(octet_length(record)), CAST(group_concat(record, '') AS BLOB)
        FROM json_each(?) CROSS JOIN reward_events e ON row_id = value HAVING count(*) > 0";
    let query = sqlx::query_as(sql).bind(serde_json::json!(rows).to_string());
    let found: Option<Fetched> = query.fetch_optional(connection).await.map_err(classify)?;
    let Some((ids, times, lengths, records)) = found else { return Ok(Vec::new()) };
    let (ids, times, mut rest) = (text(ids), text(times), records.as_slice());
    let decode = |((id, at_ms), length): ((&str, &str), &str)| {
        let bytes = rest.split_off(..length.parse::<usize>().ok()?)?;
        row::decode(id.into(), at_ms.parse().ok(), bytes)
    };
    Ok(ids.split('\n').zip(times.split(',')).zip(lengths.split(',')).filter_map(decode).collect())
}
