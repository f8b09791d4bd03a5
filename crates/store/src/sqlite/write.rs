//! One transaction, and as a rule one trip to sqlx's worker thread.

use std::fmt::Write as _;
use std::mem::take;
use std::ops::RangeInclusive;
use std::vec::IntoIter;

use pointsman_protocol::Name;
use sqlx::sqlite::{Sqlite, SqliteArguments, SqliteConnection};
use sqlx::{Arguments, AssertSqlSafe, Encode, Type};

use super::schema::SET_META;
use crate::backend::Write;
use crate::row::Row;
use crate::row_id::RowId;
use crate::usage::UsageTableRow;

/// A wrong token or count makes `commits` NULL, which its constraint refuses.
const SET_WRITER_ROW: &str = "UPDATE OR FAIL writer SET token = ?, commits = ? * (SELECT 1 WHERE token = ? AND commits = ?), \
    sequence = ?, ts1_events = ?, ts2_events = ?, last_arm_id = ?, seal = ?;";

/// Inserts come in only these sizes, so that the prepared statements stay cached. Unused tuples are NULL, and
/// are filtered out.
const ROW_SIZES: [usize; 5] = [1, 16, 64, 256, 1024];
const KEY_SIZES: [usize; 2] = [16, 256];
const USAGE_SIZES: [usize; 1] = [64];

pub async fn write(connection: &mut SqliteConnection, write: Write<'_>) -> sqlx::Result<()> {
    let (sql, arguments) = ("BEGIN IMMEDIATE;".into(), SqliteArguments::default());
    let result = Script { connection, sql, arguments, cache: true }.transact(write).await;
    if result.is_err() {
        // This fails if SQLite has rolled back by itself.
        let _ = sqlx::raw_sql("ROLLBACK").execute(connection).await;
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
        self.sql += SET_WRITER_ROW;
        for value in [token, commits, after_token, after_commits, sequence, ts1, ts2, last_arm_id] {
            self.bind(value)?;
        }
        let is_usual = write.is_usual();
        self.bind(write.seal)?;
        let mut keys = write.keys.into_iter();
        while keys.len() > 0 {
            self.set_keys(&mut keys)?;
            self.run().await?;
        }
        self.cache = is_usual;
        for key in write.deleted_keys {
            self.sql += "DELETE FROM key_states WHERE key = ?;";
            self.bind(key.as_str())?;
        }
        if let Some(row) = write.journal_row {
            self.sql += "INSERT OR FAIL INTO key_journal (row_id, patches) VALUES (?, ?);";
            self.bind(row.row_id)?;
            self.bind(row.patches)?;
        }
        self.sql += &for_runs("DELETE FROM key_journal", write.freed_journal_rows.as_slice());
        self.sql += &for_runs("DELETE FROM reward_events", write.deleted_rows);
        self.sql += &for_runs("DELETE FROM usage_pages", &write.deleted_usage_rows);
        let mut usage_rows = write.usage_rows.into_iter();
        while usage_rows.len() > 0 {
            self.insert_usage(&mut usage_rows)?;
            self.run().await?;
        }
        for (key, value) in write.meta {
            self.sql += SET_META;
            self.bind(key)?;
            self.bind(value)?;
        }
        let mut rows = write.rows.into_iter();
        loop {
            self.insert_rows(&mut rows, write.replaces_rows)?;
            if rows.len() == 0 {
                break;
            }
            self.run().await?;
        }
        self.sql += "COMMIT";
        self.run().await
    }

    /// Adds a statement for as many rows as one takes. It must be the last of its trip to have parameters, since
    /// the spare ones are left unbound.
    fn insert_rows(&mut self, rows: &mut IntoIter<Row>, replace: bool) -> sqlx::Result<()> {
        let upsert = " ON CONFLICT (row_id) DO UPDATE SET marks = excluded.marks, record = excluded.record;";
        let size = self.insert(
            "reward_events (row_id, id, decision_at_ms, marks, record)",
            "(?,?,?,?,?)",
            rows.len(),
            &ROW_SIZES,
            if replace { upsert } else { ";" },
        );
        self.arguments.reserve(5 * rows.len().min(size), 0);
        for row in rows.take(size) {
            self.bind(row.row_id)?;
            self.bind(row.id)?;
            self.bind(row.decision_at_ms)?;
            self.bind(row.marks)?;
            self.bind(row.record)?;
        }
        Ok(())
    }

    /// The same for keys.
    fn set_keys(&mut self, keys: &mut IntoIter<(Name, Vec<u8>)>) -> sqlx::Result<()> {
        let upsert = " ON CONFLICT (key) DO UPDATE SET state = excluded.state;";
        let size = self.insert("key_states (key, state)", "(?,?)", keys.len(), &KEY_SIZES, upsert);
        for (key, state) in keys.take(size) {
            self.bind(key.as_str())?;
            self.bind(state)?;
        }
        Ok(())
    }

    /// The same for usage.
    fn insert_usage(&mut self, rows: &mut IntoIter<UsageTableRow>) -> sqlx::Result<()> {
        let size = self.insert("usage_pages (row_id, bytes)", "(?,?)", rows.len(), &USAGE_SIZES, ";");
        for row in rows.take(size) {
            self.bind(row.row_id)?;
            self.bind(row.bytes)?;
        }
        Ok(())
    }

    /// Adds the smallest statement that holds `count` tuples, or else the largest, and returns its size.
    /// `OR FAIL` spares SQLite a statement journal; any failure rolls back the whole transaction anyway.
    fn insert(&mut self, table: &str, tuple: &str, count: usize, sizes: &[usize], ending: &str) -> usize {
        let Some(&size) = sizes.iter().find(|&&size| size >= count).or(sizes.last()).filter(|_| count > 0)
        else {
            return 0;
        };
        let tuples = format!("{tuple},").repeat(size - 1);
        self.sql.extend([
            "INSERT OR FAIL INTO ",
            table,
            " SELECT * FROM (VALUES ",
            &tuples,
            tuple,
            ") WHERE column1 NOTNULL",
            ending,
        ]);
        size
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
