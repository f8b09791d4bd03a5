//! Attempts that fail before the first token: who is blamed, and what the client gets.

use super::upstream::{DONE, chunk, event, events, whole};
use super::*;

fn complaint(message: &str, code: &str) -> Value {
    json!({"error": {"message": message, "type": "invalid_request_error", "param": "messages", "code": code}})
}

#[test]
fn the_next_arm_serves_and_only_the_providers_faults_count() {
    let rig = Rig::start(&[]);
    let cases: [(&str, Behaviour, bool); 14] = [
        ("a 500", |call| call.answer(500, "", "oops"), true),
        ("out of credit", |call| call.answer(402, "", complaint("pay", "credit")), true),
        ("a redirect", |call| call.answer(307, "location: /elsewhere\r\n", ""), true),
        ("no answer", |call| call.break_off(), true),
        ("an empty 200", |call| call.say(""), true),
        ("a 200 with no body", |call| call.answer(200, "", ""), true),
        ("a 200 with no choices", |call| call.answer(200, "", "{}"), true),
        ("a 200 with an error", |call| call.answer(200, "", complaint("down", "down")), true),
        ("a limit that the caller did not set", |call| call.finish("", "length"), true),
        ("a content filter", |call| call.finish("", "content_filter"), true),
        ("an error as the first event", |call| call.stream(&[event(&complaint("down", "down"))]), true),
        ("a rate limit", |call| call.answer(429, "", complaint("slow down", "rate")), false),
        ("a 413", |call| call.answer(413, "", ""), false),
        ("a long prompt", |call| call.answer(400, "", complaint("no", "context_length_exceeded")), false),
    ];
    for (what, behaviour, counts) in cases {
        rig.first.will(behaviour);
        for is_stream in [false, true] {
            let reply = rig.proxy.post(CHAT, &question(is_stream));
            let expected = if is_stream {
                events("hello", "stop", false).concat()
            } else {
                whole("hello", "stop").to_string()
            };
            assert_eq!((&reply.text, label(&reply, "arm")), (&expected, "second"), "{what}");
            let learned = &["failed_attempt first", "completion second"][usize::from(!counts)..];
            assert_eq!(rig.learned(&reply), learned, "{what}");
        }
    }
    let outcomes = ["provider", "rejection", "rate_limit", "caller"];
    assert_eq!(outcomes.map(|outcome| rig.attempts("first", outcome)), [18, 4, 2, 4]);
    assert_eq!(rig.attempts("second", "served"), 28);
    assert!(rig.second.received().iter().all(|received| !received.body.contains("stream_options")));
}

#[test]
fn a_stream_that_breaks_before_its_first_token_leaves_no_trace_in_the_answer() {
    let rig = Rig::start(&[]);
    rig.first.will(|call| {
        call.stream(&[": thinking\n\n".into(), event(&chunk("", None))]);
        call.break_off();
    });
    let reply = rig.proxy.post(CHAT, &question(true));
    assert_eq!(reply.text, events("hello", "stop", false).concat());
    assert_eq!(rig.learned(&reply), ["failed_attempt first", "completion second"]);
}

#[test]
fn an_arm_that_stalls_is_cut_off_at_its_timeout() {
    let (sandbox, first, second) = (Sandbox::new(), Upstream::start(), Upstream::start());
    let routes = routes(&first, &second).replace("api_key_env", "timeout_s = 0.2\napi_key_env");
    let proxy = Process::start(&mut proxy_command(&sandbox, &routes));
    first.will(|call| {
        if call.request["stream"] == true {
            call.stream(&[event(&chunk("", None))]);
        }
        call.stall();
    });
    for is_stream in [false, true] {
        assert_eq!(label(&proxy.post(CHAT, &question(is_stream)), "arm"), "second");
    }
    eventually("the calls are cancelled", || first.hang_ups() == first.received().len());
    eventually("it is logged", || proxy.logged(&["WARN", "first", "504", "no output within 200ms"]) > 0);
}

#[test]
fn when_every_arm_fails_the_client_gets_the_last_error() {
    let rig = Rig::start(&[]);
    rig.first.will(|call| call.answer(503, "", "down"));
    let cases: [(Behaviour, u16, &str, &str); 5] = [
        (|call| call.answer(500, "", "<h1>broken</h1>"), 500, "", "<h1>broken</h1>"),
        (|call| call.answer(422, "", r#"{"detail":"bad field"}"#), 422, "", "bad field"),
        (|call| call.break_off(), 502, "upstream_connection", "connection"),
        (|call| call.say(""), 502, "upstream_empty", "no output"),
        (
            |call| call.answer(429, "retry-after: 7\r\n", complaint("slow down", "rate")),
            429,
            "rate",
            "slow down",
        ),
    ];
    for (behaviour, status, code, words) in cases {
        rig.second.will(behaviour);
        for is_stream in [false, true] {
            let reply = rig.proxy.post(CHAT, &question(is_stream));
            assert!(error(&reply, status, code).contains(words), "{}", reply.text);
            assert_eq!(label(&reply, "arm"), "second");
            assert_eq!(reply.headers.get("retry-after").is_some_and(|pause| pause == "7"), status == 429);
            assert!(!reply.headers.contains_key("x-pointsman-envelope"));
        }
    }
}

#[test]
fn a_request_that_every_arm_rejects_or_filters_counts_against_none() {
    let rig = Rig::start(&[]);
    let both_will = |behaviour: Behaviour| [&rig.first, &rig.second].map(|upstream| upstream.will(behaviour));
    both_will(|call| call.answer(400, "", complaint("bad tool", "invalid_tool")));
    let reply = rig.proxy.post(CHAT, &question(false));
    assert_eq!((reply.status, &reply.json), (400, &complaint("bad tool", "invalid_tool")));

    both_will(|call| call.finish("", "content_filter"));
    assert_eq!(rig.proxy.post(CHAT, &question(false)).ok(), whole("", "content_filter"));
    assert!(
        rig.proxy
            .post(CHAT, &question(true))
            .text
            .ends_with(&(event(&chunk("", Some("content_filter"))) + DONE))
    );
    await_delivery(&rig.proxy);
    assert_eq!(rig.learner.pulls(), 0);
}

#[test]
fn an_answer_emptied_by_the_callers_token_limit_is_served() {
    let rig = Rig::start(&[]);
    rig.first.will(|call| call.finish("", "length"));
    for (is_stream, limit) in [(false, "max_tokens"), (true, "max_completion_tokens")] {
        let reply = rig.proxy.post(CHAT, &question_with(is_stream, limit, 1.into()));
        assert!(reply.text.contains("length"));
        assert_eq!(rig.learned(&reply), ["completion first"]);
    }
    rig.first.will(|call| call.say(""));
    assert_eq!(label(&rig.proxy.post(CHAT, &question_with(false, "max_tokens", 1.into())), "arm"), "second");
}

#[test]
fn an_arm_that_asks_for_a_pause_gets_it() {
    let rig = Rig::start_with(&json!({"key": "other", "control_share": 0}), &[]);
    rig.first.will(|call| call.answer(429, "retry-after: 60\r\n", ""));
    (0..20).for_each(|_| assert_eq!(label(&rig.proxy.post(CHAT, &question(false)), "arm"), "second"));
    assert_eq!(rig.first.received().len(), 1);
}

#[test]
fn the_decision_log_tells_of_a_fallback_and_holds_no_prompt_or_key() {
    use crate::gateway::decision_log::{assert_has, lines};

    let rig = Rig::start(&["--decision-log", "decisions.jsonl"]);
    rig.first.will(|call| call.answer(500, "", "private words"));
    let messages = json!([{"role": "user", "content": "private words"}]);
    let reply = rig.proxy.post(CHAT, &question_with(false, "messages", messages));
    rig.proxy.stop();
    let lines = lines(&rig._site.path("decisions.jsonl"));
    assert_has(&lines[0], json!({"decision_id": label(&reply, "decision-id"), "chosen_by": "min_share"}));
    assert_has(&lines[1], json!({"kind": "failure", "arm": "first", "fault": "provider", "counts": true}));
    assert_has(&lines[2], json!({"kind": "completion", "arm": "second"}));
    let text = json!(lines).to_string();
    assert!(!text.contains("private") && !text.contains(UPSTREAM_KEY), "{text}");
}
