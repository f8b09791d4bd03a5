//! What a set changes, answers and refuses.

use pointsman_protocol::MAX_CONTROLS;
use serde_json::{Value, json};

use super::{SET, controls, set};
use crate::support::*;

#[test]
fn a_set_changes_only_the_fields_that_it_names_and_logs_what_it_replaced() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    let control =
        |field, value: Value| json!({"key": "chat", "arm": "small", "field": field, "value": value});
    set(&learner, json!({"key": "chat", "arm": "small", "min_share": 0.1, "max_share": 0.2, "off": true}));
    assert_eq!(
        set(&learner, json!({"key": "chat", "arm": "small", "max_share": 0.5, "off": null})),
        json!({
            "known": false,
            "set": [control("max_share", json!(0.5))],
            "replaced": [control("off", json!(true)), control("max_share", json!(0.2))],
        })
    );
    let expected = json!([control("min_share", json!(0.1)), control("max_share", json!(0.5))]);
    assert_eq!(controls(&learner), expected);
    for path in ["/policy/parameters", "/policy/parameters?key=other"] {
        assert_eq!(learner.get(path).ok()["controls"], expected);
    }
    assert_eq!(learner.keys(), json!({}));
    eventually("both changes are logged", || {
        learner.logged(&["set a control", "\"small\"", "max_share", "value=0.5", "replaced=0.2"]) == 1
            && learner.logged(&["unset a control", "off", "replaced=true"]) == 1
    });
}

#[test]
fn an_arm_is_known_anywhere_in_the_family_and_under_any_recipe() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    let event = with(completion("d", now_ms(), "small", 1.0), "key", "chat/code@thrifty");
    learner.send(&with(event, "composition", "thrifty")).ok();
    for (body, known) in [
        (json!({"arm": "small", "off": true}), true),
        (json!({"key": "chat", "arm": "small", "off": true}), true),
        (json!({"key": "chat/code", "cost_weight": 0.1}), true),
        (json!({"key": "chat", "arm": "smal", "off": true}), false),
        (json!({"key": "cha", "cost_weight": 0.1}), false),
        (json!({"key": "chat/code/rust", "arm": "small", "off": true}), false),
        (json!({"key": "chat/code@thrifty", "arm": "small", "off": true}), false),
    ] {
        assert_eq!(set(&learner, body.clone())["known"], known, "{body}");
    }
}

#[test]
fn a_bad_set_names_its_fault_and_changes_nothing() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    set(&learner, json!({"arm": "capped", "max_share": 0.2}));
    set(&learner, json!({"key": "chat/code", "arm": "canary", "min_share": 0.3}));
    let before = controls(&learner);
    for (body, fault) in [
        (json!({"key": "chat"}), "name a control"),
        (json!({"off": true}), "`off` is a control of an arm"),
        (json!({"arm": "a", "off": true, "cost_weight": 0.1}), "`cost_weight` is a control of a key"),
        (json!({"arm": "a", "off": 1}), "`off` must be true, false or null"),
        (json!({"arm": "a", "max_share": 20}), "`max_share` must be a number from 0 to 1"),
        (json!({"arm": "a", "quality_count": 0}), "`quality_count` must be"),
        (json!({"arm": "a", "off": true, "for_s": 0}), "`for_s` must be"),
        (json!({"key": null, "arm": "a", "off": true}), "`key` must be"),
        (json!({"arm": "a", "of": true}), "`of` is not a known field"),
        (json!({"arm": "a", "min_share": 0.6, "max_share": 0.5}), "above its `max_share` of 0.5"),
        (json!({"key": "search", "arm": "capped", "min_share": 1}), "above its `max_share` of 0.2"),
        (json!({"key": "chat", "arm": "canary", "max_share": 0.1}), "in key \"chat/code\""),
        (json!({"arm": "a", "min_share": 0.8}), "add up to 1.100 over the arms of key \"chat/code\""),
    ] {
        let detail = learner.post(SET, &body).refused(422, "invalid");
        assert!(detail.contains(fault), "{body}: {detail}");
    }
    assert_eq!(controls(&learner), before);
    set(&learner, json!({"key": "chat", "arm": "a", "min_share": 0.7}));
    set(&learner, json!({"key": "chat", "arm": "a", "off": true}));
    set(&learner, json!({"key": "search", "arm": "capped", "min_share": 1, "max_share": 1}));
}

#[test]
fn the_bound_on_controls_leaves_room_for_off() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    let weights = |key: usize| json!({"key": key.to_string(), "rating_weight": 1, "latency_weight": 0, "cost_weight": 0, "control_share": 0});
    (0..MAX_CONTROLS / 4).for_each(|key| _ = set(&learner, weights(key)));
    assert!(
        learner.post(SET, &json!({"cost_weight": 0.1})).refused(422, "invalid").contains("1000 controls")
    );
    set(&learner, json!({"key": "0", "cost_weight": 0.1}));
    set(&learner, json!({"arm": "small", "off": true}));
    assert_eq!(learner.parameters()["controls"].as_array().unwrap().len(), MAX_CONTROLS + 1);
}

#[test]
fn setting_takes_the_admin_token_and_reading_the_api_token() {
    let sandbox =
        Sandbox::new().set("BANDIT_API_TOKEN", "api-secret").set("BANDIT_ADMIN_TOKEN", "admin-secret");
    let (learner, body) = (sandbox.serve(), json!({"arm": "small", "off": true}));
    learner.get("/policy/controls").refused(401, "unauthorized");
    learner.with_token("api-secret").post(SET, &body).refused(403, "forbidden");
    let done = set(&learner.with_token("admin-secret"), body);
    assert_eq!(controls(&learner.with_token("api-secret")), done["set"]);
}
