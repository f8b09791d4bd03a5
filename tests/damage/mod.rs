//! Damage stays small: what a learner, `check`, `backup` and `repair` do with a store that is not as it was written.

mod bit_flips;
mod journal;
mod repair;
mod upgrade;

use serde_json::Value;

use crate::support::*;

/// A stopped learner's store, with what it was sent and what it answered and published.
struct Filled {
    sandbox: Sandbox,
    events: Vec<Value>,
    acks: Vec<Value>,
    keys: Value,
}

impl Filled {
    fn new(sandbox: Sandbox, events: Vec<Value>) -> Self {
        let learner = sandbox.serve();
        let (acks, keys) = (learner.batch(&events), learner.keys());
        learner.stop();
        Self { sandbox, events, acks, keys }
    }

    /// Sends it all again, and returns the events that are refused as damaged. Each of the others must get its
    /// first answer, and nothing may be counted.
    #[track_caller]
    fn retry_all(&self, learner: &Client) -> Vec<&Value> {
        let (before, mut refused) = (learner.keys(), Vec::new());
        for ((answer, ack), event) in learner.batch(&self.events).iter().zip(&self.acks).zip(&self.events) {
            if answer["reason"] == "history_damaged" {
                refused.push(event);
            } else {
                assert_eq!(*answer, repeated(ack), "{event}");
            }
        }
        assert_eq!(learner.keys(), before);
        refused
    }
}

fn id_of(event: &Value) -> &str {
    event["decision_id"].as_str().or(event["event_id"].as_str()).unwrap()
}

/// Drops the first byte of each record that `condition` picks.
fn spoil_records(sandbox: &Sandbox, condition: &str) {
    sandbox.sql().execute(&format!("UPDATE reward_events SET record = substr(record, 2) WHERE {condition}"));
}

#[track_caller]
fn failed_check(sandbox: &Sandbox) -> String {
    let (code, output) = run(&mut sandbox.command(&["check"]));
    assert_eq!(code, Some(1), "{output}");
    output
}

#[test]
fn a_running_learner_reports_a_damaged_event_and_goes_on() {
    let filled = Filled::new(Sandbox::new(), completions("d", 50, now_ms()));
    let (sandbox, learner) = (&filled.sandbox, filled.sandbox.serve());
    spoil_records(sandbox, "id = 'd-7'");
    sandbox.sql().execute(
        "DELETE FROM reward_events WHERE id = 'd-8';
         UPDATE reward_events SET id = 'd-10', record = (SELECT record FROM reward_events WHERE id = 'd-10') WHERE id = 'd-9'",
    );
    assert_eq!(Vec::from_iter(filled.retry_all(&learner).into_iter().map(id_of)), ["d-7", "d-8", "d-9"]);
    learner.send(&filled.events[7]).refused(409, "history_damaged");
    learner.get("/policy/decisions/d-7").refused(409, "history_damaged");
    learner.send(&completion("new", now_ms(), "small", 1.0)).ok();
    learner.get("/readyz").ok();
    assert_eq!(learner.history()["damaged_events"], 3);
    assert_eq!(learner.metric("bandit_learner_history_damaged_events"), Some(3.0));
    eventually("each is logged once", || learner.logged(&["ERROR", "damaged"]) == 3);
}

#[test]
fn check_names_each_damaged_row_and_key_up_to_a_bound() {
    let keyed = |key| with(completion(key, now_ms(), "small", 1.0), "key", key);
    let events = completions("d", 300, now_ms()).into_iter().chain(["lost", "renamed"].map(keyed));
    let Filled { sandbox, .. } = Filled::new(Sandbox::new(), events.collect());
    spoil_records(&sandbox, "id IN ('d-3', 'd-250')");
    sandbox.sql().execute(
        "DELETE FROM key_states WHERE key = 'lost'; UPDATE key_states SET key = 'other' WHERE key = 'renamed';
         UPDATE writer SET sequence = 7; UPDATE schema_meta SET value = '5' WHERE key = 'ts2_history_watermark_ms'",
    );
    let output = failed_check(&sandbox);
    for name in ["\"d-3\"", "\"d-250\"", "\"lost\"", "\"other\"", "table writer", "ts2_history_watermark_ms"]
    {
        assert!(
            output.lines().any(|line| line.starts_with("damaged:") && line.contains(name)),
            "{name}: {output}"
        );
    }
    spoil_records(&sandbox, "id LIKE 'd-%'");
    let output = failed_check(&sandbox);
    assert!(output.lines().count() < 105 && output.contains("and 206 more"), "{output}");
}

#[test]
fn damaged_events_are_backed_up_and_restored_only_on_request() {
    let filled = Filled::new(Sandbox::sqlite(), completions("d", 5, now_ms()));
    let sandbox = &filled.sandbox;
    spoil_records(sandbox, "id = 'd-1'");
    sandbox.fails(&["backup", "backup.db"], "--allow-damaged-events");
    assert!(
        sandbox.succeeds(&["backup", "backup.db", "--allow-damaged-events"]).contains("damaged events 1,")
    );
    sandbox.fails(&["copy", "learner.db", "copy.db"], "learner repair");
    sandbox.sql().execute("DELETE FROM key_states");
    sandbox.fails(&["backup", "worse.db", "--allow-damaged-events"], "learner repair");
    sandbox.fails(&["restore", "backup.db"], "--allow-damaged-events");
    sandbox.succeeds(&["restore", "backup.db", "--allow-damaged-events"]);
    assert_eq!(filled.retry_all(&sandbox.serve()), [&filled.events[1]]);
}
