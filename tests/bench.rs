//! `learner bench`. Its figures vary; what it checks and what it leaves alone do not.

use std::fs;

use serde_json::Value;

use crate::support::*;

#[test]
fn it_accounts_for_every_event_and_touches_no_real_store() {
    let sandbox = Sandbox::sqlite().set("BANDIT_API_TOKEN", "unused").set("BANDIT_LOG_LEVEL", "error");
    sandbox.serve().stop();
    let store = fs::read(&sandbox.db).unwrap();
    let output = sandbox.succeeds(&[
        "bench",
        ".",
        "--seconds",
        "8",
        "--batch",
        "20",
        "--connections",
        "1",
        "--rate",
        "200",
        "--json",
    ]);
    let findings: Value = serde_json::from_str(&output).unwrap();
    for count in ["accepted", "duplicates", "compacted", "bytes_per_event", "longest_lock_ms"] {
        assert!(findings[count].as_f64() > Some(0.0), "{findings}");
    }
    assert_eq!(
        [&findings["sizing"]["budget"], &findings["sizing"]["budget_with_headroom"]],
        [1_500_000, 1_875_000]
    );
    assert!(
        sandbox
            .succeeds(&["bench", ".", "--seconds", "1", "--batch", "1"])
            .contains("BANDIT_HISTORY_MAX_EVENTS=7500000")
    );
    sandbox.fails(&["bench", "no-folder"], "no-folder");
    assert!(fs::read(&sandbox.db).unwrap() == store);
    assert_eq!(fs::read_dir(sandbox.path("")).unwrap().count(), 2, "only the store and its lock");
}
