//! Which failed attempts the sidecar passes on, and what it does about them itself.

use super::*;

fn kinds(learner: &Client, decided: &Value) -> Vec<Value> {
    history_of(learner, decided)["events"]
        .as_array()
        .unwrap()
        .iter()
        .map(|event| event["kind"].clone())
        .collect()
}

#[test]
fn a_status_settles_whose_fault_a_failure_was() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    let sidecar = sidecar(&learner.url, &[]);
    for (status, served_by, counts) in
        [(503, 0, true), (402, 1, true), (400, 0, false), (413, 1, false), (429, 1, false)]
    {
        let decided = decide(&sidecar);
        let (ticket, ranking) = (&decided["ticket"], &decided["ranking"]);
        sidecar
            .post(
                "/v1/failure",
                &json!({"ticket": ticket, "arm": ranking[0], "attempt": 1, "status": status}),
            )
            .ok();
        sidecar.post("/v1/completion", &json!({"ticket": ticket, "arm": ranking[served_by]})).ok();
        await_delivery(&sidecar);
        assert_eq!(kinds(&learner, &decided).contains(&json!("failed_attempt")), counts, "{status}");
    }
    assert_eq!(metric(&sidecar, "rate_limits_total"), 1.0);
}

#[test]
fn an_arm_that_says_when_to_retry_goes_last_until_then() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    let sidecar = sidecar(&learner.url, &[]);
    let ticket = &decide(&sidecar)["ticket"];
    let refusal =
        json!({"ticket": ticket, "arm": "small", "attempt": 1, "status": 429, "retry_after_s": 1e300});
    assert_eq!(sidecar.post("/v1/failure", &refusal).status, 202);
    for _ in 0..30 {
        assert_eq!(decide(&sidecar)["ranking"], json!(["large", "small"]));
    }
    for (field, bad) in [("status", json!(42)), ("retry_after_s", json!(-1))] {
        let detail = sidecar.post("/v1/failure", &with(refusal.clone(), field, bad)).refused(422, "invalid");
        assert!(detail.contains(field), "{detail}");
    }
}

#[test]
fn only_a_wait_far_beyond_the_usual_is_the_arms_failure() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    let sidecar = sidecar(&learner.url, &[]);
    let offer = |key| sidecar.post("/v1/decide", &json!({"key": key, "arms": ["only"]})).ok();
    for (key, latency_ms) in [("slow", 100_000), ("quick", 1)] {
        for _ in 0..30 {
            sidecar
                .post("/v1/completion", &json!({"ticket": offer(key)["ticket"], "latency_ms": latency_ms}))
                .ok();
        }
    }
    let (slow, quick) = (offer("slow"), offer("quick"));
    std::thread::sleep(std::time::Duration::from_secs(2));
    for decided in [&slow, &quick] {
        assert_eq!(sidecar.post("/v1/abandon", &json!({"ticket": decided["ticket"]})).status, 202);
    }
    await_delivery(&sidecar);
    let failure = &history_of(&learner, &quick)["events"][0];
    assert_eq!([&failure["attempt"], &failure["choice"]], [&json!(64), &json!("sole")]);
    learner
        .get(&format!("/policy/decisions/{}", slow["decision_id"].as_str().unwrap()))
        .refused(404, "not_found");
}
