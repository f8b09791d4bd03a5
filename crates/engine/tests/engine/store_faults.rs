//! A store that is locked, full, failing, slow or replaced.

use std::time::Duration;

use pointsman_protocol::Reason;
use pointsman_store::{Faults, StoreError};
use tokio::time::{Instant, sleep};

use crate::support::*;

fn locked() -> Faults {
    Faults { locked: true, ..Faults::default() }
}

#[tokio::test(start_paused = true)]
async fn events_wait_out_a_lock_in_their_order() {
    let learner = Learner::start().await;
    learner.database.set_faults(locked());
    let waiting = [learner.send_later("first").await, learner.send_later("second").await];
    sleep(TIMEOUT / 2).await;
    assert_unavailable(learner.check_ready().await, "locked");
    assert_eq!((learner.pulls().await, learner.failing()), (Ok(0), None));
    learner.database.set_faults(Faults::default());
    for (answer, sequence) in waiting.into_iter().zip(1..) {
        assert_eq!(answer.await.unwrap().unwrap().sequence, sequence);
    }
    learner.check_ready().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn under_a_lock_only_what_needs_a_write_waits_and_only_until_its_deadline() {
    let learner = Learner::start().await;
    learner.send("old").await.unwrap();
    learner.database.set_faults(locked());
    let (started, waiting) = (Instant::now(), learner.send_later("new").await);
    assert!(learner.send("old").await.unwrap().duplicate);
    let too_old = learner.submit(Ok(completion("too old", 5))).await;
    assert_eq!(too_old.unwrap_err().reason, Reason::OutsideHistoryWindow);
    assert!(learner.decision("old".into()).await.unwrap().is_some());
    assert!(started.elapsed() < TICK);
    assert_unavailable(waiting.await.unwrap(), "BANDIT_DB_TIMEOUT_SECS");
    assert!(started.elapsed().abs_diff(TIMEOUT) < TICK);
    assert_eq!(learner.database.events(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_read_that_fails_under_a_lock_drops_no_waiting_job() {
    let learner = Learner::start().await;
    learner.send("old").await.unwrap();
    learner.database.set_faults(locked());
    let first = learner.send_later("first").await;
    learner.database.set_faults(Faults { failing_fetches: 1, ..locked() });
    // The duplicate is the one whose history cannot be read.
    let behind = [learner.send_later("old").await, learner.send_later("last").await];
    sleep(TICK).await;
    assert!(learner.failing().is_some());
    learner.database.set_faults(Faults::default());
    for (answer, sequence) in [first].into_iter().chain(behind).zip([2, 1, 3]) {
        assert_eq!(answer.await.unwrap().unwrap().sequence, sequence);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failing_store_moves_nothing_and_recovers_unasked() {
    let failing = Faults { writes_fail: true, ..Faults::default() };
    for (faults, cause) in [(failing, "I/O error"), (Faults { full: true, ..Faults::default() }, "full")] {
        let learner = Learner::start().await;
        learner.send("old").await.unwrap();
        for faults in [faults, Faults { locked: true, ..faults }, faults] {
            learner.database.set_faults(faults);
            assert_unavailable(learner.send("new").await, if faults.locked { "locked" } else { cause });
            sleep(TICK).await;
            assert_unavailable(learner.check_ready().await, cause);
            assert_eq!(learner.pulls().await, Ok(1));
        }
        learner.database.set_faults(Faults::default());
        sleep(TICK).await;
        learner.check_ready().await.unwrap();
        assert!(!learner.send("new").await.unwrap().duplicate);
    }
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_was_reported_as_failed_counts_once() {
    let learner = Learner::start().await;
    learner.database.set_faults(Faults { commits_go_unreported: true, ..Faults::default() });
    assert_unavailable(learner.send("doubtful").await, "sync failed");
    learner.database.set_faults(Faults::default());
    assert_unavailable(learner.send("doubtful").await, "has changed");
    sleep(TICK).await;
    assert!(learner.send("doubtful").await.unwrap().duplicate);
    assert_eq!(learner.pulls().await, Ok(1));
}

#[tokio::test(start_paused = true)]
async fn deadlines_hold_while_a_commit_hangs() {
    let learner = Learner::start().await;
    learner.database.set_faults(Faults { delay: Duration::from_secs(30), ..Faults::default() });
    let in_flight = learner.send_later("in flight").await;
    assert_unavailable(learner.send("behind").await, "BANDIT_DB_TIMEOUT_SECS");
    assert!(learner.pulls().await == Ok(0) && !in_flight.is_finished());
    assert_eq!(in_flight.await.unwrap().unwrap().sequence, 1);
}

#[tokio::test(start_paused = true)]
async fn a_replaced_file_stops_the_writer() {
    let mut learner = Learner::start().await;
    learner.database.set_faults(Faults { swapped: true, ..Faults::default() });
    assert!(matches!((&mut learner.writer).await.unwrap(), Err(StoreError::Swapped)));
    assert_unavailable(learner.send("late").await, "stopped");
    assert_unavailable(learner.pulls().await, "stopped");
}

#[tokio::test(start_paused = true)]
async fn a_stop_answers_what_was_taken_in_and_takes_no_more() {
    let learner = Learner::start().await;
    learner.database.set_faults(locked());
    let waiting = learner.send_later("early").await;
    learner.stop();
    assert_unavailable(learner.send("late").await, "stopping");
    learner.database.set_faults(Faults::default());
    waiting.await.unwrap().unwrap();
    learner.writer.await.unwrap().unwrap();
    assert_eq!(learner.database.events(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_start_on_a_store_that_cannot_be_written_serves_reads_and_acknowledges_nothing() {
    let first = Learner::start().await;
    first.send("old").await.unwrap();
    first.stop();
    first.writer.await.unwrap().unwrap();
    first.database.set_faults(Faults { writes_fail: true, ..Faults::default() });
    let learner = Learner::start_on(&first.database, settings()).await;
    assert_eq!(learner.pulls().await, Ok(1));
    assert_unavailable(learner.check_ready().await, "I/O error");
    // What it loaded may never have been synced.
    assert_unavailable(learner.send("old").await, "I/O error");
    learner.database.set_faults(Faults::default());
    sleep(TICK).await;
    learner.check_ready().await.unwrap();
    assert!(learner.send("old").await.unwrap().duplicate);
}
