//! The operator's bans, shares and control group.

use super::*;

#[test]
fn an_arm_that_is_off_is_in_no_ranking_until_that_lapses() {
    let own_recipe = Recipe { cost_weight: 0.5, ..Recipe::default() };
    for mut rig in [Rig::new(), Rig::with(own_recipe, 1)] {
        let mut off = control(Some("best"), "off", true);
        off["lapses_at_ms"] = (rig.now.unix_ms + 60_000).into();
        rig.publish(json!([off, control(Some("best"), "min_share", 1), control(None, "control_share", 0.5)]));
        for key in ["chat", "chat/code"] {
            for decision in rig.serve_many(50, json!({"key": key}), "spare") {
                assert!(decision.ranking().len() == 2 && !decision.ranking().contains(&"best".into()));
            }
        }
        assert_eq!(rig.ask(json!({"arms": ["best"]})).unwrap_err().reason, Reason::NoArms);
        assert_eq!(rig.ask(json!({"key": "chatter"})).unwrap().ranking().len(), 3);
        rig.pass(60_000);
        assert_eq!(rig.ask(json!({})).unwrap().ranking().len(), 3);
    }
}

#[test]
fn shares_hold_on_one_gateway_or_eight_whichever_arm_is_failing() {
    let bounds = json!([
        control(Some("best"), "max_share", 0.2),
        control(Some("worst"), "min_share", 0.05),
        control(Some("worst"), "max_share", 0.05),
    ]);
    for (gateways, dead) in [(1, ""), (8, ""), (1, "spare"), (8, "spare"), (8, "worst")] {
        let serve = |seed| {
            let mut rig = Rig::with(Recipe::default(), seed);
            rig.publish(bounds.clone());
            rig.serve_many(2_000 / gateways as usize, json!({}), dead)
        };
        let decisions: Vec<_> = (0..gateways).flat_map(serve).collect();
        assert_shares(&decisions, [("best", 0.2), ("spare", 0.75), ("worst", 0.05)], 0.01);
    }
}

#[test]
fn shares_hold_over_keys_that_decide_once_each_and_over_long_sessions() {
    let by_key = |number| json!({"key": format!("chat/{number}")});
    let by_session =
        |number| json!({"session": format!("{}-{}", number % 5, (number + 7 * (number % 5)) / 100)});
    for request in [by_key, by_session] {
        let mut rig = Rig::new();
        rig.publish(json!([
            control(Some("best"), "max_share", 0.1),
            control(Some("worst"), "min_share", 0.9)
        ]));
        let decisions: Vec<_> = (0..4_000).map(|number| rig.serve(request(number), "")).collect();
        let count = |arm| decisions.iter().filter(|decision| decision.arm() == arm).count();
        assert!(count("best") <= 480 && count("worst") >= 3_520, "{} {}", count("best"), count("worst"));
    }
}

#[test]
fn a_canary_keeps_its_share_among_long_sessions_and_fallbacks() {
    for (sessions_at_once, turns, failing_one_in) in [(1, 200, usize::MAX), (50, 8_000, 47)] {
        let mut rig = Rig::new();
        rig.publish(json!([
            control(Some("spare"), "min_share", 0.05),
            control(Some("spare"), "max_share", 0.05)
        ]));
        let serve = |number: usize| {
            let name = format!("{}-{}", number % sessions_at_once, number / turns);
            rig.serve(json!({"session": name}), if number % failing_one_in == 1 { "best" } else { "" })
        };
        assert_shares(&Vec::from_iter((0..8_000).map(serve)), [("spare", 0.05)], 0.02);
    }
}

#[test]
fn a_minimum_does_not_cap_and_a_maximum_yields_when_there_is_no_other_arm() {
    let mut rig = Rig::new();
    rig.publish(json!([control(Some("best"), "min_share", 0.1), control(Some("spare"), "max_share", 0)]));
    assert_shares(&rig.serve_many(200, json!({}), ""), [("best", 1.0)], 0.0);
    assert_shares(&rig.serve_many(200, json!({"arms": ["spare", "worst"]}), ""), [("worst", 1.0)], 0.0);
    assert_eq!(rig.ask(json!({"arms": ["spare"]})).unwrap().arm(), "spare");
}

#[test]
fn a_pinned_arm_stays_first_even_while_it_fails() {
    let mut rig = Rig::new();
    rig.publish(json!([control(Some("worst"), "min_share", 1)]));
    for decision in rig.serve_many(300, json!({}), "worst") {
        assert_eq!(decision.ranking(), ["worst", "best", "spare"]);
    }
}

#[test]
fn the_control_group_goes_by_weight_alone() {
    let mut rig = Rig::new();
    let request = json!({"arms": ["best", {"name": "spare", "weight": 3}, {"name": "worst", "weight": 0}]});
    rig.publish(json!([control(None, "control_share", 1), control(Some("best"), "min_share", 1)]));
    let shadow = rig.serve_many(3_000, request.clone(), "spare");
    assert_shares(&shadow, [("best", 0.25), ("spare", 0.75)], 0.025);
    assert_eq!(share_of_choice(&shadow, Choice::Control), 1.0);
    assert_eq!(rig.ask(json!({"arms": ["best"]})).unwrap().choice(), Choice::Sole);

    rig.publish(json!([control(None, "control_share", 0.1)]));
    let decisions = rig.serve_many(3_000, request, "");
    assert!((0.08..0.12).contains(&share_of_choice(&decisions, Choice::Control)));
    assert!(
        decisions.iter().all(|decision| decision.choice() == Choice::Control || decision.arm() == "best")
    );
}
