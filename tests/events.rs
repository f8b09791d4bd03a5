//! Events, their acknowledgements and their refusals, over HTTP. The registry's own tests have the rules in full.

use serde_json::json;

use crate::support::*;

#[test]
fn each_kind_counts_once_and_a_retry_gets_its_first_answer() {
    let sandbox = Sandbox::new();
    let (learner, now) = (sandbox.serve(), now_ms());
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
fn each_refusal_has_its_status_alone_or_in_a_batch_and_is_counted() {
    let sandbox = Sandbox::new()
        .set("BANDIT_MAX_ARMS", 2)
        .set("BANDIT_REWARD_EVENT_LIMIT", 1)
        .set("BANDIT_HISTORY_MAX_EVENTS", 65);
    let (learner, now) = (sandbox.serve(), now_ms());
    let first = completion("d", now, "small", 1.0);
    let revisions: Vec<_> = (1..=64).map(|revision| rating("d", now, revision, 1.0)).collect();
    learner.batch(&[vec![first.clone(), ts1("e", "small", 1.0)], revisions].concat());
    let before = learner.parameters();

    let new = || completion("new", now, "small", 1.0);
    let cases = [
        (with(new(), "padding", "x".repeat(17_000)), 413, "too_large", "16384"),
        (with(new(), "reward", 2), 422, "invalid", "`reward`"),
        (with(first.clone(), "decision_at_ms", now + 400_000), 422, "decision_time_in_future", "clocks"),
        (with(first.clone(), "decision_at_ms", now - 7_500_001), 410, "outside_history_window", "drop"),
        (with(rating("d", now, 99, 1.0), "composition", "v2"), 409, "conflict", "`composition`"),
        (with(with(new(), "key", "old-chat"), "composition", "v2"), 422, "semantics_mismatch", "ts1"),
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
fn a_batch_sees_its_own_earlier_events() {
    let sandbox = Sandbox::new();
    let (learner, now) = (sandbox.serve(), now_ms());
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
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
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
    let sandbox = Sandbox::new();
    let (learner, now) = (sandbox.serve(), now_ms());
    for key in ["a b/\"c\"&é", "é", "e\u{301}", "'); DROP TABLE writer;--"] {
        learner.send(&with(completion(key, now, key, 1.0), "key", key)).ok();
    }
    let all = learner.keys();
    learner.kill();
    let learner = sandbox.serve();
    assert_eq!((all.as_object().unwrap().len(), &learner.keys()), (4, &all));
    let narrowed =
        learner.get("/policy/parameters?key=a+b%2F%22c%22%26%C3%A9&key=%C3%A9&key=%C3%A9&key=none").ok();
    assert_eq!(narrowed["keys"], json!({"a b/\"c\"&é": all["a b/\"c\"&é"], "é": all["é"]}));
    serde_json::from_value::<pointsman_protocol::Parameters>(narrowed).unwrap();
    assert_eq!(learner.get("/policy/decisions/a%20b%2F%22c%22%26%C3%A9").ok()["key"], "a b/\"c\"&é");
}
