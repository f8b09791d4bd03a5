use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, Decode, PgConnection, Postgres, Sqlite, SqliteConnection, Type,
};
use tokio::runtime::{Builder, Runtime};

use super::{PATIENCE, Sandbox};

/// An outsider's connection to a store, as an operator's shell would be.
pub struct Sql {
    runtime: Runtime,
    database: Option<Database>,
}

enum Database {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

/// Runs the same words on either kind of connection.
macro_rules! on_either {
    ($runtime:expr, $database:expr, |$connection:ident| $work:expr) => {
        match $database {
            Database::Sqlite($connection) => $runtime.block_on(async { $work }),
            Database::Postgres($connection) => $runtime.block_on(async { $work }),
        }
    };
}

impl Sql {
    pub fn open(db: &str) -> Self {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let database = if db.starts_with("postgres:") {
            Database::Postgres(runtime.block_on(PgConnection::connect(db)).unwrap())
        } else {
            let options =
                SqliteConnectOptions::new().filename(db).create_if_missing(true).busy_timeout(PATIENCE);
            Database::Sqlite(runtime.block_on(options.connect()).unwrap())
        };
        Self { runtime, database: Some(database) }
    }

    #[track_caller]
    pub fn execute(&mut self, sql: &str) {
        let query = sqlx::raw_sql(AssertSqlSafe(sql));
        on_either!(self.runtime, self.database.as_mut().unwrap(), |connection| query
            .execute(connection)
            .await
            .map(drop))
        .unwrap();
    }

    #[track_caller]
    pub fn number(&mut self, sql: &str) -> i64 {
        self.value(sql)
    }

    #[track_caller]
    pub fn bytes(&mut self, sql: &str) -> Vec<u8> {
        self.value(sql)
    }

    #[track_caller]
    fn value<T>(&mut self, sql: &str) -> T
    where
        T: Send
            + Unpin
            + Type<Sqlite>
            + Type<Postgres>
            + for<'r> Decode<'r, Sqlite>
            + for<'r> Decode<'r, Postgres>,
    {
        let sql = AssertSqlSafe(sql);
        on_either!(self.runtime, self.database.as_mut().unwrap(), |connection| sqlx::query_scalar(sql)
            .fetch_one(connection)
            .await)
        .unwrap()
    }

    /// Keeps the learner from writing until this is dropped.
    pub fn lock(mut self) -> Self {
        let is_sqlite = matches!(self.database, Some(Database::Sqlite(_)));
        self.execute(if is_sqlite { "BEGIN IMMEDIATE" } else { "BEGIN; LOCK writer IN EXCLUSIVE MODE" });
        self
    }
}

impl Drop for Sql {
    fn drop(&mut self) {
        let _ =
            on_either!(self.runtime, self.database.take().unwrap(), |connection| connection.close().await);
    }
}

impl Sandbox {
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
