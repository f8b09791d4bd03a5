//! A webhook receiver that pays each payment exactly once, on SQLite or PostgreSQL, with any number of replicas.
//!
//! ```sh
//! cargo run --example webhook --features serde -- 'sqlite:payments.db?mode=rwc' 127.0.0.1:8070
//! body='{"id":"order-17","sent_at":'$(date +%s)000',"account":"shop","cents":2500}'
//! curl -d "$body" 127.0.0.1:8070/payments    # {"balance":2500,"duplicate":false}
//! curl -d "$body" 127.0.0.1:8070/payments    # {"balance":2500,"duplicate":true}
//! ```
//!
//! Read `locking.rs` first, and then `receiver.rs`. A real receiver must also check the sender's signature.

mod http;
mod locking;
mod receiver;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use pointsman_fence::{Floor, Now, Window};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode};
use sqlx::{PgPool, SqlitePool};
use tokio::net::TcpListener;

use crate::receiver::Receiver;

const MINUTE: Duration = Duration::from_secs(60);
const MOST_DELIVERIES: u64 = 10_000;

/// A macro, since a function would have to repeat the receiver's bounds on the database.
macro_rules! run {
    ($pool:expr, $locking:expr, $address:expr) => {{
        let floor = Floor { send_delay: MINUTE, retry_horizon: 30 * MINUTE, skew: MINUTE };
        let window = Window::new(60 * MINUTE, floor)?;
        let receiver = Arc::new(Receiver { pool: $pool, locking: $locking, window, limit: MOST_DELIVERIES });
        receiver.create_tables().await?;
        let listener =
            TcpListener::bind($address).await.with_context(|| format!("cannot listen on {}", $address))?;
        println!("listening on http://{}", listener.local_addr()?);

        let compactor = Arc::clone(&receiver);
        tokio::spawn(async move {
            loop {
                match compactor.compact(now()).await {
                    Ok(0) => {}
                    Ok(_) => continue,
                    Err(error) => eprintln!("a compaction failed: {error:#}"),
                }
                tokio::time::sleep(MINUTE).await;
            }
        });
        let deliver = move |payment| {
            let receiver = Arc::clone(&receiver);
            async move { receiver.deliver(&payment, now()).await }
        };
        http::serve(listener, deliver).await
    }};
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    match &Vec::from_iter(std::env::args().skip(1))[..] {
        [url, address] if url.starts_with("postgres") => {
            run!(PgPool::connect(url).await?, locking::POSTGRES, address)
        }
        [url, address] if url.starts_with("sqlite:") => {
            run!(open_sqlite(url.parse()?).await?, locking::SQLITE, address)
        }
        _ => bail!("usage: webhook <sqlite:FILE?mode=rwc | postgres://…> <ADDRESS:PORT>"),
    }
}

async fn open_sqlite(options: SqliteConnectOptions) -> Result<SqlitePool> {
    Ok(SqlitePool::connect_with(options.journal_mode(SqliteJournalMode::Wal)).await?)
}

#[expect(clippy::disallowed_methods, reason = "no wrong clock can make the receiver pay twice")]
fn now() -> Now {
    Now::at(SystemTime::now())
}
