//! One writer; damaged, foreign and newer stores; outside readers.

use std::fs;

use crate::support::*;

/// A stopped learner's store with some of everything in it.
fn filled() -> Site {
    let site = Site::sqlite();
    let learner = site.serve();
    learner.batch(&mixed(3, 2_000, now_ms()));
    learner.stop();
    site
}

#[track_caller]
fn assert_refused_untouched(site: &Site, words: &str) {
    let contents = || ["learner.db", "learner.db-wal"].map(|name| fs::read(site.path(name)).ok());
    let before = contents();
    site.fails(&["serve"], words);
    assert_eq!(run(&mut site.command(&["check"])).0, Some(1));
    assert!(contents() == before, "{words}: the files changed");
}

fn edit(site: &Site, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(&site.db).unwrap();
    change(&mut bytes);
    fs::write(&site.db, bytes).unwrap();
}

#[test]
fn a_second_learner_is_refused_by_any_path() {
    let site = Site::sqlite();
    let learner = site.serve();
    std::os::unix::fs::symlink("learner.db", site.path("link.db")).unwrap();
    std::os::unix::fs::symlink(".", site.path("here")).unwrap();
    let mut paths = vec!["learner.db", "./here/learner.db", "link.db"];
    if cfg!(target_os = "linux") {
        fs::hard_link(&site.db, site.path("hard.db")).unwrap();
        fs::remove_file(site.path("learner.db.lock")).unwrap();
        paths.push("hard.db");
    }
    for path in paths {
        site.fails(&["serve", "--db", path], "in use by another learner");
    }
    assert_eq!(learner.send(&completion("d", now_ms(), "small", 1.0)).ok(), ack("applied", 1));
}

/// Moves the sequence on by a hundred, sealed as another learner would.
fn commit_from_elsewhere(site: &Site) {
    let mut sql = site.sql();
    let bytes = if site.db.starts_with("postgres:") { "textsend(seal)" } else { "CAST(seal AS BLOB)" };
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
    let site = Site::new();
    let (learner, event) = (site.serve(), completion("d", now_ms(), "small", 1.0));
    learner.send(&event).ok();
    let new = completion("e", now_ms(), "small", 1.0);
    for (reloads, retry) in [&event, &new].into_iter().enumerate() {
        commit_from_elsewhere(&site);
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
    let site = Site::sqlite();
    let learner = site.serve();
    let keyed = |(number, event)| with(event, "key", format!("key-{number}"));
    let events: Vec<_> = completions("d", 1_500, now_ms()).into_iter().enumerate().map(keyed).collect();
    for moment in ["reward_events WHEN new.id = 'd-1400'", "key_journal"] {
        site.sql().execute(&format!(
            "CREATE TRIGGER fault BEFORE INSERT ON {moment} BEGIN SELECT RAISE(FAIL, 'no'); END"
        ));
        let reply = learner.post("/policy/rewards/batch", &serde_json::json!({"events": events}));
        reply.refused(503, "store_unavailable");
        site.sql().execute("DROP TRIGGER fault");
        assert_eq!((site.rows(), learner.pulls()), (0, 0));
    }
    assert!(learner.batch(&events).iter().all(|answer| answer["duplicate"] == false));
    learner.kill();
    assert_eq!((site.rows(), site.serve().pulls()), (1_500, 1_500));
}

#[test]
fn the_process_ends_with_its_writer_when_the_file_is_swapped() {
    let (site, other) = (Site::sqlite(), filled());
    let mut learner = site.serve();
    learner.send(&completion("d", now_ms(), "small", 1.0)).ok();
    fs::rename(&other.db, &site.db).unwrap();
    assert!(learner.try_batch(&completions("lost", 1, now_ms())).is_none());
    assert_eq!(learner.wait().code(), Some(1));
    assert!(learner.log().contains("replaced"));
    assert!(site.succeeds(&["check"]).contains("sequence 2000,"));
}

#[test]
fn foreign_files_are_refused_and_left_alone() {
    let site = Site::sqlite();
    fs::write(&site.db, "name,score\n".repeat(100)).unwrap();
    assert_refused_untouched(&site, "not a learner's store");
    for mode in ["DELETE", "WAL"] {
        let site = Site::sqlite();
        site.sql().execute(&format!("PRAGMA journal_mode = {mode}; CREATE TABLE photos (name)"));
        assert_refused_untouched(&site, "another program");
    }
}

#[test]
fn damaged_stores_are_refused_and_left_alone() {
    let template = filled();
    let damages: [fn(&Site); 9] = [
        |site| edit(site, |bytes| bytes.truncate(bytes.len() / 2)),
        |site| edit(site, |bytes| bytes.truncate(bytes.len() - 1)),
        |site| edit(site, |bytes| bytes[20 * 4096..21 * 4096].fill(0xa5)),
        // The head of the free list, which no query reads.
        |site| edit(site, |bytes| bytes[32..40].copy_from_slice(&[0, 0, 0, 9, 0, 0, 0, 1])),
        |site| {
            site.sql()
                .execute("DELETE FROM reward_events WHERE row_id = (SELECT max(row_id) FROM reward_events)")
        },
        |site| site.sql().execute("UPDATE reward_events SET id = 'x', marks = 0 WHERE row_id % 500 = 7"),
        |site| site.sql().execute("UPDATE key_states SET state = substr(state, 1, 40)"),
        |site| site.sql().execute("DROP TABLE key_states"),
        |site| site.sql().execute("DELETE FROM schema_meta WHERE key = 'ts2_history_watermark_ms'"),
    ];
    for damage in damages {
        let site = Site::sqlite();
        fs::copy(&template.db, &site.db).unwrap();
        damage(&site);
        assert_refused_untouched(&site, "damaged");
    }

    let site = Site::sqlite();
    site.serve().kill();
    fs::write(&site.db, "").unwrap();
    assert_refused_untouched(&site, "its -wal is there");
}

#[test]
fn check_finds_one_altered_event() {
    let site = filled();
    assert!(site.succeeds(&["check"]).contains("is sound: sequence 2000,"));
    site.sql().execute(
        "UPDATE reward_events SET id = 'other' WHERE row_id = (SELECT max(row_id) FROM reward_events)",
    );
    site.fails(&["check"], "checksum");
    site.fails(&["check", "--db", "missing.db"], "missing.db");
    assert!(!site.path("missing.db").exists());
}

#[test]
fn a_newer_store_opens_unless_it_names_a_higher_minimum_reader() {
    let site = Site::sqlite();
    let (learner, event) = (site.serve(), completion("d", now_ms(), "small", 1.0));
    learner.send(&event).ok();
    learner.stop();
    site.sql().execute(
        "ALTER TABLE reward_events ADD COLUMN later INTEGER; CREATE TABLE later (id INTEGER);
         UPDATE schema_meta SET value = '99' WHERE key = 'schema_version'",
    );
    let learner = site.serve();
    assert_eq!(
        learner.batch(&[event, completion("e", now_ms(), "small", 1.0)]),
        [repeated(&ack("applied", 1)), ack("applied", 2)]
    );
    learner.stop();
    assert!(site.succeeds(&["check"]).contains("format 99"));
    site.sql().execute("UPDATE schema_meta SET value = '99' WHERE key = 'min_reader_version'");
    assert_refused_untouched(&site, "needs a newer learner");
}

#[test]
fn an_outside_reader_lets_writes_go_on_and_the_log_shrinks_when_it_goes() {
    let site = Site::sqlite();
    let learner = site.serve();
    let wal_bytes = || learner.history()["storage_bytes"]["wal"].as_u64().unwrap();
    let mut reader = site.sql();
    reader.execute("BEGIN; SELECT count(*) FROM reward_events");
    let mut rounds = 0..;
    eventually("the growth is warned of", || {
        let events = completions(&format!("{:0200}", rounds.next().unwrap()), 2_000, now_ms());
        assert!(learner.batch(&events).iter().all(|answer| answer["outcome"] == "applied"));
        learner.logged(&["WARN", "WAL"]) > 0
    });
    let grown = wal_bytes();
    assert_eq!(grown, fs::metadata(site.path("learner.db-wal")).unwrap().len());
    drop(reader);
    eventually("the log shrinks", || wal_bytes() < grown / 4);
    assert_eq!(learner.logged(&["WARN", "WAL"]), 1);
}
