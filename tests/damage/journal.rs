//! A killed learner's store, whose keys are in the journal.

use serde_json::Value;

use super::{Filled, failed_check, repair};
use crate::support::*;

const KEYS: [&str; 3] = ["one", "two", "three"];

/// A store with a commit in `key_states` and three in the journal, each of which moved every key; and what was
/// published after each.
fn killed(sandbox: Sandbox) -> (Filled, Vec<Value>) {
    let commit = |number: usize| {
        let arm = format!("arm-{}", number % 3);
        KEYS.map(|key| with(completion(&format!("{key}-{number}"), now_ms(), &arm, 0.5), "key", key))
    };
    let mut filled = Filled::new(sandbox, commit(0).into());
    let (learner, mut published) = (filled.sandbox.serve(), vec![filled.keys.clone()]);
    for events in (1..4).map(commit) {
        filled.acks.extend(learner.batch(&events));
        filled.events.extend(events);
        published.push(learner.keys());
    }
    filled.keys = learner.keys();
    learner.kill();
    let rows = || filled.sandbox.sql().number("SELECT count(*) FROM key_journal");
    assert_eq!(rows(), 3);
    if filled.sandbox.db.starts_with("postgres:") {
        let locks = "SELECT count(*) FROM pg_locks JOIN pg_database ON oid = database
            WHERE locktype = 'advisory' AND datname = current_database()";
        eventually("its session has ended", || filled.sandbox.sql().number(locks) == 0);
    }
    (filled, published)
}

#[test]
fn check_copy_backup_and_restore_all_see_the_journal() {
    let (filled, _) = killed(Sandbox::new());
    assert!(filled.sandbox.succeeds(&["check"]).contains("arms 9,"));
    filled.sandbox.succeeds(&["copy", &filled.sandbox.db, "copy.db"]);
    assert_eq!(filled.sandbox.serve_with(&["--db", "copy.db"]).keys(), filled.keys);

    let (filled, _) = killed(Sandbox::sqlite());
    filled.sandbox.succeeds(&["backup", "backup.db"]);
    filled.sandbox.serve().send(&completion("later", now_ms(), "small", 1.0)).ok();
    filled.sandbox.succeeds(&["restore", "backup.db"]);
    assert_eq!(filled.sandbox.serve().keys(), filled.keys);
}

#[test]
fn a_flipped_bit_in_the_journal_costs_one_key_its_latest_changes() {
    // In a patch's checksum, its length and its name, and in the arms of each patch.
    for place in [1, 4, 7, 13, 300, 600, 900] {
        let (filled, published) = killed(Sandbox::new());
        let (sandbox, row) = (&filled.sandbox, "row_id = (SELECT min(row_id) + 1 FROM key_journal)");
        let mut bytes = sandbox.sql().bytes(&format!("SELECT patches FROM key_journal WHERE {row}"));
        bytes[place] ^= 4;
        let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        let value =
            if sandbox.db.starts_with("postgres:") { format!("'\\x{hex}'") } else { format!("x'{hex}'") };
        sandbox.sql().execute(&format!("UPDATE key_journal SET patches = {value} WHERE {row}"));

        sandbox.fails(&["serve"], "journal");
        let output = repair::repair(sandbox);
        let learner = sandbox.serve();
        let keys = learner.keys();
        let behind: Vec<_> = KEYS.into_iter().filter(|key| keys[key] != filled.keys[key]).collect();
        let [key] = behind[..] else { panic!("{behind:?}") };
        assert!(keys[key] == published[1][key] && output.contains(&format!("{key:?}")), "{output}");
        assert!(filled.retry_all(&learner).is_empty());
    }
}

#[test]
fn a_journal_row_that_is_lost_or_misplaced_is_noticed_and_leaves_each_key_at_an_earlier_commit() {
    for (harm, last_sound_commit) in [
        ("DELETE FROM key_journal", 0),
        ("DELETE FROM key_journal WHERE row_id = (SELECT min(row_id) + 1 FROM key_journal)", 1),
        ("DELETE FROM key_journal WHERE row_id = (SELECT max(row_id) FROM key_journal)", 2),
        (
            "UPDATE key_journal SET row_id = row_id + 64 WHERE row_id = (SELECT max(row_id) FROM key_journal)",
            3,
        ),
    ] {
        let (filled, published) = killed(Sandbox::new());
        filled.sandbox.sql().execute(harm);
        assert!(failed_check(&filled.sandbox).contains("journal"), "{harm}");
        filled.sandbox.fails(&["serve"], "learner repair");
        repair::repair(&filled.sandbox);
        let learner = filled.sandbox.serve();
        assert_eq!(learner.keys(), published[last_sound_commit], "{harm}");
        assert!(filled.retry_all(&learner).is_empty());
    }
}
