//! What earlier releases stored and signed must keep working.

mod fixtures;
mod previous;

use serde_json::Value;

/// Asserts that two sets of published keys hold the same evidence. How it is weighed may differ between releases.
#[track_caller]
fn assert_same_evidence(found: &Value, expected: &Value) {
    let names = |object: &Value| object.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    assert_eq!(names(found), names(expected));
    for (name, key) in expected.as_object().unwrap() {
        let found = &found[name];
        assert_eq!([&found["semantics"], &found["composition"]], [&key["semantics"], &key["composition"]]);
        assert_eq!(names(&found["arms"]), names(&key["arms"]));
        for (arm, expected) in key["arms"].as_object().unwrap() {
            for field in ["pulls", "epoch", "evidence_mass", "rating_mass"] {
                let [found, expected] =
                    [&found["arms"][arm], expected].map(|arm| arm[field].as_f64().unwrap());
                assert!(
                    (found - expected).abs() <= 1e-6 * (1.0 + expected),
                    "{name} {arm} {field}: {found} for {expected}"
                );
            }
        }
    }
}
