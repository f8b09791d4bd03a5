//! `learner seed`.

use std::fs;

use serde_json::json;

use super::*;
use crate::gateway::sidecar;

/// `large` is the better model on the whole, and `small` at poems.
fn seeded_sandbox() -> (Sandbox, Process) {
    let sandbox = Sandbox::new();
    let rows = ["code,0,1\n".repeat(90), "poems,1,0\n".repeat(30), "rare,1,1\n".into()].concat();
    fs::write(sandbox.path("results.csv"), format!("category,small,large\n{rows}")).unwrap();
    let learner = sandbox.serve();
    (sandbox.set("BANDIT_URL", &learner.url), learner)
}

fn seed<'a>(flags: &[&'a str]) -> Vec<&'a str> {
    [&["seed", "chat", "results.csv"], flags].concat()
}

#[test]
fn a_seed_steers_keys_and_arms_that_have_had_no_event() {
    let (sandbox, learner) = seeded_sandbox();
    let sidecar = sidecar(&learner.url, &[]);
    let steers = |key: &str, arm: &str| {
        let request =
            json!({"key": key, "arms": [{"name": "small", "model": "s"}, {"name": "large", "model": "l"}]});
        let is_steered = |_| {
            let decided = sidecar.post("/v1/decide", &request).ok();
            sidecar.post("/v1/envelope", &json!({"ticket": decided["ticket"]})).ok();
            decided["arm"] == arm && decided["choice"] == "learned"
        };
        eventually(&format!("{key} goes to {arm}"), || (0..20).all(is_steered));
    };
    sandbox.succeeds(&seed(&["--new"]));
    for (key, arm) in [("chat", "large"), ("chat/poems", "small"), ("chat/rare", "large")] {
        steers(key, arm);
    }

    learner.batch(&Vec::from_iter(
        (0..50).map(|number| completion(&format!("d-{number}"), now_ms(), "small", 1.0)),
    ));
    assert_eq!(learner.keys()["chat"]["inherited"]["large"]["stated_mass"], 121.0);
}

#[test]
fn a_mistyped_name_or_a_dry_run_sets_nothing() {
    let (sandbox, learner) = seeded_sandbox();
    sandbox.fails(&seed(&[]), "there is no key \"chat\"");
    learner.batch(&["small", "openai/large", "azure/large"].map(|arm| completion(arm, now_ms(), arm, 1.0)));
    sandbox.fails(&seed(&["--arm", "large=opnai/large"]), "the nearest is \"openai/large\"");
    sandbox.fails(&seed(&["--arm", "lage=openai/large", "--new"]), "the file has only");
    sandbox.fails(&seed(&["--arm", "large=small"]), "the qualities of both");
    let shown = sandbox.succeeds(&seed(&["--arm", "large=openai/large", "--dry-run"]));
    for words in
        ["context: category", "chat/poems", "no results for [\"azure/large\"]", "Would set 6 qualities"]
    {
        assert!(shown.contains(words), "{shown}");
    }
    assert_eq!(controls(&learner), json!([]));

    sandbox.succeeds(&seed(&["--arm", "large=openai/large", "--arm", "large=azure/large"]));
    let set = controls(&learner);
    assert_eq!(set[0], json!({"key": "chat", "arm": "azure/large", "field": "quality", "value": 0.752}));
    assert_eq!(set.as_array().unwrap().len(), 18);
}

#[test]
fn seeding_again_changes_nothing_and_tells_of_what_it_leaves() {
    let (sandbox, learner) = seeded_sandbox();
    sandbox.succeeds(&seed(&["--new"]));
    let first = controls(&learner);
    assert!(!sandbox.succeeds(&seed(&[])).contains("warning"));
    assert!(sandbox.succeeds(&seed(&["--context", "none"])).contains("stay in force: 4"));
    assert_eq!(controls(&learner), first);
    sandbox.succeeds(&seed(&["--context", "none", "--replace"]));
    assert_eq!(controls(&learner).as_array().unwrap()[..], first.as_array().unwrap()[..4]);
}

#[test]
fn too_many_controls_are_refused_before_any_is_set() {
    let (sandbox, learner) = seeded_sandbox();
    let rows = (0..300).map(|context| format!("c{context},1,0\n").repeat(if context < 3 { 9 } else { 5 }));
    let unnameable = format!("{},1,0\n", "x".repeat(300)).repeat(20);
    fs::write(sandbox.path("results.csv"), format!("context,a,b\n{unnameable}{}", String::from_iter(rows)))
        .unwrap();
    sandbox.fails(&seed(&["--new"]), "--min-prompts 6");
    assert_eq!(controls(&learner), json!([]));
    let shown = sandbox.succeeds(&seed(&["--new", "--min-prompts", "6"]));
    assert!(
        shown.contains("counts only in the key's figures") && shown.contains("Set 8 qualities"),
        "{shown}"
    );
}
