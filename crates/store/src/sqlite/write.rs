//! One transaction, in as few trips to sqlx's worker thread as a small cache of statements allows.

use std::fmt::Write as _;
use std::mem::take;
use std::ops::RangeInclusive;

use sqlx::sqlite::{Sqlite, SqliteArguments, SqliteConnection};
use sqlx::{Arguments, AssertSqlSafe, Encode, Type};

use super::schema::SET_META;
use crate::backend::Write;
use crate::row::{Row, RowId};

/// A wrong token or count makes `commits` NULL, which its constraint refuses.
const BEGIN: &str = "BEGIN IMMEDIATE; UPDATE OR FAIL writer SET token = ?, commits = ? * (SELECT 1 WHERE token = ? AND commits = ?), \
    sequence = ?, ts1_events = ?, ts2_events = ?, last_arm_id = ?;";

/// Each count of rows or keys up to this has a statement of its own; above it, each power of two.
const EXACT_ROWS: usize = 64;
const MOST_ROWS: usize = 1024;
const MOST_KEYS: usize = 32;
/// With no more rows and keys than this, the whole transaction is one trip.
const FEW: usize = 4;

pub async fn write(connection: &mut SqliteConnection, write: Write<'_>) -> sqlx::Result<()> {
    let mut script =
        Script { connection, sql: String::new(), arguments: SqliteArguments::default(), cache: true };
    let result = script.transact(write).await;
    if result.is_err() {
        // This fails if SQLite has rolled back by itself.
        let _ = sqlx::raw_sql("ROLLBACK").execute(script.connection).await;
    }
    result
}

/// `statement` once for each long run of rows, and once more for all the short ones.
pub fn for_runs(statement: &str, runs: &[RangeInclusive<RowId>]) -> String {
    let (mut sql, mut singles) = (String::new(), String::new());
    for run in runs {
        if run.end() - run.start() >= 8 {
            let _ = write!(sql, "{statement} WHERE row_id BETWEEN {} AND {};", run.start(), run.end());
        } else {
            run.clone().for_each(|row| _ = write!(singles, ",{row}"));
        }
    }
    if let Some(list) = singles.strip_prefix(',') {
        let _ = write!(sql, "{statement} WHERE row_id IN ({list});");
    }
    sql
}

struct Script<'c> {
    connection: &'c mut SqliteConnection,
    sql: String,
    arguments: SqliteArguments,
    cache: bool,
}

impl Script<'_> {
    async fn transact(&mut self, write: Write<'_>) -> sqlx::Result<()> {
        let [token, commits, sequence, ts1, ts2, last_arm_id, after_token, after_commits] = write.guard();
        self.sql += BEGIN;
        for value in [token, commits, after_token, after_commits, sequence, ts1, ts2, last_arm_id] {
            self.bind(value)?;
        }
        let is_usual = write.is_usual();
        let one_trip = write.rows.len() <= FEW && write.keys.len() <= FEW;
        let mut rows = write.rows.into_iter();
        let odd_rows = rows.len() % EXACT_ROWS;
        self.insert_rows(rows.by_ref().take(odd_rows))?;
        if !one_trip {
            self.run().await?;
        }
        while let Some(magnitude) = rows.len().min(MOST_ROWS).checked_ilog2() {
            self.insert_rows(rows.by_ref().take(1 << magnitude))?;
            self.run().await?;
        }
        let mut keys = write.keys.into_iter();
        while keys.len() > MOST_KEYS {
            self.set_keys(keys.by_ref().take(MOST_KEYS))?;
            self.run().await?;
        }
        self.set_keys(keys)?;
        self.cache = is_usual;
        for key in write.deleted_keys {
            self.sql += "DELETE FROM key_states WHERE key = ?;";
            self.bind(key)?;
        }
        self.sql += &for_runs("DELETE FROM reward_events", write.deleted_rows);
        for (key, value) in write.meta {
            self.sql += SET_META;
            self.bind(key)?;
            self.bind(value)?;
        }
        self.sql += "COMMIT";
        self.run().await
    }

    /// `OR FAIL` spares SQLite a statement journal; any failure rolls back the whole transaction anyway.
    fn insert_rows(&mut self, rows: impl ExactSizeIterator<Item = Row>) -> sqlx::Result<()> {
        let head = "INSERT OR FAIL INTO reward_events (row_id, id, decision_at_ms, pending, record) VALUES ";
        self.values(head, "(?,?,?,?,?)", rows.len(), ";");
        self.arguments.reserve(5 * rows.len(), 0);
        for row in rows {
            self.bind(row.row_id)?;
            self.bind(&*row.id)?;
            self.bind(row.decision_at_ms)?;
            self.bind(row.pending)?;
            self.bind(row.record)?;
        }
        Ok(())
    }

    fn set_keys<'k>(
        &mut self,
        mut keys: impl ExactSizeIterator<Item = (&'k str, Vec<u8>)>,
    ) -> sqlx::Result<()> {
        let tail = " ON CONFLICT (key) DO UPDATE SET state = excluded.state;";
        self.values("INSERT OR FAIL INTO key_states (key, state) VALUES ", "(?,?)", keys.len(), tail);
        keys.try_for_each(|(key, state)| self.bind(key).and_then(|()| self.bind(state)))
    }

    fn values(&mut self, head: &str, tuple: &str, count: usize, tail: &str) {
        if count > 0 {
            self.sql.extend([head, &format!("{tuple},").repeat(count - 1), tuple, tail]);
        }
    }

    fn bind<'v>(&mut self, value: impl Encode<'v, Sqlite> + Type<Sqlite>) -> sqlx::Result<()> {
        self.arguments.add(value).map_err(sqlx::Error::Encode)
    }

    /// sqlx stops at the first statement that fails, so nothing runs outside the transaction.
    async fn run(&mut self) -> sqlx::Result<()> {
        let query = sqlx::query_with(AssertSqlSafe(take(&mut self.sql)), take(&mut self.arguments));
        query.persistent(self.cache).execute(&mut *self.connection).await.map(drop)
    }
}
