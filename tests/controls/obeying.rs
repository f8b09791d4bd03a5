//! From the operator's command to the sidecar's rankings.

use serde_json::json;

use super::*;
use crate::gateway::{decide, sidecar};

#[test]
fn a_ban_reaches_the_sidecar_and_outlasts_the_learner_and_a_restart() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    let state = sandbox.path("gateway.state");
    let (url, flags) = (learner.url.clone(), ["--state-dir", state.to_str().unwrap()]);
    let first = sidecar(&url, &flags);
    set(&learner, json!({"arm": "large", "off": true}));
    eventually("the ban holds", || decide(&first)["ranking"] == json!(["small"]));
    first.post("/v1/decide", &json!({"key": "other", "arms": ["large"]})).refused(409, "no_arms");

    learner.stop();
    assert_eq!(decide(&first)["ranking"], json!(["small"]));
    first.stop();
    assert_eq!(decide(&sidecar(&url, &flags))["ranking"], json!(["small"]));
}

#[test]
fn a_stated_quality_lifts_the_guard_and_steers() {
    let (sandbox, at_ms) = (Sandbox::new(), now_ms());
    let learner = sandbox.serve();
    let sidecar = sidecar(&learner.url, &[]);
    let answer = |number: usize| {
        let (arm, cost_usd) = [("small", 0.001), ("large", 0.01)][number % 2];
        measured(completion(&format!("d-{number}"), at_ms, arm, 1.0), 400.0, cost_usd)
    };
    learner.batch(&(0..400).map(answer).collect::<Vec<_>>());
    let request =
        json!({"key": "chat", "arms": [{"name": "small", "model": "s"}, {"name": "large", "model": "l"}]});
    let serve = || {
        let decided = sidecar.post("/v1/decide", &request).ok();
        sidecar.post("/v1/envelope", &json!({"ticket": decided["ticket"]})).ok();
        decided
    };
    assert_eq!(serve()["choice"], "guarded");

    set(&learner, json!({"key": "chat", "arm": "small", "quality": 0.3}));
    set(&learner, json!({"key": "chat", "arm": "large", "quality": 0.7}));
    let is_steered = |decided: Value| decided["arm"] == "large" && decided["choice"] == "learned";
    eventually("the better model wins every time", || (0..30).all(|_| is_steered(serve())));
}
