//! How a sidecar keeps its parameters current.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use pointsman_protocol::MAX_COMMON_ARMS;

use super::front::{Front, Response};
use super::state::{sidecar_at, state_files};
use super::*;

/// Twice the arms that a gateway holds unasked, in keys that sort before all others of these tests.
fn fill(learner: &Client) {
    let at_ms = now_ms();
    let event = |number: usize| {
        let event = completion(&format!("filler-{number}"), at_ms, &format!("arm-{}", number % 10), 0.5);
        with(event, "key", format!("a-{}", number / 10))
    };
    learner.batch(&Vec::from_iter((0..2 * MAX_COMMON_ARMS).map(event)));
}

/// Leaves no doubt that `best` is the better of `small` and `large`.
fn favour(learner: &Client, key: &str, best: &str) {
    for arm in ["small", "large"] {
        let (alpha, beta) = if arm == best { (1_000, 1) } else { (1, 1_000) };
        learner
            .post(
                "/policy/admin/reset",
                &json!({"key": key, "arm": arm, "prior": {"alpha": alpha, "beta": beta}}),
            )
            .ok();
    }
}

fn always_chooses(sidecar: &Client, key: &str, arm: &str) -> bool {
    (0..30).all(|_| {
        let decided = sidecar.post("/v1/decide", &json!({"key": key, "arms": ["small", "large"]})).ok();
        sidecar.post("/v1/envelope", &json!({"ticket": decided["ticket"]})).ok();
        decided["arm"] == arm
    })
}

/// The saved keys, less the filler.
fn saved_keys(home: &Sandbox) -> Vec<String> {
    let Some(path) = state_files(home, "parameters").pop() else { return Vec::new() };
    let text = std::fs::read_to_string(path).unwrap();
    let saved: Value = serde_json::from_str(text.lines().last().unwrap().split_once(' ').unwrap().1).unwrap();
    let (filler, others): (Vec<_>, _) =
        saved["keys"].as_object().unwrap().keys().cloned().partition(|name| name.starts_with("a-"));
    assert!(filler.len() <= MAX_COMMON_ARMS / 10);
    others
}

#[test]
fn a_sidecar_never_fetches_all_of_a_large_learner_and_next_to_nothing_of_an_idle_one() {
    let (sandbox, front) = (Sandbox::new(), Front::new());
    let learner = sandbox.serve();
    fill(&learner);
    favour(&learner, "chat", "large");
    let [calls, bytes, largest] = [(); 3].map(|()| Arc::new(AtomicUsize::new(0)));
    let (behind, counters) = (learner.clone(), [calls.clone(), bytes.clone(), largest.clone()]);
    front.proxy(move |method, path, body| {
        let ([calls, bytes, largest], response) = (&counters, Response::from(&behind, method, path, body));
        bytes.fetch_add(response.body.len(), Relaxed);
        largest.fetch_max(response.body.len(), Relaxed);
        calls.fetch_add(1, Relaxed);
        response
    });
    let sidecar = sidecar(&front.url, &[]);
    eventually("it routes by the key that it uses", || always_chooses(&sidecar, "chat", "large"));
    assert!(largest.load(Relaxed) < learner.get("/policy/parameters").text.len() * 2 / 3);

    let (calls_before, bytes_before) = (calls.load(Relaxed), bytes.load(Relaxed));
    eventually("it polls on", || calls.load(Relaxed) >= calls_before + 3);
    assert!(bytes.load(Relaxed) - bytes_before < 5_000);
    favour(&learner, "chat", "small");
    eventually("a change reaches it", || always_chooses(&sidecar, "chat", "small"));
    assert_eq!(learner.metric("bandit_learner_feed_followers"), Some(1.0));
}

#[test]
fn it_holds_the_keys_last_used_with_their_ancestors_also_across_restarts_of_either_side() {
    let (sandbox, home, front) = (Sandbox::new(), Sandbox::sqlite(), Front::new());
    let learner = sandbox.serve();
    fill(&learner);
    ["chat", "chat/code", "draw", "search", "unused"].iter().for_each(|key| favour(&learner, key, "large"));
    front.lead_to(&learner);
    let start = || sidecar_at(&home, &front.url, &["--key-capacity", "2"]);
    let first = start();
    for key in ["draw", "chat/code", "search"] {
        eventually("it routes by the key", || always_chooses(&first, key, "large"));
    }
    eventually("it has saved just those", || saved_keys(&home) == ["chat", "chat/code", "search"]);
    front.lead_nowhere();
    first.kill();
    learner.stop();

    let (second, learner) = (start(), sandbox.serve());
    assert!(always_chooses(&second, "search", "large"));
    learner.post("/policy/admin/delete", &json!({"key": "chat"})).ok();
    front.lead_to(&learner);
    eventually("it follows them unprompted", || saved_keys(&home) == ["chat/code", "search"]);

    front.lead_nowhere();
    learner.stop();
    let learner = sandbox.serve();
    favour(&learner, "search", "small");
    front.lead_to(&learner);
    eventually("it follows them again", || always_chooses(&second, "search", "small"));
}

#[test]
fn a_learner_that_has_lost_a_key_and_a_control_is_believed() {
    let (sites, front) = ([Sandbox::new(), Sandbox::new()], Front::new());
    let [before, restored] = sites.each_ref().map(Sandbox::serve);
    favour(&before, "chat", "large");
    before.post("/policy/admin/set", &json!({"arm": "spare", "off": true})).ok();
    front.lead_to(&before);
    let sidecar = sidecar(&front.url, &[]);
    let is_spare_off =
        || sidecar.post("/v1/decide", &json!({"key": "other", "arms": ["spare"]})).status == 409;
    eventually("it has both", || always_chooses(&sidecar, "chat", "large") && is_spare_off());
    front.lead_to(&restored);
    before.stop();
    eventually("it has neither", || !always_chooses(&sidecar, "chat", "large") && !is_spare_off());
}

#[test]
fn a_learner_without_a_feed_is_polled_whole_without_a_warning_until_it_has_one() {
    let (sandbox, front) = (Sandbox::new(), Front::new());
    let (learner, standby) =
        (sandbox.serve(), Front::answering(503, r#"{"status":503,"reason":"store_unavailable"}"#));
    let older = learner.clone();
    front
        .proxy(move |method, path, body| Response::from(&older, method, &path.replace("feed", "none"), body));
    let sidecar = sidecar(&format!("{},{}", standby.url, front.url), &[]);
    for best in ["large", "small"] {
        favour(&learner, "chat", best);
        eventually("it routes by the parameters", || always_chooses(&sidecar, "chat", best));
    }
    assert_eq!(sidecar.logged(&["WARN"]) + sidecar.logged(&["ERROR"]), 0, "{}", sidecar.log());
    assert_eq!(learner.metric("bandit_learner_feed_followers"), Some(0.0));
    front.lead_to(&learner);
    eventually("it takes to the feed", || learner.metric("bandit_learner_feed_followers") == Some(1.0));
}

#[test]
fn bad_lists_of_keys_and_unknown_cursors_are_refused() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    let cursor = learner.get("/policy/feed").ok()["cursor"].take();
    let follow = |cursor: &Value, names: Value| {
        learner.post("/policy/feed/keys", &json!({"cursor": cursor, "follow": names}))
    };
    assert_eq!(follow(&cursor, json!(["chat", "chat"])).ok(), json!({"followed": 1}));
    for names in [json!([""]), json!("chat"), json!(vec!["chat"; 1_001])] {
        assert!(follow(&cursor, names).refused(422, "invalid").contains("`follow`"));
    }
    follow(&json!("1-1-1"), json!([])).refused(409, "conflict");
    learner.get("/policy/feed?since=1").refused(422, "invalid");
}
