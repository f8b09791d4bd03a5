//! Latency and cost, from the event to what is published.

use std::ops::Range;

use serde_json::{Value, json};

use crate::support::*;

/// Faultless answers, one for each number.
fn answers(arm: &str, numbers: Range<u64>, latency_ms: f64, cost_usd: f64) -> Vec<Value> {
    let at_ms = now_ms();
    numbers
        .map(|n| measured(completion(&format!("{arm}-{n}"), at_ms, arm, 1.0), latency_ms, cost_usd))
        .collect()
}

fn in_turns(one: Vec<Value>, other: Vec<Value>) -> Vec<Value> {
    one.into_iter().zip(other).flat_map(<[Value; 2]>::from).collect()
}

fn all_with(events: Vec<Value>, field: &str, value: &str) -> Vec<Value> {
    events.into_iter().map(|event| with(event, field, value)).collect()
}

fn fact(learner: &Client, arm: &str, name: &str) -> f64 {
    learner.get("/policy/report").ok()["keys"]["chat"]["arms"][arm][name].as_f64().unwrap()
}

fn score_ratio(learner: &Client) -> f64 {
    fact(learner, "large", "mean") / fact(learner, "small", "mean")
}

#[track_caller]
fn assert_near(value: f64, expected: f64, share: f64) {
    assert!((value - expected).abs() <= share * expected, "{value} is not near {expected}");
}

#[test]
fn measures_and_choice_are_part_of_the_payload() {
    let site = Site::new();
    let learner = site.serve();
    let plain = completion("d", now_ms(), "small", 1.0);
    let event = measured(plain.clone(), 420.0, 0.002);
    let first = learner.send(&event).ok();
    assert_eq!(learner.send(&with(event.clone(), "choice", "learned")).ok(), repeated(&first));
    for other in [
        measured(plain.clone(), 421.0, 0.002),
        measured(plain.clone(), 420.0, 0.0),
        with(event, "choice", "sole"),
        plain,
    ] {
        learner.send(&other).refused(409, "conflict");
    }
    let stored = &learner.get("/policy/decisions/d").ok()["events"][0];
    assert_eq!(
        json!([stored["latency_ms"], stored["cost_usd"], stored["choice"]]),
        json!([420.0, 0.002, "learned"])
    );
}

#[test]
fn each_doubling_costs_its_weight_at_any_scale_and_a_new_weight_forgets_nothing() {
    for scale in [0.001, 1_000.0] {
        let site = Site::new();
        let learner = site.serve();
        learner.batch(&in_turns(
            answers("small", 0..500, scale, scale),
            answers("large", 0..500, 2.0 * scale, 4.0 * scale),
        ));
        assert_near(score_ratio(&learner), 0.965_f64.powi(3), 0.002);
        assert_near(fact(&learner, "large", "latency_ms"), 2.0 * scale, 1e-9);
        assert_near(fact(&learner, "large", "cost_usd"), 4.0 * scale, 1e-9);
        let keys = learner.keys();
        learner.stop();

        let learner = site.serve_with(&["--latency-weight", "0", "--cost-weight", "0.2"]);
        assert_near(score_ratio(&learner), 0.8 * 0.8, 0.002);
        learner.stop();
        assert_eq!(site.serve().keys(), keys);
    }
}

#[test]
fn free_is_cheapest_and_unknown_neither_helps_nor_hurts() {
    let unpriced = |mut event: Value| {
        event.as_object_mut().unwrap().remove("cost_usd");
        event
    };
    let free = || answers("large", 0..300, 400.0, 0.0);
    for (events, ratios) in [(free(), 1.05..1.2), (free().into_iter().map(unpriced).collect(), 0.99..1.01)] {
        let site = Site::new();
        let learner = site.serve();
        learner.batch(&in_turns(answers("small", 0..300, 400.0, 0.002), events));
        assert!(ratios.contains(&score_ratio(&learner)), "{}", score_ratio(&learner));
    }
}

#[test]
fn the_measures_of_a_sole_decision_or_another_composition_are_only_shown() {
    for (field, value) in [("choice", "sole"), ("composition", "mine")] {
        let site = Site::new();
        let learner = site.serve();
        let events = in_turns(answers("small", 0..200, 400.0, 0.002), answers("large", 0..200, 9_000.0, 0.5));
        learner.batch(&all_with(events, field, value));
        assert_near(score_ratio(&learner), 1.0, 0.001);
        assert_near(fact(&learner, "large", "latency_ms"), 9_000.0, 1e-9);
        assert_near(fact(&learner, "large", "cost_usd"), 0.5, 1e-9);
    }
}

#[test]
fn the_first_measure_restarts_the_rewards_once_and_keeps_the_rest() {
    let (site, at_ms) = (Site::new(), now_ms());
    let learner = site.serve();
    learner.batch(&[completions("blended", 50, at_ms), vec![rating("blended-0", at_ms, 1, 1.0)]].concat());
    learner.batch(&answers("large", 0..1, 400.0, 0.002));
    let small = &learner.keys()["chat"]["arms"]["small"];
    assert_eq!(json!([small["evidence_mass"], small["pulls"], small["epoch"]]), json!([0.0, 50, 0]));
    assert_eq!(fact(&learner, "small", "rating"), 1.0);
    learner.stop();

    let learner = site.serve();
    learner.batch(&[completions("straggler", 20, at_ms), answers("large", 1..2, 400.0, 0.002)].concat());
    assert!(learner.keys()["chat"]["arms"]["small"]["evidence_mass"].as_f64().unwrap() > 15.0);
    assert_eq!(learner.get("/policy/report").ok()["changes"], json!([]));
}

#[test]
fn a_change_of_speed_or_price_is_reported_in_its_units() {
    for (track, [latency_ms, cost_usd], from, to) in [
        ("latency", [1_300.0, 0.002], 400.0, 1_300.0),
        ("latency", [640.0, 0.002], 400.0, 640.0),
        ("cost", [400.0, 0.000_5], 0.002, 0.000_5),
    ] {
        let site = Site::new();
        let learner = site.serve();
        learner.batch(
            &[answers("small", 0..500, 400.0, 0.002), answers("small", 500..900, latency_ms, cost_usd)]
                .concat(),
        );
        let changes = learner.get("/policy/report").ok()["changes"].take();
        let [change] = &changes.as_array().unwrap()[..] else { panic!("{changes}") };
        assert_eq!(change["track"], track);
        assert_near(change["from"].as_f64().unwrap(), from, 0.1);
        assert_near(change["to"].as_f64().unwrap(), to, 0.1);
    }
}

#[test]
fn the_recent_share_counts_first_attempts_in_whatever_order_they_are_reported() {
    let (site, at_ms) = (Site::new(), now_ms());
    let learner = site.serve();
    learner.batch(&[answers("removed", 0..300, 100.0, 0.001), answers("small", 0..150, 900.0, 0.1)].concat());
    for number in 0..50 {
        let id = format!("fallback-{number}");
        let mut events = [failure(&id, at_ms, "large", 1), completion(&id, at_ms, "small", 1.0)];
        events.rotate_left(number % 2);
        learner.batch(&events);
    }
    assert!(fact(&learner, "removed", "traffic_share") > 0.5);
    assert_eq!(
        ["removed", "small", "large"].map(|arm| fact(&learner, arm, "recent_share")),
        [0.0, 0.75, 0.25]
    );
    assert_eq!(
        [fact(&learner, "large", "failure_rate"), fact(&learner, "large", "last_seen_ms")],
        [1.0, at_ms as f64]
    );
}

#[test]
fn a_key_publishes_its_prior_and_how_much_it_knows_of_quality() {
    let (site, at_ms) = (Site::new(), now_ms());
    let learner = site.serve();
    let number = |pointer| learner.keys().pointer(pointer).unwrap().as_f64().unwrap();
    learner.batch(&answers("small", 0..200, 400.0, 0.002));
    assert_eq!(number("/chat/quality_evidence"), 0.0);
    // A newcomer is taken to be like the arms that are there.
    assert!(number("/chat/prior/alpha") > 20.0 * number("/chat/prior/beta"));

    let rated = measured(completion("rated", at_ms, "small", 1.0), 400.0, 0.002);
    let graded = measured(completion("graded", at_ms, "small", 0.7), 400.0, 0.002);
    learner.batch(&[rated, rating("rated", at_ms, 1, 1.0), graded, failure("failed", at_ms, "small", 1)]);
    assert_near(number("/chat/quality_evidence"), 2.0, 0.01);
}

#[test]
fn feedback_of_one_kind_counts_as_a_rate_for_each_answer() {
    // Both arms draw ten clicks, and `large` serves a fifth as many answers.
    for (click, ratios) in [(0.0, 0.0..0.8), (1.0, 1.2..f64::MAX)] {
        let (site, at_ms) = (Site::new(), now_ms());
        let learner = site.serve();
        for number in 0..600 {
            let (id, arm) = (format!("d-{number}"), if number % 6 == 0 { "large" } else { "small" });
            let mut events = vec![completion(&id, at_ms, arm, 1.0)];
            events.extend((number % 60 < 2).then(|| rating(&id, at_ms, 1, click)));
            learner.batch(&events);
        }
        assert!(ratios.contains(&score_ratio(&learner)), "{click}: {}", score_ratio(&learner));
    }
}
