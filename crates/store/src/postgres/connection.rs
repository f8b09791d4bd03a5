//! Statements on one connection, and what their failures mean.

use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use tokio::time::timeout;
use tokio_postgres::error::{DbError, Severity};
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::types::ToSql;
use tokio_postgres::{
    AsyncMessage, Client, Error, Row, SimpleQueryMessage, SimpleQueryRow, Socket, Statement,
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::address::{Login, Server};
use crate::StoreError;
use crate::error::Result;

/// A server that is silent for this long is taken for lost. A standby waits a little longer than this.
pub const SILENCE: Duration = Duration::from_secs(8);

pub type Values<'a> = [&'a (dyn ToSql + Sync)];

/// The socket's side of a connection. It runs only while a statement does, so dropping it hangs up at once.
type Wire = tokio_postgres::Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>;

/// After [`StoreError::Disconnected`] it is of no more use.
pub struct Connection {
    client: Client,
    wire: Wire,
    prepared: HashMap<&'static str, Statement>,
}

impl Connection {
    pub async fn open(login: &Login, server: &Server) -> Result<Self> {
        let (config, tls) = (login.config(server)?, login.tls.connector(server)?);
        let opened = timeout(login.connect_timeout, config.connect(tls)).await;
        let opened = opened.map_err(|_| disconnected("connecting timed out"))?;
        let (client, wire) = opened.map_err(|error| StoreError::Disconnected(cause_of(error)))?;
        Ok(Self { client, wire, prepared: HashMap::new() })
    }

    /// Returns only when the server is ready for more, and so after the statement's own commit.
    pub async fn query(&mut self, sql: &'static str, values: &Values<'_>) -> Result<Vec<Row>> {
        if !self.prepared.contains_key(sql) {
            self.prepared.insert(sql, run(&mut self.wire, self.client.prepare(sql)).await?);
        }
        run(&mut self.wire, self.client.query(&self.prepared[sql], values)).await
    }

    /// Runs statements as one transaction, and returns the last row that any of them gave. It prepares nothing,
    /// so it works through any pooler.
    pub async fn script(&mut self, sql: &str) -> Result<Option<SimpleQueryRow>> {
        let messages = run(&mut self.wire, self.client.simple_query(sql)).await?;
        Ok(messages.into_iter().rev().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some(row),
            _ => None,
        }))
    }

    /// The text of the one value that a script gives.
    pub async fn value(&mut self, sql: &str) -> Result<String> {
        Ok(self.script(sql).await?.and_then(|row| row.get(0).map(String::from)).unwrap_or_default())
    }

    pub async fn close(self) {
        drop(self.client);
        let _ = timeout(SILENCE, self.wire).await;
    }

    /// Ends the server's process too. A pooler would hand it out again, with the settings that it began with.
    pub async fn discard(mut self) {
        let _ = self.script("SET ROLE NONE; SELECT pg_terminate_backend(pg_backend_pid())").await;
    }
}

async fn run<T>(
    wire: &mut Wire,
    statement: impl Future<Output = std::result::Result<T, Error>>,
) -> Result<T> {
    let mut statement = pin!(statement);
    let answered = poll_fn(|context| {
        if let Poll::Ready(result) = statement.as_mut().poll(context) {
            return Poll::Ready(result.map_err(classify));
        }
        let ended = loop {
            match std::task::ready!(wire.poll_message(context)) {
                Some(Ok(AsyncMessage::Notice(notice))) if gave_up_on_replica(&notice) => {
                    return Poll::Ready(Err(disconnected(
                        "a commit's wait for the synchronous replica was cancelled",
                    )));
                }
                Some(Ok(AsyncMessage::Notice(notice))) => {
                    tracing::warn!(notice = notice.message(), "PostgreSQL warns")
                }
                Some(Ok(_)) => {}
                ended => break ended.and_then(|ended| ended.err()),
            }
        };
        // If the server sent an error before closing, the statement has received it.
        let last_words = match statement.as_mut().poll(context) {
            Poll::Ready(Err(error)) => Some(error),
            _ => ended,
        };
        Poll::Ready(Err(StoreError::Disconnected(
            last_words.map_or("the connection closed".into(), cause_of),
        )))
    });
    timeout(SILENCE, answered).await.unwrap_or_else(|_| Err(disconnected("a statement timed out")))
}

/// Whether this is the warning that the wait for a synchronous replica was cancelled. PostgreSQL then reports
/// success, though only the primary has the commit. The warning is recognised by the function that raises it,
/// since it has no code of its own and its text is translated.
///
/// The caller disconnects, and so treats the commit's result as unknown. The next takeover writes before it
/// answers anything, and the replica cannot confirm that write without having this one.
fn gave_up_on_replica(notice: &DbError) -> bool {
    notice.routine() == Some("SyncRepWaitForLSN") && notice.parsed_severity() == Some(Severity::Warning)
}

pub fn disconnected(why: &str) -> StoreError {
    StoreError::Disconnected(why.into())
}

/// The server's message alone: its detail may quote a whole row.
fn cause_of(error: Error) -> Box<dyn std::error::Error + Send + Sync> {
    match error.as_db_error() {
        Some(cause) => cause.message().into(),
        None => error.into(),
    }
}

fn classify(error: Error) -> StoreError {
    let Some(cause) = error.as_db_error().filter(|cause| cause.parsed_severity() == Some(Severity::Error))
    else {
        return StoreError::Disconnected(cause_of(error));
    };
    match cause.code().code() {
        "55P03" | "40P01" => StoreError::Locked,
        "42P01" | "42703" | "XX001" | "XX002" => StoreError::Damaged(cause.message().into()),
        "42P07" => {
            StoreError::Foreign(format!("{}; give the learner a database of its own", cause.message()))
        }
        // A prepared statement is missing or there already, so this is no longer the session that it was.
        "26000" | "42P05" => StoreError::Disconnected(cause_of(error)),
        _ => StoreError::Database(cause_of(error)),
    }
}
