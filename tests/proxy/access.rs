//! Who may call, what is refused, and where keys never go.

use super::*;

#[test]
fn the_token_is_an_openai_clients_key_and_goes_no_further() {
    let rig = Rig::start(&["--api-token", "for-callers"]);
    for client in [Client::clone(&rig.proxy), rig.proxy.with_token("wrong")] {
        error(&client.post(CHAT, &question(false)), 401, "unauthorized");
        error(&client.get("/v1/models"), 401, "unauthorized");
        client.post("/v1/feedback", &json!({})).refused(401, "unauthorized");
        client.get("/metrics").refused(401, "unauthorized");
        client.get("/healthz").ok();
    }
    rig.first.will(|call| call.answer(500, "", ""));
    let secrets = [
        "x-api-key",
        "api-key",
        "cookie",
        "proxy-authorization",
        "openai-organization",
        "x-pointsman-session",
    ];
    let client = rig.proxy.with_token("for-callers").with_header("traceparent", "00-1-2-01");
    let client = secrets.iter().fold(client, |client, name| client.with_header(name, "for-callers"));
    client.post(&format!("{CHAT}?key=for-callers"), &question(false)).ok();

    let heads = [&rig.first, &rig.second].map(|upstream| upstream.received().remove(0).head);
    assert!(
        heads.iter().all(|head| !head.contains("for-callers") && head.contains("traceparent: 00-1-2-01"))
    );
    assert!(heads[0].contains(&format!("authorization: Bearer {UPSTREAM_KEY}\r\n")));
    assert!(!heads[1].contains("authorization"));
}

#[test]
fn an_upstreams_key_reaches_no_client_and_no_log() {
    let (sandbox, upstream) = (Sandbox::new(), Upstream::start());
    let routes =
        format!("[[routes.chat]]\nurl = '{}'\nmodel = 'm'\napi_key_env = 'UPSTREAM_KEY'", upstream.url);
    let proxy = Process::start(proxy_command(&sandbox, &routes).env("BANDIT_LOG_LEVEL", "trace"));
    let escaped = UPSTREAM_KEY.replace('/', "\\/").replace('4', "\\u0034");
    for (status, body) in [
        (401, format!(r#"{{"error":{{"message":"Bad key: {UPSTREAM_KEY}. Or sk-up****WXYZ."}}}}"#)),
        (500, format!(r#"{{"error":{{"message":"Bad key","sent":{{"{escaped}":["Bearer {escaped}"]}}}}}}"#)),
        (403, format!("Bad key <b>{UPSTREAM_KEY}</b>")),
        (200, format!(r#"{{"error":"Bad key {UPSTREAM_KEY}"}}"#)),
    ] {
        upstream.will(move |call| call.answer(status, &format!("x-request-id: {UPSTREAM_KEY}\r\n"), &body));
        let reply = proxy.post(CHAT, &question(false));
        assert!(reply.text.contains("Bad key") && reply.text.contains("[redacted]"), "{}", reply.text);
        eventually("a failure is logged", || proxy.logged(&["WARN", "401", "Bad key"]) > 0);
        let shown = format!("{reply:?}{}{}", proxy.log(), proxy.get("/metrics").text);
        assert!(!shown.contains("WXYZ") && !shown.contains("sk-up"), "{shown}");
    }
    upstream.will(|call| call.say(&format!("You sent {UPSTREAM_KEY}.")));
    for is_stream in [false, true] {
        assert!(proxy.post(CHAT, &question(is_stream)).text.contains("You sent [redacted]."));
    }
}

#[test]
fn a_web_page_may_call_only_with_a_token_and_can_then_read_the_headers() {
    let page = |rig: &Rig| rig.proxy.with_header("origin", "https://app.example");
    let preflight = |rig: &Rig| {
        let asking =
            page(rig).with_header("access-control-request-headers", "authorization,x-pointsman-session");
        asking.request("OPTIONS", CHAT, b"").unwrap()
    };
    let open = Rig::start(&[]);
    let renamed = open.proxy.with_header("host", "app.example");
    for reply in
        [preflight(&open), page(&open).post(CHAT, &question(false)), renamed.post(CHAT, &question(false))]
    {
        error(&reply, 403, "forbidden");
        assert!(!reply.headers.contains_key("access-control-allow-origin"));
    }

    let guarded = Rig::start(&["--api-token", "for-callers"]);
    let allowed = preflight(&guarded);
    assert_eq!(allowed.status, 204);
    assert_eq!(allowed.headers["access-control-allow-headers"], "authorization,x-pointsman-session");
    for (token, is_stream, status) in
        [("for-callers", false, 200), ("for-callers", true, 200), ("wrong", false, 401)]
    {
        let reply = page(&guarded).with_token(token).post(CHAT, &question(is_stream));
        assert!(reply.status == status && reply.headers["access-control-allow-origin"] == "*");
        let exposed = reply.headers["access-control-expose-headers"].to_str().unwrap();
        let mut ours = reply.headers.keys().filter(|name| name.as_str().starts_with("x-pointsman-"));
        assert!(ours.all(|name| exposed.contains(name.as_str())));
    }
}

#[test]
fn bad_requests_are_refused_with_their_cause_and_reach_no_arm() {
    let rig = Rig::start(&[]);
    let long = format!(r#"{{"model":"chat/{}"}}"#, "x".repeat(300));
    for (body, status, code, words) in [
        (&b""[..], 400, "invalid", "JSON"),
        (br#"{"model":"chat","messages":[}"#, 400, "invalid", "JSON"),
        (br#"{"model":"chat"} {}"#, 400, "invalid", "JSON"),
        (b"{\"model\":\"chat\",\"a\":\"\xff\"}", 400, "invalid", "UTF-8"),
        (b"[]", 400, "invalid", "an object"),
        (b"{}", 400, "invalid", "`model` is missing"),
        (br#"{"model":1}"#, 400, "invalid", "`model` must be a string"),
        (br#"{"model":"dear","model":"chat"}"#, 400, "invalid", "twice"),
        (br#"{"model":"chat","Model":"dear"}"#, 400, "invalid", "twice"),
        (long.as_bytes(), 400, "invalid", "`model` must be"),
        (br#"{"model":"chatty"}"#, 404, "model_not_found", "chatty"),
    ] {
        let reply = rig.proxy.request("POST", CHAT, body).unwrap();
        assert!(error(&reply, status, code).contains(words), "{}", reply.text);
    }
    let reply = rig.proxy.with_header("x-pointsman-session", &"x".repeat(300)).post(CHAT, &question(false));
    assert!(error(&reply, 400, "invalid").contains("x-pointsman-session"));
    error(&rig.proxy.get(CHAT), 405, "method_not_allowed");
    for path in ["decide", "failure", "completion", "abandon", "envelope", "embeddings"] {
        error(
            &rig.proxy.post(&format!("/v1/{path}"), &json!({"key": "chat", "arms": ["a"]})),
            404,
            "not_found",
        );
    }
    assert!(rig.first.received().is_empty());
}
