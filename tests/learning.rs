//! `simulate`, `replay` and the report.

use std::fs;

use serde_json::Value;

use crate::support::*;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/results.csv");

fn json(sandbox: &Sandbox, arguments: &[&str]) -> Value {
    let output = sandbox.command(arguments).arg("--json").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn simulate_repeats_itself_and_draws_what_it_prints() {
    let sandbox = Sandbox::sqlite();
    let arguments = ["simulate", "outage", "cheap-liked", "--decisions", "2000", "--runs", "3"];
    let findings = json(&sandbox, &arguments);
    assert_eq!(findings, json(&sandbox, &arguments));
    assert_ne!(findings["groups"], json(&sandbox, &[&arguments[..], &["--seed", "2"]].concat())["groups"]);

    let ours = &findings["groups"][0]["scenarios"][0]["methods"][0];
    assert_eq!(ours["curve"][99], ours["regret"]["mean"]);
    let text = sandbox.succeeds(&[&arguments[..], &["--svg", "regret.svg"]].concat());
    assert!(text.contains(&format!("{:.0} ±", ours["regret"]["mean"].as_f64().unwrap())), "{text}");
    assert_eq!(fs::read_to_string(sandbox.path("regret.svg")).unwrap().matches("<polyline").count(), 7 + 8);
}

#[test]
fn bad_flags_are_named() {
    for (arguments, cause) in [
        (&["simulate", "wider"][..], "choose from traffic, named, random, ratings, families, twins"),
        (&["simulate", "--rated", "5"], "from 0 to 1"),
        (&["simulate", "--against", "ucb"], "choose from pointsman, plain"),
        (&["replay", EXAMPLE, "--price", "small"], "small=0.25"),
    ] {
        let (code, output) = run(&mut command(arguments));
        assert!(code == Some(2) && output.contains(cause), "{output}");
    }
}

#[test]
fn replay_learns_each_context_and_weighs_prices() {
    let sandbox = Sandbox::sqlite();
    let free = json(&sandbox, &["replay", EXAMPLE, "--passes", "5", "--cost", "none", "--latency", "none"]);
    let reward = |earnings: &Value| earnings["reward"]["mean"].as_f64().unwrap();
    assert_eq!(free["models"][0]["name"], "large");
    assert!([&free["models"][0], &free["methods"][0], &free["best_per_context"]].map(reward).is_sorted());

    let priced =
        json(&sandbox, &["replay", EXAMPLE, "--price", "Small=0.2,medium=1,large=5", "--cost-weight", "0.5"]);
    assert_eq!(priced["models"][0]["name"], "medium");
    assert!(priced["methods"][0]["price"].as_f64().unwrap() < 1.5);
    sandbox.fails(&["replay", EXAMPLE, "--price", "small=1,large=2"], "\"medium\" has 0 prices");
    sandbox.fails(&["replay", EXAMPLE, "--price", "tiny=1"], "no such column");
}

#[test]
fn replay_says_how_it_read_the_table_and_what_each_routing_costs() {
    let sandbox = Sandbox::sqlite();
    let text = sandbox.succeeds(&["replay", EXAMPLE, "--rated", "0.1", "--seed-from", "200", "--runs", "2"]);
    for words in [
        "id: item",
        "Prompts: 600. Models: 3.",
        "$ PER 1,000",
        "LATENCY",
        "shuffle",
        "only small",
        "wrongly seeded",
    ] {
        assert!(text.contains(words), "{text}");
    }
    sandbox.fails(&["replay", EXAMPLE, "--rated", "0.1", "--seed-from", "600"], "leave some to route");

    let example = fs::read_to_string(EXAMPLE).unwrap();
    let mirrored = example.lines().map(|line| Vec::from_iter(line.rsplit(',')).join(",") + "\n");
    fs::write(sandbox.path("mirrored.csv"), String::from_iter(mirrored)).unwrap();
    assert_eq!(
        json(&sandbox, &["replay", "mirrored.csv"])["methods"],
        json(&sandbox, &["replay", EXAMPLE])["methods"]
    );
}

#[test]
fn replay_keeps_a_tables_text_as_text_and_names_its_faults() {
    let sandbox = Sandbox::sqlite();
    fs::write(sandbox.path("odd.csv"), "<b>\u{1b}[2J,other\n1,0\n").unwrap();
    let text = sandbox.succeeds(&["replay", "odd.csv", "--svg", "odd.svg"]);
    assert!(text.contains("<b>\\u{1b}[2J") && !text.contains("\u{1b}[2J"), "{text}");
    assert!(!fs::read_to_string(sandbox.path("odd.svg")).unwrap().contains("<b>"));

    fs::write(sandbox.path("bad.csv"), "a,b\n1,0\n1,7\n").unwrap();
    sandbox.fails(&["replay", "bad.csv"], "row 3, column 2");
    sandbox.fails(&["replay", "absent.csv"], "cannot read absent.csv");
}

#[test]
fn an_outage_is_reported_logged_and_counted() {
    let (sandbox, at_ms) = (Sandbox::new(), now_ms());
    let learner = sandbox.serve();
    let pulls = |arm, tenths, ids: std::ops::Range<u32>| -> Vec<_> {
        ids.map(|id| completion(&format!("d-{id}"), at_ms, arm, f64::from(id * 3 % 10 < tenths))).collect()
    };
    learner.batch(&[pulls("small", 7, 0..300), pulls("large", 9, 300..600)].concat());
    let large = || learner.get("/policy/report").ok()["keys"]["chat"]["arms"]["large"].clone();
    let before = large();
    let [low, high] = [0, 1].map(|edge| before["interval"][edge].as_f64().unwrap());
    assert!((0.85..0.88).contains(&low) && (0.92..0.94).contains(&high), "{before}");
    assert!(before["probability_best"].as_f64().unwrap() > 0.999);

    learner.batch(&pulls("large", 0, 600..612));
    assert!(large()["traffic_share"].as_f64().unwrap() < 0.001);
    let changes = learner.get("/policy/report").ok()["changes"].clone();
    assert_eq!((&changes[0]["arm"], &changes[0]["track"]), (&"large".into(), &"reward".into()), "{changes}");
    let [from, to] = ["from", "to"].map(|end| changes[0][end].as_f64().unwrap());
    assert!((from - 0.9).abs() < 0.02 && to < 0.2, "{changes}");
    assert_eq!(learner.logged(&["detected a change", "large"]), 1);
    assert_eq!(learner.metric("bandit_learner_changes_total{track=\"reward\"}"), Some(1.0));
}
