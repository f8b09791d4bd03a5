//! Families of keys, from the learner's events to the sidecar's rankings.

use serde_json::{Value, json};

use crate::gateway::sidecar;
use crate::support::*;

/// In each of `keys`, `good` answers well and `poor` badly.
fn teach(learner: &Client, keys: &[&str]) {
    let at_ms = now_ms();
    let event = |key: &str, number: usize| {
        let (arm, reward) = [("good", 1.0), ("poor", 0.3)][number % 2];
        with(completion(&format!("{key}-{number}"), at_ms, arm, reward), "key", key)
    };
    learner.batch(&Vec::from_iter(keys.iter().flat_map(|key| (0..200).map(|number| event(key, number)))));
}

/// How many of 60 decisions go to `good`.
fn goes_to_good(sidecar: &Client, key: &str, arms: &Value) -> usize {
    let chooses_good = |_: &usize| {
        let decided = sidecar.post("/v1/decide", &json!({"key": key, "arms": arms})).ok();
        sidecar.post("/v1/envelope", &json!({"ticket": decided["ticket"]})).ok();
        decided["arm"] == "good"
    };
    (0..60).filter(chooses_good).count()
}

fn mean(arm: &Value) -> f64 {
    let [alpha, beta] = ["alpha", "beta"].map(|shape| arm[shape].as_f64().unwrap());
    alpha / (alpha + beta)
}

#[test]
fn plain_gateways_get_inherited_arms_and_families_and_a_kill_changes_neither() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    teach(&learner, &["chat/code/rust", "chat/prose", "search"]);
    learner.send(&with(completion("new", now_ms(), "poor", 0.3), "key", "chat/new")).ok();
    let whole = learner.parameters();
    let names = |object: &Value| Vec::from_iter(object.as_object().unwrap().keys().cloned());
    assert_eq!(names(&whole["keys"]), ["chat/code/rust", "chat/new", "chat/prose", "search"]);
    assert_eq!(names(&whole["families"]), ["chat", "chat/code"]);
    assert!(mean(&whole["keys"]["chat/new"]["inherited"]["good"]) > 0.9);
    assert!(mean(&whole["families"]["chat"]["poor"]) < 0.5);

    let unseen = learner.get("/policy/parameters?key=chat/unseen").ok();
    assert_eq!(
        (&unseen["keys"], &unseen["families"]),
        (&json!({}), &json!({"chat": whole["families"]["chat"]}))
    );
    learner.kill();
    let restarted = sandbox.serve().parameters();
    assert_eq!((&restarted["keys"], &restarted["families"]), (&whole["keys"], &whole["families"]));
}

#[test]
fn a_sidecar_starts_a_key_never_seen_from_its_nearest_known_ancestor_unless_it_is_not_to_borrow() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    teach(&learner, &["chat/a", "chat/b", "search"]);
    let (sidecar, arms) = (sidecar(&learner.url, &[]), json!(["good", "poor"]));
    for key in ["chat/new", "chat/new/deeper", "chat", "search/new"] {
        eventually("the better arm is known", || goes_to_good(&sidecar, key, &arms) == 60);
    }
    assert!(goes_to_good(&sidecar, "other/new", &arms) < 55);

    let flags = ["--url", &learner.url];
    sandbox.succeeds(&[&["set", "chat/new", "--new", "--borrow", "false"], &flags[..]].concat());
    eventually("the key starts from nothing", || goes_to_good(&sidecar, "chat/new", &arms) < 50);
    sandbox.succeeds(&[&["unset", "chat/new", "--borrow"], &flags[..]].concat());
    eventually("it borrows again", || goes_to_good(&sidecar, "chat/new", &arms) == 60);
}

#[test]
fn an_outage_in_other_keys_reaches_a_guarded_key_that_has_had_no_event_since() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    teach(&learner, &["chat/a", "chat/b", "chat/c", "chat/spared"]);
    let sidecar = sidecar(&learner.url, &[]);
    let arms = json!([{"name": "good", "model": "g"}, {"name": "poor", "model": "p"}]);
    eventually("both models get traffic", || goes_to_good(&sidecar, "chat/spared", &arms) > 20);

    let at_ms = now_ms();
    let failed =
        |key: &str, number| with(failure(&format!("{key}-down-{number}"), at_ms, "good", 1), "key", key);
    let keys = ["chat/a", "chat/b", "chat/c"];
    learner.batch(&Vec::from_iter(keys.iter().flat_map(|key| (0..20).map(|number| failed(key, number)))));
    eventually("the model that is down is left", || goes_to_good(&sidecar, "chat/spared", &arms) < 8);
    let changes = learner.get("/policy/report?key=chat/spared").ok()["changes"].take();
    assert_eq!((&changes[0]["key"], &changes[0]["arm"]), (&json!("chat"), &json!("good")));
}
