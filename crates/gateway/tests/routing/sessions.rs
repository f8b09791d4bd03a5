//! Conversations, and ids that the caller brings.

use super::*;

fn session(name: impl ToString) -> Value {
    json!({"session": name.to_string()})
}

#[test]
fn a_session_stays_where_it_was_served_until_that_arm_is_off_or_long_unused() {
    let mut rig = Rig::new();
    rig.serve(session("a"), "best");
    rig.publish(json!([control(Some("best"), "min_share", 1)]));
    assert_shares(&rig.serve_many(50, session("a"), ""), [("spare", 1.0)], 0.0);
    assert_eq!(rig.serve(session("b"), "").arm(), "best");

    rig.pass(3_600_000);
    assert_eq!(rig.serve(session("a"), "").arm(), "best");
    rig.publish(json!([control(Some("best"), "off", true)]));
    assert_eq!(rig.serve(session("a"), "").arm(), "spare");
}

#[test]
fn a_session_leaves_an_arm_in_trouble_without_trying_it() {
    let mut rig = Rig::new();
    assert_eq!(rig.serve(session("a"), "").arm(), "best");
    rig.serve_many(50, json!({}), "best");
    assert_eq!(rig.serve(session("a"), "best").arm(), "spare");
}

#[test]
fn gateways_that_share_nothing_agree_on_a_sessions_arm_and_group() {
    let mut rigs = [1, 2].map(|seed| Rig::with(Recipe::default(), seed));
    for rig in &mut rigs {
        let mut uncertain = arm(0.9);
        (uncertain["alpha"], uncertain["beta"]) = (90.into(), 10.into());
        rig.chat["arms"] = json!({"best": uncertain, "spare": uncertain, "worst": uncertain});
        rig.publish(json!([control(None, "control_share", 0.25)]));
    }
    let mut arms = ["best", "spare", "worst"];
    let [here, there] = rigs.map(|mut rig| {
        arms.rotate_left(1);
        Vec::from_iter(
            (0..2_000).map(|name| rig.serve(json!({"session": name.to_string(), "arms": arms}), "")),
        )
    });
    assert_shares(&here, [("best", 0.333), ("spare", 0.333)], 0.03);
    assert!((0.22..0.28).contains(&share_of_choice(&here, Choice::Control)));
    for (one, other) in here.iter().zip(&there) {
        assert_eq!(one.choice(), other.choice());
        assert!(one.choice() == Choice::Control || one.arm() == other.arm());
    }
}

#[test]
fn a_session_follows_a_decision_that_was_made_elsewhere() {
    let (mut here, mut there) = (Rig::new(), Rig::new());
    there.answer(&here.ask(session("a")).unwrap(), "worst");
    assert_eq!(there.ask(session("a")).unwrap().arm(), "worst");
}

#[test]
fn a_callers_own_id_is_refused_while_it_is_remembered() {
    let (mut rig, request) = (Rig::new(), json!({"decision_id": "mine"}));
    assert_eq!(rig.serve(request.clone(), "").id(), "mine");
    assert_eq!(rig.ask(request.clone()).unwrap_err().reason, Reason::Conflict);
    rig.pass(901_000);
    assert_eq!(rig.ask(request).unwrap().at_ms(), rig.now.unix_ms);
}
