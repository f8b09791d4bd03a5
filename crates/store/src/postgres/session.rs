//! One connection. The right to write is a lock of its session, and goes when the connection does.

use std::io;
use std::time::{Duration, Instant};

use sqlx::postgres::{PgArguments, PgDatabaseError, PgRow, PgSeverity};
use sqlx::query::QueryAs;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, FromRow, PgConnection, Postgres};
use tokio::time::timeout;

use super::Address;
use crate::StoreError;
use crate::error::Result;

/// A server that is silent for this long is taken for lost. A standby waits a little longer than this.
const SILENCE: Duration = Duration::from_secs(8);

/// A commit must wait for the disk and for any synchronous replica, whatever the server's default. Every query
/// has one good plan, which must not depend on how empty the tables were when it was first made.
const SETTINGS: &str = "
    SELECT set_config('synchronous_commit', CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, false);
    SET lock_timeout = '100ms';
    SET default_transaction_isolation = 'read committed';
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET jit = off;
    SET plan_cache_mode = force_generic_plan;
    SET max_parallel_workers_per_gather = 0;";

pub struct Session {
    address: Address,
    connection: Option<PgConnection>,
    /// When the last statement that the server answered was sent.
    pub heard_from: Instant,
}

impl Session {
    pub async fn open(address: &Address) -> Result<Self> {
        let mut session = Self { address: address.clone(), connection: None, heard_from: Instant::now() };
        session.connect().await?;
        let sql = "SELECT current_setting('server_encoding'), current_setting('fsync')";
        let (encoding, fsync): (String, String) = session.one(sqlx::query_as(sql)).await?;
        if !["UTF8", "SQL_ASCII"].contains(&encoding.as_str()) {
            return Err(StoreError::Refused(format!(
                "the database's encoding is {encoding}; create one in UTF8"
            )));
        }
        if fsync == "off" {
            tracing::warn!("PostgreSQL runs with fsync off; a power cut there can lose acknowledged events");
        }
        Ok(session)
    }

    pub fn is_connected(&self) -> bool {
        self.connection.is_some()
    }

    /// No other method connects: a new session does not hold the old one's lock.
    pub async fn connect(&mut self) -> Result<()> {
        let mut options = self.address.0.as_ref().clone().disable_statement_logging();
        if options.get_application_name().is_none() {
            options = options.application_name("pointsman-learner");
        }
        self.connection = Some(in_time(options.connect()).await.map_err(StoreError::Disconnected)?);
        self.script(SETTINGS.into()).await.inspect_err(|_| self.connection = None)
    }

    /// Hangs up on a replica: after a failover, the same name may come to lead to the primary.
    pub async fn require_primary(&mut self) -> Result<()> {
        if self.one::<(bool,)>(sqlx::query_as("SELECT pg_is_in_recovery()")).await?.0 {
            self.connection = None;
            return Err(StoreError::Disconnected(
                io::Error::other("the server is a read-only replica").into(),
            ));
        }
        Ok(())
    }

    /// Returns only when the server is ready for more, and so after a statement's own commit.
    pub async fn all<Row>(&mut self, query: QueryAs<'_, Postgres, Row, PgArguments>) -> Result<Vec<Row>>
    where
        Row: for<'r> FromRow<'r, PgRow> + Send + Unpin,
    {
        let (sent, mut connection) = (Instant::now(), self.take()?);
        let result = in_time(query.fetch_all(&mut connection)).await;
        self.settle(connection, sent, result)
    }

    pub async fn one<Row>(&mut self, query: QueryAs<'_, Postgres, Row, PgArguments>) -> Result<Row>
    where
        Row: for<'r> FromRow<'r, PgRow> + Send + Unpin,
    {
        self.all(query)
            .await?
            .pop()
            .ok_or_else(|| StoreError::Damaged("a row that must be there is missing".into()))
    }

    /// Runs statements as one transaction.
    pub async fn script(&mut self, sql: String) -> Result<()> {
        let (sent, mut connection) = (Instant::now(), self.take()?);
        let result = in_time(sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connection)).await;
        self.settle(connection, sent, result).map(drop)
    }

    pub async fn close(mut self) {
        if let Some(connection) = self.connection.take() {
            let _ = in_time(connection.close()).await;
        }
    }

    fn take(&mut self) -> Result<PgConnection> {
        self.connection
            .take()
            .ok_or_else(|| StoreError::Disconnected(io::Error::from(io::ErrorKind::NotConnected).into()))
    }

    /// Keeps the connection only if the statement's fate is known.
    fn settle<T>(&mut self, connection: PgConnection, sent: Instant, result: sqlx::Result<T>) -> Result<T> {
        let result = result.map_err(classify);
        if !matches!(result, Err(StoreError::Disconnected(_))) {
            (self.connection, self.heard_from) = (Some(connection), sent);
        }
        result
    }
}

async fn in_time<T>(work: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    timeout(SILENCE, work).await.unwrap_or_else(|_| Err(io::Error::from(io::ErrorKind::TimedOut).into()))
}

fn classify(error: sqlx::Error) -> StoreError {
    let Some(cause) = error.as_database_error().and_then(|cause| cause.try_downcast_ref::<PgDatabaseError>())
    else {
        return StoreError::Disconnected(error);
    };
    match cause.code() {
        _ if cause.severity() != PgSeverity::Error => StoreError::Disconnected(error),
        "55P03" | "40P01" => StoreError::Locked,
        "42P01" | "42703" => StoreError::Damaged(cause.message().into()),
        "42P07" => {
            StoreError::Foreign(format!("{}; give the learner a database of its own", cause.message()))
        }
        _ => StoreError::Database(error),
    }
}
