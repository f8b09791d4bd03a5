//! What `repair` keeps, and what it refuses afterwards.

use std::fs;

use super::{Filled, failed_check, id_of, spoil_records};
use crate::support::cluster::Cluster;
use crate::support::*;

#[track_caller]
pub fn repair(site: &Site) -> String {
    failed_check(site);
    let output = site.succeeds(&["repair"]);
    site.succeeds(&["check"]);
    output
}

#[test]
fn it_drops_only_the_damaged_events_and_keeps_the_old_store_aside() {
    let mut events = completions("d", 20, now_ms());
    events.extend([ts1("old-1", "a", 1.0), ts1("old-2", "a", 1.0)]);
    let filled = Filled::new(Site::new(), events);
    let site = &filled.site;
    assert!(site.succeeds(&["repair"]).contains("is sound"));
    spoil_records(site, "id IN ('d-1', 'old-1')");
    let learner = site.serve();
    site.fails(&["repair"], "in use");
    learner.stop();
    site.sql().execute("UPDATE reward_events SET marks = 0 WHERE id = 'd-2'");
    assert!(repair(site).contains("dropped: 2;"));
    site.sql().execute("UPDATE reward_events SET id = 'garbled' WHERE id = 'd-3'");
    assert!(repair(site).contains("dropped: 3;"));

    let kept = if site.db.starts_with("postgres:") {
        site.sql().number("SELECT count(*) FROM before_repair_1_reward_events")
    } else {
        Sql::open(&format!("{}.before-repair-1", site.db)).number("SELECT count(*) FROM reward_events")
    };
    assert_eq!((kept, site.rows()), (22, 19));
    site.succeeds(&["copy", &site.db, "copy.db"]);
    for learner in [site.serve(), site.serve_with(&["--db", "copy.db"])] {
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
        let filled = Filled::new(Site::new(), events.collect());
        filled.site.sql().execute(&format!("{loss} WHERE id = '{id}'"));
        filled.site.fails(&["serve"], "learner repair");
        assert!(repair(&filled.site).contains("were lost"));
        let learner = filled.site.serve();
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
        let Filled { site, events, .. } = Filled::new(Site::new(), completions("d", 1, now_ms() - 3_600_000));
        site.sql().execute("CREATE TABLE earlier AS SELECT * FROM schema_meta");
        let learner = site.serve_with(&["--history-window-s", "3000"]);
        eventually("it is compacted", || site.rows() == 0);
        learner.stop();
        site.sql().execute(harm);
        site.fails(&["serve"], "schema_meta");
        repair(&site);
        let learner = site.serve();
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
        let filled = Filled::new(Site::new(), mixed(1, 60, now_ms()));
        let site = &filled.site;
        site.sql().execute("CREATE TABLE earlier AS SELECT * FROM key_states");
        let learner = site.serve();
        learner.send(&completion("later", now_ms(), "a", 1.0)).ok();
        learner.post("/policy/admin/delete", &serde_json::json!({"key": "draw"})).ok();
        learner.stop();
        site.succeeds(&["check"]);
        site.sql().execute(harm);
        site.fails(&["serve"], "key");
        repair(site);
        let learner = site.serve();
        assert_eq!(learner.keys()["code"], filled.keys["code"]);
        assert!(filled.retry_all(&learner).is_empty());
    }
}

#[test]
fn a_ruined_page_costs_only_what_was_on_it() {
    let events = completions("d", 2_000, now_ms()).into_iter().enumerate();
    let events = events.map(|(number, event)| with(event, "key", format!("key-{}", number % 100)));
    let filled = Filled::new(Site::sqlite(), events.collect());
    let site = &filled.site;
    let [(event_page, events), (key_page, keys)] = ["reward_events", "key_states"].map(|table| {
        let leaf = format!(
            "FROM dbstat WHERE name = '{table}' AND pagetype = 'leaf' ORDER BY path LIMIT 1 OFFSET 3"
        );
        ["pageno", "ncell"]
            .map(|column| site.sql().number(&format!("SELECT {column} {leaf}")) as usize)
            .into()
    });
    let mut bytes = fs::read(&site.db).unwrap();
    for page in [event_page, key_page] {
        bytes[(page - 1) * 4096..page * 4096].fill(0xa5);
    }
    fs::write(&site.db, &bytes).unwrap();
    repair(site);
    assert!(fs::read(site.path("learner.db.before-repair-1")).unwrap() == bytes);
    let learner = site.serve();
    assert_eq!(filled.retry_all(&learner).len(), events);
    assert_eq!(learner.keys().as_object().unwrap().len(), 100 - keys);
}

#[test]
#[ignore = "needs PostgreSQL: .ci/steps/30-postgres"]
fn a_ruined_page_in_postgres_costs_only_what_was_on_it() {
    let cluster = Cluster::start("");
    let filled = Filled::new(Site::on(cluster.url("postgres")), completions("d", 2_000, now_ms()));
    let site = &filled.site;
    let on_page =
        site.sql().number("SELECT count(*) FROM reward_events WHERE ctid > '(3,0)' AND ctid < '(4,0)'");
    let file = site.sql().bytes("SELECT textsend(pg_relation_filepath('reward_events'))");
    let file = cluster.path("data").join(String::from_utf8(file).unwrap());
    cluster.control(&["stop"]);
    let mut bytes = fs::read(&file).unwrap();
    bytes[3 * 8192..4 * 8192].fill(0xa5);
    fs::write(&file, bytes).unwrap();
    cluster.control(&["start"]);
    site.fails(&["serve"], "learner repair");
    repair(site);
    assert_eq!(filled.retry_all(&site.serve()).len() as i64, on_page);
}

#[test]
fn a_row_id_that_is_out_of_order_in_the_file_loses_nothing() {
    let filled = Filled::new(Site::sqlite(), completions("d", 5, now_ms()));
    let site = &filled.site;
    let mut bytes = fs::read(&site.db).unwrap();
    // A cell has the row id, then the six bytes of its columns' types, then the id.
    let id = bytes.windows(3).position(|window| window == b"d-4").unwrap();
    bytes[id - 7] ^= 4;
    fs::write(&site.db, bytes).unwrap();
    assert!(failed_check(site).contains("out of order"));
    repair(site);
    assert!(filled.retry_all(&site.serve()).is_empty());
}

#[test]
fn what_cannot_be_repaired_is_left_alone() {
    let Filled { site, .. } = Filled::new(Site::sqlite(), completions("d", 5, now_ms()));
    site.sql().execute("DROP TABLE writer");
    let before = fs::read(&site.db).unwrap();
    site.fails(&["repair"], "restore a backup");
    site.fails(&["repair", "--db", "missing.db"], "missing.db");
    assert!(fs::read(&site.db).unwrap() == before);
    assert_eq!(fs::read_dir(site.path("")).unwrap().count(), 2);
}
