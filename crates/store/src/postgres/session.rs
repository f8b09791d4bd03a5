//! One session at a time. The right to write is a lock of the session, and goes when the connection does.

use std::time::{Duration, Instant};

use tokio::time::sleep_until;
use tokio_postgres::types::FromSqlOwned;
use tokio_postgres::{Row, SimpleQueryRow};

use super::Address;
use super::address::Wanted;
use super::connect::{POOLED, READ_ONLY, connect};
use super::connection::{Connection, Values, disconnected};
use crate::error::Result;
use crate::{StoreError, chain};

/// Each attempt costs the server a process or two, and a line in its log if it fails.
const RECONNECT_INTERVAL: Duration = Duration::from_millis(500);

/// A commit must wait for the disk and for any synchronous replica, and warn if it did not, whatever the server's
/// default. Every query has one good plan, which must not depend on how empty the tables were when it was first made.
const SETTINGS: &str = "
    SELECT set_config('synchronous_commit', CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, false);
    SET client_min_messages = warning;
    SET lock_timeout = '100ms';
    SET default_transaction_isolation = 'read committed';
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET jit = off;
    SET plan_cache_mode = force_generic_plan;
    SET max_parallel_workers_per_gather = 0;
    SELECT pg_backend_pid();";

pub struct Session {
    address: Address,
    wanted: Wanted,
    connection: Option<Connection>,
    /// The id of the server's process.
    backend: String,
    last_attempt: Instant,
    /// When the last statement that the server answered was sent.
    pub heard_from: Instant,
}

impl Session {
    pub async fn open(address: &Address, wanted: Wanted) -> Result<Self> {
        let now = Instant::now();
        let mut session = Self {
            address: address.clone(),
            wanted,
            connection: None,
            backend: String::new(),
            last_attempt: now,
            heard_from: now,
        };
        session.connect().await?;
        let sql = "SELECT current_setting('server_encoding'), current_setting('fsync')";
        let (encoding, fsync): (String, String) = session.one(sql, &[]).await?;
        if !["UTF8", "SQL_ASCII"].contains(&encoding.as_str()) {
            return Err(StoreError::Unsuitable(format!(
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

    /// Reconnects explicitly, since a new session does not hold the old one's lock. Every failure is reported
    /// as transient, even one that would stop a start, such as a certificate in mid-rotation.
    pub async fn reconnect(&mut self) -> Result<()> {
        sleep_until((self.last_attempt + RECONNECT_INTERVAL).into()).await;
        self.last_attempt = Instant::now();
        self.connect().await.map_err(|error| match error {
            StoreError::Disconnected(_) => error,
            _ => disconnected(&chain(&error)),
        })
    }

    /// Fails and ends the session if it is read-only. A session that began under a read-only `ALTER DATABASE`
    /// or `ALTER ROLE` would stay so after the setting is lifted.
    pub async fn require_writable(&mut self) -> Result<()> {
        if self.one::<(bool,)>("SELECT current_setting('transaction_read_only')::bool", &[]).await?.0 {
            self.take()?.discard().await;
            return Err(StoreError::Database(READ_ONLY.into()));
        }
        Ok(())
    }

    /// Hangs up if a pooler has moved the connection to another of the server's processes.
    pub fn require_backend(&mut self, backend: &str) -> Result<()> {
        if backend != self.backend {
            self.connection = None;
            return Err(disconnected(POOLED));
        }
        Ok(())
    }

    /// Returns only after the statement's own commit.
    pub async fn all<Tuple: FromRow>(
        &mut self,
        sql: &'static str,
        values: &Values<'_>,
    ) -> Result<Vec<Tuple>> {
        let (sent, mut connection) = (Instant::now(), self.take()?);
        let result = connection.query(sql, values).await;
        let rows = self.settle(connection, sent, result)?;
        rows.iter()
            .map(|row| Tuple::from_row(row).map_err(|error| StoreError::Damaged(chain(&error))))
            .collect()
    }

    pub async fn one<Tuple: FromRow>(&mut self, sql: &'static str, values: &Values<'_>) -> Result<Tuple> {
        let row = self.all(sql, values).await?.pop();
        row.ok_or_else(|| StoreError::Damaged("a row that must be there is missing".into()))
    }

    /// Runs statements as one transaction, and returns the last row that any of them gave.
    pub async fn script(&mut self, sql: &str) -> Result<Option<SimpleQueryRow>> {
        let (sent, mut connection) = (Instant::now(), self.take()?);
        let result = connection.script(sql).await;
        self.settle(connection, sent, result)
    }

    pub async fn close(mut self) {
        if let Some(connection) = self.connection.take() {
            connection.close().await;
        }
    }

    async fn connect(&mut self) -> Result<()> {
        let mut connection = connect(&self.address.0, self.wanted).await?;
        self.backend = connection.value(SETTINGS).await?;
        self.connection = Some(connection);
        Ok(())
    }

    fn take(&mut self) -> Result<Connection> {
        self.connection.take().ok_or_else(|| disconnected("not connected"))
    }

    /// Keeps the connection for reuse, unless the statement lost it.
    fn settle<T>(&mut self, connection: Connection, sent: Instant, result: Result<T>) -> Result<T> {
        if !matches!(result, Err(StoreError::Disconnected(_))) {
            (self.connection, self.heard_from) = (Some(connection), sent);
        }
        result
    }
}

/// A row as a tuple of its columns.
pub trait FromRow: Sized {
    fn from_row(row: &Row) -> std::result::Result<Self, tokio_postgres::Error>;
}

/// Implements `FromRow` for a tuple of these columns, and for each shorter one.
macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: FromSqlOwned, $($rest: FromSqlOwned),*> FromRow for ($first, $($rest),*) {
            fn from_row(row: &Row) -> std::result::Result<Self, tokio_postgres::Error> {
                let mut columns = 0..;
                let mut next = || columns.next().unwrap_or_default();
                Ok((row.try_get::<usize, $first>(next())?, $(row.try_get::<usize, $rest>(next())?),*))
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H);
