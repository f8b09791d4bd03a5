//! Rewards that are too early for the learner's clock wait.

use super::front::Front;
use super::state::sidecar_at;
use super::*;

#[test]
fn a_backlog_outlasts_a_learner_that_starts_with_a_slow_clock() {
    let ((sandbox, faults), front) = (Sandbox::sqlite().with_faults(), Front::new());
    let sidecar = sidecar(&front.url, &[]);
    traffic(&sidecar, 100);
    faults.set_clock(-600);
    let learner = sandbox.serve();
    front.lead_to(&learner);
    eventually("all are set aside", || metric(&sidecar, "rewards_set_aside") == 100.0);
    eventually("it says why", || sidecar.logged(&["WARN", "clock is ahead"]) == 1);
    faults.set_clock(0);
    await_delivery(&sidecar);
    assert_eq!(learner.pulls(), 100);
}

#[test]
fn a_fast_clock_delays_only_the_decisions_that_it_dated() {
    let (sandbox, (home, faults)) = (
        Sandbox::new().window(600, 2).set("BANDIT_HISTORY_RETRY_HORIZON_S", 300),
        Sandbox::sqlite().with_faults(),
    );
    let learner = sandbox.serve();
    let sidecar = sidecar_at(&home, &learner.url, &[]);
    faults.set_clock(100);
    traffic(&sidecar, 3);
    faults.set_clock(4);
    traffic(&sidecar, 5);
    faults.set_clock(0);
    traffic(&sidecar, 7);
    eventually("all but the earliest are delivered", || metric(&sidecar, "rewards_delivered") == 12.0);
    assert_eq!((metric(&sidecar, "rewards_waiting"), &learner.history()["refused"]), (3.0, &json!({})));
    sidecar.stop();
    assert_eq!(metric(&sidecar_at(&home, &learner.url, &[]), "rewards_waiting"), 3.0);
}

#[test]
fn at_the_horizon_early_rewards_are_sent_once_and_count_under_the_refusal() {
    let (sandbox, (home, faults)) = (Sandbox::new(), Sandbox::sqlite().with_faults());
    faults.set_clock(3_600);
    let learner = sandbox.serve();
    let sidecar = sidecar_at(&home, &learner.url, &["--retry-horizon-s", "1"]);
    traffic(&sidecar, 10);
    await_delivery(&sidecar);
    assert_eq!(dropped(&sidecar, "refused_decision_time_in_future"), 10);
    assert_eq!(learner.history()["refused"], json!({"completion": {"decision_time_in_future": 10}}));
}
