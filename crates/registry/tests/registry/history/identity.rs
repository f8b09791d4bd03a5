//! What makes two events the same.

use super::*;

#[test]
fn each_kind_counts_once_and_a_retry_gets_its_first_answer() {
    check([
        New(failure("d", "large", 1), Applied),
        New(rating("d", 5, 1.0), Pending),
        New(rating("d", 4, 0.0), Superseded),
        New(completion("d", "small"), Applied),
        New(failure("d", "large", 2), Applied),
        New(rating("d", 6, 0.0), Applied),
        New(ts1("d"), Applied),
        Retry(rating("d", 5, 1.0), 2),
        Retry(failure("d", "large", 1), 1),
        Retry(ts1("d"), 7),
        Shows("parameters/arms/small/pulls", json!(1)),
        Shows("parameters/arms/large/pulls", json!(2)),
        Within("parameters/arms/small/rating_mass", 0.9..1.01),
    ]);
}

#[test]
fn a_retry_may_spell_its_values_differently() {
    check([
        New(completion("d", "small"), Applied),
        Retry(completion("d", "small").with("reward", 1.0), 1),
        Retry(completion("d", "small").with("composition", "default").with("semantics", "ts2"), 1),
        Retry(completion("d", "small").with("choice", "learned"), 1),
        New(rating("d", 1, 0), Applied),
        Retry(rating("d", 1, -0.0), 2),
    ]);
}

#[test]
fn every_value_is_part_of_the_payload() {
    let measured = || completion("d", "small").with("latency_ms", 420).with("cost_usd", 0.002);
    let conflict = |event| Refused(event, Conflict, "other values");
    check([
        New(measured(), Applied),
        conflict(measured().with("arm", "large")),
        conflict(measured().with("reward", 0.5)),
        conflict(measured().with("latency_ms", 421)),
        conflict(measured().with("cost_usd", 0)),
        conflict(measured().with("choice", "sole")),
        conflict(completion("d", "small")),
        New(failure("d", "large", 1), Applied),
        conflict(failure("d", "small", 1)),
        conflict(failure("d", "large", 1).with("choice", "control")),
        New(rating("d", 1, 0.0), Applied),
        conflict(rating("d", 1, 1.0)),
        conflict(rating("d", 1, Value::Null)),
        New(ts1("e"), Applied),
        conflict(ts1("e").with("reward", 0)),
        Refused(ts1("e").with("key", "other"), Conflict, "`key`"),
        Shows("decision/d/events/0/latency_ms", json!(420.0)),
        Shows("decision/d/events/0/cost_usd", json!(0.002)),
        Shows("decision/d/events/0/choice", json!("learned")),
    ]);
}

#[test]
fn all_events_of_a_decision_agree_on_its_time_key_and_composition() {
    let events = [completion("d", "small"), failure("d", "small", 1), rating("d", 1, 1.0)];
    let changes =
        [("decision_at_ms", json!(NOW_MS + 1)), ("key", json!("other")), ("composition", json!("v2"))];
    for (first, outcome) in events.iter().zip([Applied, Applied, Pending]) {
        let disagreeing = events.iter().flat_map(|next| {
            changes
                .iter()
                .map(|(field, value)| Refused(next.clone().with(field, value.clone()), Conflict, field))
        });
        check([New(first.clone(), outcome)].into_iter().chain(disagreeing));
    }
}
