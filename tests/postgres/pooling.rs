//! Through Debian's PgBouncer, with its stock settings but for those named.

use std::fs;
use std::net::TcpStream;

use rustix::process::Signal;

use super::connecting::outlast_read_only_spell;
use super::{assert_stands_by, await_commit, end_sessions};
use crate::support::cluster::{Cluster, PASSWORD, free_port};
use crate::support::*;

fn configure(cluster: &Cluster, port: u16, settings: &str) {
    let configuration = format!(
        "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
         unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\n{settings}\n",
        cluster.port
    );
    fs::write(cluster.path("pgbouncer.ini"), configuration).unwrap();
    fs::write(cluster.path("users"), format!("\"postgres\" \"{PASSWORD}\"\n")).unwrap();
}

fn pgbouncer(cluster: &Cluster, settings: &str) -> (Process, u16, Sandbox) {
    let port = free_port();
    configure(cluster, port, settings);
    let process = Process::spawn(cluster.command("/usr/sbin/pgbouncer").arg("pgbouncer.ini"));
    eventually("PgBouncer listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    (process, port, Sandbox::on(cluster.url_via(port, "postgres")))
}

#[test]
#[ignore = "needs PostgreSQL: .ci/steps/30-postgres"]
fn session_pooling_carries_commits_and_every_kind_of_takeover() {
    let cluster = Cluster::start("");
    let (_pooler, _, sandbox) = pgbouncer(&cluster, "");
    let mut writer = sandbox.serve();
    for (round, signal) in [Signal::TERM, Signal::KILL, Signal::STOP].into_iter().enumerate() {
        await_commit(&writer, &format!("d-{round}"));
        let standby = Process::start(&mut sandbox.command(&["serve"]));
        assert_stands_by(&standby);
        writer.signal(signal);
        standby.await_writer();
        writer = standby;
    }
    assert_eq!(writer.pulls(), 3);
    sandbox.succeeds(&["check"]);
}

#[test]
#[ignore = "needs PostgreSQL: .ci/steps/30-postgres"]
fn a_pool_of_one_session_is_enough() {
    let cluster = Cluster::start("");
    let (_pooler, _, sandbox) = pgbouncer(&cluster, "default_pool_size = 1");
    await_commit(&sandbox.serve(), "d");
}

#[test]
#[ignore = "needs PostgreSQL: .ci/steps/30-postgres"]
fn a_pooled_session_does_not_prolong_a_read_only_spell() {
    let cluster = Cluster::start("");
    let (_pooler, _, sandbox) = pgbouncer(&cluster, "");
    outlast_read_only_spell(&cluster, &sandbox);
}

#[test]
#[ignore = "needs PostgreSQL: .ci/steps/30-postgres"]
fn transaction_pooling_is_refused_and_leaves_no_trace() {
    let cluster = Cluster::start("");
    for settings in [
        "pool_mode = transaction",
        "pool_mode = transaction\ndefault_pool_size = 1",
        "pool_mode = transaction\nserver_round_robin = 1",
        "pool_mode = statement",
    ] {
        let (_pooler, port, sandbox) =
            pgbouncer(&cluster, &format!("ignore_startup_parameters = extra_float_digits\n{settings}"));
        let client = || Sql::open(&cluster.url_via(port, "postgres"));
        if settings.contains("round_robin") {
            // Two transactions at once leave two processes in the pool.
            let mut clients = [client(), client()];
            for sql in ["BEGIN", "COMMIT"] {
                clients.iter_mut().for_each(|client| client.execute(sql));
            }
        }
        for command in ["serve", "check"] {
            sandbox.fails(&[command], "session pooling");
        }
        client().execute(
            "DO $$ BEGIN
                ASSERT NOT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory');
                ASSERT current_setting('enable_seqscan') = 'on';
            END $$",
        );
    }
}

#[test]
#[ignore = "needs PostgreSQL: .ci/steps/30-postgres"]
fn a_writer_whose_pooler_changes_mode_stands_by_until_it_changes_back() {
    let cluster = Cluster::start("");
    let (pooler, port, sandbox) = pgbouncer(&cluster, "");
    let learner = sandbox.serve();
    configure(&cluster, port, "pool_mode = transaction");
    pooler.signal(Signal::HUP);
    eventually("PgBouncer has reloaded", || pooler.logged(&["SIGHUP"]) > 0);
    end_sessions(&mut Sql::open(&cluster.url("postgres")));
    eventually("it says why", || learner.logged(&["standing by", "session pooling"]) > 0);
    configure(&cluster, port, "pool_mode = session");
    pooler.signal(Signal::HUP);
    await_commit(&learner, "d");
}
