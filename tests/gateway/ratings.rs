//! Raters, ratings by decision id, and late ratings.

use pointsman_gateway::Moment;

use super::front::Front;
use super::*;

const HOUR_MS: u64 = 3_600_000;

/// Gives the learner a completion that no sidecar has seen, and returns a rating of it.
fn served_elsewhere(learner: &Client, id: &str, age_ms: u64) -> Value {
    let at_ms = Moment::now().unix_ms - age_ms;
    let event = json!({
        "kind": "completion", "decision_id": id, "decision_at_ms": at_ms,
        "key": "elsewhere", "composition": "own", "arm": "small", "reward": 1,
    });
    learner.post("/policy/rewards", &event).ok();
    thumbs_up("decision_id", &json!(id))
}

#[test]
fn one_rater_counts_for_ten_decisions_and_can_revise_them_anywhere() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    let [here, there] = [(); 2].map(|()| sidecar(&learner.url, &[]));
    let envelopes: Vec<_> = (0..12).map(|_| complete(&here, &decide(&here))).collect();
    let rate = |sidecar: &Client, index: usize, rating: Option<u8>, revision: u8| {
        let body =
            json!({"envelope": envelopes[index], "rating": rating, "revision": revision, "rater": "u1"});
        sidecar.post("/v1/feedback", &body)
    };
    (0..10).for_each(|index| _ = rate(&here, index, Some(1), 1).ok());
    rate(&here, 0, Some(0), 2).ok();
    // Neither a withdrawal nor a high number makes a first rating a revision.
    rate(&here, 10, None, 1).ok();
    await_delivery(&here);
    rate(&here, 10, Some(1), 2).refused(429, "rater_limit");

    rate(&there, 11, Some(1), 1).ok();
    await_delivery(&there);
    rate(&here, 11, Some(0), 2).ok();
    let mut anonymous = thumbs_up("envelope", &envelopes[10]);
    anonymous["revision"] = json!(3);
    here.post("/v1/feedback", &anonymous).ok();
    anonymous["rater"] = json!("");
    here.post("/v1/feedback", &anonymous).refused(422, "invalid");
    await_delivery(&here);
    assert_eq!(learner.parameters()["sequence"], 12 + 15);
}

#[test]
fn a_decision_id_is_good_at_any_sidecar_that_can_ask_the_learner() {
    let (sandbox, front) = (Sandbox::new(), Front::new());
    let (learner, sidecar) = (sandbox.serve(), sidecar(&front.url, &[]));
    let (recent, old) = (served_elsewhere(&learner, "a/b é?", 0), served_elsewhere(&learner, "old", HOUR_MS));
    let unanswered = sidecar.post("/v1/feedback", &recent);
    assert!(!unanswered.text.contains(&front.url));
    unanswered.refused(503, "store_unavailable");

    front.lead_to(&learner);
    sidecar.post("/v1/feedback", &old).refused(410, "envelope_expired");
    sidecar.post("/v1/feedback", &thumbs_up("decision_id", &json!("none"))).refused(404, "unknown_decision");
    (0..2).for_each(|_| _ = sidecar.post("/v1/feedback", &recent).ok());
    await_delivery(&sidecar);
    assert_eq!(metric(&sidecar, "rewards_delivered"), 2.0);
    assert_eq!(learner.keys()["elsewhere"]["arms"]["small"]["rating_mass"], 1.0);
}

#[test]
fn a_sidecar_with_no_ttl_of_its_own_follows_the_rating_window() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve_with(&["--rating-window", "24h"]);
    let (following, fixed) =
        (sidecar(&learner.url, &[]), sidecar(&learner.url, &["--decision-memory-ttl-min", "15"]));
    [&following, &fixed].into_iter().for_each(|sidecar| await_parameters(sidecar));
    let late = served_elsewhere(&learner, "late", 23 * HOUR_MS);
    let too_late = served_elsewhere(&learner, "too-late", 24 * HOUR_MS + 60_000);
    fixed.post("/v1/feedback", &late).refused(410, "envelope_expired");
    following.post("/v1/feedback", &too_late).refused(410, "envelope_expired");
    following.post("/v1/feedback", &late).ok();
    await_delivery(&following);
    assert_eq!(learner.keys()["elsewhere"]["arms"]["small"]["rating_mass"], 1.0);
    assert_eq!(metric(&following, "learner_history_window_short"), 0.0);
}
