//! Reset, warm start and delete.

use serde_json::{Value, json};

use crate::support::*;

const RESET: &str = "/policy/admin/reset";
const DELETE: &str = "/policy/admin/delete";

#[test]
fn a_reset_is_durable_leaves_the_history_and_makes_late_ratings_stale() {
    let sandbox = Sandbox::new();
    let (learner, now) = (sandbox.serve(), now_ms());
    let events = [
        completion("d", now, "small", 1.0),
        rating("d", now, 1, 1.0),
        completion("e", now, "small", 1.0),
        completion("f", now, "large", 1.0),
    ];
    let acks = learner.batch(&events);
    assert_eq!(
        learner.post(RESET, &json!({"key": "chat", "arm": "small"})).ok(),
        json!({"key": "chat", "arms": ["small"]})
    );
    learner.kill();

    let learner = sandbox.serve();
    let keys = learner.keys();
    let prior = &keys["chat"]["prior"];
    let fresh = json!({"alpha": prior["alpha"], "beta": prior["beta"], "pulls": 2, "evidence_mass": 0.0, "rating_mass": 0.0, "epoch": 1});
    assert_eq!(keys["chat"]["arms"]["small"], fresh);
    assert_eq!(learner.batch(&events), acks.iter().map(repeated).collect::<Vec<_>>());
    assert_eq!(
        learner.batch(&[rating("d", now, 2, 0.0), rating("e", now, 1, 0.0)]),
        [ack("stale", 5), ack("stale", 6)]
    );
    assert_eq!(learner.keys(), keys);
    assert_eq!(learner.send(&rating("f", now, 1, 0.0)).ok(), ack("applied", 7));
}

#[test]
fn a_delete_is_durable_and_leaves_the_history() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    let (event, deletion) = (completion("d", now_ms(), "small", 1.0), json!({"key": "chat"}));
    learner.send(&event).ok();
    learner.post(DELETE, &deletion).ok();
    learner.kill();

    let learner = sandbox.serve();
    assert_eq!(learner.send(&event).ok(), repeated(&ack("applied", 1)));
    assert_eq!(learner.keys(), json!({}));
    learner.post(DELETE, &deletion).refused(404, "not_found");
    learner.post(RESET, &deletion).refused(404, "not_found");
}

#[test]
fn a_dead_arm_is_noticed_as_soon_after_a_warm_start_as_after_real_evidence() {
    let sandbox = Sandbox::new();
    let (learner, now) = (sandbox.serve(), now_ms());
    let earned: Vec<_> =
        (0..1000).map(|n| completion(&format!("good-{n}"), now, "earned", f64::from(n % 10 > 0))).collect();
    learner.batch(&earned);
    learner.post(RESET, &json!({"key": "chat", "arm": "warm", "prior": {"alpha": 9000, "beta": 1000}})).ok();
    let arm = |name: &str| -> Value { learner.keys()["chat"]["arms"][name].take() };
    let [alpha, beta] = ["alpha", "beta"].map(|shape| arm("warm")[shape].as_f64().unwrap());
    assert!((alpha / (alpha + beta) - 0.9).abs() < 0.001);

    let [earned, warm] = ["earned", "warm"].map(|name| {
        let epoch = arm(name)["epoch"].clone();
        let noticed = (1..100).find(|n| {
            learner.send(&failure(&format!("{name}-{n}"), now + n, name, 1)).ok();
            arm(name)["epoch"] != epoch
        });
        noticed.expect("the change is noticed")
    });
    assert!(warm <= earned + 1 && warm <= 12, "{warm} failures against {earned}");
    assert_eq!(learner.logged(&["INFO", "detected a change", "\"warm\""]), 1);
    assert_eq!(learner.metric(r#"bandit_learner_changes_total{track="reward"}"#), Some(2.0));
    let changes = learner.get("/policy/report").ok()["changes"].take();
    assert_eq!([&changes[0]["arm"], &changes[0]["track"], &changes[1]["arm"]], ["warm", "reward", "earned"]);
}
