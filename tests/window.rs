//! The window, compaction and the budget.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::support::*;

fn maintenance(learner: &Client, field: &str) -> u64 {
    learner.history()["maintenance"][field].as_u64().unwrap()
}

#[test]
fn a_hundred_thousand_events_count_once_across_a_kill_and_are_then_compacted() {
    let sandbox = Sandbox::new();
    let (learner, now) = (sandbox.serve(), now_ms());
    let events = mixed(1, 100_000, now);
    let acks = learner.batch(&events);
    assert!((1..).zip(&acks).all(|(sequence, ack)| ack["sequence"] == sequence && ack["duplicate"] == false));
    let keys = learner.keys();
    learner.kill();

    let learner = sandbox.serve();
    assert!(learner.batch(&events).into_iter().eq(acks.iter().map(repeated)));
    assert_eq!((learner.pulls(), &learner.keys()), (observations(&events), &keys));
    learner.stop();

    let sandbox = sandbox.window(2, 1);
    let learner = sandbox.serve();
    eventually("all are compacted", || learner.history()["ts2_events"] == 0);
    let mut ts1_events = 0;
    for ((event, result), ack) in events.iter().zip(learner.batch(&events)).zip(&acks) {
        if event["semantics"] == "ts1" {
            assert_eq!(result, repeated(ack));
            ts1_events += 1;
        } else {
            assert_eq!(result["status"], 410);
        }
    }
    assert_eq!(learner.keys(), keys);
    assert_eq!(
        (sandbox.rows(), maintenance(&learner, "compacted_events")),
        (ts1_events, 100_000 - ts1_events as u64)
    );
    assert!(maintenance(&learner, "passes") > 1);
    let newest = events.iter().filter_map(|event| event["decision_at_ms"].as_u64()).max().unwrap();
    assert_eq!(learner.history()["watermark_ms"], newest + 1);
    eventually("the compaction is logged", || learner.logged(&["INFO", "compacted the history"]) > 0);
}

#[test]
fn the_window_decides_before_any_run_and_a_full_budget_compacts_inline() {
    let sandbox = Sandbox::new()
        .window(3600, 0)
        .set("BANDIT_HISTORY_MAINTENANCE_INTERVAL_S", 3600)
        .set("BANDIT_HISTORY_MAX_EVENTS", 10);
    let learner = sandbox.serve();
    let (now, expiring) = (now_ms(), now_ms() - 3_600_000 + 5_000);
    let old = [
        completions("old", 3, expiring),
        vec![rating("orphan", expiring, 1, 1.0), rating("orphan", expiring, 2, 0.0)],
    ]
    .concat();
    learner.batch(&old);
    learner.batch(&[rating("early", expiring, 1, 1.0), completion("early", expiring, "small", 1.0)]);
    learner.batch(&completions("new", 2, now));
    assert_eq!(learner.logged(&["WARN", "80%"]), 1);
    eventually("they leave the window", || learner.send(&old[0]).status == 410);

    learner.get("/policy/decisions/old-0").refused(404, "not_found");
    assert_eq!(learner.send(&completion("old-0", now, "large", 1.0)).ok(), ack("applied", 10));
    assert_eq!(learner.send(&completion("new-0", now, "small", 0.5)).ok()["duplicate"], true);
    assert_eq!((sandbox.rows(), learner.history()["watermark_ms"].take()), (10, json!(0)));

    let results = learner.batch(&completions("more", 8, now));
    assert_eq!(
        (&results[6], &results[7]["reason"]),
        (&ack("applied", 17), &json!("history_full_within_window"))
    );
    let counts = ["inline_compacted_events", "compacted_events", "expired_pending_ratings", "runs"];
    assert_eq!(counts.map(|field| maintenance(&learner, field)), [7, 0, 1, 1]);
    assert_eq!((sandbox.rows(), learner.history()["watermark_ms"].take()), (10, json!(expiring + 1)));
    assert_eq!(learner.logged(&["INFO", "compacted inline"]), 1);
    assert_eq!(learner.logged(&["WARN", "80%"]), 2);
}

#[test]
fn lowering_the_budget_evicts_nothing_and_widening_the_window_readmits_nothing() {
    let sandbox = Sandbox::new();
    let (learner, now) = (sandbox.serve(), now_ms());
    let (old, recent) = (completions("old", 5, now - 3_600_000), completions("recent", 20, now));
    learner.batch(&[old.clone(), recent.clone()].concat());
    learner.stop();

    let sandbox = sandbox.window(1800, 0).set("BANDIT_HISTORY_MAX_EVENTS", 10);
    let learner = sandbox.serve();
    eventually("the old ones are compacted", || sandbox.rows() == 20);
    learner.send(&completion("new", now, "small", 1.0)).refused(507, "history_full_within_window");
    assert_eq!(learner.history()["utilization"], 2.0);
    assert_eq!(learner.logged(&["WARN", "limit=10"]), 1);
    learner.stop();

    let sandbox = sandbox.window(86_400, 0).set("BANDIT_HISTORY_MAX_EVENTS", 100);
    let learner = sandbox.serve();
    assert!(learner.batch(&recent).iter().all(|result| result["duplicate"] == true));
    learner.send(&old[0]).refused(410, "outside_history_window");
    learner.send(&completion("older", now - 3_600_001, "small", 1.0)).refused(410, "outside_history_window");
    learner.send(&completion("newer", now - 3_599_999, "small", 1.0)).ok();
    assert_eq!(learner.pulls(), 26);
}

#[test]
fn a_locked_store_answers_503_in_time_keeps_serving_reads_and_recovers() {
    let sandbox = Sandbox::new().window(3600, 0).set("BANDIT_DB_TIMEOUT_SECS", 1);
    let (learner, now) = (sandbox.serve(), now_ms());
    learner.send(&completion("kept", now, "small", 1.0)).ok();
    learner.send(&completion("expiring", now - 3_600_000 + 5_000, "small", 1.0)).ok();
    let keys = learner.keys();

    let lock = sandbox.sql().lock();
    let waiting = completions("waiting", 40, now);
    // Were they to wait one after another, the last would take 40 s.
    let started = std::time::Instant::now();
    std::thread::scope(|scope| {
        for event in &waiting {
            scope.spawn(|| learner.send(event).refused(503, "store_unavailable"));
            sleep(Duration::from_millis(10));
        }
    });
    assert!(started.elapsed() < Duration::from_secs(10));
    learner.post("/policy/rewards/batch", &json!({"events": waiting})).refused(503, "store_unavailable");
    learner.get("/readyz").refused(503, "store_unavailable");
    learner.get("/healthz").ok();
    assert_eq!(learner.send(&completion("kept", now, "small", 1.0)).ok(), repeated(&ack("applied", 1)));
    learner.send(&completion("ancient", 1, "small", 1.0)).refused(410, "outside_history_window");
    learner.get("/policy/decisions/kept").ok();
    eventually("a pass fails", || learner.history()["maintenance"]["last_error"].is_string());
    assert!(learner.logged(&["ERROR", "pass failed", "locked"]) > 0);
    assert_eq!((learner.keys(), learner.history()["watermark_ms"].take()), (keys, json!(0)));

    drop(lock);
    learner.get("/readyz").ok();
    assert_eq!(learner.send(&waiting[0]).ok(), ack("applied", 3));
    eventually("a run succeeds", || learner.history()["maintenance"]["last_error"].is_null());
    assert_eq!(maintenance(&learner, "compacted_events"), 1);
}

#[test]
fn an_event_outwaits_a_short_lock() {
    let sandbox = Sandbox::new().set("BANDIT_DB_TIMEOUT_SECS", 60);
    let learner = sandbox.serve();
    let lock = sandbox.sql().lock();
    std::thread::scope(|scope| {
        let sent = scope.spawn(|| learner.send(&completion("d", now_ms(), "small", 1.0)).ok());
        sleep(Duration::from_millis(500));
        assert!(!sent.is_finished());
        drop(lock);
        assert_eq!(sent.join().unwrap(), ack("applied", 1));
    });
}

#[test]
fn a_burst_whose_deletion_was_cut_short_readmits_nothing_and_is_finished_later() {
    const EVENTS: usize = 30_000;
    let (sandbox, at_ms) = (Sandbox::sqlite(), now_ms() - 3_600_000);
    let mut events = vec![rating("d-29000", at_ms, 1, 1.0), rating("never completed", at_ms, 1, 1.0)];
    events.extend(completions("d", EVENTS - 2, at_ms));
    let learner = sandbox.serve();
    events.chunks(5_000).for_each(|part| _ = learner.batch(part));
    learner.stop();
    sandbox.sql().execute(
        "CREATE TRIGGER obstacle BEFORE DELETE ON reward_events WHEN old.id = 'd-25000' BEGIN SELECT RAISE(ABORT, 'no'); END",
    );
    let narrow = ["--history-window-s", "3000", "--history-maintenance-interval-s", "1"];
    let learner = sandbox.serve_with(&narrow);
    eventually("the second pass fails", || learner.history()["maintenance"]["last_error"].is_string());
    assert!((1..EVENTS as i64).contains(&sandbox.rows()));
    assert_eq!((sandbox.rows_below_watermark(), &learner.history()["watermark_ms"]), (0, &0.into()));
    sandbox.succeeds(&["backup", "backup.db"]);
    sandbox.sql().execute("DROP TRIGGER obstacle");
    eventually("it is finished", || learner.history()["watermark_ms"] == at_ms + 1);
    assert_eq!(
        (sandbox.rows(), &learner.history()["maintenance"]["expired_pending_ratings"]),
        (0, &1.into())
    );

    // The window is wide again, and the obstacle is still there.
    let learner = sandbox.serve_with(&["--db", "backup.db"]);
    for event in [&events[2], &events[EVENTS - 1]] {
        eventually("it is judged", || learner.send(event).status != 503);
        learner.send(event).refused(410, "outside_history_window");
    }
    learner.kill();
    sandbox.succeeds(&["copy", "backup.db", "copy.db"]);
    let learner = sandbox.serve_with(&["--db", "copy.db"]);
    eventually("it is finished", || learner.history()["watermark_ms"] == at_ms + 1);
    assert_eq!((&learner.history()["ts2_events"], learner.pulls()), (&0.into(), EVENTS as u64 - 2));
}
