//! The runbook's bound on memory, with every limit pressed at once.

use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::sockets::*;
use crate::support::*;

const KEYS: usize = 120;
const ARMS: usize = KEYS * 256;
const LONG_DECISIONS: usize = 400;
const EVENTS: usize = 150_000;
/// As docs/runbook.md states it, less its 100 MB for usage, whose limits this test does not press.
const BOUND: u64 = 600 * MB + 45 * EVENTS as u64 + 8_000 * (ARMS + KEYS) as u64;

fn long(number: usize) -> String {
    format!("{number:0256}")
}

/// A completion with every name at its longest.
fn longest(decision: usize, at_ms: u64) -> Value {
    let event = completion(&long(decision), at_ms, &long(decision / KEYS % 256), 1.0);
    with(with(event, "key", long(decision % KEYS)), "composition", long(0))
}

fn batch_request(events: impl Iterator<Item = Value>) -> Vec<u8> {
    let body = json!({"events": events.collect::<Vec<_>>()}).to_string();
    [head("/policy/rewards/batch", body.len()), body.into()].concat()
}

/// Gives the first decisions all the failed attempts that they can hold.
fn fill(learner: &Client, now: u64) {
    learner.batch(&(0..ARMS).map(|decision| longest(decision, now)).collect::<Vec<_>>());
    for decision in 0..LONG_DECISIONS {
        let mut failure = with(longest(decision, now), "kind", "failed_attempt");
        failure.as_object_mut().unwrap().remove("reward");
        learner.batch(&(1..=64).map(|attempt| with(failure.clone(), "attempt", attempt)).collect::<Vec<_>>());
    }
}

#[test]
fn every_limit_pressed_at_once_stays_within_the_stated_bound() {
    allow_many_connections();
    let sandbox = Sandbox::new().set("BANDIT_MAX_ARMS", ARMS).set("BANDIT_HISTORY_MAX_EVENTS", EVENTS);
    // Or the addresses that the allocator reserves would count against the cap, although they take no memory.
    let sandbox = sandbox.set("MIMALLOC_ARENA_EAGER_COMMIT", 0);
    let (learner, now) = (sandbox.serve(), now_ms());
    learner.cap_memory(BOUND);
    fill(&learner, now);

    let keys: Vec<_> = (0..KEYS).map(|key| format!("key={}", long(key))).collect();
    let get = |path: String| format!("GET {path} HTTP/1.1\r\n\r\n").into_bytes();
    let stalled_body = |length| [head("/policy/rewards/batch", length), vec![b' '; length - 1]].concat();
    let many_headers: String = (0..90).map(|number| format!("h{number}: {number:080}\r\n")).collect();
    let floods = [
        (
            1_800,
            format!("POST /policy/rewards HTTP/1.1\r\n{many_headers}content-length: 4000\r\n\r\n{:3999}", "")
                .into(),
        ),
        (1_500, stalled_body(65_000)),
        (500, format!("GET /{:060000}", 0).into()),
        (60, get(format!("/policy/parameters?{}", keys.join("&")))),
        (20, get("/policy/parameters".into())),
        (1, batch_request((0..LONG_DECISIONS).map(|decision| longest(decision, now)))),
        (6, batch_request((ARMS..ARMS + 7_000).map(|decision| longest(decision, now)))),
        (60, batch_request((0..10_000).map(|_| json!(1)))),
        (20, stalled_body(8 << 20)),
    ];
    let flood = |(count, request): &(usize, Vec<u8>)| -> Vec<TcpStream> {
        (0..*count).map(|_| open(&learner, request)).collect()
    };
    // First each after the other and then all together, with nobody reading or hanging up.
    let mut connections: Vec<_> = floods.iter().map(flood).collect();
    std::thread::scope(|scope| {
        let senders = floods.each_ref().map(|requests| scope.spawn(|| flood(requests)));
        connections.extend(senders.map(|sender| sender.join().unwrap()));
    });
    let client = Client::new(&learner.url);
    eventually("a reward is taken", || client.send(&longest(2 * ARMS, now)).status == 200);
    eventually("the parameters are served", || client.get("/policy/parameters").status == 200);
    let peak = learner.memory("VmHWM");
    println!("the peak was {} MB, under a cap of {} MB", peak / MB, BOUND / MB);
    assert!(peak < BOUND);
}
