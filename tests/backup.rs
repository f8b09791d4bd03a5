//! Backup and restore.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};

use crate::support::*;

#[test]
fn a_backup_under_load_is_one_moment_of_the_store() {
    let sandbox = Sandbox::sqlite();
    let learner = sandbox.serve();
    let sent = under_load(&learner, 1, now_ms, || {
        eventually("events flow", || learner.pulls() > 1_000);
        sandbox.succeeds(&["backup", "backup.db"]);
        let pulls = learner.pulls();
        eventually("more events flow", || learner.pulls() > pulls);
    });
    assert!(sent.unanswered.is_empty());
    let backup = sandbox.serve_with(&["--db", "backup.db"]);
    let last = backup.parameters()["sequence"].as_u64();
    let (events, acks): (Vec<_>, Vec<_>) =
        sent.answered.into_iter().filter(|(_, ack)| ack["sequence"].as_u64() <= last).unzip();
    assert_eq!((Some(events.len() as u64), backup.pulls()), (last, observations(&events)));
    assert!(backup.batch(&events).into_iter().eq(acks.iter().map(repeated)));
    assert!(backup.pulls() < learner.pulls());
}

#[test]
fn a_backup_overwrites_nothing() {
    let sandbox = Sandbox::sqlite();
    sandbox.fails(&["backup", "backup.db"], "learner.db");
    sandbox.serve().stop();
    fs::write(sandbox.path("taken.db"), "mine").unwrap();
    sandbox.fails(&["backup", "taken.db"], "exists");
    sandbox.fails(&["backup", "learner.db"], "exists");
    sandbox.fails(&["backup", "no-folder/backup.db"], "no-folder");
    assert_eq!(fs::read(sandbox.path("taken.db")).unwrap(), b"mine");
    let mut names: Vec<_> =
        fs::read_dir(sandbox.path("")).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["learner.db", "learner.db.lock", "taken.db"]);
}

#[test]
fn a_restore_gives_exactly_the_backup_whatever_lies_beside_the_store() {
    let harms: [fn(&Sandbox); 3] = [
        |_| {},
        |sandbox| fs::remove_file(&sandbox.db).unwrap(),
        |sandbox| fs::write(&sandbox.db, [7; 9_000]).unwrap(),
    ];
    for (case, harm) in harms.into_iter().enumerate() {
        let sandbox = Sandbox::sqlite();
        let (learner, now) = (sandbox.serve(), now_ms());
        let compacted = completion("compacted", now - 3_600_000, "small", 1.0);
        learner.send(&compacted).ok();
        learner.stop();
        let learner = sandbox.serve_with(&["--history-window-s", "3000"]);
        eventually("it is compacted", || sandbox.rows() == 0);
        let (early, late) = (mixed(1, 300, now), mixed(2, 300, now));
        let (acks, keys) = (learner.batch(&early), learner.keys());
        sandbox.succeeds(&["backup", "backup.db"]);
        learner.batch(&late);
        sandbox.fails(&["restore", "backup.db"], "in use");
        learner.kill();
        assert!(sandbox.path("learner.db-wal").exists() && sandbox.path("learner.db-shm").exists());
        harm(&sandbox);

        assert!(sandbox.succeeds(&["restore", "backup.db"]).contains("learner.db.before-restore-1"));
        let learner = sandbox.serve();
        assert_eq!(learner.keys(), keys);
        assert!(learner.batch(&early).into_iter().eq(acks.iter().map(repeated)));
        learner.send(&compacted).refused(410, "outside_history_window");
        assert!(learner.batch(&late).iter().all(|answer| answer["duplicate"] == false));
        if case == 0 {
            assert!(
                sandbox.succeeds(&["check", "--db", "learner.db.before-restore-1"]).contains("sequence 601,")
            );
        }
    }
}

#[test]
fn an_unsound_backup_is_not_restored() {
    let sandbox = Sandbox::sqlite();
    let learner = sandbox.serve();
    learner.batch(&mixed(1, 500, now_ms()));
    learner.stop();
    let store = fs::read(&sandbox.db).unwrap();
    for (contents, words) in
        [(&store[..store.len() / 2], "damaged"), (b"", "empty"), (&[b'x'; 5_000], "not a learner's")]
    {
        fs::write(sandbox.path("bad.db"), contents).unwrap();
        sandbox.fails(&["restore", "bad.db"], words);
    }
    sandbox.fails(&["restore", "missing.db"], "missing.db");
    assert!(fs::read(&sandbox.db).unwrap() == store);
}

#[test]
fn a_copy_made_by_sqlite_itself_restores_on_a_new_machine() {
    let (sandbox, elsewhere) = (Sandbox::sqlite(), Sandbox::sqlite());
    let learner = sandbox.serve();
    learner.batch(&mixed(1, 500, now_ms()));
    sandbox.sql().execute(&format!("VACUUM INTO '{}'", elsewhere.path("copy.db").display()));
    assert!(!elsewhere.succeeds(&["restore", "copy.db"]).contains("kept"));
    assert_eq!(elsewhere.serve().keys(), learner.keys());
}

#[test]
fn every_file_is_for_the_owner_of_the_folder_alone() {
    let (sandbox, elsewhere) = (Sandbox::sqlite(), Sandbox::sqlite());
    if rustix::process::geteuid().is_root() {
        chown(elsewhere.path(""), Some(65_534), Some(65_534)).unwrap();
    }
    let _running = sandbox.serve();
    sandbox.succeeds(&["backup", "backup.db"]);
    for _ in 0..2 {
        elsewhere.succeeds(&["restore", sandbox.path("backup.db").to_str().unwrap()]);
    }
    elsewhere.succeeds(&["copy", "learner.db", "copy.db"]);
    for folder in [sandbox.path(""), elsewhere.path("")] {
        let owner = folder.metadata().unwrap().uid();
        let files: Vec<_> = folder.read_dir().unwrap().map(Result::unwrap).collect();
        assert_eq!(files.len(), 5, "{files:?}");
        for file in files {
            let found = file.metadata().unwrap();
            assert_eq!((found.uid(), found.mode() & 0o777), (owner, 0o600), "{file:?}");
        }
    }
}
