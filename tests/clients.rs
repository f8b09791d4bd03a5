//! Clients that hang up, stall, never read, crowd in or send too much.

use std::io::Read;
use std::net::TcpStream;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rustix::process::Signal;
use serde_json::json;

use crate::support::sockets::*;
use crate::support::*;

/// Reads until the server closes the connection, and returns how much came.
#[track_caller]
fn await_close(mut stream: TcpStream) -> usize {
    let mut received = Vec::new();
    if let Err(error) = stream.read_to_end(&mut received) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }
    received.len()
}

#[test]
fn a_client_that_hangs_up_leaves_its_events_whole_or_absent() {
    let sandbox = Sandbox::new();
    let (learner, now) = (sandbox.serve(), now_ms());
    for round in 0..200 {
        let body = json!({"events": completions(&round.to_string(), 10, now)}).to_string();
        let sent = if round % 4 == 0 { body.len() - 1 } else { body.len() };
        let stream =
            open(&learner, &[&head("/policy/rewards/batch", body.len()), &body.as_bytes()[..sent]].concat());
        std::thread::sleep(Duration::from_micros(round * 10));
        drop(stream);
    }
    for round in 0..200 {
        let results = learner.batch(&completions(&round.to_string(), 10, now));
        assert!(results.iter().all(|result| result["duplicate"] == results[0]["duplicate"]));
        assert!(round % 4 != 0 || results[0]["duplicate"] == false);
    }
    assert_eq!(learner.pulls(), 2_000);
}

#[test]
fn stalled_bodies_hold_bounded_memory_give_way_and_are_closed() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    let before = learner.memory("VmHWM");
    let nearly_whole = [head("/policy/rewards/batch", 8 << 20), vec![b' '; (8 << 20) - 1]].concat();
    let mut stalled: Vec<_> = (0..60).map(|_| open(&learner, &nearly_whole)).collect();
    stalled.extend(
        [&b""[..], b"POST /policy/rew", &head("/policy/rewards", 100)].map(|bytes| open(&learner, bytes)),
    );
    learner.send(&completion("small", now_ms(), "small", 1.0)).ok();
    eventually("a large batch gets in", || {
        learner.try_batch(&completions("large", 5_000, now_ms())).is_some()
    });
    assert!(learner.memory("VmHWM") - before < 200 * MB, "480 MB were sent");
    stalled.into_iter().for_each(|stream| _ = await_close(stream));
}

#[test]
fn clients_that_never_read_hold_bounded_memory_and_are_closed() {
    let sandbox = Sandbox::new();
    let (learner, now) = (sandbox.serve(), now_ms());
    let long = |number: usize| format!("{number:0250}");
    let arms: Vec<_> = (0..30_000)
        .map(|n| with(completion(&n.to_string(), now, &long(n), 1.0), "key", long(n / 100)))
        .collect();
    learner.batch(&arms);
    let whole = learner.get("/policy/parameters").text.len();
    let before = learner.memory("VmHWM");
    let deaf: Vec<_> = (0..60)
        .map(|round| {
            // Each commit makes the next reader's body a new one.
            learner.send(&completion(&format!("round-{round}"), now, "small", 1.0)).ok();
            let stream = open(&learner, b"GET /policy/parameters HTTP/1.1\r\nhost: localhost\r\n\r\n");
            stream.peek(&mut [0]).unwrap();
            stream
        })
        .collect();
    assert!(whole as u64 > 9 * MB && learner.memory("VmHWM") - before < 250 * MB, "540 MB were asked for");
    learner.batch(&completions("large", 2_000, now));
    learner.get("/policy/parameters?key=chat").ok();
    eventually("a reader is served", || learner.get("/policy/parameters").status == 200);
    std::thread::sleep(Duration::from_secs(11));
    assert!(await_close(deaf.into_iter().next().unwrap()) < whole);
}

#[test]
fn thousands_of_connections_shut_nobody_out() {
    allow_many_connections();
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    let crowd: Vec<_> = (0..6_000).map(|_| open(&learner, b"POST /policy/rewards HTTP/1.1\r\n")).collect();
    assert_eq!(
        Client::new(&learner.url).send(&completion("d", now_ms(), "small", 1.0)).ok(),
        ack("applied", 1)
    );
    assert!(learner.memory("VmHWM") < 200 * MB);
    learner.stop();
    drop(crowd);
}

#[test]
fn a_burst_of_connections_never_runs_the_learner_out_of_files() {
    allow_many_connections();
    let sandbox = Sandbox::new();
    let mut command = std::process::Command::new("sh");
    let script = r#"ulimit -n 256 && exec "$0" serve --listen 127.0.0.1:0 --db "$1""#;
    let learner =
        Process::start(command.args(["-c", script, env!("CARGO_BIN_EXE_learner"), &sandbox.db]).env_clear());
    learner.await_writer();
    // They pile up while it is paused, and are then all there at once.
    learner.signal(Signal::STOP);
    let _burst: Vec<_> = (0..1_000).map(|_| open(&learner, b"")).collect();
    learner.signal(Signal::CONT);
    Client::new(&learner.url).get("/healthz").ok();
    assert_eq!(learner.logged(&["cannot accept"]), 0);
}

#[test]
fn more_than_the_queue_holds_is_overloaded_and_not_applied() {
    let sandbox = Sandbox::new().set("BANDIT_DB_TIMEOUT_SECS", 60);
    let (learner, now) = (sandbox.serve(), now_ms());
    let lock = sandbox.sql().lock();
    std::thread::scope(|scope| {
        let send = |number: usize| {
            let (learner, events) = (&learner, completions(&number.to_string(), 10_000, now));
            scope.spawn(move || learner.post("/policy/rewards/batch", &json!({"events": events})))
        };
        let first = send(0);
        eventually("the lock is met", || learner.metric("bandit_learner_queue_depth") == Some(10_000.0));
        let others: Vec<_> = (1..7).map(send).collect();
        eventually("three are refused", || others.iter().filter(|reply| reply.is_finished()).count() == 3);
        let single = scope.spawn(|| learner.send(&completion("single", now, "small", 1.0)).ok());
        eventually("a single event still gets in", || {
            learner.metric("bandit_learner_queue_depth") == Some(40_001.0)
        });
        drop(lock);
        let refused = others
            .into_iter()
            .chain([first])
            .map(|reply| reply.join().unwrap())
            .filter(|reply| reply.status != 200);
        assert_eq!(refused.inspect(|reply| _ = reply.refused(503, "overloaded")).count(), 3);
        single.join().unwrap();
    });
    assert_eq!(learner.pulls(), 40_001);
}

#[test]
fn arbitrary_bytes_get_typed_refusals() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let event = completion("d", 5, "small", 1.0);
    let bodies = [
        ("/policy/rewards", event.clone()),
        ("/policy/rewards/batch", json!({"events": [event]})),
        ("/policy/admin/reset", json!({"key": "chat", "prior": {"alpha": 2, "beta": 3}})),
        ("/policy/admin/delete", json!({"key": "chat", "arm": "small"})),
    ];
    for round in 0..1_000 {
        let (path, body) = &bodies[round % bodies.len()];
        let mut body = body.to_string().into_bytes();
        for _ in 0..random.random_range(1..4) {
            let at = random.random_range(0..body.len());
            body[at] = if random.random() { random.random() } else { random.random_range(b' '..=b'~') };
        }
        let reply = learner.request("POST", path, &body).unwrap();
        let refusal = if reply.status == 200 { &reply.json["results"][0] } else { &reply.json };
        assert!(
            (400..500).contains(&refusal["status"].as_u64().unwrap()) && refusal["detail"].is_string(),
            "{}",
            reply.text
        );
        if round % 10 == 0 {
            drop(open(&learner, &body));
        }
    }
    assert_eq!(learner.pulls(), 0);
    assert!(!learner.log().contains("panic"));
}
