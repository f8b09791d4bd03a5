//! Streams after their first token, and clients that hang up.

use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::upstream::{DONE, OpenCall, chunk, event};
use super::*;

/// Makes `upstream` send "begun", and then each piece that it is given, until an empty one.
pub fn dictate(upstream: &Upstream) -> Sender<String> {
    let (sender, pieces) = channel::<String>();
    let pieces = Arc::new(Mutex::new(pieces));
    upstream.will(move |call| {
        call.stream(&[event(&chunk("begun", None))]);
        pieces
            .lock()
            .unwrap()
            .iter()
            .take_while(|piece| !piece.is_empty())
            .for_each(|piece| call.send(&piece));
        call.send("");
    });
    sender
}

#[test]
fn each_event_is_passed_on_as_it_comes_and_latency_ends_at_the_first() {
    let rig = Rig::start(&[]);
    let (pieces, asked_at) = (dictate(&rig.first), std::time::Instant::now());
    let mut call = OpenCall::send(&rig.proxy, &question(true));
    assert!(call.reads("begun"));
    let first_token_ms = asked_at.elapsed().as_secs_f64() * 1000.0;
    for word in ["one", "two", "three"] {
        std::thread::sleep(Duration::from_millis(20));
        pieces.send(event(&chunk(word, None))).unwrap();
        assert!(call.reads(word));
    }
    pieces.send(DONE.into()).unwrap();
    assert!(call.reads(DONE));
    assert!(rig.events(call.decision_id())[0]["latency_ms"].as_f64().unwrap() <= first_token_ms);
    assert!(call.reads("\r\n0\r\n\r\n"), "the stream ends though the upstream's stays open");
}

#[test]
fn a_stream_may_outlast_every_timeout_while_it_is_not_silent() {
    let rig = Rig::start(&["--upstream-timeout-s", "3", "--idle-timeout-s", "3"]);
    let pieces = dictate(&rig.first);
    let mut call = OpenCall::send(&rig.proxy, &question(true));
    for _ in 0..40 {
        std::thread::sleep(Duration::from_millis(100));
        pieces.send(": still here\n\n".into()).unwrap();
    }
    pieces.send(DONE.into()).unwrap();
    assert!(call.reads(DONE), "{}", call.seen);
}

#[test]
fn a_failure_after_the_first_token_is_told_in_the_stream_and_counts() {
    let rig = Rig::start(&["--idle-timeout-s", "2"]);
    let cases: [(Behaviour, &str); 4] = [
        (|call| call.break_off(), "upstream_connection"),
        (|call| ["data: {\"choi", ""].into_iter().for_each(|piece| call.send(piece)), "upstream_connection"),
        (|call| call.stall(), "upstream_timeout"),
        (|call| call.send(&event(&json!({"error": {"message": UPSTREAM_KEY, "code": "busy"}}))), "busy"),
    ];
    for (ending, code) in cases {
        let (begun, may_end) = channel();
        let may_end = Mutex::new(may_end);
        rig.first.will(move |call| {
            call.stream(&[event(&chunk("begun", None))]);
            may_end.lock().unwrap().recv().unwrap();
            ending(call);
        });
        let mut call = OpenCall::send(&rig.proxy, &question(true));
        assert!(call.reads("begun"));
        begun.send(()).unwrap();
        assert!(call.reads("\r\n0\r\n\r\n"));
        let data: Vec<_> = call.seen.lines().filter_map(|line| line.strip_prefix("data: ")).collect();
        let last: Value = serde_json::from_str(data[1]).unwrap();
        assert_eq!((data.len(), &last["error"]["code"]), (2, &json!(code)));
        assert!(!call.seen.contains(UPSTREAM_KEY));
        let events = rig.events(call.decision_id());
        assert_eq!((events.len(), &events[0]["kind"]), (1, &json!("failed_attempt")));
    }
    assert!(rig.second.received().is_empty());
}

#[test]
fn a_stream_needs_no_done_once_every_choice_has_finished() {
    let rig = Rig::start(&[]);
    rig.first.will(|call| {
        call.stream(&[event(&chunk("all", Some("stop")))]);
        call.send("");
    });
    assert_eq!(rig.learned(&rig.proxy.post(CHAT, &question(true))), ["completion first"]);
    assert_eq!(
        rig.learned(&rig.proxy.post(CHAT, &question_with(true, "n", 2.into()))),
        ["failed_attempt first"]
    );
}

#[test]
fn a_hang_up_cancels_the_call_and_blames_nobody() {
    let rig = Rig::start(&[]);
    rig.first.will(|call| {
        if call.request["stream"] == true {
            call.stream(&[event(&chunk("begun", None))]);
        }
        call.stall();
    });
    for (calls, is_stream) in [(1, false), (2, true)] {
        let mut call = OpenCall::send(&rig.proxy, &question(is_stream));
        eventually("the arm is called", || rig.first.received().len() == calls);
        assert!(!is_stream || call.reads("begun"));
        drop(call);
        eventually("the call is cancelled", || rig.first.hang_ups() == calls);
    }
    await_delivery(&rig.proxy);
    assert_eq!(
        (rig.attempts("first", "abandoned"), rig.learner.pulls(), rig.second.received().len()),
        (2, 0, 0)
    );
}

#[test]
fn a_hang_up_after_a_wait_far_beyond_the_usual_counts() {
    let rig = Rig::start(&[]);
    (0..50).for_each(|_| _ = rig.proxy.post(CHAT, &question(false)).ok());
    rig.first.will(|call| call.stall());
    let call = OpenCall::send(&rig.proxy, &question(false));
    std::thread::sleep(Duration::from_secs(5));
    drop(call);
    eventually("the learner hears of it", || rig.learner.pulls() == 51);
}

#[test]
fn a_client_that_hangs_up_at_the_finish_reason_was_served() {
    let rig = Rig::start(&[]);
    rig.first.will(|call| {
        call.stream(&[event(&chunk("all", Some("stop")))]);
        call.stall();
    });
    assert!(OpenCall::send(&rig.proxy, &question(true)).reads("stop"));
    eventually("the completion is learned", || rig.learner.pulls() == 1);
    assert_eq!(rig.attempts("first", "served"), 1);
}
