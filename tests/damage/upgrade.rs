//! A store of format 1: upgrading a damaged one, and resealing what it holds.

use std::fs;

use serde_json::Value;

use super::{Filled, failed_check, id_of, spoil_records};
use crate::support::*;

fn format_1() -> Filled {
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/format-1");
    let mut expected: Value = serde_json::from_slice(&fs::read(format!("{fixture}.json")).unwrap()).unwrap();
    let sandbox = Sandbox::sqlite().window(315_360_000, 0);
    fs::copy(format!("{fixture}.db"), &sandbox.db).unwrap();
    let pairs = expected["events"].as_array().unwrap().iter();
    let (events, acks) = pairs.map(|pair| (pair[0].clone(), pair[1].clone())).unzip();
    Filled { sandbox, events, acks, keys: expected["keys"].take() }
}

#[test]
fn one_with_a_damaged_event_is_upgraded_or_repaired() {
    for repairs_first in [false, true] {
        let filled = format_1();
        spoil_records(&filled.sandbox, "id = 'waits'");
        if repairs_first {
            assert!(filled.sandbox.succeeds(&["repair"]).contains("format 2"));
        }
        let learner = filled.sandbox.serve();
        assert_eq!(Vec::from_iter(filled.retry_all(&learner).into_iter().map(id_of)), ["waits"]);
        assert_eq!(filled.sandbox.path("learner.db.format-1").exists(), !repairs_first);
    }
}

#[test]
fn resealing_changes_no_answer_and_leaves_nothing_uncovered() {
    let filled = format_1();
    let sandbox = &filled.sandbox;
    let keys = sandbox.serve().keys();
    // The seal of the upgrade covers the keys' names from the first moment.
    sandbox.sql().execute("UPDATE key_states SET key = 'chau' WHERE key = 'chat'");
    failed_check(sandbox);
    sandbox.sql().execute("UPDATE key_states SET key = 'chat' WHERE key = 'chau'");

    let learner = sandbox.serve();
    let resealed = "SELECT count(*) FROM schema_meta WHERE key = 'unsealed_from_row' AND value = 'null'";
    eventually("it is resealed", || sandbox.sql().number(resealed) == 1);
    learner.kill();
    sandbox.succeeds(&["check"]);
    let mut both = sandbox.sql();
    both.execute(&format!("ATTACH '{}.format-1' AS old", sandbox.db));
    for (column, table) in [("record", "reward_events"), ("state", "key_states")] {
        let unchanged = format!("SELECT {column} FROM {table} INTERSECT SELECT {column} FROM old.{table}");
        assert_eq!(both.number(&format!("SELECT count(*) FROM ({unchanged})")), 0);
    }
    let learner = sandbox.serve();
    assert_eq!(learner.keys(), keys);
    assert!(filled.retry_all(&learner).is_empty());
}
