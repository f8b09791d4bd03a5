//! What only Rust callers have: faults, and the typed client.

use pointsman_gateway::{Client, Config, Fault, Gateway, Reason, Secrets, Served};
use pointsman_protocol::{Delete, Reset};

use crate::support::{PATIENCE, Sandbox};

#[tokio::test]
async fn only_a_providers_own_faults_count() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    let client = Client::new(&learner.url, None).unwrap();
    let gateway = Gateway::start(Config::new(client.clone(), Secrets::random())).unwrap();
    // Arm `a` fails like this, and then this arm serves the request.
    let cases = [
        (500, None, true),
        (402, Some("b"), true),
        (400, Some("a"), false),
        (400, None, false),
        (413, Some("b"), false),
        (499, Some("b"), false),
    ];
    let decisions = cases.map(|(status, served_by, _)| {
        let decision = gateway.decide("chat", &["a", "b"]).unwrap();
        gateway.fail(&decision, "a", 1, Fault::of_status(status)).unwrap();
        served_by.inspect(|arm| _ = gateway.complete(&decision, arm, Served::default()).unwrap());
        decision
    });
    let totals = gateway.shutdown(PATIENCE).await;
    assert_eq!((totals.delivered, totals.waiting, totals.dropped.len()), (6, 0, 0));

    for (decision, case) in decisions.iter().zip(cases) {
        let events = client.decision(decision.id()).await.map(|history| history.events).unwrap_or_default();
        assert_eq!(events.iter().any(|event| event.attempt.is_some()), case.2, "{case:?}");
    }
    let late = gateway.complete(&decisions[0], "b", Served::default());
    assert_eq!((late.unwrap_err().reason, gateway.totals().dropped.len()), (Reason::Overloaded, 1));
}

#[tokio::test]
async fn the_client_administers_keys_of_any_name() {
    let sandbox = Sandbox::new().set("BANDIT_ADMIN_TOKEN", "admin-secret");
    let learner = sandbox.serve();
    let [admin, reader] = [Some("admin-secret"), None].map(|token| Client::new(&learner.url, token).unwrap());
    assert!(!format!("{admin:?}").contains("admin-secret"));
    let odd = "a&key=b +é/%";
    for key in [odd, "b", "c"] {
        let reset = Reset { key: key.into(), arm: Some("small".into()), composition: None, prior: None };
        assert_eq!(reader.reset(&reset).await.unwrap_err().reason(), Some(Reason::Unauthorized));
        assert_eq!(admin.reset(&reset).await.unwrap().arms, ["small"]);
    }
    assert!(reader.report(&[odd, "c"]).await.unwrap().keys.keys().eq([odd, "c"]));
    admin.delete(&Delete { key: odd.into(), arm: None }).await.unwrap();
    assert!(reader.parameters(&[]).await.unwrap().keys.keys().eq(["b", "c"]));
    assert_eq!(reader.history().await.unwrap().window_ms, 7_200_000);
}
