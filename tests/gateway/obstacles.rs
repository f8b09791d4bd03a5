//! Nothing between a gateway and its learner costs a reward, and no reward holds up another.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::front::{Front, Response};
use super::*;

/// Passes on every request for which `obstacle`, given its body, has no answer.
fn obstruct(
    front: &Front,
    learner: &Client,
    obstacle: impl Fn(&str) -> Option<Response> + Send + Sync + 'static,
) {
    let learner = learner.clone();
    front.proxy(move |method, path, body| {
        obstacle(body).unwrap_or_else(|| Response::from(&learner, method, path, body))
    });
}

#[test]
fn a_wrong_address_is_passed_over_and_alone_loses_nothing() {
    let sandbox = Sandbox::new();
    let (learner, no_such_method) =
        (sandbox.serve(), Front::answering(405, r#"{"status":405,"reason":"method_not_allowed"}"#));
    let wrong = format!("{}/policy,{}", learner.url, no_such_method.url);
    let [lost, found] = [wrong.clone(), format!("{wrong},{}", learner.url)].map(|urls| sidecar(&urls, &[]));
    [&lost, &found].into_iter().for_each(|sidecar| traffic(sidecar, 20));
    await_delivery(&found);
    await_parameters(&found);
    eventually("it says why", || lost.logged(&["ERROR", "rewards", "GATEWAY_LEARNER_URL"]) == 1);
    assert_eq!((learner.pulls(), metric(&lost, "rewards_waiting")), (20, 20.0));
}

#[test]
fn a_backlog_gets_past_a_limit_on_bodies() {
    for (status, page) in
        [(413, "<h1>Too large</h1>"), (413, r#"{"status":413,"reason":"too_large"}"#), (502, "")]
    {
        let (sandbox, front) = (Sandbox::new(), Front::new());
        let (learner, sidecar) = (sandbox.serve(), sidecar(&front.url, &[]));
        traffic(&sidecar, 300);
        obstruct(&front, &learner, move |body| (body.len() > 8_000).then(|| Response::new(status, page)));
        await_delivery(&sidecar);
        assert_eq!(learner.pulls(), 300, "{page}");
    }
}

#[test]
fn an_event_that_spoils_every_call_waits_alone() {
    for (status, page) in
        [(413, ""), (403, "<h1>Blocked</h1>"), (503, r#"{"status":503,"reason":"store_unavailable"}"#)]
    {
        let (sandbox, front) = (Sandbox::new(), Front::new());
        let (learner, sidecar) = (sandbox.serve(), sidecar(&front.url, &[]));
        let spoiler = sidecar.post("/v1/decide", &json!({"key": "spoiler", "arms": ["small"]})).ok();
        obstruct(&front, &learner, move |body| body.contains("spoiler").then(|| Response::new(status, page)));
        traffic(&sidecar, 10);
        complete(&sidecar, &spoiler);
        traffic(&sidecar, 50);
        eventually("the others are delivered", || metric(&sidecar, "rewards_delivered") == 60.0);
        assert_eq!([metric(&sidecar, "rewards_waiting"), metric(&sidecar, "rewards_set_aside")], [1.0, 1.0]);

        front.lead_to(&learner);
        await_delivery(&sidecar);
        assert_eq!(learner.pulls(), 61);
    }
}

#[test]
fn what_an_older_learner_refuses_waits_for_its_upgrade_while_the_rest_goes_on() {
    let (sandbox, front, refusals) = (Sandbox::new(), Front::new(), Arc::new(AtomicUsize::new(0)));
    let learner = sandbox.serve();
    let (older, counter) = (learner.clone(), refusals.clone());
    front.proxy(move |method, path, body| {
        counter.fetch_add(body.matches("latency_ms").count(), Relaxed);
        let response = Response::from(&older, method, path, &body.replace("latency_ms", "unknown_field"));
        Response { headers: String::new(), ..response }
    });
    let sidecar = sidecar(&front.url, &[]);
    for _ in 0..20 {
        sidecar
            .post("/v1/completion", &json!({"ticket": decide(&sidecar)["ticket"], "latency_ms": 400}))
            .ok();
        traffic(&sidecar, 1);
    }
    eventually("half are set aside", || metric(&sidecar, "rewards_set_aside") == 20.0);
    eventually("half are delivered", || metric(&sidecar, "rewards_delivered") == 20.0);
    assert_eq!(
        (sidecar.logged(&["ERROR", "upgrade the learner"]), metric(&sidecar, "breaker_open")),
        (1, 0.0)
    );

    front.lead_to(&learner);
    await_delivery(&sidecar);
    assert_eq!((learner.pulls(), refusals.load(Relaxed)), (40, 20));
}
