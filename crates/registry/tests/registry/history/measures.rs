//! Latency and cost, from the event to what is published.

use std::ops::Range;

use super::*;

/// A faultless answer, of a new decision each time that it is sent.
fn answer(arm: &str, latency_ms: f64, cost_usd: f64) -> Value {
    json!({"key": "chat", "arm": arm, "reward": 1, "latency_ms": latency_ms, "cost_usd": cost_usd})
}

fn in_turns<const ARMS: usize>(count: usize, answers: [Value; ARMS]) -> Step {
    Given(vec![answers; count].concat())
}

fn near(value: f64, share: f64) -> Range<f64> {
    value * (1.0 - share)..value * (1.0 + share)
}

#[test]
fn each_doubling_costs_its_weight_at_any_scale() {
    for scale in [0.001, 1_000.0] {
        check([
            in_turns(500, [answer("small", scale, scale), answer("large", 2.0 * scale, 4.0 * scale)]),
            ScoreRatio(near(0.965_f64.powi(3), 0.002)),
            Within("report/arms/large/latency_ms", near(2.0 * scale, 1e-9)),
            Within("report/arms/large/cost_usd", near(4.0 * scale, 1e-9)),
            SetWeights(Weights { latency: 0.0, cost: 0.2, ..Weights::default() }),
            ScoreRatio(near(0.8 * 0.8, 0.002)),
        ]);
    }
}

#[test]
fn free_is_cheapest_and_unknown_neither_helps_nor_hurts() {
    let unpriced = json!({"key": "chat", "arm": "large", "reward": 1, "latency_ms": 400});
    for (large, ratios) in [(answer("large", 400.0, 0.0), 1.05..1.2), (unpriced, 0.99..1.01)] {
        check([in_turns(300, [answer("small", 400.0, 0.002), large]), ScoreRatio(ratios)]);
    }
}

#[test]
fn the_measures_of_a_sole_decision_or_another_composition_are_only_shown() {
    for (field, value) in [("choice", "sole"), ("composition", "mine")] {
        let answers = [answer("small", 400.0, 0.002), answer("large", 9_000.0, 0.5)];
        check([
            in_turns(200, answers.map(|answer| answer.with(field, value))),
            ScoreRatio(near(1.0, 0.001)),
            Within("report/arms/large/latency_ms", near(9_000.0, 1e-9)),
            Within("report/arms/large/cost_usd", near(0.5, 1e-9)),
        ]);
    }
}

#[test]
fn the_first_measure_restarts_the_rewards_once_and_keeps_the_rest() {
    let blended = |count| in_turns(count, [json!({"key": "chat", "arm": "small", "reward": 0.5})]);
    check([
        blended(49),
        New(completion("d", "small").with("reward", 0.5), Applied),
        New(rating("d", 1, 1.0), Applied),
        in_turns(1, [answer("large", 400.0, 0.002)]),
        Shows("parameters/arms/small/evidence_mass", json!(0.0)),
        Shows("parameters/arms/small/pulls", json!(50)),
        Shows("parameters/arms/small/epoch", json!(0)),
        Shows("report/arms/small/rating", json!(1.0)),
        blended(20),
        in_turns(1, [answer("large", 400.0, 0.002)]),
        Within("parameters/arms/small/evidence_mass", 15.0..20.01),
        Shows("changes", json!([])),
    ]);
}

#[test]
fn a_change_of_speed_or_price_is_reported_in_its_units() {
    for (track, [latency_ms, cost_usd], from, to) in [
        ("latency", [1_300.0, 0.002], 400.0, 1_300.0),
        ("latency", [640.0, 0.002], 400.0, 640.0),
        ("cost", [400.0, 0.000_5], 0.002, 0.000_5),
    ] {
        check([
            in_turns(500, [answer("small", 400.0, 0.002)]),
            in_turns(400, [answer("small", latency_ms, cost_usd)]),
            Shows("changes/*/track", json!([track])),
            Within("changes/0/from", near(from, 0.1)),
            Within("changes/0/to", near(to, 0.1)),
        ]);
    }
}

#[test]
fn the_recent_share_counts_first_attempts_in_whatever_order_they_are_reported() {
    let fallback = |number: usize| {
        let id = format!("fallback-{number}");
        let mut events = [failure(&id, "large", 1), completion(&id, "small")];
        events.rotate_left(number % 2);
        events
    };
    check([
        in_turns(300, [answer("removed", 100.0, 0.001)]),
        in_turns(150, [answer("small", 900.0, 0.1)]),
        Given((0..50).flat_map(fallback).collect()),
        Within("report/arms/removed/traffic_share", 0.5..1.01),
        Shows("report/arms/removed/recent_share", json!(0.0)),
        Shows("report/arms/small/recent_share", json!(0.75)),
        Shows("report/arms/large/recent_share", json!(0.25)),
        Shows("report/arms/large/failure_rate", json!(1.0)),
        Shows("report/arms/large/last_seen_ms", json!(NOW_MS)),
    ]);
}

#[test]
fn a_key_publishes_its_prior_and_how_much_it_knows_of_quality() {
    let faultless = || in_turns(200, [answer("small", 400.0, 0.002)]);
    // A newcomer is taken to be like the arms that are there.
    let prior = &check([faultless(), Shows("parameters/quality_evidence", json!(0.0))])["prior"];
    assert!(prior["alpha"].as_f64().unwrap() > 20.0 * prior["beta"].as_f64().unwrap(), "{prior}");

    let measured = |id| completion(id, "small").with("latency_ms", 400).with("cost_usd", 0.002);
    check([
        faultless(),
        New(measured("rated"), Applied),
        New(rating("rated", 1, 1.0), Applied),
        New(measured("graded").with("reward", 0.7), Applied),
        New(failure("failed", "small", 1), Applied),
        Within("parameters/quality_evidence", near(2.0, 0.01)),
    ]);
}
