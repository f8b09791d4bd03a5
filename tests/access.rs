//! Tokens, and keeping web pages away from a local learner.

use serde_json::json;

use crate::support::*;

const READS: [&str; 7] = [
    "/policy/parameters",
    "/policy/feed",
    "/policy/overview",
    "/policy/history",
    "/policy/report",
    "/metrics",
    "/policy/decisions/d",
];

fn reset(client: &Client) -> u16 {
    client.post("/policy/admin/reset", &json!({"key": "chat", "arm": "small"})).status
}

#[test]
fn tokens_guard_all_but_the_health_checks() {
    let sandbox =
        Sandbox::new().set("BANDIT_API_TOKEN", "api-secret").set("BANDIT_ADMIN_TOKEN", "admin-secret");
    let learner = sandbox.serve();
    let (caller, admin) = (learner.with_token("api-secret"), learner.with_token("admin-secret"));
    let event = completion("d", now_ms(), "small", 1.0);
    for stranger in [
        learner.clone(),
        learner.with_token("api-secre"),
        learner.with_header("authorization", "Basic api-secret"),
    ] {
        for path in READS {
            assert!(!stranger.get(path).refused(401, "unauthorized").contains("secre"));
        }
        stranger.send(&event).refused(401, "unauthorized");
        stranger
            .request("POST", "/policy/rewards", &vec![b'x'; 1 << 20])
            .unwrap()
            .refused(401, "unauthorized");
        assert_eq!(
            [reset(&stranger), stranger.get("/healthz").status, stranger.get("/readyz").status],
            [401, 200, 200]
        );
    }
    assert_eq!(caller.with_header("host", "learner.example").send(&event).ok(), ack("applied", 1));
    assert!(READS.iter().all(|path| caller.get(path).status == 200 && admin.get(path).status == 200));
    caller.with_header("x-forwarded-for", "192.0.2.1").send(&event).ok();
    assert_eq!([reset(&caller), reset(&admin)], [403, 200]);
    assert_eq!(caller.history()["refused"]["unknown"]["unauthorized"], 6);
    assert!(!learner.log().contains("secre"));
}

#[test]
fn either_token_closes_the_admin_routes() {
    let sandbox = Sandbox::new().set("BANDIT_API_TOKEN", "api");
    let learner = sandbox.serve();
    assert_eq!([reset(&learner), reset(&learner.with_token("api"))], [401, 403]);

    let sandbox = Sandbox::new().set("BANDIT_ADMIN_TOKEN", "admin");
    let learner = sandbox.serve();
    assert_eq!(
        [reset(&learner), reset(&learner.with_token("admin")), learner.get("/metrics").status],
        [401, 200, 200]
    );
}

#[test]
fn with_no_token_a_web_page_or_a_proxy_is_turned_away() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    let event = completion("d", now_ms(), "small", 1.0);
    let foreign = [
        ("host", "rebound.example:8090"),
        ("host", "localhost.example"),
        ("host", "127.0.0.1.example"),
        ("origin", "https://site.example"),
        ("origin", "http://localhost:1"),
        ("origin", "null"),
        ("forwarded", "for=192.0.2.1"),
        ("x-forwarded-for", "192.0.2.1"),
        ("x-real-ip", "192.0.2.1"),
    ];
    for (name, value) in foreign {
        let page = learner.with_header(name, value);
        page.send(&event).refused(403, "forbidden");
        page.get("/policy/parameters").refused(403, "forbidden");
        page.get("/readyz").refused(403, "forbidden");
    }
    assert_eq!(learner.pulls(), 0);
    for (name, value) in
        [("host", "LocalHost:8090"), ("host", "[::1]:8090"), ("origin", learner.url.as_str())]
    {
        learner.with_header(name, value).send(&event).ok();
    }
}
