//! One writer; damaged, foreign and newer stores; outside readers.

use std::fs;

use crate::support::*;

/// A stopped learner's store with some of everything in it.
fn filled() -> Sandbox {
    let sandbox = Sandbox::sqlite();
    let learner = sandbox.serve();
    learner.batch(&mixed(3, 2_000, now_ms()));
    learner.stop();
    sandbox
}

#[track_caller]
fn assert_refused_untouched(sandbox: &Sandbox, words: &str) {
    let contents = || ["learner.db", "learner.db-wal"].map(|name| fs::read(sandbox.path(name)).ok());
    let before = contents();
    sandbox.fails(&["serve"], words);
    assert_eq!(run(&mut sandbox.command(&["check"])).0, Some(1));
    assert!(contents() == before, "{words}: the files changed");
}

fn edit(sandbox: &Sandbox, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(&sandbox.db).unwrap();
    change(&mut bytes);
    fs::write(&sandbox.db, bytes).unwrap();
}

#[test]
fn a_second_learner_is_refused_by_any_path() {
    let sandbox = Sandbox::sqlite();
    let learner = sandbox.serve();
    std::os::unix::fs::symlink("learner.db", sandbox.path("link.db")).unwrap();
    std::os::unix::fs::symlink(".", sandbox.path("here")).unwrap();
    let mut paths = vec!["learner.db", "./here/learner.db", "link.db"];
    if cfg!(target_os = "linux") {
        fs::hard_link(&sandbox.db, sandbox.path("hard.db")).unwrap();
        fs::remove_file(sandbox.path("learner.db.lock")).unwrap();
        paths.push("hard.db");
    }
    for path in paths {
        sandbox.fails(&["serve", "--db", path], "in use by another learner");
    }
    assert_eq!(learner.send(&completion("d", now_ms(), "small", 1.0)).ok(), ack("applied", 1));
}

/// Moves the sequence on by a hundred, sealed as another learner would.
fn commit_from_elsewhere(sandbox: &Sandbox) {
    let mut sql = sandbox.sql();
    let bytes = if sandbox.db.starts_with("postgres:") { "textsend(seal)" } else { "CAST(seal AS BLOB)" };
    let seal = String::from_utf8(sql.bytes(&format!("SELECT {bytes} FROM writer"))).unwrap();
    let sequence = sql.number("SELECT sequence FROM writer") + 100;
    let values = format!("[{sequence},{}", seal.split_once(',').unwrap().1);
    let seal = format!("crc32:{:08x}:{values}", crc32fast::hash(format!("writer{values}").as_bytes()));
    sql.execute(&format!(
        "UPDATE writer SET token = 7, commits = commits + 1, sequence = {sequence}, seal = '{seal}'"
    ));
}

#[test]
fn a_commit_from_elsewhere_is_noticed_even_by_a_duplicate() {
    let sandbox = Sandbox::new();
    let (learner, event) = (sandbox.serve(), completion("d", now_ms(), "small", 1.0));
    learner.send(&event).ok();
    let new = completion("e", now_ms(), "small", 1.0);
    for (reloads, retry) in [&event, &new].into_iter().enumerate() {
        commit_from_elsewhere(&sandbox);
        let reply = learner.send(retry);
        // Unless its own housekeeping has noticed first, and reloaded already.
        assert!(reply.status == 503 || learner.logged(&["standing by"]) > reloads, "{}", reply.text);
        eventually("it has reloaded", || learner.get("/readyz").status == 200);
    }
    assert_eq!(learner.send(&event).ok(), repeated(&ack("applied", 1)));
    assert_eq!(learner.send(&new).ok()["sequence"], 202);
}

#[test]
fn a_batch_over_many_keys_that_fails_at_any_step_leaves_nothing_behind() {
    let sandbox = Sandbox::sqlite();
    let learner = sandbox.serve();
    let keyed = |(number, event)| with(event, "key", format!("key-{number}"));
    let events: Vec<_> = completions("d", 1_500, now_ms()).into_iter().enumerate().map(keyed).collect();
    for moment in ["reward_events WHEN new.id = 'd-1400'", "key_journal"] {
        sandbox.sql().execute(&format!(
            "CREATE TRIGGER fault BEFORE INSERT ON {moment} BEGIN SELECT RAISE(FAIL, 'no'); END"
        ));
        let reply = learner.post("/policy/rewards/batch", &serde_json::json!({"events": events}));
        reply.refused(503, "store_unavailable");
        sandbox.sql().execute("DROP TRIGGER fault");
        assert_eq!((sandbox.rows(), learner.pulls()), (0, 0));
    }
    assert!(learner.batch(&events).iter().all(|answer| answer["duplicate"] == false));
    learner.kill();
    assert_eq!((sandbox.rows(), sandbox.serve().pulls()), (1_500, 1_500));
}

#[test]
fn the_process_ends_with_its_writer_when_the_file_is_swapped() {
    let (sandbox, other) = (Sandbox::sqlite(), filled());
    let mut learner = sandbox.serve();
    learner.send(&completion("d", now_ms(), "small", 1.0)).ok();
    fs::rename(&other.db, &sandbox.db).unwrap();
    assert!(learner.try_batch(&completions("lost", 1, now_ms())).is_none());
    assert_eq!(learner.wait().code(), Some(1));
    assert!(learner.log().contains("replaced"));
    assert!(sandbox.succeeds(&["check"]).contains("sequence 2000,"));
}

#[test]
fn foreign_files_are_refused_and_left_alone() {
    let sandbox = Sandbox::sqlite();
    fs::write(&sandbox.db, "name,score\n".repeat(100)).unwrap();
    assert_refused_untouched(&sandbox, "not a learner's store");
    for mode in ["DELETE", "WAL"] {
        let sandbox = Sandbox::sqlite();
        sandbox.sql().execute(&format!("PRAGMA journal_mode = {mode}; CREATE TABLE photos (name)"));
        assert_refused_untouched(&sandbox, "another program");
    }
}

#[test]
fn damaged_stores_are_refused_and_left_alone() {
    let template = filled();
    let damages: [fn(&Sandbox); 9] = [
        |sandbox| edit(sandbox, |bytes| bytes.truncate(bytes.len() / 2)),
        |sandbox| edit(sandbox, |bytes| bytes.truncate(bytes.len() - 1)),
        |sandbox| edit(sandbox, |bytes| bytes[20 * 4096..21 * 4096].fill(0xa5)),
        // The head of the free list, which no query reads.
        |sandbox| edit(sandbox, |bytes| bytes[32..40].copy_from_slice(&[0, 0, 0, 9, 0, 0, 0, 1])),
        |sandbox| {
            sandbox
                .sql()
                .execute("DELETE FROM reward_events WHERE row_id = (SELECT max(row_id) FROM reward_events)")
        },
        |sandbox| {
            sandbox.sql().execute("UPDATE reward_events SET id = 'x', marks = 0 WHERE row_id % 500 = 7")
        },
        |sandbox| sandbox.sql().execute("UPDATE key_states SET state = substr(state, 1, 40)"),
        |sandbox| sandbox.sql().execute("DROP TABLE key_states"),
        |sandbox| sandbox.sql().execute("DELETE FROM schema_meta WHERE key = 'ts2_history_watermark_ms'"),
    ];
    for damage in damages {
        let sandbox = Sandbox::sqlite();
        fs::copy(&template.db, &sandbox.db).unwrap();
        damage(&sandbox);
        assert_refused_untouched(&sandbox, "damaged");
    }

    let sandbox = Sandbox::sqlite();
    sandbox.serve().kill();
    fs::write(&sandbox.db, "").unwrap();
    assert_refused_untouched(&sandbox, "its -wal is there");
}

#[test]
fn check_finds_one_altered_event() {
    let sandbox = filled();
    assert!(sandbox.succeeds(&["check"]).contains("is sound: sequence 2000,"));
    sandbox.sql().execute(
        "UPDATE reward_events SET id = 'other' WHERE row_id = (SELECT max(row_id) FROM reward_events)",
    );
    sandbox.fails(&["check"], "checksum");
    sandbox.fails(&["check", "--db", "missing.db"], "missing.db");
    assert!(!sandbox.path("missing.db").exists());
}

#[test]
fn a_newer_store_opens_unless_it_names_a_higher_minimum_reader() {
    let sandbox = Sandbox::sqlite();
    let (learner, event) = (sandbox.serve(), completion("d", now_ms(), "small", 1.0));
    learner.send(&event).ok();
    learner.stop();
    sandbox.sql().execute(
        "ALTER TABLE reward_events ADD COLUMN later INTEGER; CREATE TABLE later (id INTEGER);
         UPDATE schema_meta SET value = '99' WHERE key = 'schema_version'",
    );
    let learner = sandbox.serve();
    assert_eq!(
        learner.batch(&[event, completion("e", now_ms(), "small", 1.0)]),
        [repeated(&ack("applied", 1)), ack("applied", 2)]
    );
    learner.stop();
    assert!(sandbox.succeeds(&["check"]).contains("format 99"));
    sandbox.sql().execute("UPDATE schema_meta SET value = '99' WHERE key = 'min_reader_version'");
    assert_refused_untouched(&sandbox, "needs a newer learner");
}

#[test]
fn an_outside_reader_lets_writes_go_on_and_the_log_shrinks_when_it_goes() {
    let sandbox = Sandbox::sqlite();
    let learner = sandbox.serve();
    let wal_bytes = || learner.history()["storage_bytes"]["wal"].as_u64().unwrap();
    let mut reader = sandbox.sql();
    reader.execute("BEGIN; SELECT count(*) FROM reward_events");
    let mut rounds = 0..;
    eventually("the growth is warned of", || {
        let events = completions(&format!("{:0200}", rounds.next().unwrap()), 2_000, now_ms());
        assert!(learner.batch(&events).iter().all(|answer| answer["outcome"] == "applied"));
        learner.logged(&["WARN", "WAL"]) > 0
    });
    let grown = wal_bytes();
    assert_eq!(grown, fs::metadata(sandbox.path("learner.db-wal")).unwrap().len());
    drop(reader);
    eventually("the log shrinks", || wal_bytes() < grown / 4);
    assert_eq!(learner.logged(&["WARN", "WAL"]), 1);
}
