//! What only PostgreSQL has: standbys, a network, TLS, and copying to and from it. The other tests run against
//! it too when `LEARNER_TEST_POSTGRES` is set; `.ci/steps/30-postgres` does both.

mod connecting;
mod journal;
mod pooling;
mod replication;
mod roles;
mod tls;

use rustix::process::Signal;
use serde_json::json;

use crate::support::cluster::Cluster;
use crate::support::relay::{Relay, Trap};
use crate::support::*;

/// A learner that reaches the database through a relay of its own, and may start as a standby.
pub fn behind_relay(sandbox: &Sandbox, cluster: &Cluster, relay: &Relay, listen: &str) -> Process {
    // In the clear, so that the relay can see what to lose.
    let url = cluster.url_via(relay.port, "postgres?sslmode=disable");
    Process::start(sandbox.command(&["serve", "--listen", listen]).env("BANDIT_DB", url))
}

fn pair() -> (Cluster, Sandbox, [(Process, Relay); 2]) {
    let cluster = Cluster::start("");
    let sandbox = Sandbox::on(cluster.url("postgres"));
    let learners = [(); 2].map(|()| {
        let relay = Relay::to(cluster.port);
        (behind_relay(&sandbox, &cluster, &relay, "127.0.0.1:0"), relay)
    });
    (cluster, sandbox, learners)
}

/// Ends every other session, as a restart of the server would.
fn end_sessions(sql: &mut Sql) {
    sql.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()");
}

/// Waits until a new event is taken.
#[track_caller]
fn await_commit(learner: &Client, id: &str) {
    let event = completion(id, now_ms(), "small", 1.0);
    eventually("it commits", || learner.send(&event).status == 200);
}

#[track_caller]
fn assert_stands_by(learner: &Client) {
    for path in [
        "/policy/parameters",
        "/policy/feed",
        "/policy/overview",
        "/policy/history",
        "/policy/report",
        "/policy/usage",
        "/policy/decisions/d",
        "/readyz",
    ] {
        learner.get(path).refused(503, "store_unavailable");
    }
    learner.post("/policy/admin/delete", &json!({"key": "chat"})).refused(503, "store_unavailable");
    learner.get("/healthz").ok();
    assert_eq!(learner.metric("bandit_learner_writer"), Some(0.0));
}

#[test]
#[ignore = "needs PostgreSQL: .ci/steps/30-postgres"]
fn a_standby_publishes_nothing_until_it_takes_over_with_everything() {
    let (_cluster, sandbox, [(writer, _), (standby, _)]) = pair();
    let events = mixed(1, 3_000, now_ms());
    let (acks, keys) = (writer.batch(&events), writer.keys());
    assert_stands_by(&standby);
    standby.send(&events[0]).refused(503, "store_unavailable");
    let stored_bytes = || writer.history()["storage_bytes"]["database"].as_i64().unwrap();
    eventually("the size is real", || {
        stored_bytes() > sandbox.sql().number("SELECT pg_relation_size('reward_events')")
    });
    writer.kill();
    eventually("it takes over", || {
        let reply = standby.get("/policy/parameters");
        assert!(reply.status == 503 || reply.json["keys"] == keys);
        reply.status == 200
    });
    assert!(standby.batch(&events).into_iter().eq(acks.iter().map(repeated)));
}

#[test]
#[ignore = "needs PostgreSQL: .ci/steps/30-postgres"]
fn a_writer_frozen_or_cut_off_in_mid_commit_is_replaced_and_then_judges_nothing() {
    for frozen in [true, false] {
        let (_cluster, _site, [(old, relay), (new, _)]) = pair();
        let [known, caught, later] =
            ["known", "caught", "later"].map(|id| completion(id, now_ms(), "small", 1.0));
        old.send(&known).ok();
        relay.set_trap("caught", Trap::FallSilent);
        std::thread::scope(|scope| {
            let in_flight = scope.spawn(|| old.send(&caught));
            eventually("it stops publishing", || old.get("/policy/parameters").status == 503);
            if frozen {
                old.signal(Signal::STOP);
            }
            new.await_writer();
            assert_eq!(new.batch(&[later.clone(), caught.clone()]), [ack("applied", 2), ack("applied", 3)]);
            relay.set_silent(false);
            old.signal(Signal::CONT);
            assert_stands_by(&old);
            in_flight.join().unwrap().refused(503, "store_unavailable");
        });
        for event in [&known, &later] {
            old.send(event).refused(503, "store_unavailable");
        }
        new.stop();
        old.await_writer();
        assert_eq!((old.send(&caught).ok(), old.pulls()), (repeated(&ack("applied", 3)), 3));
    }
}

#[test]
#[ignore = "needs PostgreSQL: .ci/steps/30-postgres"]
fn a_commit_of_unknown_fate_is_looked_up_before_anything_else_is_answered() {
    let (_cluster, _site, [(learner, relay), (standby, _)]) = pair();
    standby.stop();
    learner.send(&completion("first", now_ms(), "small", 1.0)).ok();
    for (sequence, id, trap, committed) in
        [(2, "request", Trap::LoseRequest, false), (3, "reply", Trap::LoseReply, true)]
    {
        let event = completion(id, now_ms(), "small", 1.0);
        relay.set_trap(id, trap);
        learner.send(&event).refused(503, "store_unavailable");
        eventually("it reads again", || {
            let reply = learner.get("/policy/parameters");
            assert!(reply.status == 503 || reply.json["sequence"] == sequence - u64::from(!committed));
            reply.status == 200
        });
        assert_eq!(
            learner.send(&event).ok(),
            json!({"outcome": "applied", "sequence": sequence, "duplicate": committed})
        );
    }
}

#[test]
#[ignore = "needs PostgreSQL: .ci/steps/30-postgres"]
fn commits_are_synchronous_whatever_the_server_says_and_outlive_its_crash() {
    let cluster =
        Cluster::start("synchronous_commit = off\nwal_writer_delay = 10s\nwal_writer_flush_after = 1GB");
    let sandbox = Sandbox::on(cluster.url("postgres"));
    let (learner, event) = (sandbox.serve(), completion("d", now_ms(), "small", 1.0));
    learner.send(&event).ok();
    cluster.control(&["restart", "-m", "immediate"]);
    eventually("it is back", || learner.send(&event).status == 200);
    assert_eq!(learner.send(&event).ok(), repeated(&ack("applied", 1)));
    assert_eq!(learner.logged(&["this learner is the writer", "sequence=1"]), 1);
}

#[test]
#[ignore = "needs PostgreSQL: .ci/steps/30-postgres"]
fn a_database_that_is_slow_or_read_only_keeps_its_writer() {
    let (cluster, sandbox, [(learner, relay), _standby]) = pair();
    let [first, second] = ["first", "second"].map(|id| completion(id, now_ms(), "small", 1.0));
    relay.set_delay(std::time::Duration::from_millis(150));
    std::thread::sleep(std::time::Duration::from_secs(1));
    learner.send(&first).ok();
    relay.set_delay(std::time::Duration::ZERO);

    // A schema that comes first in the search path must not give the same tables a second writer.
    sandbox.sql().execute("CREATE SCHEMA postgres");
    assert_stands_by(&Process::start(&mut sandbox.command(&["serve"])));

    sandbox.sql().execute("ALTER SYSTEM SET default_transaction_read_only = on");
    cluster.control(&["reload"]);
    eventually("it cannot commit", || learner.get("/readyz").status == 503);
    learner.send(&second).refused(503, "store_unavailable");
    assert_eq!((learner.pulls(), learner.logged(&["standing by"])), (1, 0));
    sandbox.sql().execute("ALTER SYSTEM RESET default_transaction_read_only");
    cluster.control(&["reload"]);
    eventually("it commits again", || learner.send(&second).status == 200);
}

#[test]
#[ignore = "needs PostgreSQL: .ci/steps/30-postgres"]
fn foreign_and_newer_databases_are_refused() {
    let cluster = Cluster::start("");
    let sandbox = Sandbox::on(cluster.url("postgres"));
    for table in ["schema_meta", "writer"] {
        sandbox.sql().execute(&format!("CREATE TABLE {table} (name text)"));
        sandbox.fails(&["serve"], "not a learner's store");
        sandbox.sql().execute(&format!("DROP TABLE {table}"));
    }
    sandbox.fails(&["check"], "empty");
    sandbox.serve().stop();
    sandbox.sql().execute("UPDATE schema_meta SET value = '99' WHERE key = 'min_reader_version'");
    sandbox.fails(&["serve"], "needs a newer learner");
}

#[test]
#[ignore = "needs PostgreSQL: .ci/steps/30-postgres"]
fn a_store_copied_there_and_back_is_the_same_store() {
    let cluster = Cluster::start("");
    let (first, there, back) = (Sandbox::sqlite(), Sandbox::on(cluster.url("postgres")), Sandbox::sqlite());
    let (learner, now) = (first.serve(), now_ms());
    let compacted = completion("compacted", now - 3_600_000, "small", 1.0);
    learner.send(&compacted).ok();
    learner.stop();
    let learner = first.serve_with(&["--history-window-s", "3000"]);
    eventually("it is compacted", || first.rows() == 0);
    let events = mixed(1, 25_000, now);
    let (acks, keys) = (learner.batch(&events), learner.keys());
    first.fails(&["copy", &first.db, &there.db], "in use");
    learner.stop();
    let assert_same = |learner: &Client| {
        assert_eq!(learner.keys(), keys);
        assert!(learner.batch(&events).into_iter().eq(acks.iter().map(repeated)));
        learner.send(&compacted).refused(410, "outside_history_window");
    };

    first.fails(&["copy", "missing.db", &there.db], "missing.db");
    assert!(first.succeeds(&["copy", &first.db, &there.db]).contains("copying: 100%"));
    first.fails(&["copy", &first.db, &there.db], "holds data");
    first.fails(&["copy", &there.db, &first.db], "holds data");
    let learner = there.serve();
    assert_same(&learner);
    first.fails(&["copy", &there.db, &back.db], "in use");
    learner.stop();
    first.succeeds(&["copy", &there.db, &back.db]);
    assert_same(&back.serve());

    // A new arm's draws come from the store's seed, which must have travelled too.
    let later: Vec<_> = (0..50).map(|n| completion(&format!("later-{n}"), now, "new", 0.5)).collect();
    let draws = [&first, &there, &back].map(|sandbox| {
        let learner = sandbox.serve();
        (learner.batch(&later), learner.keys(), learner.get("/policy/decisions/later-0").ok())
    });
    assert!(draws[0] == draws[1] && draws[1] == draws[2]);
}

#[test]
#[ignore = "needs PostgreSQL: .ci/steps/30-postgres"]
fn a_copy_that_was_cut_short_is_never_served() {
    let cluster = Cluster::start("");
    let (source, target, relay) =
        (Sandbox::sqlite(), Sandbox::on(cluster.url("postgres")), Relay::to(cluster.port));
    let learner = source.serve();
    learner.send(&completion("travels", now_ms(), "small", 1.0)).ok();
    learner.stop();
    relay.set_trap("travels", Trap::LoseRequest);
    source.fails(
        &["copy", &source.db, &cluster.url_via(relay.port, "postgres?sslmode=disable")],
        "cannot be reached",
    );
    target.fails(&["check"], "did not finish");
}
