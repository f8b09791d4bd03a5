//! A commit as one statement: one round trip, and no open transaction for a frozen writer to leave behind.

use super::connection::Values;
use super::session::Session;
use crate::StoreError;
use crate::backend::Write;
use crate::error::Result;

macro_rules! fenced {
    ($on_conflict:literal, $more:literal) => {
        concat!(
            "WITH fence AS (
                UPDATE writer SET token = $1, commits = $2, sequence = $3, ts1_events = $4, ts2_events = $5, last_arm_id = $6,
                    seal = $9
                WHERE token = $7 AND commits = $8 RETURNING 1
            ), new_rows AS (
                INSERT INTO reward_events (row_id, id, decision_at_ms, marks, record)
                SELECT unnest($10::bigint[]), unnest($11::text[]), unnest($12::bigint[]), unnest($13::bigint[]), unnest($14::bytea[]) FROM fence ",
            $on_conflict,
            "), new_journal_row AS (
                INSERT INTO key_journal (row_id, patches) SELECT $15::bigint, $16::bytea FROM fence WHERE $15 IS NOT NULL
            )",
            $more,
            " SELECT count(*) FROM fence"
        )
    };
}

macro_rules! general {
    ($on_conflict:literal) => {
        fenced!(
            $on_conflict,
            ", old_rows AS (
                DELETE FROM reward_events USING fence, unnest($17::bigint[], $18::bigint[]) AS run (first, last) WHERE row_id BETWEEN first AND last
            ), old_keys AS (
                DELETE FROM key_states USING fence WHERE key = ANY($19)
            ), new_keys AS (
                INSERT INTO key_states (key, state) SELECT unnest($22::text[]), unnest($23::bytea[]) FROM fence
                ON CONFLICT (key) DO UPDATE SET state = excluded.state
            ), old_journal_rows AS (
                DELETE FROM key_journal USING fence WHERE row_id BETWEEN $24 AND $25
            ), old_usage AS (
                DELETE FROM usage_pages USING fence, unnest($26::bigint[], $27::bigint[]) AS run (first, last) WHERE row_id BETWEEN first AND last
            ), new_usage AS (
                INSERT INTO usage_pages (row_id, bytes) SELECT unnest($28::bigint[]), unnest($29::bytea[]) FROM fence
            ), new_meta AS (
                INSERT INTO schema_meta (key, value) SELECT unnest($20::text[]), unnest($21::text[]) FROM fence
                ON CONFLICT (key) DO UPDATE SET value = excluded.value
            )"
        )
    };
}

const USUAL: &str = fenced!("", "");
const GENERAL: &str = general!("");
const REPLACING: &str =
    general!("ON CONFLICT (row_id) DO UPDATE SET marks = excluded.marks, record = excluded.record");

pub async fn write(session: &mut Session, write: Write<'_>) -> Result<()> {
    let (is_usual, rows, runs) = (write.is_usual(), &write.rows, write.deleted_rows);
    let guard = write.guard();
    let added: &Values = &[
        &write.seal,
        &column(rows, |row| row.row_id),
        &column(rows, |row| &*row.id),
        &column(rows, |row| row.decision_at_ms),
        &column(rows, |row| row.marks),
        &column(rows, |row| row.record.as_slice()),
        &write.journal_row.as_ref().map(|row| row.row_id),
        &write.journal_row.as_ref().map(|row| row.patches.as_slice()),
    ];
    let unusual: &Values = &[
        &column(runs, |run| *run.start()),
        &column(runs, |run| *run.end()),
        &column(&write.deleted_keys, |key| key.as_str()),
        &column(&write.meta, |(key, _)| key.as_str()),
        &column(&write.meta, |(_, value)| value.as_str()),
        &column(&write.keys, |(key, _)| key.as_str()),
        &column(&write.keys, |(_, state)| state.as_slice()),
        &write.freed_journal_rows.as_ref().map(|rows| *rows.start()),
        &write.freed_journal_rows.as_ref().map(|rows| *rows.end()),
        &column(&write.deleted_usage_rows, |run| *run.start()),
        &column(&write.deleted_usage_rows, |run| *run.end()),
        &column(&write.usage_rows, |row| row.row_id),
        &column(&write.usage_rows, |row| row.bytes.as_slice()),
    ];
    let guard = guard.each_ref().map(|value| value as _);
    let general = if write.replaces_rows { REPLACING } else { GENERAL };
    let (sql, unusual) = if is_usual { (USUAL, &[][..]) } else { (general, unusual) };
    let (fenced_rows,): (i64,) = session.one(sql, &[&guard, added, unusual].concat()).await?;
    if fenced_rows == 1 { Ok(()) } else { Err(StoreError::Moved) }
}

pub fn column<'a, Item, Value>(items: &'a [Item], value: impl Fn(&'a Item) -> Value) -> Vec<Value> {
    items.iter().map(value).collect()
}
