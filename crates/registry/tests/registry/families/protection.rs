//! Trouble that is shared is passed on, and one key's is not.

use super::*;

#[test]
fn an_outage_that_three_keys_have_met_protects_the_others_until_a_call_succeeds() {
    let mut rig = Rig::with_siblings(10);
    rig.rewards("chat/busy", "good", 0.95, 2_000);
    rig.rewards("chat/busy", "poor", 0.7, 100);
    (0..3).for_each(|key| rig.failures(&format!("chat/{key}"), "good", 20));
    for key in [rig.key("chat/9"), rig.key("chat/busy"), rig.family("chat")] {
        assert_leads(&key, "poor", "good");
    }
    assert!(rig.key("chat/9").arms["good"].failure_rate > Some(0.5));
    let shared = rig.detected.iter().find(|change| change.key == "chat").unwrap();
    assert!(shared.arm == "good" && shared.from > Some(0.9) && shared.to < Some(0.3), "{shared:?}");

    rig.rewards("chat/5", "good", 0.95, 10);
    assert_leads(&rig.key("chat/9"), "good", "poor");
}

#[test]
fn so_does_one_that_many_keys_have_met_once_each() {
    let mut rig = Rig::with_siblings(30);
    (0..20).for_each(|key| rig.failures(&format!("chat/{key}"), "good", 1));
    assert_leads(&rig.key("chat/29"), "poor", "good");
}

#[test]
fn one_keys_fault_sinks_the_arm_for_that_key_alone() {
    // The key has served well before, or has never.
    for (siblings, broken) in [(2, "chat/0"), (10, "chat/0"), (2, "chat/new"), (10, "chat/new")] {
        let mut rig = Rig::with_siblings(siblings);
        for _ in 0..3 {
            rig.rewards(broken, "poor", 0.7, 50);
            rig.failures(broken, "good", 1_000);
        }
        assert_leads(&rig.key(broken), "poor", "good");
        assert_leads(&rig.key("chat/1"), "good", "poor");
        assert_leads(&rig.family("chat"), "good", "poor");
    }
}

#[test]
fn one_small_familys_outage_stays_in_it() {
    let mut rig = Rig::with_siblings(5);
    (0..10).for_each(|key| rig.rewards(&format!("chat/region/{key}"), "good", 0.95, 30));
    (0..9).for_each(|key| rig.failures(&format!("chat/region/{key}"), "good", 50));
    assert_leads(&rig.key("chat/region/9"), "poor", "good");
    assert_leads(&rig.key("chat/0"), "good", "poor");
}

#[test]
fn one_keys_ratings_sink_no_arm_for_the_rest() {
    for (siblings, others_rate) in [(3, false), (6, false), (6, true)] {
        let mut rig = Rig::with_siblings(siblings);
        for key in (1..siblings).filter(|_| others_rate) {
            rig.ratings(&format!("chat/{key}"), "good", 0.9, 3);
            rig.ratings(&format!("chat/{key}"), "poor", 0.9, 3);
        }
        for _ in 0..5 {
            rig.ratings("chat/0", "good", 0.0, 100);
            rig.ratings("chat/0", "poor", 1.0, 100);
        }
        assert_leads(&rig.key("chat/0"), "poor", "good");
        assert_leads(&rig.key("chat/1"), "good", "poor");
        assert_leads(&rig.family("chat"), "good", "poor");
    }
}

#[test]
fn groups_of_keys_change_none_of_that() {
    let grouped = || {
        let mut rig = Rig::new();
        for key in (0..12).map(|key| format!("chat/group-{}/{}", key % 3, key / 3)) {
            rig.rewards(&key, "good", 0.95, 30);
            rig.rewards(&key, "poor", 0.7, 30);
        }
        rig
    };
    let bystanders = |rig: &Rig| [rig.key("chat/group-0/3"), rig.key("chat/group-1/3"), rig.family("chat")];
    for loud in ["chat/group-0/0", "chat/alone/0"] {
        let mut rig = grouped();
        rig.ratings(loud, "good", 0.0, 50);
        rig.ratings(loud, "poor", 1.0, 50);
        for key in bystanders(&rig) {
            assert_leads(&key, "good", "poor");
            assert!(key.quality_evidence < 1.0, "{key:?}");
        }
    }

    let mut rig = grouped();
    for _ in 0..100 {
        rig.failures("chat/new/broken", "good", 1);
        rig.rewards("chat/new/broken", "poor", 0.7, 1);
    }
    bystanders(&rig)
        .iter()
        .chain([&rig.family("chat/new")])
        .for_each(|key| assert_leads(key, "good", "poor"));

    let mut rig = grouped();
    (0..3).for_each(|group| rig.failures(&format!("chat/group-{group}/0"), "good", 40));
    bystanders(&rig).iter().for_each(|key| assert_leads(key, "poor", "good"));
}

#[test]
fn the_ratings_of_several_keys_reach_other_groups() {
    let mut rig = Rig::new();
    rig.rewards("chat/quiet/0", "good", 1.0, 50);
    for key in ["chat/rated/0", "chat/rated/1", "chat/rated/2"] {
        rig.ratings(key, "good", 0.9, 30);
        rig.ratings(key, "poor", 0.4, 30);
    }
    assert_leads(&rig.key("chat/quiet/0"), "good", "poor");
    assert!(rig.key("chat/quiet/0").quality_evidence > 20.0);
}
