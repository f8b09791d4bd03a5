//! The learner in the proxy's own process, and stopping.

use rustix::process::Signal;

use super::streams::dictate;
use super::upstream::{DONE, OpenCall, chunk, event};
use super::*;
use crate::gateway::front::Front;

fn own_learner(proxy: &Process) -> Client {
    eventually("the learner is named", || proxy.logged(&["learners="]) > 0);
    Client::new(proxy.log().split("learners=\"").nth(1).unwrap().split('"').next().unwrap())
}

#[test]
fn its_own_learner_serves_the_operator_as_any_does() {
    let sandbox =
        Sandbox::new().set("BANDIT_API_TOKEN", "for-gateways").set("BANDIT_ADMIN_TOKEN", "for-admins");
    let (first, second) = (Upstream::start(), Upstream::start());
    let mut command = proxy_command(&sandbox, &routes(&first, &second));
    let proxy = Process::start(command.env("BANDIT_HISTORY_MAX_EVENTS", "5000"));
    let learner = own_learner(&proxy);
    let arm = |proxy: &Client| label(&proxy.post(CHAT, &question(false)), "arm").to_owned();
    assert_eq!(arm(&proxy), "first");
    await_delivery(&proxy);

    assert!(learner.get("/").text.contains("<html"));
    learner.get("/policy/history").refused(401, "unauthorized");
    assert_eq!(learner.with_token("for-gateways").history()["ts2_limit"], 5000);
    assert!(learner.with_token("for-gateways").get("/metrics").text.contains("\nbandit_learner_"));
    assert!(!proxy.get("/metrics").text.contains("\nbandit_learner_"));
    assert!(sandbox.succeeds(&["status", "--url", &learner.url]).contains("first"));
    sandbox.succeeds(&["set", "chat", "--arm", "first", "--off", "--url", &learner.url]);
    eventually("the arm is off", || arm(&proxy) == "second");
    sandbox.succeeds(&["set", "chat", "--arm", "second", "--off", "--new", "--url", &learner.url]);
    eventually("no arm is left", || proxy.post(CHAT, &question(false)).status != 200);

    proxy.stop();
    let proxy = Process::start(&mut command);
    eventually("it is ready", || proxy.get("/readyz").status == 200);
    error(&proxy.post(CHAT, &question(false)), 503, "no_arms");
}

#[test]
fn a_learner_in_the_way_is_pointed_out() {
    let (sandbox, upstream) = (Sandbox::new(), Upstream::start());
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = proxy_command(&sandbox, &routes(&upstream, &upstream));
    let (code, output) = run(command.env("BANDIT_LISTEN", taken.local_addr().unwrap().to_string()));
    assert!(code == Some(1) && output.contains("GATEWAY_LEARNER_URL"), "{output}");
}

#[test]
fn a_stop_lets_a_stream_finish_and_its_reward_reach_the_store() {
    let (sandbox, upstream) = (Sandbox::new(), Upstream::start());
    let mut command = proxy_command(&sandbox, &routes(&upstream, &upstream));
    let mut proxy = Process::start(command.env("GATEWAY_STATE_DIR", "none").env("GATEWAY_DRAIN_S", "60"));
    (0..10).for_each(|_| _ = proxy.post(CHAT, &question(false)).ok());
    let pieces = dictate(&upstream);
    let mut call = OpenCall::send(&proxy, &question(true));
    assert!(call.reads("begun"));

    proxy.signal(Signal::TERM);
    eventually("it stops", || proxy.logged(&["stopping"]) > 0);
    std::thread::sleep(std::time::Duration::from_secs(1));
    for piece in [event(&chunk("the rest", Some("stop"))), DONE.into(), String::new()] {
        pieces.send(piece).unwrap();
    }
    assert!(call.reads("\r\n0\r\n\r\n") && call.seen.contains("the rest"));
    assert!(proxy.wait().success());
    assert_eq!(sandbox.serve().pulls(), 11);
}

#[test]
fn at_the_deadline_streams_are_cut_and_one_that_was_whole_still_counts() {
    let mut rig = Rig::start(&["--stop-timeout-s", "0.2", "--state-dir", "none", "--drain-s", "60"]);
    rig.first.will(|call| {
        call.stream(&[event(&chunk("begun", call.request["ending"].as_str()))]);
        call.stall();
    });
    let ask = |ending| OpenCall::send(&rig.proxy, &question_with(true, "ending", ending));
    let mut calls = [Value::Null, "stop".into()].map(ask);
    assert!(calls.iter_mut().all(|call| call.reads("begun")));
    rig.proxy.signal(Signal::TERM);
    assert!(!calls[0].reads("\r\n0\r\n\r\n"), "a stream that was cut must not look whole");
    assert!(rig.proxy.wait().success());
    assert_eq!(rig.learner.pulls(), 1);
}

#[test]
fn requests_are_served_while_the_learner_is_down_and_their_rewards_outlive_a_kill() {
    let (sandbox, upstream, front) = (Sandbox::new(), Upstream::start(), Front::new());
    let mut command = proxy_command(&sandbox, &routes(&upstream, &upstream));
    let proxy = Process::start(command.env("GATEWAY_LEARNER_URL", &front.url));
    proxy.get("/readyz").refused(503, "store_unavailable");
    (0..10).for_each(|number| assert_eq!(proxy.post(CHAT, &question(number % 2 == 0)).status, 200));
    proxy.kill();
    assert!(!sandbox.path("learner.db").exists());

    let learner = sandbox.serve();
    front.lead_to(&learner);
    let _proxy = Process::start(&mut command);
    eventually("the rewards arrive", || learner.pulls() == 10);
    front.lead_nowhere();
}

#[test]
fn a_full_queue_of_rewards_fails_no_request() {
    let (sandbox, upstream, nowhere) = (Sandbox::new(), Upstream::start(), Front::new());
    let mut command = proxy_command(&sandbox, &routes(&upstream, &upstream));
    let proxy = Process::start(command.args(["--learner-url", &nowhere.url, "--queue-capacity", "1"]));
    for _ in 0..3 {
        assert!(label(&proxy.post(CHAT, &question(false)), "envelope").starts_with("v3"));
    }
    assert_eq!(crate::gateway::dropped(&proxy, "queue_full"), 2);
}
