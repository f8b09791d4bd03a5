//! Arms that name different models, while little is known of their quality.

use super::*;

fn two_models() -> Value {
    json!({"arms": [
        {"name": "best", "model": "small"}, {"name": "spare", "model": "small"}, {"name": "worst", "model": "large", "weight": 2},
    ]})
}

#[test]
fn the_baseline_chooses_the_model_and_the_learner_its_provider() {
    let decisions = Rig::new().serve_many(3_000, two_models(), "");
    assert_shares(&decisions, [("best", 0.5), ("worst", 0.5)], 0.025);
    assert_shares(&decisions, [("spare", 0.0)], 0.0);
    assert_eq!(share_of_choice(&decisions, Choice::Guarded), 1.0);
}

#[test]
fn the_learner_takes_over_as_evidence_gathers() {
    for (composition, evidence, guarded) in [
        ("default", 1, 0.98..=1.0),
        ("default", 10, 0.45..=0.55),
        ("default", 200, 0.0..=0.01),
        ("r1", 200, 1.0..=1.0),
    ] {
        let mut rig = Rig::new();
        (rig.chat["quality_evidence"], rig.chat["composition"]) = (evidence.into(), composition.into());
        rig.publish(json!([]));
        assert!(
            guarded.contains(&share_of_choice(&rig.serve_many(2_000, two_models(), ""), Choice::Guarded))
        );
    }
}

#[test]
fn stated_qualities_lift_the_guard_only_when_every_arm_has_one() {
    let mut rig = Rig::new();
    for (arm, evidence, guarded) in
        [("worst", 100, 1.0..=1.0), ("best", 200, 1.0..=1.0), ("spare", 300, 0.0..=0.01)]
    {
        (rig.chat["arms"][arm]["stated_mass"], rig.chat["quality_evidence"]) = (100.into(), evidence.into());
        rig.publish(json!([]));
        assert!(guarded.contains(&share_of_choice(&rig.serve_many(500, two_models(), ""), Choice::Guarded)));
    }
}

#[test]
fn a_key_never_seen_goes_by_its_own_stated_qualities_and_else_by_its_parent() {
    let mut rig = Rig::new();
    let stated = |key: &'static str, qualities: [f64; 3]| {
        let arms = ["best", "spare", "worst"].into_iter().zip(qualities);
        arms.map(move |(arm, value)| json!({"key": key, "arm": arm, "field": "quality", "value": value}))
    };
    ["best", "spare", "worst"].into_iter().for_each(|arm| rig.chat["arms"][arm]["stated_mass"] = 100.into());
    rig.chat["quality_evidence"] = 300.into();
    let controls = [("chat", [0.5, 0.9, 0.5]), ("chat/poems", [0.2, 0.2, 0.8]), ("search", [0.2, 0.8, 0.2])];
    rig.publish(controls.into_iter().flat_map(|(key, qualities)| stated(key, qualities)).collect());
    for (key, arm) in [("chat/poems", "worst"), ("chat/code", "best"), ("search", "spare")] {
        let mut request = two_models();
        request["key"] = key.into();
        assert_shares(&rig.serve_many(300, request, ""), [(arm, 1.0)], 0.01);
    }
}

#[test]
fn arms_of_one_model_or_of_none_are_not_guarded() {
    for arms in
        [json!(["best", "spare"]), json!([{"name": "best", "model": "m"}, {"name": "spare", "model": "m"}])]
    {
        let decisions = Rig::new().serve_many(100, json!({"arms": arms}), "");
        assert_shares(&decisions, [("best", 1.0)], 0.0);
        assert_eq!(share_of_choice(&decisions, Choice::Learned), 1.0);
    }
}

#[test]
fn a_model_that_fails_here_or_elsewhere_is_mostly_left_out() {
    assert_shares(&Rig::new().serve_many(2_000, two_models(), "worst"), [("worst", 0.01)], 0.005);

    let mut rig = Rig::new();
    rig.chat["arms"]["worst"]["failure_rate"] = 0.3.into();
    rig.publish(json!([]));
    assert_shares(&rig.serve_many(2_000, two_models(), ""), [("worst", 0.05)], 0.02);
}

#[test]
fn a_guarded_models_replicas_share_its_load() {
    let mut rig = Rig::new();
    rig.chat["arms"]["worst"] = arm(0.800_5);
    rig.publish(json!([]));
    let request = json!({"arms": [
        {"name": "best", "model": "small", "weight": 0}, {"name": "spare", "model": "large"}, {"name": "worst", "model": "large"},
    ]});
    let under_way: Vec<_> = (0..100).map(|_| rig.ask(request.clone()).unwrap()).collect();
    assert_shares(&under_way, [("spare", 0.5), ("worst", 0.5)], 0.011);
}
