//! Joining and leaving a family.

use super::*;

/// `chat/group/loud` has most of what is known of `a`, and all of `b`.
fn rig() -> Rig {
    let mut rig = Rig::new();
    rig.rewards("chat/quiet", "a", 1.0, 2);
    rig.rewards("chat/group/loud", "a", 1.0, 100);
    rig.rewards("chat/group/loud", "b", 1.0, 100);
    assert!(borrowed(&rig, "chat/quiet") > 10.0 && rig.key("chat/quiet").inherited.contains_key("b"));
    rig
}

fn borrowed(rig: &Rig, key: &str) -> f64 {
    rig.key(key).arms["a"].borrowed_mass.unwrap_or(0.0)
}

#[test]
fn a_key_that_is_deleted_reset_or_kept_out_takes_back_all_that_it_gave() {
    let ways: [fn(&mut Rig); 5] = [
        |rig| rig.delete(json!({"key": "chat/group/loud"})).unwrap(),
        |rig| {
            ["a", "b"]
                .into_iter()
                .for_each(|arm| rig.delete(json!({"key": "chat/group/loud", "arm": arm})).unwrap())
        },
        |rig| rig.reset(json!({"key": "chat/group/loud"})).unwrap(),
        |rig| rig.reset(json!({"key": "chat/group/loud", "composition": "other"})).unwrap(),
        |rig| rig.set(json!({"key": "chat/group", "borrow": false})),
    ];
    for way in ways {
        let mut rig = rig();
        way(&mut rig);
        let quiet = rig.key("chat/quiet");
        assert!(quiet.arms.values().chain(quiet.inherited.values()).all(|arm| arm.borrowed_mass.is_none()));
    }
}

#[test]
fn resetting_one_arm_leaves_the_gifts_of_the_others() {
    let mut rig = rig();
    rig.reset(json!({"key": "chat/group/loud", "arm": "a"})).unwrap();
    assert_eq!(borrowed(&rig, "chat/quiet"), 0.0);
    assert!(rig.key("chat/quiet").inherited["b"].borrowed_mass > Some(10.0));
}

#[test]
fn a_family_goes_with_its_last_key() {
    let mut rig = rig();
    rig.delete(json!({"key": "chat/group/loud"})).unwrap();
    assert_eq!(rig.family_names(), ["chat"]);
    assert!(rig.key("chat/quiet").inherited.is_empty());
    rig.delete(json!({"key": "chat/quiet"})).unwrap();
    assert!(rig.family_names().is_empty());
}

#[test]
fn a_key_that_does_not_borrow_keeps_its_evidence_and_rejoins_when_that_lapses() {
    let mut rig = rig();
    rig.set(json!({"key": "chat/quiet", "borrow": false, "for_s": 60}));
    rig.rewards("chat/quiet", "a", 1.0, 1);
    assert_eq!((borrowed(&rig, "chat/quiet"), borrowed(&rig, "chat/group/loud")), (0.0, 0.0));
    assert!(
        rig.key("chat/quiet").inherited.is_empty() && rig.key("chat/quiet").arms["a"].evidence_mass > 2.9
    );

    rig.commit(|draft| draft.lapse_controls(NOW_MS + 60_000));
    assert!(borrowed(&rig, "chat/quiet") > 10.0 && borrowed(&rig, "chat/group/loud") > 0.0);
}

#[test]
fn a_key_whose_family_was_lost_joins_a_new_one() {
    let mut rig = rig();
    rig.parts.0.retain(|name, _| !name.ends_with(char::is_control));
    rig.registry = rig.parts.reload(rig.registry.counters());
    assert_eq!(borrowed(&rig, "chat/quiet"), 0.0);
    rig.rewards("chat/group/loud", "b", 1.0, 1);
    rig.rewards("chat/quiet", "a", 1.0, 1);
    assert!(borrowed(&rig, "chat/quiet") > 10.0);
}

#[test]
fn random_work_publishes_sound_shapes_and_leaves_nothing_behind() {
    use proptest::prelude::*;
    const KEYS: [&str; 7] = ["a", "a/b", "a/c", "a/b/c", "a/b/d", "a/b/c/d/e", "/x"];
    let config = ProptestConfig {
        cases: 40,
        rng_seed: proptest::test_runner::RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    proptest!(config, |(steps in prop::collection::vec((0..9, 0..KEYS.len(), 0..3usize, 0.0..1.0), 1..60))| {
        let mut rig = Rig::new();
        for (step, key, arm, value) in steps {
            let (key, arm) = (KEYS[key], ["x", "y", "z"][arm]);
            rig.send([json!({"key": key, "arm": arm, "reward": 1, "latency_ms": 1e6 * value, "cost_usd": value})]);
            match step {
                0 => rig.delete(json!({"key": key, "arm": arm})).unwrap(),
                1 => rig.reset(json!({"key": key, "arm": arm, "prior": {"alpha": 50, "beta": 2}})).unwrap(),
                2 => rig.set(json!({"key": key, "borrow": value > 0.5})),
                3 => rig.ratings(key, arm, value, 10),
                4 | 5 => rig.failures(key, arm, 12),
                _ => rig.rewards(key, arm, value, 30),
            }
            let keys = rig.registry.keys().map(|(name, _)| rig.key(name));
            for key in keys.chain(rig.family_names().into_iter().map(|name| rig.family(name))) {
                for arm in key.arms.values().chain(key.inherited.values()) {
                    prop_assert!((arm.alpha + arm.beta).is_finite() && arm.alpha.min(arm.beta) > 0.0, "{key:?}");
                    prop_assert!(arm.failure_rate.is_none_or(|rate| rate <= 1.0 + 1e-9), "{key:?}");
                }
            }
        }
        for key in Vec::from_iter(rig.registry.keys().map(|(name, _)| name.clone())) {
            rig.delete(json!({"key": key})).unwrap();
        }
        prop_assert!(rig.family_names().is_empty());
    });
}
