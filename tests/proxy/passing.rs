//! What passes between a client and an arm that serves it, and what is learned from that.

use pointsman_proxy::MAX_BODY_BYTES;

use super::upstream::{events, whole};
use super::*;
use crate::gateway::front::Front;
use crate::gateway::thumbs_up;

#[test]
fn bytes_pass_unchanged_but_for_the_model_and_the_answer_is_learned_from() {
    let rig = Rig::start(&[]);
    let answer = r#"{ "z":1.50, "choices":[{"message":{"tool_calls":[{"id":"1"}]}}], "usage":USAGE }"#
        .replace("USAGE", &upstream::usage().to_string());
    let sent = answer.clone();
    rig.first.will(move |call| call.answer(200, "x-request-id: r-1\r\nopenai-organization: ours\r\n", &sent));
    let body =
        "{\"z\": 1.10,\n \"seed\":123456789012345678901234, \"model\" : \"chat/coding\", \"a\":\"\\u00e9é\"}";
    let reply = rig.proxy.request("POST", CHAT, body.as_bytes()).unwrap();

    assert_eq!((reply.status, &reply.text, label(&reply, "arm")), (200, &answer, "first"));
    assert!(reply.headers["x-request-id"] == "r-1" && !reply.headers.contains_key("openai-organization"));
    let received = &rig.first.received()[0];
    assert_eq!(received.body, body.replace("chat/coding", "first-model"));
    let host = rig.first.url.split('/').nth(2).unwrap();
    assert!(received.head.starts_with(&format!("POST /v1/chat/completions HTTP/1.1\r\nhost: {host}\r\n")));
    let completion = &rig.events(label(&reply, "decision-id"))[0];
    assert_eq!((&completion["reward"], &completion["cost_usd"]), (&json!(1.0), &json!(COST_USD)));
    assert!(completion["latency_ms"].as_f64() > Some(0.0));
    assert_eq!(rig.learner.keys()["chat/coding"]["arms"]["first"]["pulls"], 1);
}

#[test]
fn a_streams_usage_is_asked_for_but_shown_only_to_a_client_that_asked() {
    let rig = Rig::start(&[]);
    for options in [None, Some(json!({"include_usage": false})), Some(json!({"include_usage": true}))] {
        let has_asked = options.as_ref().is_some_and(|options| options["include_usage"] == true);
        let body = options.map_or(question(true), |options| question_with(true, "stream_options", options));
        let reply = rig.proxy.post(CHAT, &body);
        assert_eq!(reply.text, events("hello", "stop", has_asked).concat());
        assert!(reply.headers["content-type"].as_bytes().starts_with(b"text/event-stream"));
        assert_eq!(rig.events(label(&reply, "decision-id"))[0]["cost_usd"], COST_USD);
    }
}

#[test]
fn an_upstream_that_refuses_stream_options_is_not_blamed_or_sent_them_again() {
    for complaint in ["Unrecognized request argument: stream_options", "Extra inputs are not permitted"] {
        let rig = Rig::start(&[]);
        rig.first.will(move |call| match call.request.get("stream_options") {
            Some(_) => call.answer(400, "", json!({"error": {"message": complaint}})),
            None => call.say("hello"),
        });
        for calls in [2, 3] {
            let reply = rig.proxy.post(CHAT, &question(true));
            assert_eq!(rig.learned(&reply), ["completion first"]);
            assert_eq!(rig.events(label(&reply, "decision-id"))[0]["cost_usd"], Value::Null);
            assert_eq!(rig.first.received().len(), calls);
        }
    }
}

#[test]
fn a_bad_request_does_not_stop_the_asking_for_usage() {
    let rig = Rig::start(&[]);
    rig.first
        .will(|call| if call.request["bad"] == true { call.answer(400, "", "{}") } else { call.say("hi") });
    for calls in [3, 5] {
        rig.proxy.post(CHAT, &question_with(true, "bad", true.into()));
        let reply = rig.proxy.post(CHAT, &question(true));
        assert_eq!(rig.events(label(&reply, "decision-id"))[0]["cost_usd"], COST_USD);
        assert_eq!(rig.first.received().len(), calls);
    }
}

#[test]
fn an_answer_is_rated_by_its_envelope_or_its_id() {
    let rig = Rig::start(&[]);
    for is_stream in [false, true] {
        for (field, header) in [("envelope", "envelope"), ("decision_id", "decision-id")] {
            let reply = rig.proxy.post(CHAT, &question(is_stream));
            assert_eq!(
                rig.proxy.post("/v1/feedback", &thumbs_up(field, &label(&reply, header).into())).status,
                202
            );
            assert_eq!(rig.learned(&reply), ["completion first", "rating first"]);
        }
    }
    rig.proxy.post("/v1/feedback", &thumbs_up("envelope", &"v3.a.b".into())).refused(401, "bad_envelope");
    rig.proxy
        .post("/v1/feedback", &thumbs_up("decision_id", &"other".into()))
        .refused(404, "unknown_decision");
}

#[test]
fn a_session_stays_on_its_arm() {
    let (sandbox, first, second) = (Sandbox::new(), Upstream::start(), Upstream::start());
    let proxy =
        Process::start(&mut proxy_command(&sandbox, &routes(&first, &second).replace("weight = 0", "")));
    let arm_of = |session: usize| {
        let client = proxy.with_header("x-pointsman-session", &format!("thread-{session}"));
        label(&client.post(CHAT, &question(false)), "arm").to_owned()
    };
    let arms: Vec<_> = (0..40).map(arm_of).collect();
    assert!(arms.contains(&"first".into()) && arms.contains(&"second".into()));
    assert_eq!((0..40).map(arm_of).collect::<Vec<_>>(), arms);
}

#[test]
fn connections_to_an_upstream_are_used_again() {
    let rig = Rig::start(&[]);
    (0..40).for_each(|number| assert_eq!(rig.proxy.post(CHAT, &question(number % 2 == 0)).status, 200));
    assert!(rig.first.connections() < 10, "{}", rig.first.connections());
}

#[test]
fn an_upstream_that_has_closed_an_idle_connection_is_not_blamed() {
    let rig = Rig::start(&[]);
    rig.first.will(|call| {
        call.say("hello");
        call.break_off();
    });
    (0..20).for_each(|number| {
        assert_eq!(label(&rig.proxy.post(CHAT, &question(number % 2 == 0)), "arm"), "first")
    });
    assert_eq!(rig.first.received().len(), 20);
}

#[test]
fn an_upstream_may_refuse_a_large_request_without_reading_it() {
    let (sandbox, upstream) = (Sandbox::new(), Front::answering(413, "too long"));
    let routes = format!("[[routes.chat]]\nurl = '{}'\nmodel = 'm'", upstream.url);
    let proxy = Process::start(&mut proxy_command(&sandbox, &routes));
    for _ in 0..2 {
        let reply = proxy.post(CHAT, &question_with(false, "image", "A".repeat(10_000_000).into()));
        assert_eq!(error(&reply, 413, ""), "too long");
    }
}

#[test]
fn a_large_image_passes_and_a_body_over_the_limit_does_not() {
    let rig = Rig::start(&[]);
    let body = |bytes| format!(r#"{{"model":"chat","image":"{}"}}"#, "A".repeat(bytes));
    assert_eq!(rig.proxy.request("POST", CHAT, body(50_000_000).as_bytes()).unwrap().status, 200);
    assert!(rig.first.received()[0].body == body(50_000_000).replace("chat", "first-model"));
    let announced = rig.proxy.with_header("expect", "100-continue");
    let reply = announced.request("POST", CHAT, body(MAX_BODY_BYTES).as_bytes()).unwrap();
    assert!(error(&reply, 413, "too_large").contains(&MAX_BODY_BYTES.to_string()));
}

#[test]
fn an_https_upstream_must_have_a_trusted_certificate() {
    let (sandbox, (upstream, certificate)) = (Sandbox::new(), Front::secure());
    upstream.proxy(|_, path, _| crate::gateway::front::Response::new(200, whole(path, "stop")));
    let routes = format!("[[routes.chat]]\nurl = '{}/azure/?api-version=1'\nmodel = 'm'", upstream.url);
    let ask = |trusted: &str| {
        std::fs::write(sandbox.path("roots.pem"), trusted).unwrap();
        let proxy = Process::start(proxy_command(&sandbox, &routes).env("SSL_CERT_FILE", "roots.pem"));
        proxy.post(CHAT, &question(false))
    };
    assert_eq!(ask(&certificate).ok(), whole("/azure/chat/completions?api-version=1", "stop"));
    assert!(error(&ask(&Front::secure().1), 502, "upstream_connection").contains("certificate"));
}
