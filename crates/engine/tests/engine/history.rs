//! The budget and compaction.

use std::time::Duration;

use pointsman_engine::{Clock, Settings};
use pointsman_protocol::Reason;
use pointsman_store::{Faults, MemoryDatabase};
use tokio::time::sleep;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_full_budget_refuses_new_events_until_the_window_moves_on() {
    let settings = Settings { ts2_limit: 2, maintenance_interval: Duration::from_secs(3600), ..settings() };
    let learner = Learner::start_on(&MemoryDatabase::new(None), settings).await;
    learner.send("first").await.unwrap();
    learner.send("second").await.unwrap();
    let send_new = || learner.submit(Ok(completion("new", learner.clock.wall_ms())));
    sleep(RETENTION).await;
    assert_eq!(send_new().await.unwrap_err().reason, Reason::HistoryFullWithinWindow);
    assert!(learner.send("first").await.unwrap().duplicate);
    sleep(Duration::from_millis(1)).await;
    assert_eq!(send_new().await.unwrap().sequence, 3);
    let history = learner.history();
    assert_eq!((history.ts2_events, history.maintenance.inline_compacted_events), (1, 2));
}

#[tokio::test(start_paused = true)]
async fn the_history_tells_when_it_last_refused_and_what_has_expired_since() {
    let settings = Settings { ts2_limit: 1, maintenance_interval: Duration::from_secs(3600), ..settings() };
    let learner = Learner::start_on(&MemoryDatabase::new(None), settings).await;
    learner.send("first").await.unwrap();
    learner.send("second").await.unwrap_err();
    let refused = [(Reason::HistoryFullWithinWindow, learner.clock.wall_ms())].into();
    assert_eq!(learner.history().ts2_expired_events, 0);
    sleep(RETENTION + 2 * TICK).await;
    let history = learner.history();
    assert_eq!((history.ts2_events, history.ts2_expired_events, history.last_refused_ms), (1, 1, refused));
}

#[tokio::test(start_paused = true)]
async fn a_failed_pass_changes_nothing_and_the_next_run_succeeds() {
    let (locked, failing) =
        (Faults { locked: true, ..Faults::default() }, Faults { writes_fail: true, ..Faults::default() });
    for (faults, cause) in [(locked, "locked"), (failing, "I/O error")] {
        let learner = Learner::start().await;
        learner.send("old").await.unwrap();
        learner.database.set_faults(faults);
        sleep(RETENTION + Duration::from_secs(16)).await;
        let history = learner.history();
        assert!(history.maintenance.last_error.unwrap().contains(cause));
        assert_eq!((history.watermark_ms, learner.database.events()), (0, 1));

        learner.database.set_faults(Faults::default());
        sleep(settings().maintenance_interval).await;
        let history = learner.history();
        assert_eq!((history.maintenance.last_error, history.watermark_ms), (None, START_MS + 1));
        assert_eq!((learner.database.events(), learner.pulls().await), (0, Ok(1)));
    }
}
