//! The window, the watermark and the budget.

use std::time::Duration;

use super::*;
use crate::rig::{SKEW_MS, WINDOW_MS};

const RETENTION_MS: u64 = WINDOW_MS + SKEW_MS;

fn dated(id: &str, at_ms: u64) -> Value {
    completion(id, "small").with("decision_at_ms", at_ms)
}

fn too_old(event: Value) -> Step {
    Refused(event, OutsideHistoryWindow, "drop")
}

#[test]
fn the_edges_are_exact_and_hold_for_retries_too() {
    check([
        Refused(dated("d", NOW_MS + SKEW_MS + 1), DecisionTimeInFuture, "clocks"),
        New(dated("latest", NOW_MS + SKEW_MS), Applied),
        too_old(dated("d", NOW_MS - RETENTION_MS - 1)),
        New(dated("oldest", NOW_MS - RETENTION_MS), Applied),
        Retry(dated("oldest", NOW_MS - RETENTION_MS), 2),
        Wait(1),
        too_old(dated("oldest", NOW_MS - RETENTION_MS)),
        New(dated("d", NOW_MS + SKEW_MS + 1), Applied),
    ]);
}

#[test]
fn a_decision_that_has_left_the_window_is_ignored_and_a_ts1_event_never_is() {
    let later = |event: Value| event.with("decision_at_ms", NOW_MS + RETENTION_MS).with("key", "other");
    check([
        New(completion("d", "small"), Applied),
        New(rating("d", 9, 1.0), Applied),
        New(ts1("d"), Applied),
        Wait(RETENTION_MS as i64),
        Shows("decision/d/key", json!("chat")),
        Refused(later(completion("d", "large")), Conflict, "`decision_at_ms`"),
        Wait(1),
        Shows("decision/d", Value::Null),
        too_old(rating("d", 10, 0.0)),
        New(later(rating("d", 1, 0.0)), Pending),
        New(later(completion("d", "large")), Applied),
        Retry(ts1("d"), 3),
    ]);
}

#[test]
fn a_wider_window_shows_both_uses_of_an_id_and_each_keeps_its_own_events() {
    let later_ms = NOW_MS + RETENTION_MS + 1;
    check([
        New(dated("d", NOW_MS), Applied),
        Wait(RETENTION_MS as i64 + 1),
        New(dated("d", later_ms), Applied),
        Refused(dated("d", later_ms + 1), Conflict, "`decision_at_ms`"),
        SetWindow(Duration::from_millis(2 * WINDOW_MS)),
        Retry(dated("d", NOW_MS), 1),
        Retry(dated("d", later_ms), 2),
        New(rating("d", 1, 1.0), Applied),
        Refused(dated("d", NOW_MS + 1), Conflict, "`decision_at_ms`"),
        Shows("decision/d/decision_at_ms", json!(later_ms)),
    ]);
}

#[test]
fn neither_a_wider_window_nor_a_clock_set_back_readmits_what_was_compacted() {
    for undo in [SetWindow(Duration::from_millis(10 * WINDOW_MS)), Wait(-(WINDOW_MS as i64))] {
        check([
            New(dated("d", NOW_MS), Applied),
            Wait(RETENTION_MS as i64 + 1_000),
            Compact,
            undo,
            too_old(dated("d", NOW_MS)),
            too_old(dated("older", NOW_MS - 1)),
            New(dated("newer", NOW_MS + 1), Applied),
        ]);
    }
}

#[test]
fn a_full_budget_evicts_nothing_and_has_room_once_the_window_has_moved_on() {
    let full = |id| Refused(dated(id, NOW_MS), HistoryFullWithinWindow, "budget");
    check([
        New(dated("a", NOW_MS - RETENTION_MS), Applied),
        New(dated("b", NOW_MS - RETENTION_MS), Applied),
        New(dated("c", NOW_MS), Applied),
        SetBudget(2),
        Compact,
        full("d"),
        Retry(dated("a", NOW_MS - RETENTION_MS), 1),
        Wait(1),
        Compact,
        New(dated("d", NOW_MS), Applied),
        full("e"),
    ]);
}

#[test]
fn a_false_future_neither_shuts_out_the_present_nor_holds_its_budget() {
    const YEAR_MS: u64 = 365 * 86_400_000;
    let future_ms = NOW_MS + YEAR_MS;
    check([
        SetBudget(1),
        Wait(YEAR_MS as i64),
        New(dated("compacted", future_ms), Applied),
        Wait(2 * WINDOW_MS as i64),
        Compact,
        New(dated("left over", future_ms + 2 * WINDOW_MS), Applied),
        Wait(-(YEAR_MS as i64)),
        New(dated("present", NOW_MS + 2 * WINDOW_MS), Applied),
        Wait(YEAR_MS as i64),
    ]);
}
