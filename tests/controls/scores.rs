//! Weights and stated quality, in what the learner publishes.

use serde_json::{Value, json};

use super::set;
use crate::support::*;

/// The mean of the arm's published Beta.
fn score(learner: &Client, key: &str, arm: &str) -> f64 {
    let arm = learner.keys()[key]["arms"][arm].take();
    let [alpha, beta] = ["alpha", "beta"].map(|shape| arm[shape].as_f64().unwrap());
    alpha / (alpha + beta)
}

/// 200 answers of each of two arms, one at twice the other's price. Decision `key-arm-N` is the arm's Nth.
fn priced(key: &str, at_ms: u64) -> Vec<Value> {
    let answer = |number, (arm, usd)| {
        with(measured(completion(&format!("{key}-{arm}-{number}"), at_ms, arm, 1.0), 100.0, usd), "key", key)
    };
    (0..200).flat_map(|number| [("cheap", 0.001), ("dear", 0.002)].map(|arm| answer(number, arm))).collect()
}

#[test]
fn a_weight_holds_for_a_family_unless_a_nearer_key_sets_it_and_forgets_nothing() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    let keys = ["chat", "chat/code/rust", "chat/draw", "chatter"];
    learner.batch(&keys.map(|key| priced(key, now_ms())).concat());
    let before = learner.keys();
    set(&learner, json!({"key": "chat", "cost_weight": 0.5}));
    set(&learner, json!({"key": "chat/code", "cost_weight": 0.2}));
    let report = learner.get("/policy/report").ok();
    for (key, expected) in keys.into_iter().zip([0.5, 0.8, 0.5, 0.965]) {
        let reported = |arm: &str| report["keys"][key]["arms"][arm]["mean"].as_f64().unwrap();
        for ratio in [
            score(&learner, key, "dear") / score(&learner, key, "cheap"),
            reported("dear") / reported("cheap"),
        ] {
            assert!((ratio - expected).abs() < 0.005, "{key}: {ratio}");
        }
    }
    for key in ["chat", "chat/code"] {
        set(&learner, json!({"key": key, "cost_weight": null}));
    }
    assert_eq!(learner.keys(), before);
}

#[test]
fn stated_quality_counts_as_ratings_until_real_ones_outweigh_it() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    let at_ms = now_ms();
    learner.batch(&priced("chat", at_ms));
    let leads = || score(&learner, "chat", "dear") > score(&learner, "chat", "cheap");
    assert!(!leads());
    set(&learner, json!({"arm": "cheap", "quality": 0.5, "quality_count": 40}));
    set(&learner, json!({"key": "chat", "arm": "dear", "quality": 0.9}));
    let key = learner.keys()["chat"].take();
    assert_eq!([&key["quality_evidence"], &key["arms"]["dear"]["rating_mass"]], [140.0, 0.0]);
    assert!(leads());

    let rate =
        |number: u32| rating(&format!("chat-dear-{number}"), at_ms, 1, f64::from(number.is_multiple_of(4)));
    learner.batch(&Vec::from_iter((0..10).map(rate)));
    assert!(leads());
    learner.batch(&Vec::from_iter((10..200).map(rate)));
    assert!(!leads());
}

#[test]
fn a_key_with_a_recipe_goes_by_its_callers_key() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    let event = |id, composition| {
        with(
            with(completion(id, now_ms(), "small", 1.0), "key", format!("chat@{id}")),
            "composition",
            composition,
        )
    };
    learner.batch(&[event("thrifty", "thrifty"), event("home", "default")]);
    set(&learner, json!({"key": "chat", "arm": "small", "quality": 0.5}));
    let keys = learner.keys();
    assert_eq!(
        [&keys["chat@thrifty"]["quality_evidence"], &keys["chat@home"]["quality_evidence"]],
        [100.0, 0.0]
    );
}

#[test]
fn stated_quality_says_how_many_silent_answers_stand_beside_each_complaint() {
    let sandbox = Sandbox::new();
    let (learner, at_ms) = (sandbox.serve(), now_ms());
    learner.batch(&priced("chat", at_ms));
    learner
        .batch(&Vec::from_iter((0..20).map(|number| rating(&format!("chat-dear-{number}"), at_ms, 1, 0.0))));
    let ratio = || score(&learner, "chat", "dear") / score(&learner, "chat", "cheap");
    assert!(ratio() < 0.4, "{}", ratio());
    for arm in ["cheap", "dear"] {
        set(&learner, json!({"arm": arm, "quality": 0.9, "quality_count": 1}));
    }
    // Twenty complaints now stand for 200 judged answers, half of them this arm's: a rating of 0.8.
    assert!((ratio() - 0.965 * (0.25 + 0.75 * 0.8)).abs() < 0.02, "{}", ratio());
}
