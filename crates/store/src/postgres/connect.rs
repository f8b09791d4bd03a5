//! Finds the server to use, and makes sure that the connection to it is a session of its own.

use std::time::Duration;

use tokio::time::timeout;

use super::address::{Login, Server, Wanted};
use super::connection::{Connection, disconnected};
use crate::error::Result;
use crate::{StoreError, chain};

/// A session pooler with no connection to spare keeps a client waiting.
const SECOND_CONNECTION_PATIENCE: Duration = Duration::from_secs(2);

pub const READ_ONLY: &str = "it is read-only (default_transaction_read_only is on)";
pub const POOLED: &str = "the connection goes through a pooler in transaction or statement mode, which cannot hold \
    the writer's lock; connect directly, or through session pooling";

const BACKEND: &str = "SELECT pg_backend_pid()";

/// Connects to the first server that will do.
pub async fn connect(login: &Login, wanted: Wanted) -> Result<Connection> {
    let mut failures = Vec::new();
    for server in &login.servers {
        match connect_to(login, server, wanted.max(login.wanted)).await {
            Err(StoreError::Disconnected(cause)) => failures.push(format!("{server}: {}", chain(&*cause))),
            other => return other,
        }
    }
    Err(disconnected(&failures.join("; ")))
}

async fn connect_to(login: &Login, server: &Server, wanted: Wanted) -> Result<Connection> {
    let mut connection = Connection::open(login, server).await?;
    // First, since whatever is set on a shared session stays for its other clients.
    if is_shared(&mut connection, login, server).await? {
        return Err(StoreError::Unsuitable(POOLED.into()));
    }
    if wanted >= Wanted::Primary && connection.value("SELECT pg_is_in_recovery()").await? == "t" {
        connection.close().await;
        return Err(disconnected("the server is a read-only replica"));
    }
    if wanted >= Wanted::Writable && connection.value("SHOW transaction_read_only").await? == "on" {
        connection.discard().await;
        return Err(disconnected(READ_ONLY));
    }
    Ok(connection)
}

/// Detects a transaction pooler. One that rotates its server processes shows a different process id on a
/// second query. One that reuses the latest process gives ours to a second connection.
async fn is_shared(connection: &mut Connection, login: &Login, server: &Server) -> Result<bool> {
    let backend = connection.value(BACKEND).await?;
    if connection.value(BACKEND).await? != backend {
        return Ok(true);
    }
    let second = timeout(SECOND_CONNECTION_PATIENCE, async {
        let mut second = Connection::open(login, server).await.ok()?;
        let backend = second.value(BACKEND).await.ok();
        second.close().await;
        backend
    });
    // If the second connection fails, say at a limit on connections, accept the server. The writer keeps
    // checking its process id as it runs.
    Ok(second.await.ok().flatten().as_ref() == Some(&backend) || connection.value(BACKEND).await? != backend)
}
