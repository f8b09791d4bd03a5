//! Wall clocks that step, by a year either way.

use serde_json::Value;

use crate::support::*;

const YEAR_S: i64 = 365 * 86_400;

fn uncertainty_s(learner: &Client) -> i64 {
    (learner.history()["clock"]["uncertainty_ms"].as_i64().unwrap() + 500) / 1000
}

fn await_run(learner: &Client) {
    let runs = || learner.history()["maintenance"]["runs"].as_u64().unwrap();
    let before = runs();
    eventually("maintenance runs", || runs() > before + 1);
}

/// Sends a new decision dated `at_ms`, which must be taken once.
#[track_caller]
fn learn(learner: &Client, taken: &mut Vec<Value>, at_ms: u64) {
    let event = completion(&format!("d-{}", taken.len()), at_ms, "small", 1.0);
    let ack = learner.send(&event).ok();
    assert_eq!((&ack["duplicate"], learner.send(&event).ok()), (&Value::from(false), repeated(&ack)));
    taken.push(event);
}

#[track_caller]
fn assert_none_counts_again(learner: &Client, taken: &[Value]) {
    assert!(learner.batch(taken).iter().all(|answer| answer["duplicate"] != false));
    assert_eq!(learner.pulls(), taken.len() as u64);
}

#[test]
fn a_step_costs_a_running_learner_nothing() {
    for step_s in [YEAR_S, -YEAR_S] {
        let (sandbox, faults) = Sandbox::new().window(600, 10).with_faults();
        let (learner, mut taken) = (sandbox.serve(), Vec::new());
        learn(&learner, &mut taken, now_ms());
        faults.set_clock(step_s);
        await_run(&learner);
        assert_eq!((uncertainty_s(&learner), learner.logged(&["WARN", "clock"])), (YEAR_S, 1));
        // From a gateway with the true time, and from one that shares the wrong one.
        learn(&learner, &mut taken, now_ms());
        learn(&learner, &mut taken, faults.clock_ms());
        await_run(&learner);
        assert!(learner.batch(&taken).iter().all(|answer| answer["duplicate"] == true));

        faults.set_clock(0);
        assert_eq!(uncertainty_s(&learner), 0);
        await_run(&learner);
        learn(&learner, &mut taken, now_ms());
        assert_eq!(learner.send(&taken[0]).ok(), repeated(&ack("applied", 1)));
        assert_none_counts_again(&learner, &taken);
    }
}

#[test]
fn a_start_under_a_wrong_clock_wedges_nothing() {
    for (step_s, restart) in [(YEAR_S, false), (YEAR_S, true), (-YEAR_S, false), (-YEAR_S, true)] {
        let (sandbox, faults) = Sandbox::new().window(600, 10).with_faults();
        let (mut learner, mut taken) = (sandbox.serve(), Vec::new());
        learn(&learner, &mut taken, now_ms());
        learner.stop();
        faults.set_clock(step_s);
        learner = sandbox.serve();
        await_run(&learner);
        let just_past = taken[0]["decision_at_ms"].as_u64().unwrap() + 1;
        assert_eq!(learner.history()["watermark_ms"], if step_s > 0 { just_past } else { 0 });
        faults.set_clock(0);
        if restart {
            learner.stop();
            learner = sandbox.serve();
        }
        learn(&learner, &mut taken, now_ms());
        assert_none_counts_again(&learner, &taken);
    }
}

#[test]
fn gateways_that_share_a_wrong_clock_for_longer_than_the_window_wedge_nothing() {
    let scenario = |step_s: i64, restart: bool| {
        let (sandbox, faults) =
            Sandbox::new().window(4, 1).set("BANDIT_HISTORY_MAX_EVENTS", 20).with_faults();
        let (mut learner, mut taken) = (sandbox.serve(), Vec::new());
        let compacted = |learner: &Client| learner.history()["ts2_events"] == 0;
        learn(&learner, &mut taken, now_ms());
        eventually("the true past is compacted", || compacted(&learner));

        faults.set_clock(step_s);
        learn(&learner, &mut taken, faults.clock_ms());
        eventually("the wrong clock is believed", || uncertainty_s(&learner) == 0 && compacted(&learner));
        let filler = completions("filler", 21, faults.clock_ms());
        assert_eq!(learner.batch(&filler)[20]["reason"], "history_full_within_window");
        taken.extend_from_slice(&filler[..20]);

        faults.set_clock(0);
        if restart {
            learner.kill();
            learner = sandbox.serve();
        }
        learn(&learner, &mut taken, now_ms());
        assert_none_counts_again(&learner, &taken);
        let left_over = if step_s > 0 { 20 } else { 0 };
        eventually("the present is compacted", || {
            learner.history()["ts2_events"] == left_over && uncertainty_s(&learner) == 0
        });
        learn(&learner, &mut taken, now_ms());
        learner.stop();

        // Only the watermark and its gaps stand between these retries and a second count.
        let sandbox =
            sandbox.set("BANDIT_HISTORY_WINDOW_S", 3 * YEAR_S).set("BANDIT_HISTORY_MAX_EVENTS", 1000);
        assert_none_counts_again(&sandbox.serve(), &taken);
        sandbox.succeeds(&["check"]);
    };
    std::thread::scope(|scope| {
        for (step_s, restart) in [(YEAR_S, false), (YEAR_S, true), (-YEAR_S, false), (-YEAR_S, true)] {
            scope.spawn(move || scenario(step_s, restart));
        }
    });
}

#[test]
fn a_full_budget_compacts_between_the_two_readings_and_leaves_a_sound_store() {
    let (sandbox, faults) = Sandbox::new().window(600, 10).set("BANDIT_HISTORY_MAX_EVENTS", 4).with_faults();
    let (learner, mut taken) = (sandbox.serve(), Vec::new());
    for step_s in [0, 3_600, 7_200] {
        faults.set_clock(step_s);
        (0..3).for_each(|_| learn(&learner, &mut taken, faults.clock_ms()));
    }
    assert_eq!(
        (learner.history()["maintenance"]["inline_compacted_events"].as_u64(), sandbox.rows()),
        (Some(3), 6)
    );
    sandbox.succeeds(&["check"]);
    learner.kill();

    faults.set_clock(0);
    let learner = sandbox.serve();
    assert!(learner.batch(&taken[..3]).iter().all(|answer| answer["duplicate"] == true));
    learn(&learner, &mut taken, now_ms());
    faults.set_clock(3_600);
    learner.send(&taken[3]).refused(410, "outside_history_window");
    assert_none_counts_again(&learner, &taken);
}
