//! Learners that log in as one role and work as another.

use rustix::process::Signal;

use super::await_commit;
use crate::support::cluster::{Cluster, PASSWORD};
use crate::support::*;

/// A sandbox for each of two roles, whose sessions become the database's owner.
fn sites(cluster: &Cluster) -> [Sandbox; 2] {
    let mut sql = Sql::open(&cluster.url("postgres"));
    sql.execute("CREATE ROLE owner; ALTER DATABASE postgres OWNER TO owner");
    ["blue", "green"].map(|role| {
        sql.execute(&format!(
            "CREATE ROLE {role} LOGIN NOINHERIT PASSWORD '{PASSWORD}' IN ROLE owner; ALTER ROLE {role} SET role = owner"
        ));
        Sandbox::on(cluster.url("postgres").replace("//postgres:", &format!("//{role}:")))
    })
}

fn assert_replaces(writer: &Process, standby: &Process) {
    await_commit(writer, "before");
    writer.signal(Signal::STOP);
    await_commit(standby, "after");
    assert_eq!(standby.pulls(), 2);
}

#[test]
#[ignore = "needs PostgreSQL: .ci/steps/30-postgres"]
fn a_standby_whose_role_is_set_replaces_a_frozen_writer() {
    let cluster = Cluster::start("");
    let [blue, _] = sites(&cluster);
    assert_replaces(&blue.serve(), &Process::start(&mut blue.command(&["serve"])));
    let owned = "SELECT count(*) FROM pg_tables WHERE tableowner = 'owner'";
    assert!(Sql::open(&cluster.url("postgres")).number(owned) > 0);
}

#[test]
#[ignore = "needs PostgreSQL: .ci/steps/30-postgres"]
fn a_standby_under_another_login_names_the_grants_that_it_needs() {
    let cluster = Cluster::start("");
    let [blue, green] = sites(&cluster);
    let (writer, standby) = (blue.serve(), Process::start(&mut green.command(&["serve"])));
    assert_eq!(standby.logged(&["WARN", "pg_read_all_stats and pg_signal_backend"]), 1);
    Sql::open(&cluster.url("postgres")).execute("GRANT pg_read_all_stats, pg_signal_backend TO owner");
    assert_replaces(&writer, &standby);
}
