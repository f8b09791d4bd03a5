//! What `repair` keeps, and what it refuses afterwards.

use std::fs;

use super::{Filled, failed_check, id_of, spoil_records};
use crate::support::cluster::Cluster;
use crate::support::*;

#[track_caller]
pub fn repair(sandbox: &Sandbox) -> String {
    failed_check(sandbox);
    let output = sandbox.succeeds(&["repair"]);
    sandbox.succeeds(&["check"]);
    output
}

#[test]
fn it_drops_only_the_damaged_events_and_keeps_the_old_store_aside() {
    let mut events = completions("d", 20, now_ms());
    events.extend([ts1("old-1", "a", 1.0), ts1("old-2", "a", 1.0)]);
    let filled = Filled::new(Sandbox::new(), events);
    let sandbox = &filled.sandbox;
    assert!(sandbox.succeeds(&["repair"]).contains("is sound"));
    spoil_records(sandbox, "id IN ('d-1', 'old-1')");
    let learner = sandbox.serve();
    sandbox.fails(&["repair"], "in use");
    learner.stop();
    sandbox.sql().execute("UPDATE reward_events SET marks = 0 WHERE id = 'd-2'");
    assert!(repair(sandbox).contains("dropped: 2;"));
    sandbox.sql().execute("UPDATE reward_events SET id = 'garbled' WHERE id = 'd-3'");
    assert!(repair(sandbox).contains("dropped: 3;"));

    let kept = if sandbox.db.starts_with("postgres:") {
        sandbox.sql().number("SELECT count(*) FROM before_repair_1_reward_events")
    } else {
        Sql::open(&format!("{}.before-repair-1", sandbox.db)).number("SELECT count(*) FROM reward_events")
    };
    assert_eq!((kept, sandbox.rows()), (22, 19));
    sandbox.succeeds(&["copy", &sandbox.db, "copy.db"]);
    for learner in [sandbox.serve(), sandbox.serve_with(&["--db", "copy.db"])] {
        assert_eq!((learner.keys(), &learner.history()["damaged_events"]), (filled.keys.clone(), &0.into()));
        assert_eq!(
            Vec::from_iter(filled.retry_all(&learner).into_iter().map(id_of)),
            ["d-1", "d-3", "old-1"]
        );
        let at_ms = filled.events[0]["decision_at_ms"].as_u64().unwrap();
        let new = [completion("new", at_ms, "small", 1.0), ts1("old-3", "a", 1.0)];
        assert_eq!(learner.batch(&new), [ack("applied", 23), ack("applied", 24)]);
    }
}

#[test]
fn after_rows_are_lost_nothing_that_may_be_their_retry_gets_in() {
    let at_ms = now_ms();
    let overwrite =
        "UPDATE reward_events SET id = 'd-3', record = (SELECT record FROM reward_events WHERE id = 'd-3')";
    let zeros = "UPDATE reward_events SET row_id = 0, id = '', decision_at_ms = 0, marks = 0, record = ''";
    for (loss, id) in [
        ("DELETE FROM reward_events", "d-4"),
        (overwrite, "d-4"),
        (zeros, "d-4"),
        ("DELETE FROM reward_events", "old"),
    ] {
        let events = completions("d", 5, at_ms).into_iter().chain([ts1("old", "a", 1.0)]);
        let filled = Filled::new(Sandbox::new(), events.collect());
        filled.sandbox.sql().execute(&format!("{loss} WHERE id = '{id}'"));
        filled.sandbox.fails(&["serve"], "learner repair");
        assert!(repair(&filled.sandbox).contains("were lost"));
        let learner = filled.sandbox.serve();
        assert_eq!(Vec::from_iter(filled.retry_all(&learner).into_iter().map(id_of)), [id]);
        learner.send(&completion("later", at_ms + 1, "small", 1.0)).ok();
        assert_eq!(learner.send(&ts1("new", "a", 1.0)).status, if id == "old" { 409 } else { 200 });
    }
}

#[test]
fn a_watermark_that_is_altered_lost_or_out_of_date_readmits_nothing() {
    let harms = [
        ("UPDATE schema_meta SET value = '0' WHERE key = 'ts2_history_watermark_ms'", 410),
        ("DELETE FROM schema_meta WHERE key = 'ts2_history_watermark_ms.seal'", 410),
        ("DELETE FROM schema_meta WHERE key LIKE 'ts2_history_watermark_ms%'", 409),
        ("DELETE FROM schema_meta; INSERT INTO schema_meta SELECT * FROM earlier", 409),
    ];
    for (harm, status) in harms {
        let Filled { sandbox, events, .. } =
            Filled::new(Sandbox::new(), completions("d", 1, now_ms() - 3_600_000));
        sandbox.sql().execute("CREATE TABLE earlier AS SELECT * FROM schema_meta");
        let learner = sandbox.serve_with(&["--history-window-s", "3000"]);
        eventually("it is compacted", || sandbox.rows() == 0);
        learner.stop();
        sandbox.sql().execute(harm);
        sandbox.fails(&["serve"], "schema_meta");
        repair(&sandbox);
        let learner = sandbox.serve();
        assert_eq!(learner.send(&events[0]).status, status, "{harm}");
        assert_eq!(learner.send(&completion("new", now_ms(), "small", 1.0)).ok(), ack("applied", 2));
    }
}

#[test]
fn a_key_that_is_lost_extra_or_out_of_date_is_noticed_and_costs_no_other() {
    for harm in [
        "DELETE FROM key_states WHERE key = 'chat'",
        "INSERT INTO key_states SELECT * FROM earlier WHERE key = 'draw'",
        "UPDATE key_states SET state = (SELECT state FROM earlier WHERE key = 'chat') WHERE key = 'chat'",
    ] {
        let filled = Filled::new(Sandbox::new(), mixed(1, 60, now_ms()));
        let sandbox = &filled.sandbox;
        sandbox.sql().execute("CREATE TABLE earlier AS SELECT * FROM key_states");
        let learner = sandbox.serve();
        learner.send(&completion("later", now_ms(), "a", 1.0)).ok();
        learner.post("/policy/admin/delete", &serde_json::json!({"key": "draw"})).ok();
        learner.stop();
        sandbox.succeeds(&["check"]);
        sandbox.sql().execute(harm);
        sandbox.fails(&["serve"], "key");
        repair(sandbox);
        let learner = sandbox.serve();
        assert_eq!(learner.keys()["code"], filled.keys["code"]);
        assert!(filled.retry_all(&learner).is_empty());
    }
}

#[test]
fn a_ruined_page_costs_only_what_was_on_it() {
    let events = completions("d", 2_000, now_ms()).into_iter().enumerate();
    let events = events.map(|(number, event)| with(event, "key", format!("key-{}", number % 100)));
    let filled = Filled::new(Sandbox::sqlite(), events.collect());
    let sandbox = &filled.sandbox;
    let [(event_page, events), (key_page, keys)] = ["reward_events", "key_states"].map(|table| {
        let leaf = format!(
            "FROM dbstat WHERE name = '{table}' AND pagetype = 'leaf' ORDER BY path LIMIT 1 OFFSET 3"
        );
        ["pageno", "ncell"]
            .map(|column| sandbox.sql().number(&format!("SELECT {column} {leaf}")) as usize)
            .into()
    });
    let mut bytes = fs::read(&sandbox.db).unwrap();
    for page in [event_page, key_page] {
        bytes[(page - 1) * 4096..page * 4096].fill(0xa5);
    }
    fs::write(&sandbox.db, &bytes).unwrap();
    repair(sandbox);
    assert!(fs::read(sandbox.path("learner.db.before-repair-1")).unwrap() == bytes);
    let learner = sandbox.serve();
    assert_eq!(filled.retry_all(&learner).len(), events);
    assert_eq!(learner.keys().as_object().unwrap().len(), 100 - keys);
}

#[test]
#[ignore = "needs PostgreSQL: .ci/steps/30-postgres"]
fn a_ruined_page_in_postgres_costs_only_what_was_on_it() {
    let cluster = Cluster::start("");
    let filled = Filled::new(Sandbox::on(cluster.url("postgres")), completions("d", 2_000, now_ms()));
    let sandbox = &filled.sandbox;
    let on_page =
        sandbox.sql().number("SELECT count(*) FROM reward_events WHERE ctid > '(3,0)' AND ctid < '(4,0)'");
    let file = sandbox.sql().bytes("SELECT textsend(pg_relation_filepath('reward_events'))");
    let file = cluster.path("data").join(String::from_utf8(file).unwrap());
    cluster.control(&["stop"]);
    let mut bytes = fs::read(&file).unwrap();
    bytes[3 * 8192..4 * 8192].fill(0xa5);
    fs::write(&file, bytes).unwrap();
    cluster.control(&["start"]);
    sandbox.fails(&["serve"], "learner repair");
    repair(sandbox);
    assert_eq!(filled.retry_all(&sandbox.serve()).len() as i64, on_page);
}

#[test]
fn a_row_id_that_is_out_of_order_in_the_file_loses_nothing() {
    let filled = Filled::new(Sandbox::sqlite(), completions("d", 5, now_ms()));
    let sandbox = &filled.sandbox;
    let mut bytes = fs::read(&sandbox.db).unwrap();
    // A cell has the row id, then the six bytes of its columns' types, then the id.
    let id = bytes.windows(3).position(|window| window == b"d-4").unwrap();
    bytes[id - 7] ^= 4;
    fs::write(&sandbox.db, bytes).unwrap();
    assert!(failed_check(sandbox).contains("out of order"));
    repair(sandbox);
    assert!(filled.retry_all(&sandbox.serve()).is_empty());
}

#[test]
fn what_cannot_be_repaired_is_left_alone() {
    let Filled { sandbox, .. } = Filled::new(Sandbox::sqlite(), completions("d", 5, now_ms()));
    sandbox.sql().execute("DROP TABLE writer");
    let before = fs::read(&sandbox.db).unwrap();
    sandbox.fails(&["repair"], "restore a backup");
    sandbox.fails(&["repair", "--db", "missing.db"], "missing.db");
    assert!(fs::read(&sandbox.db).unwrap() == before);
    assert_eq!(fs::read_dir(sandbox.path("")).unwrap().count(), 2);
}
