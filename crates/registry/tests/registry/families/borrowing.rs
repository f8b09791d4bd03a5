//! What a key learns from its relatives.

use super::*;

#[test]
fn a_thin_key_and_one_never_seen_know_what_their_siblings_found() {
    let mut rig = Rig::with_siblings(5);
    rig.rewards("chat/new", "poor", 0.7, 1);
    let new = rig.key("chat/new");
    assert_leads(&new, "good", "poor");
    assert_leads(&rig.family("chat"), "good", "poor");
    assert_eq!((new.arms.len(), new.arms["poor"].pulls, new.arms["poor"].evidence_mass), (1, 1, 1.0));
    assert_eq!(Vec::from_iter(new.inherited.keys()), ["good"]);
}

#[test]
fn a_key_with_no_relatives_learns_exactly_as_one_with_no_family() {
    let mut rig = Rig::new();
    for key in ["alone", "only/child/of/many/parents"] {
        // Rewards of 0 and 1 are the same whatever an arm's draws.
        let answer =
            |arm, ms| json!({"key": key, "arm": arm, "reward": 1, "latency_ms": ms, "cost_usd": 0.01});
        rig.failures(key, "b", 40);
        for ms in [400, 1_600, 6_400, 25_600] {
            rig.send((0..300).map(|number| answer(["a", "b"][number % 2], ms)));
            rig.ratings(key, "a", 1.0, 5);
            rig.ratings(key, "b", 0.0, 5);
            rig.failures(key, "a", 20);
        }
    }
    let [alone, child] = ["alone", "only/child/of/many/parents"].map(|key| rig.key(key));
    assert!(alone.arms["a"].epoch > 4);
    for arm in ["a", "b"] {
        let shape = |key: &KeyParameters| (key.arms[arm].alpha, key.arms[arm].beta, key.arms[arm].epoch);
        assert_eq!(shape(&alone), shape(&child));
    }
    assert_eq!(rig.family_names(), ["only", "only/child", "only/child/of"]);
}

#[test]
fn a_parent_with_events_of_its_own_teaches_the_keys_under_it() {
    let mut rig = Rig::new();
    rig.rewards("chat", "good", 0.95, 100);
    rig.rewards("chat", "poor", 0.5, 100);
    rig.rewards("chat/code/rust", "poor", 0.5, 1);
    assert_leads(&rig.key("chat/code/rust"), "good", "poor");
    assert_leads(&rig.family("chat/code"), "good", "poor");
}

#[test]
fn nearer_relatives_count_for_more() {
    let mut rig = Rig::new();
    for (group, [better, worse]) in [("code", ["a", "b"]), ("prose", ["b", "a"])] {
        for key in 0..5 {
            rig.rewards(&format!("chat/{group}/{key}"), better, 0.9, 40);
            rig.rewards(&format!("chat/{group}/{key}"), worse, 0.7, 40);
        }
    }
    assert_leads(&rig.family("chat/code"), "a", "b");
    assert_leads(&rig.family("chat/prose"), "b", "a");
}

#[test]
fn a_keys_own_evidence_outweighs_its_familys() {
    let mut rig = Rig::with_siblings(20);
    for _ in 0..10 {
        rig.rewards("chat/contrary", "good", 0.7, 10);
        rig.rewards("chat/contrary", "poor", 0.9, 10);
    }
    assert_leads(&rig.key("chat/contrary"), "poor", "good");
}

#[test]
fn an_arm_that_serves_the_largest_requests_does_not_look_dear_for_that() {
    let mut rig = Rig::new();
    let answers =
        |key: &str, arm, usd: f64| vec![json!({"key": key, "arm": arm, "reward": 1, "cost_usd": usd}); 30];
    for (key, size) in [("chat/small", 1.0), ("chat/large", 100.0), ("chat/huge", 1_000.0)] {
        rig.send(answers(key, "dear", 0.002 * size));
        if size > 1.0 {
            rig.send(answers(key, "cheap", 0.001 * size));
        }
    }
    assert_leads(&rig.key("chat/small"), "cheap", "dear");
}

#[test]
fn keys_with_other_tags_share_nothing() {
    let mut rig = Rig::with_siblings(3);
    rig.send([
        json!({"key": "chat/plain", "composition": "mine", "arm": "x", "reward": 1}),
        json!({"key": "chat/library@mine", "composition": "mine", "arm": "y", "reward": 1}),
        json!({"semantics": "ts1", "event_id": "e", "key": "chat/old", "arm": "z", "reward": 1}),
        json!({"key": "chat@mine/imitation", "arm": "w", "reward": 1}),
    ]);
    let inherited = |key| Vec::from_iter(rig.key(key).inherited.into_keys());
    assert_eq!(inherited("chat/plain"), ["y"]);
    assert!(["chat/0", "chat/old", "chat@mine/imitation"].into_iter().all(|key| inherited(key).is_empty()));
    assert_eq!(rig.family_names(), ["chat", "chat@mine", "chat@ts1"]);
}

#[test]
fn arms_of_single_tenants_crowd_out_no_shared_one() {
    let mut rig = Rig::with_siblings(2);
    rig.send((0..300).map(
        |key| json!({"key": format!("chat/tenants/{key}"), "arm": format!("tuned-{key}"), "reward": 1}),
    ));
    rig.rewards("chat/tenants/0", "latest", 1.0, 5);
    rig.rewards("chat/tenants/1", "latest", 1.0, 5);
    assert_eq!(Vec::from_iter(rig.key("chat/tenants/2").inherited.into_keys()), ["good", "latest", "poor"]);
    assert!(rig.registry.families().all(|(_, family)| family.arms() <= 256));
}

#[test]
fn siblings_ratings_are_evidence_of_quality_until_they_are_withdrawn() {
    let mut rig = Rig::new();
    rig.rewards("chat/quiet", "a", 1.0, 1);
    let event = |id: u64, fields: Value| {
        let mut event =
            json!({"decision_id": format!("d-{id}"), "decision_at_ms": NOW_MS, "key": "chat/rated"});
        event.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        event
    };
    let arm = |id: u64| ["a", "b"][id as usize % 2];
    let revise = |rig: &mut Rig, revision: u64, liked: Option<&str>| {
        let rating = |id| liked.map(|liked| f64::from(arm(id) == liked));
        rig.send(
            (0..60)
                .map(|id| event(id, json!({"kind": "rating", "revision": revision, "rating": rating(id)}))),
        );
    };
    rig.send((0..60).map(|id| event(id, json!({"arm": arm(id), "reward": 1}))));
    revise(&mut rig, 1, Some("a"));
    assert!(rig.key("chat/quiet").quality_evidence > 20.0);
    assert_leads(&rig.key("chat/quiet"), "a", "b");
    revise(&mut rig, 2, Some("b"));
    assert_leads(&rig.key("chat/quiet"), "b", "a");
    revise(&mut rig, 3, None);
    assert_eq!(rig.key("chat/quiet").quality_evidence, 0.0);
}
