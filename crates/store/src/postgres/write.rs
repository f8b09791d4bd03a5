//! A commit as one statement: one round trip, and no open transaction for a frozen writer to leave behind.

use super::session::Session;
use crate::StoreError;
use crate::backend::Write;
use crate::error::Result;

macro_rules! fenced {
    ($more:literal) => {
        concat!(
            "WITH fence AS (
                UPDATE writer SET token = $1, commits = $2, sequence = $3, ts1_events = $4, ts2_events = $5, last_arm_id = $6
                WHERE token = $7 AND commits = $8 RETURNING 1
            ), new_rows AS (
                INSERT INTO reward_events (row_id, id, decision_at_ms, marks, record)
                SELECT unnest($9), unnest($10), unnest($11), unnest($12), unnest($13) FROM fence
            ), new_keys AS (
                INSERT INTO key_states (key, state) SELECT unnest($14), unnest($15) FROM fence
                ON CONFLICT (key) DO UPDATE SET state = excluded.state
            )",
            $more,
            " SELECT count(*) FROM fence"
        )
    };
}

const USUAL: &str = fenced!("");
const GENERAL: &str = fenced!(
    ", old_rows AS (
        DELETE FROM reward_events USING fence, unnest($16, $17) AS run (first, last) WHERE row_id BETWEEN first AND last
    ), old_keys AS (
        DELETE FROM key_states USING fence WHERE key = ANY($18)
    ), new_meta AS (
        INSERT INTO schema_meta (key, value) SELECT unnest($19), unnest($20) FROM fence
        ON CONFLICT (key) DO UPDATE SET value = excluded.value
    )"
);

pub async fn write(session: &mut Session, write: Write<'_>) -> Result<()> {
    let is_usual = write.is_usual();
    let mut query = sqlx::query_as(if is_usual { USUAL } else { GENERAL });
    query = write.guard().into_iter().fold(query, |query, value| query.bind(value));
    let (rows, runs) = (&write.rows, write.deleted_rows);
    query = query
        .bind(column(rows, |row| row.row_id))
        .bind(column(rows, |row| &*row.id))
        .bind(column(rows, |row| row.decision_at_ms))
        .bind(column(rows, |row| row.marks))
        .bind(column(rows, |row| row.record.as_slice()))
        .bind(column(&write.keys, |(key, _)| *key))
        .bind(column(&write.keys, |(_, state)| state.as_slice()));
    if !is_usual {
        query = query
            .bind(column(runs, |run| *run.start()))
            .bind(column(runs, |run| *run.end()))
            .bind(&write.deleted_keys)
            .bind(column(&write.meta, |(key, _)| *key))
            .bind(column(&write.meta, |(_, value)| value.as_str()));
    }
    let (fenced_rows,): (i64,) = session.one(query).await?;
    if fenced_rows == 1 { Ok(()) } else { Err(StoreError::Moved) }
}

pub fn column<'a, Item, Value>(items: &'a [Item], value: impl Fn(&'a Item) -> Value) -> Vec<Value> {
    items.iter().map(value).collect()
}
