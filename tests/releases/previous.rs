//! Beside the real binary of release 0.1, which `.ci/steps/40-previous-release` builds and names in `PREVIOUS_LEARNER`.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::assert_same_evidence;
use crate::gateway::{
    await_delivery, await_parameters, complete, decide, history_of, metric, sidecar, sidecar_command,
    thumbs_up,
};
use crate::support::*;

/// The same command, run by the previous release.
fn previous(current: Command) -> Command {
    let mut command =
        Command::new(std::env::var("PREVIOUS_LEARNER").expect("PREVIOUS_LEARNER names the binary"));
    command.args(current.get_args()).env_clear().stdin(Stdio::null());
    command.envs(current.get_envs().filter_map(|(name, value)| Some((name, value?))));
    current.get_current_dir().inspect(|folder| _ = command.current_dir(folder));
    command
}

fn previous_learner(sandbox: &Sandbox) -> Process {
    let learner = Process::start(&mut previous(sandbox.command(&["serve"])));
    learner.await_writer();
    learner
}

#[test]
#[ignore = "needs the previous release"]
fn its_store_opens_whole_and_is_then_closed_to_it() {
    let (sandbox, at_ms) = (Sandbox::new(), now_ms());
    let old = previous_learner(&sandbox);
    let mut events = mixed(5, 20_000, at_ms);
    events.extend(
        [completion("rated", at_ms, "a", 0.5), rating("rated", at_ms, 1, 0.6)]
            .map(|event| with(event, "key", "own")),
    );
    let acks: Vec<_> = old.batch(&events).iter().map(repeated).collect();
    let (keys, changes) = (old.keys(), old.get("/policy/report").ok()["changes"].take());
    assert!(changes.as_array().is_some_and(|changes| !changes.is_empty()));
    old.kill();
    assert!(sandbox.succeeds(&["check"]).contains("format 1"));

    let learner = sandbox.serve();
    assert_same_evidence(&learner.keys(), &keys);
    let undescribed = |change: &Value| with(with(change.clone(), "from", Value::Null), "to", Value::Null);
    assert_eq!(
        learner.get("/policy/report").ok()["changes"],
        Value::from_iter(changes.as_array().unwrap().iter().map(undescribed))
    );
    assert_eq!(learner.batch(&events), acks);

    // The rating went in as a win or a loss, and must come out whole, however often it is revised.
    for (revision, value) in [(2, Some(0.3)), (3, Some(0.9)), (4, None)] {
        assert_eq!(
            learner.send(&with(rating("rated", at_ms, revision, value), "key", "own")).ok()["outcome"],
            "applied"
        );
    }
    assert_eq!(learner.keys()["own"]["arms"]["a"]["rating_mass"], 0.0);

    // Resealing takes several steps, and goes on from where each kill left it.
    let (upgraded, mut learner) = (learner.keys(), learner);
    let progress = "SELECT count(*) FROM schema_meta WHERE key = 'unsealed_from_row' AND value";
    for reached in ["NOT LIKE '-%'", "= 'null'"] {
        eventually("resealing advances", || sandbox.sql().number(&format!("{progress} {reached}")) == 1);
        learner.kill();
        sandbox.succeeds(&["check"]);
        learner = sandbox.serve();
    }
    assert_eq!(learner.batch(&events), acks);
    learner.kill();
    assert!(sandbox.succeeds(&["check"]).contains("format 2"));
    let (code, output) = run(&mut previous(sandbox.command(&["serve"])));
    assert!(code == Some(1) && output.contains("needs a newer learner"), "{output}");
    assert_eq!(sandbox.serve().keys(), upgraded);
}

#[test]
#[ignore = "needs the previous release"]
fn it_runs_again_on_the_copy_that_the_upgrade_kept() {
    let sandbox = Sandbox::sqlite();
    let old = previous_learner(&sandbox);
    old.batch(&mixed(6, 500, now_ms()));
    let keys = old.keys();
    old.stop();
    // Copying reads the store, and must not upgrade it.
    sandbox.succeeds(&["copy", "learner.db", "copy.db"]);
    assert!(sandbox.succeeds(&["check"]).contains("format 1"));
    assert_same_evidence(&sandbox.serve_with(&["--db", "copy.db"]).keys(), &keys);

    sandbox.serve().stop();
    let (code, output) = run(&mut previous(sandbox.command(&["restore", "learner.db.format-1"])));
    assert_eq!(code, Some(0), "{output}");
    assert_eq!(previous_learner(&sandbox).keys(), keys);
}

#[test]
#[ignore = "needs the previous release"]
fn its_sidecar_routes_by_this_learner_and_shares_tickets_and_envelopes_with_this_one() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    let measured =
        |number| with(completion(&format!("good-{number}"), now_ms(), "large", 1.0), "latency_ms", 400);
    learner.batch(
        &(0..100)
            .flat_map(|number| [measured(number), failure(&format!("bad-{number}"), now_ms(), "small", 1)])
            .collect::<Vec<_>>(),
    );
    let (old, new) =
        (Process::start(&mut previous(sidecar_command(&learner.url, &[]))), sidecar(&learner.url, &[]));
    await_parameters(&old);
    assert!((0..30).all(|_| decide(&old)["arm"] == "large"));

    for [decider, completer, rater] in [[&old, &old, &new], [&old, &new, &old], [&new, &old, &new]] {
        let decided = decide(decider);
        rater.post("/v1/feedback", &thumbs_up("envelope", &complete(completer, &decided))).ok();
        [&old, &new].into_iter().for_each(|sidecar| await_delivery(sidecar));
        let events = history_of(&learner, &decided)["events"].take();
        assert!([0, 1].iter().all(|&place| events[place]["counts"] == true), "{events}");
    }
}

#[test]
#[ignore = "needs the previous release"]
fn rewards_wait_while_the_learner_is_the_older_one() {
    let (sandbox, front) = (Sandbox::new(), crate::gateway::front::Front::new());
    let (old, sidecar) = (previous_learner(&sandbox), sidecar(&front.url, &[]));
    front.lead_to(&old);
    await_parameters(&sidecar);
    for _ in 0..20 {
        sidecar
            .post("/v1/completion", &json!({"ticket": decide(&sidecar)["ticket"], "latency_ms": 400}))
            .ok();
    }
    eventually("it says why", || sidecar.logged(&["ERROR", "upgrade the learner"]) > 0);
    assert_eq!((metric(&sidecar, "rewards_waiting"), old.parameters()["sequence"].as_u64()), (20.0, Some(0)));

    front.lead_nowhere();
    old.stop();
    let learner = sandbox.serve();
    front.lead_to(&learner);
    await_delivery(&sidecar);
    assert_eq!(learner.pulls(), 20);
}
