//! What a router does by itself, while the parameters never change.

use super::*;

impl Rig {
    /// Routes requests a second apart, and counts those that go to `best`, where `end` says how they went.
    fn calls_to_best(&mut self, requests: usize, mut end: impl FnMut(&Self, &Decision)) -> usize {
        let goes_to_best = |_: &usize| {
            let decision = self.decide();
            self.pass(1_000);
            let is_best = decision.arm() == "best";
            if is_best {
                end(self, &decision)
            } else {
                self.answer(&decision, "spare")
            }
            is_best
        };
        (0..requests).filter(goes_to_best).count()
    }
}

fn answered(rig: &Rig, decision: &Decision) {
    rig.answer(decision, "best");
}

fn failed(fault: Fault) -> impl Fn(&Rig, &Decision) {
    move |rig, decision| {
        rig.router.fail(decision, "best", 1, fault, rig.now).unwrap();
        rig.answer(decision, "spare");
    }
}

#[test]
fn a_dead_or_silent_arm_is_left_and_found_again_without_the_learner() {
    for is_silent in [false, true] {
        let trouble = |rig: &Rig, decision: &Decision| {
            if !is_silent {
                failed(Fault::Provider)(rig, decision);
            }
        };
        let mut rig = Rig::new();
        assert_eq!(rig.calls_to_best(100, answered), 100);
        let calls = rig.calls_to_best(2_000, trouble);
        assert!((10..30).contains(&calls), "{calls}");
        assert!(rig.calls_to_best(1_000, answered) >= 1_000 - 256);
    }
}

#[test]
fn the_callers_own_faults_move_no_traffic() {
    for fault in [Fault::Caller, Fault::Rejection] {
        assert_eq!(Rig::new().calls_to_best(300, failed(fault)), 300);
    }
}

#[test]
fn decisions_that_are_never_reported_do_not_sink_an_arm_that_answers() {
    let mut count = 0;
    let one_in_three = |rig: &Rig, decision: &Decision| {
        count += 1;
        if count % 3 == 0 {
            answered(rig, decision);
        }
    };
    assert_eq!(Rig::new().calls_to_best(600, one_in_three), 600);
}

#[test]
fn an_impatient_caller_neither_moves_traffic_nor_blames_the_arm() {
    let mut rig = Rig::new();
    for _ in 0..200 {
        let decision = rig.decide();
        rig.pass(300);
        assert_eq!(decision.arm(), "best");
        assert_eq!(rig.router.abandon(&decision, "best", 1, rig.now), Ok(None));
    }
}

#[test]
fn a_pause_that_a_provider_asks_for_lasts_a_minute_at_most() {
    let mut rig = Rig::new();
    assert_eq!(rig.calls_to_best(1, failed(Fault::RateLimit { retry_after: Some(Duration::MAX) })), 1);
    assert_eq!(rig.calls_to_best(60, answered), 0);
    assert!(rig.calls_to_best(60, answered) > 40);
}

#[test]
fn one_keys_trouble_is_not_anothers() {
    let mut rig = Rig::new();
    for _ in 0..50 {
        let decision = rig.router.decide("code", &["best"], rig.now, &mut rig.random).unwrap();
        rig.pass(10);
        rig.router.fail(&decision, "best", 1, Fault::Provider, rig.now).unwrap();
    }
    assert_eq!(rig.calls_to_best(50, answered), 50);
}
