//! Events, their acknowledgements and their refusals.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn each_kind_counts_once_and_a_retry_gets_its_first_answer() {
    let site = Site::new();
    let (learner, now) = (site.serve(), now_ms());
    let events = [
        (failure("d", now, "large", 1), "applied"),
        (rating("d", now, 5, 1.0), "pending"),
        (rating("d", now, 4, 0.0), "superseded"),
        (completion("d", now, "small", 1.0), "applied"),
        (failure("d", now, "large", 2), "applied"),
        (rating("d", now, 6, 0.0), "applied"),
        (ts1("d", "small", 1.0), "applied"),
    ];
    for (sequence, (event, outcome)) in (1..).zip(&events) {
        assert_eq!(learner.send(event).ok(), ack(outcome, sequence));
    }
    let keys = learner.keys();
    for (sequence, (event, outcome)) in (1..).zip(&events) {
        assert_eq!(learner.send(event).ok(), repeated(&ack(outcome, sequence)));
    }
    assert_eq!(learner.keys(), keys);
    let arms = &keys["chat"]["arms"];
    assert_eq!([&arms["small"]["pulls"], &arms["large"]["pulls"]], [1, 2]);
    assert!(arms["small"]["rating_mass"].as_f64() > Some(0.9));
    assert_eq!([&keys["chat"]["semantics"], &keys["old-chat"]["semantics"]], ["ts2", "ts1"]);
    let history = learner.history();
    assert_eq!([&history["ts2_events"], &history["ts1_events"]], [6, 1]);
}

#[test]
fn any_order_of_revisions_publishes_what_the_highest_alone_would() {
    let site = Site::new();
    let (learner, now) = (site.serve(), now_ms());
    let values = [None, Some(1.0), Some(0.0)];
    let orders = [[3, 3, 3], [1, 2, 3], [1, 3, 2], [2, 1, 3], [2, 3, 1], [3, 1, 2], [3, 2, 1]];
    let published = orders.map(|order| {
        let key = format!("{order:?}");
        let send = |event| learner.send(&with(event, "key", key.as_str())).ok();
        send(completion(&key, now, "small", 1.0));
        for (step, revision) in order.into_iter().enumerate() {
            send(rating(&key, now, revision, values[revision as usize - 1]));
            send(completion(&format!("{key}-{step}"), now, "large", 1.0));
        }
        learner.keys()[&key].take()
    });
    assert!(published[0]["arms"]["small"]["rating_mass"].as_f64() > Some(0.9));
    assert!(published.iter().all(|key| *key == published[0]), "{published:#?}");
}

#[test]
fn a_withdrawal_takes_the_rating_out_and_the_weight_applies_when_publishing() {
    let site = Site::new();
    let (learner, now) = (site.serve(), now_ms());
    learner.send(&completion("d", now, "small", 1.0)).ok();
    let unrated = learner.keys();
    learner.send(&rating("d", now, 1, 0.0)).ok();
    let rated = learner.keys();
    assert_ne!(rated, unrated);
    learner.stop();
    let learner = site.serve_with(&["--rating-weight", "0"]);
    assert_eq!(learner.keys()["chat"]["arms"]["small"]["alpha"], unrated["chat"]["arms"]["small"]["alpha"]);
    learner.stop();
    let learner = site.serve();
    assert_eq!(learner.keys(), rated);
    learner.send(&rating("d", now, 2, None)).ok();
    assert_eq!(learner.keys(), unrated);
}

#[test]
fn refusals_come_in_order_alone_or_in_a_batch_and_change_nothing() {
    let site = Site::new()
        .set("BANDIT_MAX_ARMS", 2)
        .set("BANDIT_REWARD_EVENT_LIMIT", 1)
        .set("BANDIT_HISTORY_MAX_EVENTS", 65);
    let (learner, now) = (site.serve(), now_ms());
    let first = completion("d", now, "small", 1.0);
    let revisions: Vec<_> = (1..=64).map(|revision| rating("d", now, revision, 1.0)).collect();
    learner.batch(&[vec![first.clone(), ts1("e", "small", 1.0)], revisions].concat());
    let before = learner.parameters();

    let new = || completion("new", now, "small", 1.0);
    let cases = [
        (with(new(), "padding", "x".repeat(17_000)), 413, "too_large", "16384"),
        (with(new(), "reward", 2), 422, "invalid", "`reward`"),
        (with(first.clone(), "decision_at_ms", now + 400_000), 422, "decision_time_in_future", "clocks"),
        (with(new(), "decision_at_ms", now * 1000), 422, "decision_time_in_future", "microseconds"),
        (with(first.clone(), "decision_at_ms", now - 7_500_001), 410, "outside_history_window", "drop"),
        (with(new(), "decision_at_ms", now / 1000), 410, "outside_history_window", "like seconds"),
        (with(first.clone(), "reward", 0.5), 409, "conflict", "other values"),
        (with(first.clone(), "decision_at_ms", now + 1), 409, "conflict", "`decision_at_ms`"),
        (with(failure("d", now, "small", 1), "key", "old-chat"), 409, "conflict", "`key`"),
        (with(rating("d", now, 99, 1.0), "composition", "v2"), 409, "conflict", "`composition`"),
        (ts1("e", "small", 0.0), 409, "conflict", "other values"),
        (with(with(new(), "key", "old-chat"), "composition", "v2"), 422, "semantics_mismatch", "ts1"),
        (with(ts1("new", "small", 1.0), "key", "chat"), 422, "semantics_mismatch", "ts2"),
        (with(with(new(), "arm", "third"), "composition", "v2"), 409, "composition_mismatch", "default"),
        (rating("d", now, 65, 1.0), 422, "too_many_revisions", "64"),
        (with(new(), "arm", "third"), 507, "arms_full", "BANDIT_MAX_ARMS"),
        (new(), 507, "history_full_within_window", "BANDIT_HISTORY_MAX_EVENTS"),
        (ts1("new", "small", 1.0), 503, "history_full_ts1", "BANDIT_REWARD_EVENT_LIMIT"),
    ];
    for (event, status, reason, words) in &cases {
        let detail = learner.send(event).refused(*status, reason);
        assert!(detail.contains(words), "{detail}");
        let results = learner.batch(&[event.clone(), first.clone()]);
        assert_eq!((&results[0]["status"], &results[0]["reason"]), (&json!(status), &json!(reason)));
        assert_eq!(results[1], repeated(&ack("applied", 1)));
    }
    let after = learner.parameters();
    assert_eq!([&after["keys"], &after["sequence"]], [&before["keys"], &before["sequence"]]);
    assert_eq!(after["history"]["refused"]["rating"], json!({"conflict": 2, "too_many_revisions": 2}));
    assert_eq!(after["history"]["refused"]["unknown"], json!({"too_large": 2}));
    assert_eq!(
        learner.metric(r#"bandit_learner_refused_total{kind="ts1",reason="history_full_ts1"}"#),
        Some(2.0)
    );
    assert_eq!(learner.metric("bandit_learner_history_utilization"), Some(1.0));
}

#[test]
fn the_ts1_cap_leaves_ts2_alone_and_a_key_holds_256_arms() {
    let site = Site::new().set("BANDIT_REWARD_EVENT_LIMIT", 0);
    let (learner, now) = (site.serve(), now_ms());
    learner.send(&ts1("e", "small", 1.0)).refused(503, "history_full_ts1");
    let events: Vec<_> =
        (0..257).map(|arm| completion(&arm.to_string(), now, &arm.to_string(), 1.0)).collect();
    let results = learner.batch(&events);
    assert_eq!((&results[255], &results[256]["reason"]), (&ack("applied", 256), &json!("arms_full")));
    learner.send(&completion("again", now, "0", 1.0)).ok();
    learner.send(&with(events[256].clone(), "key", "other")).ok();
}

#[test]
fn a_batch_sees_its_own_earlier_events() {
    let site = Site::new();
    let (learner, now) = (site.serve(), now_ms());
    let event = completion("d", now, "small", 1.0);
    let results = learner.batch(&[
        rating("d", now, 1, 1.0),
        event.clone(),
        json!(7),
        event.clone(),
        with(event, "arm", "x"),
    ]);
    assert_eq!(
        [&results[0], &results[1], &results[3]],
        [&ack("pending", 1), &ack("applied", 2), &repeated(&ack("applied", 2))]
    );
    assert_eq!([&results[2]["reason"], &results[4]["reason"]], ["invalid", "conflict"]);
    assert_eq!(learner.post("/policy/rewards/batch", &json!({"events": []})).ok(), json!({"results": []}));
}

#[test]
fn requests_of_the_wrong_shape_get_typed_refusals() {
    let site = Site::new();
    let learner = site.serve();
    let post = |path, body: &[u8]| learner.request("POST", path, body).unwrap();
    post("/policy/rewards", b"{").refused(400, "invalid");
    post("/policy/rewards", &[b' '; 16 * 1024]).refused(400, "invalid");
    post("/policy/rewards", &[b' '; 16 * 1024 + 1]).refused(413, "too_large");
    post("/policy/rewards/batch", &vec![b' '; (8 << 20) + 1]).refused(413, "too_large");
    learner.post("/policy/rewards/batch", &json!({"events": vec![0; 10_001]})).refused(413, "too_large");
    assert!(post("/policy/rewards/batch", br#"{"evnts":[]}"#).refused(422, "invalid").contains("evnts"));
    learner.get("/policy/rewards").refused(405, "method_not_allowed");
    post("/policy/history", b"").refused(405, "method_not_allowed");
    learner.get("/policy/parameters?keys=chat").refused(422, "invalid");
    learner.get("/nothing").refused(404, "not_found");
}

#[test]
fn names_are_any_text_and_narrow_the_parameters() {
    let site = Site::new();
    let (learner, now) = (site.serve(), now_ms());
    for key in ["a b/\"c\"&é", "é", "e\u{301}", "'); DROP TABLE writer;--"] {
        learner.send(&with(completion(key, now, key, 1.0), "key", key)).ok();
    }
    let all = learner.keys();
    learner.kill();
    let learner = site.serve();
    assert_eq!((all.as_object().unwrap().len(), &learner.keys()), (4, &all));
    let narrowed =
        learner.get("/policy/parameters?key=a+b%2F%22c%22%26%C3%A9&key=%C3%A9&key=%C3%A9&key=none").ok();
    assert_eq!(narrowed["keys"], json!({"a b/\"c\"&é": all["a b/\"c\"&é"], "é": all["é"]}));
    serde_json::from_value::<pointsman_protocol::Parameters>(narrowed).unwrap();
    assert_eq!(learner.get("/policy/decisions/a%20b%2F%22c%22%26%C3%A9").ok()["key"], "a b/\"c\"&é");
}

#[test]
fn a_decision_shows_which_rating_counts() {
    let site = Site::new();
    let (learner, now) = (site.serve(), now_ms());
    let column = |field: &str| -> Value {
        learner.get("/policy/decisions/d").ok()["events"]
            .as_array()
            .unwrap()
            .iter()
            .map(|event| event[field].clone())
            .collect()
    };
    learner.get("/policy/decisions/d").refused(404, "not_found");
    learner.batch(&[rating("d", now, 1, 0.0), rating("d", now, 3, 1.0), ts1("d", "small", 1.0)]);
    assert_eq!(column("counts"), json!([false, false]));
    learner.batch(&[completion("d", now, "small", 0.5), rating("d", now, 2, 0.0)]);
    assert_eq!(column("outcome"), json!(["pending", "pending", "applied", "superseded"]));
    assert_eq!(column("counts"), json!([false, true, true, false]));
    learner.send(&rating("d", now, 4, 0.25)).ok();
    assert_eq!(column("counts"), json!([false, false, true, false, true]));
    let (draws, masses) = (column("draw"), column("mass"));
    assert!(draws[2].is_f64() && draws[4] == draws[2] && draws[3].is_null());
    assert!(masses[1].is_u64() && masses[4] == masses[1]);
}
