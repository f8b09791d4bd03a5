use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, SqliteConnection};
use tokio::runtime::{Builder, Runtime};

use super::Site;

/// An outsider's connection to a store, as an operator's shell would be.
pub struct Sql {
    runtime: Runtime,
    connection: Option<SqliteConnection>,
}

impl Sql {
    pub fn open(db: &str) -> Self {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let options =
            SqliteConnectOptions::new().filename(db).create_if_missing(true).busy_timeout(super::PATIENCE);
        Self { connection: Some(runtime.block_on(options.connect()).unwrap()), runtime }
    }

    #[track_caller]
    pub fn execute(&mut self, sql: &str) {
        self.runtime
            .block_on(sqlx::raw_sql(AssertSqlSafe(sql)).execute(self.connection.as_mut().unwrap()))
            .unwrap();
    }

    #[track_caller]
    pub fn number(&mut self, sql: &str) -> i64 {
        self.runtime
            .block_on(sqlx::query_scalar(AssertSqlSafe(sql)).fetch_one(self.connection.as_mut().unwrap()))
            .unwrap()
    }

    /// Keeps the learner from writing until this is dropped.
    pub fn lock(mut self) -> Self {
        self.execute("BEGIN IMMEDIATE");
        self
    }
}

impl Drop for Sql {
    fn drop(&mut self) {
        let _ = self.runtime.block_on(self.connection.take().unwrap().close());
    }
}

impl Site {
    pub fn sql(&self) -> Sql {
        Sql::open(&self.db)
    }

    pub fn rows(&self) -> i64 {
        self.sql().number("SELECT count(*) FROM reward_events")
    }

    pub fn rows_below_watermark(&self) -> i64 {
        self.sql().number(
            "SELECT count(*) FROM reward_events WHERE decision_at_ms <
             (SELECT CAST(value AS BIGINT) FROM schema_meta WHERE key = 'ts2_history_watermark_ms')",
        )
    }
}
