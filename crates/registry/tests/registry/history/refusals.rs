//! The order of refusals, and the limits.

use super::*;

/// Every limit is reached. The completion `d` is event 1, and has 64 revisions.
fn all_full() -> Vec<Step> {
    vec![
        SetLimits(Limits { ts1_events: 1, arms: 2 }),
        SetBudget(65),
        New(completion("d", "small"), Applied),
        New(ts1("e"), Applied),
        Given((1..=64).map(|revision| rating("d", revision, 1.0)).collect()),
    ]
}

/// Each event breaks later rules too.
#[test]
fn the_first_check_that_fails_answers() {
    let (known, new) = (|| completion("d", "third"), || completion("new", "third"));
    let dated = |at_ms: u64| known().with("key", "old-chat").with("decision_at_ms", at_ms);
    check(all_full().into_iter().chain([
        Refused(dated(NOW_MS + 400_000), DecisionTimeInFuture, "clocks"),
        Refused(dated(NOW_MS * 1_000), DecisionTimeInFuture, "like microseconds"),
        Refused(dated(NOW_MS - 8_000_000), OutsideHistoryWindow, "drop"),
        Refused(dated(NOW_MS / 1_000), OutsideHistoryWindow, "like seconds"),
        Retry(completion("d", "small"), 1),
        Retry(ts1("e"), 2),
        Refused(dated(NOW_MS + 1), Conflict, "`decision_at_ms`"),
        Refused(failure("d", "third", 1).with("key", "old-chat"), Conflict, "`key`"),
        Refused(rating("d", 65, 1.0).with("composition", "v2"), Conflict, "`composition`"),
        Refused(known(), Conflict, "other values"),
        Refused(ts1("e").with("arm", "third"), Conflict, "other values"),
        Refused(new().with("key", "old-chat").with("composition", "v2"), SemanticsMismatch, "ts1"),
        Refused(ts1("new").with("key", "chat").with("arm", "third"), SemanticsMismatch, "ts2"),
        Refused(rating("new", 1, 1.0).with("key", "old-chat"), SemanticsMismatch, "ts1"),
        Refused(new().with("composition", "v2"), CompositionMismatch, "default"),
        Refused(rating("d", 65, 1.0), TooManyRevisions, "64"),
        Refused(new(), ArmsFull, "BANDIT_MAX_ARMS"),
        Refused(ts1("new").with("arm", "third"), ArmsFull, "BANDIT_MAX_ARMS"),
        Refused(completion("new", "small"), HistoryFullWithinWindow, "BANDIT_HISTORY_MAX_EVENTS"),
        Refused(rating("new", 1, 1.0), HistoryFullWithinWindow, "BANDIT_HISTORY_MAX_EVENTS"),
        Refused(ts1("new"), HistoryFullTs1, "BANDIT_REWARD_EVENT_LIMIT"),
    ]));
}

#[test]
fn refusals_and_duplicates_use_no_budget_and_a_refused_event_may_come_again() {
    check([
        SetBudget(2),
        New(completion("a", "small"), Applied),
        Retry(completion("a", "small"), 1),
        Refused(completion("a", "large"), Conflict, "other values"),
        Refused(completion("b", "small").with("composition", "v2"), CompositionMismatch, "default"),
        New(completion("b", "small"), Applied),
        Refused(completion("c", "small"), HistoryFullWithinWindow, "budget"),
    ]);
}

#[test]
fn the_ts1_cap_and_the_budget_leave_each_other_alone() {
    check([
        SetLimits(Limits { ts1_events: 1, arms: 10 }),
        SetBudget(1),
        New(ts1("a"), Applied),
        Refused(ts1("b"), HistoryFullTs1, "cap of 1"),
        New(completion("a", "small"), Applied),
        Refused(completion("b", "small"), HistoryFullWithinWindow, "budget"),
        SetLimits(Limits { ts1_events: 2, arms: 10 }),
        New(ts1("b"), Applied),
    ]);
}

#[test]
fn a_key_holds_256_arms() {
    check([
        Given((1..256).map(|arm| completion(&format!("d-{arm}"), &arm.to_string())).collect()),
        New(completion("last", "256"), Applied),
        Refused(completion("surplus", "257"), ArmsFull, "256 arms"),
        New(completion("again", "1"), Applied),
        New(completion("surplus", "257").with("key", "other"), Applied),
    ]);
}

#[test]
fn a_decision_holds_64_revisions_beside_its_other_events() {
    check([
        New(failure("d", "large", 1), Applied),
        Given((2..=64).map(|revision| rating("d", revision, 1.0)).collect()),
        New(rating("d", 1, 1.0), Superseded),
        Refused(rating("d", 65, 1.0), TooManyRevisions, "64"),
        New(completion("d", "small"), Applied),
    ]);
}
