//! Measures and the flags that weigh them. The registry's own tests have the rules in full.

use serde_json::json;

use crate::support::*;

#[test]
fn measures_and_ratings_are_stored_and_a_new_weight_forgets_nothing() {
    let (sandbox, at_ms) = (Sandbox::new(), now_ms());
    let learner = sandbox.serve();
    let answers = |number| {
        [("small", 400.0, 0.001), ("large", 800.0, 0.004)].map(|(arm, latency_ms, cost_usd)| {
            measured(completion(&format!("{arm}-{number}"), at_ms, arm, 1.0), latency_ms, cost_usd)
        })
    };
    learner.batch(&Vec::from_iter((0..500).flat_map(answers).chain([rating("large-0", at_ms, 1, 0.0)])));
    let keys = learner.keys();
    learner.stop();

    let learner =
        sandbox.serve_with(&["--rating-weight", "0", "--latency-weight", "0", "--cost-weight", "0.2"]);
    let arms = learner.get("/policy/report").ok()["keys"]["chat"]["arms"].take();
    let ratio = arms["large"]["mean"].as_f64().unwrap() / arms["small"]["mean"].as_f64().unwrap();
    assert!((ratio - 0.8 * 0.8).abs() < 0.001, "{ratio}");
    let stored = learner.get("/policy/decisions/large-0").ok()["events"][0].take();
    assert_eq!(
        json!([stored["latency_ms"], stored["cost_usd"], stored["choice"]]),
        json!([800.0, 0.004, "learned"])
    );
    learner.stop();
    assert_eq!(sandbox.serve().keys(), keys);
}
