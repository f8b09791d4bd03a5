//! `set`, `unset` and `status`, and what the commands make of a mistyped name.

use std::process::Command;

use serde_json::{Value, json};

use super::controls;
use crate::commands::{against, fails, succeeds};
use crate::support::*;

fn typed(learner: &Client, line: &str) -> Command {
    against(learner, &Vec::from_iter(line.split(' ')))
}

fn with_arms(sandbox: &Sandbox) -> Process {
    let learner = sandbox.serve();
    let places = [("chat/code", "flash"), ("chat/code", "large"), ("search", "small")];
    learner.batch(&places.map(|(key, arm)| with(completion(arm, now_ms(), arm, 1.0), "key", key)));
    learner
}

#[test]
fn set_and_unset_say_what_they_changed_and_status_lists_what_is_in_force() {
    let sandbox = Sandbox::new();
    let learner = with_arms(&sandbox);
    let say = |line| succeeds(&mut typed(&learner, line));
    assert_eq!(say("set --arm flash --off --for 1h"), "arm \"flash\" of every key: set off to true for 1h\n");
    say("set chat --arm large --min-share 0.1 --quality 0.8 --quality-count 30");
    assert_eq!(
        say("set chat --arm large --pin"),
        "arm \"large\" of key \"chat\": set min_share to 1, in place of 0.1\n"
    );
    say("set search --rating-weight 0.1 --latency-weight 0.2 --cost-weight 0.3 --control-share 1");
    let listed = |line| {
        let text = say(line);
        let table = text.split("\n\n").nth(1).unwrap().lines().skip(1);
        Vec::from_iter(table.map(|row| Vec::from_iter(row.split_whitespace()).join(" ")))
    };
    let rows = listed("status");
    assert!(
        ["1h", "59m", "58m"]
            .iter()
            .any(|left| rows[0].starts_with(&format!("(every key) flash off true in {left}")))
    );
    assert_eq!(
        rows[1..],
        [
            "chat large min_share 1 never",
            "chat large quality 0.8 never",
            "chat large quality_count 30 never",
            "search - rating_weight 0.1 never",
            "search - latency_weight 0.2 never",
            "search - cost_weight 0.3 never",
            "search - control_share 1 never",
        ]
    );
    assert_eq!(listed("status chat/code")[1..], rows[1..4]);
    assert_eq!(serde_json::from_str::<Value>(&say("status --json")).unwrap()["controls"], controls(&learner));

    assert_eq!(say("unset search --cost-weight"), "key \"search\": unset cost_weight, which was 0.3\n");
    for (line, removed) in
        [("unset search", 3), ("unset chat --arm large", 3), ("unset --arm flash --off", 1)]
    {
        assert_eq!(say(line).lines().count(), removed, "{line}");
    }
    assert_eq!(controls(&learner), json!([]));
}

#[test]
fn a_mistyped_name_fails_names_the_nearest_and_changes_nothing() {
    let sandbox = Sandbox::new();
    let learner = with_arms(&sandbox);
    succeeds(&mut typed(&learner, "set --arm flash --off"));
    let before = (learner.keys(), controls(&learner));
    for (line, code, words) in [
        ("reset chat/code --arm flsh", 1, "no arm \"flsh\"; the nearest is \"flash\""),
        ("reset serach --arm small", 1, "no key \"serach\"; the nearest is \"search\""),
        ("delete chat/code --arm lrge", 1, "the nearest is \"large\""),
        ("delete chat", 1, "the nearest is \"chat/code\""),
        ("status serch", 1, "the nearest is \"search\""),
        ("set --arm smal --off", 1, "the nearest is \"small\". Nothing was set; add --new"),
        ("set chat --arm small --off", 1, "key \"chat\" has no arm \"small\""),
        ("set chta --cost-weight 0.1", 1, "the nearest is \"chat\""),
        ("unset --arm flsh", 1, "the nearest is \"flash\""),
        ("unset chat --arm flash", 1, "no such control is set"),
        ("set chat --arm flash --min-share 0.5 --max-share 0.2", 1, "above its `max_share`"),
        ("set chat --arm flash", 2, "--max-share"),
        ("set chat --off", 2, "--arm"),
        ("set --arm flash --off --for 60", 2, "with its unit"),
    ] {
        fails(&mut typed(&learner, line), code, words);
    }
    assert_eq!((learner.keys(), controls(&learner)), before);
    for line in ["set draw --arm coming --new --max-share 0.1", "set draw --arm coming --on"] {
        succeeds(&mut typed(&learner, line));
    }
    assert_eq!(
        controls(&learner)[1],
        json!({"key": "draw", "arm": "coming", "field": "off", "value": false})
    );
}

#[test]
fn set_sends_the_admin_token_and_passes_over_a_learner_that_is_down() {
    let sandbox = Sandbox::new().set("BANDIT_ADMIN_TOKEN", "admin-secret");
    let learner = sandbox.serve();
    let set =
        || typed(&learner, &format!("set --arm a --new --off --url http://127.0.0.1:0,{}", learner.url));
    fails(&mut set(), 1, "BANDIT_ADMIN_TOKEN");
    succeeds(set().env("BANDIT_ADMIN_TOKEN", "admin-secret"));
    assert_eq!(controls(&learner)[0]["arm"], "a");
}

#[test]
fn status_shows_the_controls_of_a_key_that_has_had_no_event_yet() {
    let sandbox = Sandbox::new();
    let learner = with_arms(&sandbox);
    succeeds(&mut typed(&learner, "set support --new --control-share 1"));
    let text = succeeds(&mut typed(&learner, "status support"));
    assert!(text.lines().any(|row| row.starts_with("support") && row.contains("control_share")), "{text}");
    let refusal = typed(&learner, "status suport").output().unwrap();
    assert!(
        !refusal.status.success() && String::from_utf8_lossy(&refusal.stderr).contains("there is no key")
    );
}

#[test]
fn status_says_that_a_key_waits_for_quality_evidence_while_its_decisions_are_guarded() {
    let sandbox = Sandbox::new();
    let (learner, at_ms) = (sandbox.serve(), now_ms());
    let guarded = [failure("g", at_ms, "large", 1), completion("g", at_ms, "small", 1.0)];
    learner.batch(&guarded.map(|event| with(event, "choice", "guarded")));
    learner.batch(&completions("d", 1, at_ms));
    learner.kill();
    let learner = sandbox.serve();
    let status = || succeeds(&mut typed(&learner, "status"));
    assert!(status().contains("chat: the baseline chose 50.0% of its latest decisions"), "{}", status());
    learner.batch(&completions("e", 63, at_ms));
    assert_eq!(learner.get("/policy/report").ok()["keys"]["chat"]["guarded_share"], 0.0);
    assert!(!status().contains("Guarded"));
}

#[test]
fn set_names_what_stands_in_its_way() {
    let sandbox = Sandbox::new();
    let learner = with_arms(&sandbox);
    let say = |line| succeeds(&mut typed(&learner, line));
    say("set chat --arm flash --on --pin");
    assert!(
        say("set --arm flash --off").contains("arm \"flash\" of key \"chat\" keeps its own off of false")
    );
    assert!(!say("set chat/code --arm flash --off").contains("warning"));
    let (code, output) = run(&mut typed(&learner, "set chat --arm large --pin"));
    assert!(code != Some(0) && output.contains("\"flash\" has 1"), "{output}");
}
