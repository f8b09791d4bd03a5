//! `status`, `reset`, `delete` and `demo`, as someone at a terminal uses them.

use std::fs::{self, File};
use std::process::Command;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::*;

pub fn against(learner: &Client, arguments: &[&str]) -> Command {
    let mut command = command(arguments);
    command.env("BANDIT_URL", &learner.url);
    command
}

#[track_caller]
pub fn succeeds(command: &mut Command) -> String {
    let (code, output) = run(command);
    assert_eq!(code, Some(0), "{output}");
    output
}

#[track_caller]
pub fn fails(command: &mut Command, expected_code: i32, cause: &str) -> String {
    let (code, output) = run(command);
    assert!(code == Some(expected_code) && output.contains(cause), "{code:?} {output}");
    output
}

#[test]
fn status_shows_what_the_api_does() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    assert!(succeeds(&mut against(&learner, &["status"])).contains("No keys yet"));
    learner.batch(&Vec::from_iter(
        completions("d", 1_200, now_ms()).into_iter().map(|event| measured(event, 420.0, 0.0021)),
    ));
    learner.send(&completion("old", 5, "small", 1.0)).refused(410, "outside_history_window");

    let reported = &learner.get("/policy/report").ok()["keys"]["chat"]["arms"]["small"];
    let text = succeeds(&mut against(&learner, &["status"]));
    let row: Vec<_> = text.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(row[..4], ["chat", "small", "100.0%", &format!("{:.3}", reported["mean"].as_f64().unwrap())]);
    assert_eq!(row[5..13], ["100.0%", "0.0%", "0.50", "420", "ms", "$0.0021", "-", "1,200"]);
    assert!(text.contains("1,200 of 1,000,000") && text.contains("1 × outside_history_window"), "{text}");

    let json: Value = serde_json::from_str(&succeeds(&mut against(&learner, &["status", "--json"]))).unwrap();
    let arm = &json["keys"]["chat"]["arms"]["small"];
    assert_eq!(arm["interval"], reported["interval"]);
    assert_eq!(arm["alpha"], learner.keys()["chat"]["arms"]["small"]["alpha"]);
    assert_eq!(json["history"]["ts2_events"], 1_200);
    fails(&mut against(&learner, &["status", "chta"]), 1, "no key \"chta\"");
}

#[test]
fn status_cuts_a_long_list_short_and_keeps_names_as_text() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    let in_own_key =
        |n| with(completion(&format!("d-{n}"), now_ms(), "a\u{202e}b", 1.0), "key", format!("key-{n}"));
    learner.batch(&(0..25).map(in_own_key).collect::<Vec<_>>());
    learner.send(&with(in_own_key(25), "key", "key-9")).ok();
    let text = succeeds(&mut against(&learner, &["status"]));
    assert!(text.contains("key-9"), "the busiest is listed: {text}");
    assert!(text.contains("and 5 more") && text.contains(r"a\u{202e}b"), "{text}");
    assert_eq!(text.matches("key-").count(), 20);
    assert_eq!(succeeds(&mut against(&learner, &["status", "--all"])).matches("key-").count(), 25);
    assert_eq!(succeeds(&mut against(&learner, &["status", "key-9"])).matches("key-").count(), 1);
}

#[test]
fn reset_and_delete_change_the_learner() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    learner.batch(&completions("d", 10, now_ms()));
    let say = |arguments| succeeds(&mut against(&learner, arguments));

    assert_eq!(say(&["reset", "chat", "--arm", "new", "--new", "--prior", "9,2"]), "chat: reset new\n");
    assert_eq!(learner.keys()["chat"]["arms"]["new"]["evidence_mass"], 9.0);
    assert_eq!(say(&["reset", "chat", "--composition", "v2"]), "chat: reset small, new\n");
    assert_eq!(learner.keys()["chat"]["composition"], "v2");
    assert_eq!(say(&["delete", "chat", "--arm", "new"]), "chat: deleted new\n");
    assert_eq!(say(&["delete", "chat"]), "chat: deleted small\n");
    assert!(learner.keys()["chat"].is_null());

    fails(&mut against(&learner, &["delete", "chat"]), 1, "there is no key");
    fails(&mut against(&learner, &["reset", "chat", "--prior", "9"]), 2, "--prior");
    fails(&mut against(&learner, &["reset", "chat", "--arm", "a", "--new", "--prior", "0,1"]), 1, "`alpha`");
}

#[test]
fn a_missing_token_or_learner_is_explained_and_no_secret_is_shown() {
    let sandbox =
        Sandbox::new().set("BANDIT_API_TOKEN", "api-secret").set("BANDIT_ADMIN_TOKEN", "admin-secret");
    let learner = sandbox.serve();
    let reset = || against(&learner, &["reset", "chat", "--arm", "new", "--new"]);
    let outputs = [
        fails(&mut against(&learner, &["status"]), 1, "BANDIT_API_TOKEN"),
        succeeds(against(&learner, &["status"]).env("BANDIT_API_TOKEN", "api-secret")),
        fails(reset().env("BANDIT_API_TOKEN", "api-secret"), 1, "BANDIT_ADMIN_TOKEN"),
        fails(reset().env("BANDIT_ADMIN_TOKEN", "a bad secret"), 2, "BANDIT_ADMIN_TOKEN"),
        succeeds(reset().env("BANDIT_API_TOKEN", "api-secret").env("BANDIT_ADMIN_TOKEN", "admin-secret")),
        succeeds(command(&["status", "--help"]).env("BANDIT_API_TOKEN", "api-secret")),
        fails(&mut command(&["status", "--url", "http://me:secret@127.0.0.1:0"]), 2, "BANDIT_URL"),
        fails(&mut command(&["status", "--url", "http://127.0.0.1:0"]), 1, "cannot reach a learner"),
    ];
    assert!(outputs.iter().all(|output| !output.contains("secret")), "{outputs:?}");
}

#[test]
fn the_demo_recovers_from_its_outage_and_slowdown_and_leaves_nothing_behind() {
    let (sandbox, scratch) = (Sandbox::new(), tempfile::tempdir().unwrap());
    let mut command = sandbox.command(&["demo", "--past-hours", "2", "--speed", "20"]);
    command.env("TMPDIR", scratch.path()).stdout(File::create(sandbox.path("story")).unwrap());
    let mut demo = Process::spawn(&mut command);
    let story = || fs::read_to_string(sandbox.path("story")).unwrap();
    let turns = [
        ("goes down", "chat/support: detected that the reward of balanced fell from"),
        ("is back", "chat/support: balanced now gets"),
        ("slows down", "chat/support: detected that the latency of balanced rose from"),
        ("slows down", "chat/support: flagship now gets"),
        ("is quick again", "chat/support: balanced now gets"),
        ("runs live", "chat/support: detected that the reward of balanced fell from"),
    ];
    for (cause, effect) in turns {
        eventually(effect, || story().split_once(cause).is_some_and(|(_, later)| later.contains(effect)));
    }
    let url = story().lines().next().unwrap().replace("Dashboard: ", "");
    assert!(Client::new(&url).get("/").text.contains("<title>pointsman learner"));
    assert_eq!(scratch.path().read_dir().unwrap().count(), 1);

    demo.signal(Signal::INT);
    assert!(demo.wait().success(), "{}", demo.log());
    let numbers =
        |line: &str| line.split([' ', '.']).filter_map(|word| word.parse().ok()).collect::<Vec<u64>>();
    let [delivered, repeats, dropped, counted] = numbers(story().lines().last().unwrap())[..] else {
        panic!("{}", story())
    };
    assert!(repeats > 0);
    assert_eq!((counted, dropped), (delivered - repeats, 0));
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
    assert!(!sandbox.path("learner.db").exists(), "BANDIT_DB is not the demo's to touch");
}
