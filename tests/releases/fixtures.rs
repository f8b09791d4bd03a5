//! A store of each format, as its release wrote it.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::assert_same_evidence;
use crate::support::*;
use crate::usage::all_usage;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures");

/// The fixtures' decisions are dated from here, and a window of ten years holds them.
const FIXTURE_MS: u64 = 1_798_000_000_000;

#[test]
fn every_released_format_opens_whole() {
    let stores = fs::read_dir(FIXTURES).unwrap().map(|entry| entry.unwrap().path());
    let stores: Vec<_> =
        stores.filter(|path| path.extension().is_some_and(|ending| ending == "db")).collect();
    assert!(!stores.is_empty());
    for store in stores {
        let expected: Value =
            serde_json::from_slice(&fs::read(store.with_extension("json")).unwrap()).unwrap();
        let sandbox = Sandbox::sqlite().window(315_360_000, 0);
        fs::copy(&store, &sandbox.db).unwrap();
        let learner = sandbox.serve();
        assert_same_evidence(&learner.keys(), &expected["keys"]);
        if let Some(usage) = expected.get("usage") {
            assert_eq!(all_usage(&learner)["rows"], *usage);
        }
        assert_eq!(learner.history()["watermark_ms"], expected["watermark_ms"]);
        let (events, acks): (Vec<_>, Vec<_>) = expected["events"]
            .as_array()
            .unwrap()
            .iter()
            .map(|pair| (pair[0].clone(), repeated(&pair[1])))
            .unzip();
        assert_eq!(learner.batch(&events), acks);
        learner.send(&expected["compacted"]).refused(410, "outside_history_window");
        // A rating that waited, and one that is revised, must move the arms as they did when it was written.
        learner.batch(expected["later"].as_array().unwrap());
        assert_same_evidence(&learner.keys(), &expected["later_keys"]);
        sandbox.succeeds(&["check"]);
    }
}

#[test]
#[ignore = "writes the fixture of a new store format: cargo test write_fixture -- --ignored"]
fn write_fixture() {
    let sandbox = Sandbox::sqlite().window(315_360_000, 0);
    let (learner, compacted) =
        (sandbox.serve(), completion("compacted", FIXTURE_MS - 86_400_000, "small", 1.0));
    learner.send(&compacted).ok();
    learner.stop();
    let learner = sandbox.serve_with(&["--history-window-s", "1"]);
    eventually("it is compacted", || sandbox.rows() == 0);
    learner.stop();

    let learner = sandbox.serve();
    learner
        .post("/policy/admin/reset", &json!({"key": "warm", "arm": "a", "prior": {"alpha": 30, "beta": 10}}))
        .ok();
    let at_ms = FIXTURE_MS;
    let mut events = mixed(4, 60, at_ms);
    events.extend([
        completion("rated", at_ms, "a", 0.5),
        rating("rated", at_ms, 1, 1.0),
        rating("waits", at_ms, 1, 0.0),
    ]);
    events.extend([
        with(with(completion("é", at_ms, "b", 0.25), "key", "tagged"), "composition", "v2"),
        ts1("old", "a", 1.0),
        with(measured(completion("measured", at_ms, "a", 1.0), 420.0, 0.002), "key", "fast"),
        with(measured(completion("slower", at_ms, "a", 1.0), 900.0, 0.003), "key", "fast"),
        with(with(failure("sole", at_ms, "a", 1), "key", "fast"), "choice", "sole"),
    ]);
    let events: Vec<_> =
        learner.batch(&events).into_iter().zip(events).map(|(ack, event)| [event, ack]).collect();
    // A stop saves the sums of usage.
    learner.stop();
    let learner = sandbox.serve();
    let usage = all_usage(&learner)["rows"].take();
    let (keys, watermark_ms) = (learner.keys(), learner.history()["watermark_ms"].take());
    let summary = sandbox.succeeds(&["backup", "fixture.db"]);
    let later = [rating("rated", at_ms, 2, 0.0), completion("waits", at_ms, "b", 0.5)];
    learner.batch(&later);
    let expected = json!({
        "keys": keys, "watermark_ms": watermark_ms, "events": events, "compacted": compacted,
        "usage": usage, "later": later, "later_keys": learner.keys(),
    });
    let store = Path::new(FIXTURES).join(format!("format-{}.db", summary.split_whitespace().last().unwrap()));
    fs::write(&store, fs::read(sandbox.path("fixture.db")).unwrap()).unwrap();
    fs::write(store.with_extension("json"), format!("{expected}\n")).unwrap();
}
