//! Replicas, synchronous and logical.

use super::await_commit;
use crate::support::cluster::Cluster;
use crate::support::*;

const WAITING: &str = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";

fn require_replica(cluster: &Cluster, names: &str) {
    let sql = || Sql::open(&cluster.url("postgres"));
    sql().execute(&format!("ALTER SYSTEM SET synchronous_standby_names = '{names}'"));
    cluster.control(&["reload"]);
    let is_set = format!("SELECT count(*) WHERE current_setting('synchronous_standby_names') = '{names}'");
    eventually("it is set", || sql().number(&is_set) == 1);
}

#[test]
#[ignore = "needs PostgreSQL: .ci/steps/30-postgres"]
fn what_was_acknowledged_despite_cancelled_waits_survives_promotion() {
    // The server would keep its warning to itself.
    let primary = Cluster::start("client_min_messages = error");
    let replica = primary.replica();
    require_replica(&primary, "*");
    let hosts = primary.url("postgres").replace('@', &format!("@127.0.0.1:{},", replica.port));
    let (learner, mut sql) = (Sandbox::on(hosts).serve(), Sql::open(&primary.url("postgres")));
    await_commit(&learner, "replicated");
    replica.control(&["stop", "-m", "immediate"]);

    let event = completion("unreplicated", now_ms(), "small", 1.0);
    let cancel = format!("SELECT count(pg_cancel_backend(pid)) {WAITING}");
    std::thread::scope(|scope| {
        let sent = scope.spawn(|| learner.send(&event));
        eventually("its commit is cancelled", || sql.number(&cancel) == 1);
        sent.join().unwrap().refused(503, "store_unavailable");
    });
    // The primary has the event, but a retry must not be told so.
    assert_eq!(sql.number("SELECT count(*) FROM reward_events"), 2);
    for _ in 0..2 {
        eventually("its takeover is cancelled", || sql.number(&cancel) == 1);
        learner.send(&event).refused(503, "store_unavailable");
    }
    assert!(learner.logged(&["synchronous replica was cancelled"]) > 0);

    primary.control(&["stop", "-m", "immediate"]);
    replica.control(&["start"]);
    replica.control(&["promote"]);
    eventually("it follows the promotion", || learner.get("/readyz").status == 200);
    assert_eq!(learner.send(&event).ok(), ack("applied", 2));
}

#[test]
#[ignore = "needs PostgreSQL: .ci/steps/30-postgres"]
fn a_lone_learner_blames_the_missing_replica_and_goes_on_without_it() {
    let cluster = Cluster::start("");
    let learner = Sandbox::on(cluster.url("postgres")).serve();
    require_replica(&cluster, "gone");
    let event = completion("d", now_ms(), "small", 1.0);
    learner.send(&event).refused(503, "store_unavailable");
    eventually("it says why", || learner.get("/readyz").text.contains("waiting for a synchronous replica"));
    require_replica(&cluster, "");
    eventually("it commits", || learner.send(&event).status == 200);
    assert_eq!((learner.pulls(), learner.logged(&["another is the writer"])), (1, 0));
}

#[test]
#[ignore = "needs PostgreSQL: .ci/steps/30-postgres"]
fn a_replica_can_be_checked_but_not_served() {
    let primary = Cluster::start("");
    Sandbox::on(primary.url("postgres")).serve().stop();
    let replica = primary.replica();
    let sandbox = Sandbox::on(replica.url("postgres"));
    sandbox.succeeds(&["check"]);
    sandbox.fails(&["serve"], "read-only replica");
    Sandbox::on(replica.url("postgres?target_session_attrs=primary")).fails(&["check"], "read-only replica");
}

#[test]
#[ignore = "needs PostgreSQL: .ci/steps/30-postgres"]
fn a_publication_of_all_tables_stops_no_kind_of_write() {
    const PUBLISH: &str = "CREATE PUBLICATION everything FOR ALL TABLES";
    const AS_FORMAT_1: &str =
        "ALTER TABLE writer REPLICA IDENTITY DEFAULT, DROP COLUMN seal; DROP TABLE key_journal, usage_pages;
        UPDATE schema_meta SET value = '1' WHERE key IN ('schema_version', 'min_reader_version')";
    let cluster = Cluster::start("wal_level = logical");
    for moment in ["before_start", "before_upgrade", "while_running"] {
        Sql::open(&cluster.url("postgres")).execute(&format!("CREATE DATABASE {moment}"));
        let sandbox = Sandbox::on(cluster.url(moment)).window(2, 1);
        if moment == "before_upgrade" {
            sandbox.serve().stop();
            sandbox.sql().execute(AS_FORMAT_1);
        }
        let learner = (moment == "while_running").then(|| sandbox.serve());
        sandbox.sql().execute(PUBLISH);
        let learner = learner.unwrap_or_else(|| sandbox.serve());
        for id in ["first", "second"] {
            learner.send(&completion(id, now_ms(), "small", 1.0)).ok();
        }
        eventually("they are compacted", || sandbox.rows() == 0);
        learner.post("/policy/admin/delete", &serde_json::json!({"key": "chat"})).ok();
        learner.stop();
        sandbox.succeeds(&["check"]);
    }
}
