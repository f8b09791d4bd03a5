//! The sidecar's settings and its guard.

use super::front::Front;
use super::*;

#[test]
fn a_bad_setting_stops_the_start_by_name_and_no_secret_shows() {
    let nowhere = Front::new();
    for (variable, value) in [
        ("GATEWAY_LISTEN", "0.0.0.0:0"),
        ("GATEWAY_LEARNER_URL", "http://user:hunter2@127.0.0.1:0"),
        ("GATEWAY_ENVELOPE_SECRET", &format!("{SECRET},hunter2")),
        ("GATEWAY_API_TOKEN", "hunter2 hunter2"),
        ("BANDIT_API_TOKEN", "hunter2 hunter2"),
        ("GATEWAY_DECISION_MEMORY_TTL_MIN", "0"),
        ("GATEWAY_RETRY_HORIZON_S", "inf"),
        ("GATEWAY_QUEUE_CAPACITY", "0"),
        ("GATEWAY_STATE_DIR", ""),
        ("GATEWAY_STATE_DIR", concat!(env!("CARGO_BIN_EXE_learner"), "/state")),
        ("GATEWAY_DECISION_LOG", ""),
        ("GATEWAY_DECISION_LOG", env!("CARGO_TARGET_TMPDIR")),
        ("GATEWAY_MEMO_CAPACITY", "0"),
        ("GATEWAY_LATENCY_WEIGHT", "NaN"),
        ("GATEWAY_LATENCY_SCALE_MS", "-1"),
        ("GATEWAY_COST_WEIGHT", "0.9"),
        ("GATEWAY_COST_SCALE_USD", "0"),
    ] {
        let (code, output) = run(sidecar_command(&nowhere.url, &[]).env(variable, value));
        assert!(code == Some(2) && output.contains(variable), "{variable}: {code:?} {output}");
        let (_, help) = run(sidecar_command(&nowhere.url, &["--help"]).env(variable, value));
        assert!(!(output + &help).contains("hunter2"), "{variable}");
    }
}

#[test]
fn callers_need_the_token_or_else_to_be_local_programs() {
    let nowhere = Front::new();
    let (open, guarded) =
        (sidecar(&nowhere.url, &[]), sidecar(&nowhere.url, &["--api-token", "for-callers"]));
    let offer = json!({"key": "chat", "arms": ["small"]});
    open.with_header("origin", "http://site.example").post("/v1/decide", &offer).refused(403, "forbidden");
    open.with_header("host", "site.example").post("/v1/decide", &offer).refused(403, "forbidden");
    guarded.post("/v1/decide", &offer).refused(401, "unauthorized");
    guarded.get("/metrics").refused(401, "unauthorized");
    guarded.get("/healthz").ok();
    guarded.get("/readyz").refused(503, "store_unavailable");
    assert_eq!(guarded.with_token("for-callers").post("/v1/decide", &offer).ok()["arm"], "small");
}
