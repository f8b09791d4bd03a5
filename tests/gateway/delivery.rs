//! Every reward is delivered or counted as dropped, whatever befalls the learner.

use rustix::process::Signal;

use super::front::Front;
use super::*;

#[test]
fn across_kills_of_the_learner_sent_equals_applied_plus_dropped() {
    let (sandbox, front) = (Sandbox::new(), Front::new());
    let sidecar = sidecar(&front.url, &["--queue-capacity", "50"]);
    let (mut sent, mut turned_away, mut contradicted) = (0, 0, 0);
    // Returns whether the queue took it.
    let mut request = || {
        let completion = json!({"ticket": decide(&sidecar)["ticket"]});
        let mut report = |body: &Value| {
            let reply = sidecar.post("/v1/completion", body);
            sent += 1;
            if reply.status != 202 {
                reply.refused(503, "overloaded");
                turned_away += 1;
            }
            reply.status == 202
        };
        let is_queued = report(&completion);
        if is_queued && rand::random_bool(0.2) && report(&with(completion, "quality", 0)) {
            contradicted += 1;
        }
        is_queued
    };
    for _ in 0..3 {
        let learner = sandbox.serve();
        front.lead_to(&learner);
        await_delivery(&sidecar);
        let before = learner.pulls();
        eventually("rewards flow", || {
            (0..10).filter(|_| request()).count() > 0 && learner.pulls() > before + 30
        });
        front.lead_nowhere();
        learner.kill();
        eventually("the queue is full", || !(0..50).all(|_| request()));
    }
    let learner = sandbox.serve();
    front.lead_to(&learner);
    await_delivery(&sidecar);

    assert!(turned_away > 0 && contradicted > 0);
    assert_eq!(
        [dropped(&sidecar, "queue_full"), dropped(&sidecar, "refused_conflict")],
        [turned_away, contradicted]
    );
    assert_eq!(sent, learner.pulls() + turned_away + contradicted);
    assert_eq!(metric(&sidecar, "rewards_delivered") as u64, learner.pulls());
}

#[test]
fn refusals_are_sent_once_and_leave_the_breaker_shut() {
    let sandbox = Sandbox::new().set("BANDIT_HISTORY_MAX_EVENTS", 1);
    let learner = sandbox.serve();
    let sidecar = sidecar(&learner.url, &["--learner-timeout-s", "60"]);
    for _ in 0..11 {
        traffic(&sidecar, 1);
        await_delivery(&sidecar);
        assert_eq!(metric(&sidecar, "breaker_open"), 0.0);
    }
    assert_eq!(dropped(&sidecar, "refused_history_full_within_window"), 10);
    assert_eq!(learner.history()["refused"], json!({"completion": {"history_full_within_window": 10}}));
    assert_eq!(sidecar.logged(&["WARN", "refused_history_full_within_window"]), 1);
}

#[test]
fn a_final_refusal_of_a_whole_batch_is_not_retried_whatever_its_status() {
    let front = Front::answering(503, r#"{"status":503,"reason":"from_a_later_release"}"#);
    let sidecar = sidecar(&front.url, &[]);
    traffic(&sidecar, 5);
    await_delivery(&sidecar);
    assert_eq!((dropped(&sidecar, "refused_unknown"), metric(&sidecar, "breaker_open")), (5, 0.0));
}

#[test]
fn a_wrong_token_is_loud_and_loses_nothing() {
    let (sandbox, front) = (Sandbox::new(), Front::new());
    let learner = sandbox.serve_with(&["--api-token", "mistyped-token"]);
    front.lead_to(&learner);
    let sidecar = sidecar(&front.url, &["--learner-token", "agreed-token"]);
    traffic(&sidecar, 20);
    eventually("the breaker opens", || metric(&sidecar, "breaker_open") == 1.0);
    assert_eq!(sidecar.logged(&["ERROR", "BANDIT_API_TOKEN", "rewards"]), 1);
    assert!(metric(&sidecar, r#"learner_failures{call="rewards",cause="denied"}"#) > 0.0);

    front.lead_nowhere();
    learner.stop();
    let learner = sandbox.serve_with(&["--api-token", "agreed-token"]);
    front.lead_to(&learner);
    await_delivery(&sidecar);
    assert_eq!((learner.with_token("agreed-token").pulls(), metric(&sidecar, "breaker_open")), (20, 0.0));
    assert!(!sidecar.log().contains("-token"));
}

#[test]
fn rewards_are_given_up_at_the_learners_horizon_if_that_is_shorter() {
    let (sandbox, front) = (Sandbox::new().set("BANDIT_HISTORY_RETRY_HORIZON_S", 1), Front::new());
    let learner = sandbox.serve();
    front.lead_to(&learner);
    let sidecar = sidecar(&front.url, &[]);
    await_parameters(&sidecar);
    front.lead_nowhere();
    learner.kill();
    traffic(&sidecar, 20);
    await_delivery(&sidecar);
    assert_eq!(dropped(&sidecar, "retries_exhausted"), 20);
}

#[test]
fn the_writer_is_found_behind_all_that_cannot_take_rewards() {
    let sites = [Sandbox::new(), Sandbox::new()];
    let [frozen, writer] = sites.each_ref().map(Sandbox::serve);
    let useless = [
        Front::new(),
        Front::answering(503, r#"{"status":503,"reason":"store_unavailable"}"#),
        Front::answering(502, "<h1>Bad gateway</h1>"),
        Front::answering(200, r#"{"results":[]}"#),
    ];
    frozen.signal(Signal::STOP);
    let urls = format!("{},{},{}", frozen.url, useless.map(|front| front.url).join(","), writer.url);
    let sidecar = sidecar(&urls, &["--learner-timeout-s", "2"]);
    traffic(&sidecar, 20);
    await_delivery(&sidecar);
    await_parameters(&sidecar);
    assert_eq!(writer.pulls(), 20);
}

#[test]
fn without_a_state_folder_a_stop_delivers_what_waits_or_counts_it() {
    let (sandbox, front) = (Sandbox::new(), Front::new());
    let [mut hasty, mut patient] =
        ["0.1", "60"].map(|seconds| sidecar(&front.url, &["--drain-s", seconds, "--state-dir", "none"]));
    for sidecar in [&hasty, &patient] {
        traffic(sidecar, 20);
        sidecar.signal(Signal::TERM);
    }
    assert!(hasty.wait().success());
    assert_eq!(hasty.logged(&["stopped", "delivered=0", "dropped=20"]), 1);

    let learner = sandbox.serve();
    front.lead_to(&learner);
    assert!(patient.wait().success());
    assert_eq!((learner.pulls(), patient.logged(&["stopped", "delivered=20", "dropped=0"])), (20, 1));
}

#[test]
fn https_reaches_a_learner_only_under_a_trusted_certificate() {
    let (sandbox, (front, certificate), (_, unrelated)) = (Sandbox::new(), Front::secure(), Front::secure());
    let learner = sandbox.serve();
    front.lead_to(&learner);
    let [trusting, wary] = [("right.pem", certificate), ("wrong.pem", unrelated)].map(|(name, pem)| {
        std::fs::write(sandbox.path(name), pem).unwrap();
        let sidecar =
            Process::start(sidecar_command(&front.url, &[]).env("SSL_CERT_FILE", sandbox.path(name)));
        traffic(&sidecar, 3);
        sidecar
    });
    await_delivery(&trusting);
    eventually("the certificate is turned down", || wary.logged(&["WARN", "rewards", "certificate"]) > 0);
    assert_eq!(learner.pulls(), 3);
}
