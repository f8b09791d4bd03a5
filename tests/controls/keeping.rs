//! Controls outlast kills, backups, copies, repairs and failover, and go when their time is up.

use serde_json::{Value, json};

use super::{controls, set};
use crate::support::cluster::Cluster;
use crate::support::*;

/// Returns the controls, and the keys as published under them.
fn fill(learner: &Client) -> (Value, Value) {
    learner.batch(&mixed(1, 60, now_ms()));
    set(learner, json!({"arm": "é\"", "off": true, "for_s": 3600}));
    set(learner, json!({"key": "chat", "arm": "a", "quality": 0.1 + 0.2}));
    set(learner, json!({"key": "code", "rating_weight": 0.1}));
    let state = held(learner);
    assert_eq!(state.0.as_array().unwrap().len(), 3);
    state
}

fn held(learner: &Client) -> (Value, Value) {
    (controls(learner), learner.keys())
}

#[test]
fn they_survive_a_kill_a_copy_and_a_delete_of_their_key() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    let state = fill(&learner);
    learner.kill();
    sandbox.succeeds(&["check"]);
    sandbox.succeeds(&["copy", &sandbox.db, "copy.db"]);
    assert_eq!(held(&sandbox.serve_with(&["--db", "copy.db"])), state);
    let learner = sandbox.serve();
    assert_eq!(held(&learner), state);
    learner.post("/policy/admin/delete", &json!({"key": "chat"})).ok();
    assert_eq!(controls(&learner), state.0);
}

#[test]
fn a_restore_brings_back_those_of_the_backup() {
    let sandbox = Sandbox::sqlite();
    let learner = sandbox.serve();
    let state = fill(&learner);
    sandbox.succeeds(&["backup", "backup.db"]);
    set(&learner, json!({"key": "code", "rating_weight": null}));
    learner.stop();
    sandbox.succeeds(&["restore", "backup.db"]);
    assert_eq!(held(&sandbox.serve()), state);
}

#[test]
fn damage_to_them_is_found_and_repaired_from_the_other_copy() {
    for (harm, is_recoverable) in [
        ("UPDATE schema_meta SET value = '[]' WHERE key = 'controls'", true),
        ("DELETE FROM schema_meta WHERE key = 'controls.seal'", true),
        ("DELETE FROM schema_meta WHERE key LIKE 'controls%'", false),
    ] {
        let sandbox = Sandbox::new();
        let learner = sandbox.serve();
        let state = fill(&learner);
        learner.stop();
        sandbox.sql().execute(harm);
        sandbox.fails(&["check"], "`controls`");
        sandbox.fails(&["serve"], "`controls`");
        let said_lost = sandbox.succeeds(&["repair"]).contains("`controls` in schema_meta is lost");
        let expected = if is_recoverable { state.0 } else { json!([]) };
        assert_eq!((controls(&sandbox.serve()), said_lost), (expected, !is_recoverable), "{harm}");
    }
}

#[test]
#[ignore = "needs PostgreSQL: .ci/steps/30-postgres"]
fn a_standby_takes_over_with_them_in_postgres() {
    let cluster = Cluster::start("");
    let sandbox = Sandbox::on(cluster.url("postgres"));
    let (writer, standby) = (sandbox.serve(), Process::start(&mut sandbox.command(&["serve"])));
    let state = fill(&writer);
    standby.get("/policy/controls").refused(503, "store_unavailable");
    writer.kill();
    standby.await_writer();
    assert_eq!(held(&standby), state);
}

#[test]
fn each_field_lapses_on_its_own_time_and_stays_gone() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    learner.batch(&completions("d", 5, now_ms()));
    set(&learner, json!({"key": "chat", "arm": "small", "max_share": 0.2}));
    let (state, before_ms) = (held(&learner), now_ms());
    let done = set(&learner, json!({"key": "chat", "arm": "small", "off": true, "quality": 0.1, "for_s": 1}));
    assert!((before_ms..=now_ms()).contains(&(done["set"][0]["lapses_at_ms"].as_u64().unwrap() - 1000)));
    eventually("they lapse", || learner.logged(&["a control lapsed"]) == 2);
    assert_eq!(held(&learner), state);
    learner.kill();
    assert_eq!(sandbox.sql().number("SELECT count(*) FROM schema_meta WHERE value LIKE '%lapses_at_ms%'"), 0);
}
