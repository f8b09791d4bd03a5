//! A database that several learners share.

use std::time::Duration;

use pointsman_store::{Faults, MemoryDatabase};
use tokio::time::sleep;

use crate::support::*;

const LEASE: Duration = Duration::from_secs(2);

async fn start_shared() -> Learner {
    Learner::start_on(&MemoryDatabase::new(Some(LEASE)), settings()).await
}

#[tokio::test(start_paused = true)]
async fn a_standby_serves_nothing_until_it_takes_over() {
    let first = start_shared().await;
    first.send("old").await.unwrap();
    first.database.set_faults(Faults { has_other_writer: true, ..Faults::default() });
    let second = Learner::start_on(&first.database, settings()).await;
    sleep(TICK).await;
    assert_unavailable(second.send("new").await, "standby");
    assert_unavailable(second.pulls().await, "standby");
    assert_unavailable(second.check_ready().await, "standby");

    first.stop();
    first.writer.await.unwrap().unwrap();
    second.database.set_faults(Faults::default());
    sleep(TICK).await;
    assert!(second.send("old").await.unwrap().duplicate);
    assert_eq!(second.send("new").await.unwrap().sequence, 2);
}

#[tokio::test(start_paused = true)]
async fn a_replaced_writer_judges_nothing_not_even_a_duplicate() {
    let first = start_shared().await;
    first.send("old").await.unwrap();
    let second = Learner::start_on(&first.database, settings()).await;
    first.database.set_faults(Faults { has_other_writer: true, ..Faults::default() });
    second.send("new").await.unwrap();
    assert_unavailable(first.send("old").await, "has changed");
    sleep(TICK).await;
    assert_unavailable(first.pulls().await, "standby");

    second.stop();
    second.writer.await.unwrap().unwrap();
    first.database.set_faults(Faults::default());
    sleep(TICK).await;
    assert_eq!(first.pulls().await, Ok(2));
    assert!(first.send("new").await.unwrap().duplicate);
}

#[tokio::test(start_paused = true)]
async fn a_lost_connection_refuses_those_waiting_at_once_and_is_made_again() {
    let learner = start_shared().await;
    learner.database.set_faults(Faults { locked: true, ..Faults::default() });
    let waiting = learner.send_later("waiting").await;
    learner.database.set_faults(Faults { disconnected: true, ..Faults::default() });
    assert_unavailable(waiting.await.unwrap(), "cannot be reached");
    assert_unavailable(learner.pulls().await, "cannot be reached");
    learner.database.set_faults(Faults::default());
    sleep(TICK).await;
    assert_eq!(learner.send("waiting").await.unwrap().sequence, 1);
}

#[tokio::test(start_paused = true)]
async fn reads_end_with_the_lease_and_return_with_the_database() {
    let learner = start_shared().await;
    sleep(3 * LEASE).await;
    learner.database.set_faults(Faults { delay: 3 * LEASE, ..Faults::default() });
    sleep(LEASE - TICK).await;
    assert_eq!(learner.pulls().await, Ok(0));
    sleep(TICK).await;
    assert_unavailable(learner.pulls().await, "has not heard");
    learner.database.set_faults(Faults::default());
    sleep(3 * LEASE).await;
    assert_eq!(learner.pulls().await, Ok(0));
}

#[tokio::test(start_paused = true)]
async fn a_takeover_that_fails_after_loading_loads_again() {
    let learner = start_shared().await;
    learner.database.set_faults(Faults { commits_go_unreported: true, ..Faults::default() });
    learner.send("doubtful").await.unwrap_err();
    learner.database.set_faults(Faults { locked: true, ..Faults::default() });
    sleep(2 * TICK).await;
    assert_unavailable(learner.pulls().await, "locked");
    learner.database.set_faults(Faults::default());
    sleep(TICK).await;
    assert_eq!(learner.pulls().await, Ok(1));
}
