//! The receiver on real databases. Those on PostgreSQL are ignored unless asked for, and need a server's URL in
//! `FENCE_TEST_POSTGRES`.

#[macro_use]
mod both;
mod over_http;

use std::str::FromStr;
use std::time::Duration;

use pointsman_fence::{Floor, Now, Timestamp, Window};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, Executor, Postgres, Sqlite};
use tempfile::TempDir;

use crate::locking::{self, Locking};
use crate::receiver::{Payment, Receipt, Receiver};

const START: Timestamp = Timestamp::from_unix_ms(1_800_000_000_000);
const SECOND: Duration = Duration::from_secs(1);
/// How long a rival gets to overtake a delivery whose locks should hold it back.
const A_WHILE: Duration = Duration::from_millis(500);
/// The same where it is expected to overtake. Only a failing test waits this long.
const UNTIL_DONE: Duration = Duration::from_secs(120);

fn window() -> Window {
    Window::new(60 * SECOND, Floor { skew: SECOND, ..Floor::default() }).unwrap()
}

fn payment(id: &str, sent_at: Timestamp) -> Payment {
    Payment { id: id.into(), sent_at, account: "shop".into(), cents: 1 }
}

fn paid(balance: i64) -> Receipt {
    Receipt { balance, duplicate: false }
}

fn repeated(balance: i64) -> Receipt {
    Receipt { balance, duplicate: true }
}

/// The last moment at which a payment dated `START` is inside the window, and the one after.
fn edge() -> [Now; 2] {
    [Duration::ZERO, Duration::from_millis(1)].map(|past| Now::at(START + window().retention() + past))
}

/// Runs `rival` while `held` waits, for `patience` at most, and then runs both to their end.
async fn overtake<Held: Future, Rival: Future>(
    held: Held,
    rival: Rival,
    patience: Duration,
) -> (Held::Output, Rival::Output) {
    let mut rival = std::pin::pin!(rival);
    match tokio::time::timeout(patience, &mut rival).await {
        Ok(rival) => (held.await, rival),
        Err(_) => tokio::join!(held, rival),
    }
}

mod sqlite {
    use super::*;

    type Db = Sqlite;

    /// A receiver on a new file, which lasts as long as the folder.
    pub async fn open(_test: &str) -> (Receiver<Db>, TempDir) {
        let folder = TempDir::new().unwrap();
        let options = SqliteConnectOptions::new().filename(folder.path().join("payments.db"));
        let pool =
            crate::open_sqlite(options.create_if_missing(true).busy_timeout(UNTIL_DONE)).await.unwrap();
        let receiver = Receiver { pool, locking: locking::SQLITE, window: window(), limit: 10_000 };
        receiver.create_tables().await.unwrap();
        (receiver, folder)
    }

    tests_for_both_databases!();

    #[tokio::test]
    async fn without_immediate_a_delivery_that_overlaps_a_compaction_fails() {
        let (mut receiver, _folder) = open("deferred").await;
        receiver.locking = Locking { begin: "BEGIN", ..receiver.locking };
        let [now, later] = edge();
        receiver.deliver(&payment("old", START), now).await.unwrap().unwrap();
        let locked = receiver.lock_for_delivery("new").await.unwrap();
        assert_eq!(receiver.compact(later).await.unwrap(), 1);
        let error = receiver.judge_and_pay(locked, &payment("new", now.early()), now).await.unwrap_err();
        assert!(error.to_string().contains("database is locked"), "{error}");
    }
}

mod postgres {
    use super::*;

    type Db = Postgres;

    /// A receiver on a new schema. The session's default isolation is one that the receiver must override.
    async fn open(test: &str) -> (Receiver<Db>, ()) {
        let url = std::env::var("FENCE_TEST_POSTGRES").expect("FENCE_TEST_POSTGRES names a server for tests");
        let schema = format!("fence_{test}");
        let settings = [("search_path", &*schema), ("default_transaction_isolation", "serializable")];
        let options = PgConnectOptions::from_str(&url).unwrap().options(settings);
        let pool = PgPoolOptions::new().acquire_timeout(UNTIL_DONE).connect_with(options).await.unwrap();
        let renew = format!("DROP SCHEMA IF EXISTS {schema} CASCADE; CREATE SCHEMA {schema}");
        pool.execute(AssertSqlSafe(renew)).await.unwrap();
        let receiver = Receiver { pool, locking: locking::POSTGRES, window: window(), limit: 10_000 };
        receiver.create_tables().await.unwrap();
        (receiver, ())
    }

    tests_for_both_databases!(#[ignore = "needs PostgreSQL"]);

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn without_either_table_lock_a_retry_that_races_compaction_pays_twice() {
        let (no_shared, no_exclusive) = (
            Locking { lock_against_compaction: None, ..locking::POSTGRES },
            Locking { lock_against_all: None, ..locking::POSTGRES },
        );
        for locking in [no_shared, no_exclusive] {
            let receiver = Receiver { locking, ..open("no_table_lock").await.0 };
            let locked = pay_and_begin_a_retry(&receiver).await;
            assert_eq!(race_with_compaction(&receiver, locked, UNTIL_DONE).await, paid(2));
        }
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn only_the_lock_on_the_id_keeps_two_deliveries_of_it_apart() {
        let (mut receiver, ()) = open("id_lock").await;
        for (lock_id, overlaps) in [(locking::POSTGRES.lock_id, false), (None, true)] {
            receiver.locking.lock_id = lock_id;
            let first = receiver.lock_for_delivery("order").await.unwrap();
            receiver.lock_for_delivery("another order").await.unwrap();
            let patience = if overlaps { UNTIL_DONE } else { A_WHILE };
            let second = receiver.lock_for_delivery("order");
            let mut second = std::pin::pin!(second);
            assert_eq!(tokio::time::timeout(patience, &mut second).await.is_ok(), overlaps);
            drop(first);
            if !overlaps {
                second.await.unwrap();
            }
        }
    }
}
