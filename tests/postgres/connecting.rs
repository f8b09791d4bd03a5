//! Connection strings, passwords, and databases that are read-only for a while.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::{await_commit, end_sessions};
use crate::support::cluster::{Cluster, PASSWORD};
use crate::support::*;

#[test]
#[ignore = "needs PostgreSQL: .ci/steps/30-postgres"]
fn no_message_shows_the_password() {
    let cluster = Cluster::start("");
    let (good, port) = (cluster.url("postgres"), cluster.port);
    let cases = [
        (cluster.url("missing"), "does not exist"),
        (good.replace(PASSWORD, "hunter2x"), "authentication failed"),
        (format!("postgres://postgres@127.0.0.1:{port}/missing?password={PASSWORD}"), "does not exist"),
        (format!("{good}?pasword={PASSWORD}"), "unknown parameter"),
        (good.replace(PASSWORD, "1/hunter2"), "percent-encode"),
        (good.replace("127.0.0.1", "[nowhere"), "not valid"),
        (good.replace("postgres://", "postgress://"), "postgres:// URL"),
        (format!("host=127.0.0.1 password={PASSWORD}"), "postgres:// URL"),
    ];
    for (url, words) in cases {
        let sandbox = Sandbox::on(url.clone()).set("BANDIT_LOG_LEVEL", "trace");
        for arguments in [&["serve"][..], &["check"], &["copy", &url, "new.db"]] {
            let (code, output) = run(&mut sandbox.command(arguments));
            assert!(
                code != Some(0) && output.contains(words) && !output.contains(PASSWORD),
                "{url}: {output}"
            );
        }
    }
    let sandbox = Sandbox::on(good).set("BANDIT_LOG_LEVEL", "trace");
    for command in ["serve", "check", "backup", "restore"] {
        let (code, output) = run(&mut Sandbox::sqlite().command(&[command, &sandbox.db]));
        assert!(code != Some(0) && !output.contains(PASSWORD), "{output}");
    }
    sandbox.fails(&["backup", "backup.db"], "pg_dump");
    sandbox.fails(&["restore", "backup.db"], "pg_restore");
    let learner = sandbox.serve();
    cluster.control(&["stop"]);
    eventually("it stands by", || learner.logged(&["standing by"]) > 1);
    assert!(
        ![learner.log(), learner.get("/readyz").text, sandbox.succeeds(&["--help"])]
            .concat()
            .contains(PASSWORD)
    );
}

#[test]
#[ignore = "needs PostgreSQL: .ci/steps/30-postgres"]
fn a_rotated_password_is_read_from_its_file() {
    let cluster = Cluster::start("");
    let (file, mut sql) = (cluster.path("pgpass"), Sql::open(&cluster.url("postgres")));
    let write = |password: &str, mode| {
        fs::write(
            &file,
            format!("malformed {password}\n*:1:*:*:wrong\n127.0.0.1:*:postgres:postgres:{password}\n"),
        )
        .unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(mode)).unwrap();
    };
    let sandbox = Sandbox::on(format!("postgres://postgres@127.0.0.1:{}", cluster.port))
        .set("PGPASSFILE", file.display());
    write(PASSWORD, 0o644);
    sandbox.fails(&["serve"], "chmod 600");
    write(PASSWORD, 0o600);
    let learner = sandbox.serve();
    sql.execute("ALTER ROLE postgres PASSWORD 'rotated'");
    end_sessions(&mut sql);
    eventually("the old password fails", || learner.logged(&["authentication failed"]) > 0);
    write("rotated", 0o644);
    eventually("the file is refused", || learner.logged(&["chmod 600"]) > 0);
    write("rotated", 0o600);
    await_commit(&learner, "d");
    assert_eq!(learner.logged(&[PASSWORD]) + learner.logged(&["rotated"]), 0);
}

#[test]
#[ignore = "needs PostgreSQL: .ci/steps/30-postgres"]
fn a_server_is_reached_by_its_socket_or_its_address() {
    let cluster = Cluster::start("");
    let (folder, port) = (cluster.folder.path().display(), cluster.port);
    cluster.control(&["restart", "-o", &format!("-k {folder}")]);
    let login = format!("postgres://postgres:{PASSWORD}@");
    Sandbox::on(format!("{login}/postgres?host={folder}&port={port}&sslmode=require")).serve().stop();
    Sandbox::on(format!("{login}nowhere.invalid:{port}/postgres?hostaddr=127.0.0.1")).succeeds(&["check"]);
}

#[test]
#[ignore = "needs PostgreSQL: .ci/steps/30-postgres"]
fn connect_timeout_moves_on_to_the_next_host() {
    let cluster = Cluster::start("");
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = cluster.url("postgres?connect_timeout=1");
    let silent_url =
        url.replace(&format!(":{}/", cluster.port), &format!(":{}/", silent.local_addr().unwrap().port()));
    Sandbox::on(silent_url).fails(&["serve"], "connecting timed out");
    Sandbox::on(url.replace('@', &format!("@{},", silent.local_addr().unwrap()))).serve().stop();
}

/// Makes new sessions read-only for a while, with the learners' own among them.
pub fn outlast_read_only_spell(cluster: &Cluster, sandbox: &Sandbox) {
    let mut sql = Sql::open(&cluster.url("postgres"));
    let learners = [sandbox.serve(), Process::start(&mut sandbox.command(&["serve"]))];
    await_commit(&learners[0], "before");
    sql.execute("ALTER DATABASE postgres SET default_transaction_read_only = on");
    end_sessions(&mut sql);
    for learner in &learners {
        eventually("it says why", || learner.logged(&["default_transaction_read_only"]) > 0);
    }
    sql.execute("ALTER DATABASE postgres RESET default_transaction_read_only");
    let event = completion("after", now_ms(), "small", 1.0);
    eventually("one commits", || learners.iter().any(|learner| learner.send(&event).json["sequence"] == 2));
}

#[test]
#[ignore = "needs PostgreSQL: .ci/steps/30-postgres"]
fn a_read_only_spell_ends() {
    for query in ["", "?target_session_attrs=read-write"] {
        let cluster = Cluster::start("");
        outlast_read_only_spell(&cluster, &Sandbox::on(cluster.url(&format!("postgres{query}"))));
    }
}
