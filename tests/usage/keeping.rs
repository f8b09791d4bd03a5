//! Usage through kills, compaction, backups, copies, damage and upgrades.

use std::fs;

use super::*;

#[test]
fn kills_and_stops_change_nothing() {
    let (sandbox, events) = (Sandbox::new(), traffic(2, 6_000));
    for (round, end) in [700, 1_500, 1_501, 3_000, 4_500, 6_000].into_iter().enumerate() {
        let learner = sandbox.serve();
        learner.batch(&events[..end]);
        let before = all_usage(&learner);
        if round % 3 == 1 {
            learner.stop()
        } else {
            drop(learner)
        }
        let learner = sandbox.serve();
        assert_eq!(all_usage(&learner), before);
        assert_adds_up(&learner, &events[..end]);
    }
    sandbox.serve().stop();
    let learner = sandbox.serve();
    let listings = || sandbox.sql().number("SELECT count(*) FROM usage_pages WHERE row_id < 0");
    eventually("each of the two steps is merged into one run", || listings() == 2);
    assert_adds_up(&learner, &events);
}

#[test]
fn it_outlives_compaction_of_events_that_were_not_yet_saved() {
    let (sandbox, events) = (Sandbox::new().window(7_200, 0), traffic(3, 2_000));
    sandbox.serve().batch(&events);
    let learner = sandbox.serve_with(&["--history-window-s", "1"]);
    eventually("all is compacted", || learner.history()["ts2_events"] == 0);
    drop(learner);
    assert_adds_up(&sandbox.serve(), &events);
}

#[test]
fn a_restore_gives_the_backups_usage_and_retries_bring_back_the_rest() {
    let (sandbox, events) = (Sandbox::sqlite(), traffic(4, 3_000));
    let learner = sandbox.serve();
    learner.batch(&events[..1_000]);
    learner.stop();
    let learner = sandbox.serve();
    learner.batch(&events[..2_000]);
    sandbox.succeeds(&["backup", "backup.db"]);
    learner.batch(&events);
    learner.stop();
    sandbox.succeeds(&["restore", "backup.db"]);
    let learner = sandbox.serve();
    assert_adds_up(&learner, &events[..2_000]);
    learner.batch(&events);
    assert_adds_up(&learner, &events);
}

#[test]
fn a_copy_there_and_back_holds_what_was_saved_and_what_was_not() {
    let ([first, last], between, events) =
        ([Sandbox::sqlite(), Sandbox::sqlite()], Sandbox::new(), traffic(5, 2_000));
    let learner = first.serve();
    learner.batch(&events[..1_000]);
    learner.stop();
    first.serve().batch(&events);
    first.succeeds(&["copy", &first.db, &between.db]);
    first.succeeds(&["copy", &between.db, &last.db]);
    for sandbox in [between, last] {
        assert_adds_up(&sandbox.serve(), &events);
    }
}

/// A stopped store with one saved run in each of two steps, and one event that is not saved.
fn two_steps() -> (Sandbox, [Vec<Value>; 2]) {
    let (sandbox, at_ms) = (Sandbox::new(), recent_step_ms());
    let (earlier, mut later) = (completions("earlier", 5, at_ms - STEP_MS), completions("later", 7, at_ms));
    let learner = sandbox.serve();
    learner.batch(&[earlier.clone(), later.clone()].concat());
    learner.stop();
    later.push(completion("unsaved", at_ms, "small", 1.0));
    sandbox.serve().batch(&later);
    (sandbox, [earlier, later])
}

#[test]
fn a_damaged_page_is_refused_and_named_and_a_repair_loses_only_that() {
    let (sandbox, [earlier, later]) = two_steps();
    sandbox.sql().execute(
        "UPDATE usage_pages SET bytes = (SELECT bytes FROM usage_pages WHERE row_id = 2) WHERE row_id = 1",
    );
    let learner = sandbox.serve();
    assert!(learner.get("/policy/usage").refused(409, "history_damaged").contains("usage row 1"));
    let since_later = format!("from_ms={}", later[0]["decision_at_ms"]);
    assert_eq!(usage(&learner, &since_later)["total"]["completions"], later.len());
    drop(learner);
    sandbox.fails(&["check"], "usage row 1");
    sandbox.succeeds(&["repair"]);
    let learner = sandbox.serve();
    learner.batch(&earlier);
    assert_adds_up(&learner, &later);
}

#[test]
fn a_listing_or_a_mark_that_is_damaged_or_lost_is_found_and_nothing_counts_twice() {
    let faults = [
        ("UPDATE usage_pages SET bytes = substr(bytes, 2) WHERE row_id = -1", "usage row -1", 8),
        ("DELETE FROM usage_pages WHERE row_id = -1", "usage_pages", 8),
        ("UPDATE schema_meta SET value = '0' WHERE key = 'usage_mark'", "usage_mark", 13),
        ("DELETE FROM schema_meta WHERE key LIKE 'usage_mark%'", "usage_mark", 12),
    ];
    for (fault, named, completions_left) in faults {
        let (sandbox, _) = two_steps();
        sandbox.sql().execute(fault);
        sandbox.fails(&["check"], named);
        sandbox.succeeds(&["repair"]);
        assert_eq!(all_usage(&sandbox.serve())["total"]["completions"], completions_left, "{fault}");
    }
}

#[test]
fn after_an_upgrade_a_revision_takes_back_only_what_was_added() {
    let sandbox = Sandbox::sqlite().window(315_360_000, 0);
    fs::copy(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/format-1.db"), &sandbox.db).unwrap();
    let at_ms =
        sandbox.sql().number("SELECT max(decision_at_ms) FROM reward_events WHERE id = 'rated'") as u64;
    let figures = |learner: &Client| {
        let total = &all_usage(learner)["total"];
        (
            total["completions"].as_u64().unwrap(),
            total["ratings"].as_u64().unwrap(),
            total["mean_rating"].as_f64(),
        )
    };
    assert_eq!(figures(&sandbox.serve()), (0, 0, None));
    sandbox.serve().batch(&[rating("rated", at_ms, 2, 0.5)]);
    let learner = sandbox.serve();
    assert_eq!(figures(&learner), (0, 1, Some(0.5)));
    learner.batch(&[rating("rated", at_ms, 3, 1.0), completion("waits", at_ms, "a", 1.0)]);
    assert_eq!(figures(&learner), (1, 2, Some(0.5)));
}
