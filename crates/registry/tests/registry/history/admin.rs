//! Reset, warm start and delete.

use super::*;

#[test]
fn a_reset_leaves_the_history_and_makes_late_ratings_of_that_arm_stale() {
    check([
        New(completion("d", "small"), Applied),
        New(rating("d", 1, 1.0), Applied),
        New(completion("e", "small"), Applied),
        New(completion("f", "large"), Applied),
        Reset(json!({"key": "chat", "arm": "small"}), Ok(())),
        Retry(completion("d", "small"), 1),
        New(rating("d", 2, 0.0), Stale),
        New(rating("e", 1, 0.0), Stale),
        Same("parameters/arms/small/alpha", "parameters/prior/alpha"),
        Same("parameters/arms/small/beta", "parameters/prior/beta"),
        Shows("parameters/arms/small/evidence_mass", json!(0.0)),
        Shows("parameters/arms/small/rating_mass", json!(0.0)),
        Shows("parameters/arms/small/pulls", json!(2)),
        Shows("parameters/arms/small/epoch", json!(1)),
        New(rating("f", 1, 0.0), Applied),
        Reset(json!({"key": "chat"}), Ok(())),
        New(rating("f", 2, 1.0), Stale),
    ]);
}

#[test]
fn a_rating_is_stale_for_an_arm_that_was_deleted_and_came_back() {
    for deletion in [json!({"key": "chat", "arm": "small"}), json!({"key": "chat"})] {
        check([
            New(completion("d", "small"), Applied),
            Delete(deletion.clone(), Ok(())),
            Retry(completion("d", "small"), 1),
            Shows("parameters", Value::Null),
            Delete(deletion, Err(NotFound)),
            New(rating("d", 1, 0.0), Stale),
            New(completion("e", "small"), Applied),
            New(rating("d", 2, 0.0), Stale),
            Shows("parameters/arms/small/pulls", json!(1)),
        ]);
    }
}

#[test]
fn tags_come_from_the_first_observation_and_change_only_with_the_evidence() {
    let under = |id, composition: &str| completion(id, "small").with("composition", composition);
    check([
        SetLimits(Limits { ts1_events: 1, arms: 1 }),
        Reset(json!({"key": "chat"}), Err(NotFound)),
        Reset(json!({"key": "chat", "arm": "small"}), Ok(())),
        Reset(json!({"key": "chat", "arm": "large"}), Err(ArmsFull)),
        New(rating("unfinished", 1, 1.0).with("composition", "v0"), Pending),
        New(under("a", "v1"), Applied),
        Reset(json!({"key": "chat", "arm": "small", "composition": "v2"}), Err(Invalid)),
        Refused(under("b", "v2"), CompositionMismatch, "v1"),
        Reset(json!({"key": "chat", "composition": "v2"}), Ok(())),
        New(under("b", "v2"), Applied),
        Retry(under("a", "v1"), 2),
        Refused(under("c", "v1"), CompositionMismatch, "v2"),
        Delete(json!({"key": "chat"}), Ok(())),
        New(ts1("e").with("key", "chat").with("arm", "other"), Applied),
        Shows("parameters/semantics", json!("ts1")),
        Reset(json!({"key": "chat", "composition": "v2"}), Err(Invalid)),
    ]);
}
