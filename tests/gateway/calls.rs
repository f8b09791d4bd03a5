//! The sidecar's calls, and what the learner makes of them.

use super::front::Front;
use super::*;

#[test]
fn a_request_with_a_fallback_and_a_rating_reaches_the_learner_as_one_decision() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    let sidecar = sidecar(&learner.url, &[]);
    let before_ms = now_ms();
    let decided = decide(&sidecar);
    let (started, ticket, ranking) = (before_ms..=now_ms(), &decided["ticket"], &decided["ranking"]);
    assert_eq!(decided["arm"], ranking[0]);

    let failure = json!({"ticket": ticket, "arm": ranking[0], "attempt": 1});
    let completion =
        json!({"ticket": ticket, "arm": ranking[1], "quality": 0.5, "latency_ms": 0, "cost_usd": 0});
    assert_eq!(sidecar.post("/v1/failure", &failure).status, 202);
    let envelope = &sidecar.post("/v1/completion", &completion).ok()["envelope"];
    assert_eq!(sidecar.post("/v1/feedback", &thumbs_up("envelope", envelope)).status, 202);
    sidecar.post("/v1/feedback", &json!({"envelope": envelope, "rating": null, "revision": 2})).ok();
    await_delivery(&sidecar);

    let history = history_of(&learner, &decided);
    assert!(started.contains(&history["decision_at_ms"].as_u64().unwrap()));
    assert_eq!([&history["key"], &history["composition"]], ["chat", "default"]);
    let summary = |event: &Value| json!([event["kind"], event["arm"], event["reward"], event["rating"]]);
    let expected = [
        json!(["failed_attempt", ranking[0], 0.0, null]),
        json!(["completion", ranking[1], 0.5, null]),
        json!(["rating", ranking[1], null, 1.0]),
        json!(["rating", ranking[1], null, null]),
    ];
    assert_eq!(history["events"].as_array().unwrap().iter().map(summary).collect::<Vec<_>>(), expected);
}

#[test]
fn models_weights_a_session_and_an_id_travel_from_the_call_to_the_learner() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    let (here, there) = (sidecar(&learner.url, &[]), sidecar(&learner.url, &[]));
    let arms = json!([{"name": "small", "model": "s", "weight": 0}, {"name": "large", "model": "l"}]);
    let request = json!({"key": "chat", "arms": arms, "session": "thread", "decision_id": "mine"});
    let decided = here.post("/v1/decide", &request).ok();
    assert_eq!([&decided["decision_id"], &decided["arm"], &decided["choice"]], ["mine", "large", "guarded"]);
    here.post("/v1/decide", &request).refused(409, "conflict");

    there.post("/v1/completion", &json!({"ticket": decided["ticket"], "arm": "small"})).ok();
    assert_eq!(there.post("/v1/decide", &with(request.clone(), "decision_id", "next")).ok()["arm"], "small");
    await_delivery(&there);
    assert_eq!(history_of(&learner, &decided)["events"][0]["choice"], "guarded");

    for bad in [
        json!({"name": "a", "weight": -1}),
        json!({"name": "a", "modle": "m"}),
        json!({"model": "m"}),
        json!(["a"]),
    ] {
        let detail = here.post("/v1/decide", &json!({"key": "chat", "arms": [bad]})).refused(422, "invalid");
        assert!(detail.contains("`arms`") && detail.contains("`weight`"), "{detail}");
    }
}

#[test]
fn a_streams_rating_waits_for_its_completion() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    let sidecar = sidecar(&learner.url, &[]);
    let decided = decide(&sidecar);
    let sealed = sidecar.post("/v1/envelope", &json!({"ticket": decided["ticket"]}));
    assert_eq!((sealed.status, metric(&sidecar, "rewards_reported")), (200, 0.0));

    sidecar.post("/v1/feedback", &thumbs_up("envelope", &sealed.json["envelope"])).ok();
    complete(&sidecar, &decided);
    await_delivery(&sidecar);
    let rating = &history_of(&learner, &decided)["events"][0];
    assert_eq!([&rating["outcome"], &rating["counts"]], [&json!("pending"), &json!(true)]);
}

#[test]
fn a_ticket_keeps_its_recipe_at_a_sidecar_with_other_weights() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    let (old, new) = (sidecar(&learner.url, &[]), sidecar(&learner.url, &["--cost-weight", "0.6"]));
    let (by_old, by_new) = (decide(&old), decide(&new));
    complete(&new, &by_old);
    complete(&old, &by_new);
    [&old, &new].into_iter().for_each(|sidecar| await_delivery(sidecar));

    let [by_old, by_new] = [by_old, by_new].map(|decided| history_of(&learner, &decided));
    assert_eq!(by_old["key"], "chat");
    assert_eq!(by_new["key"], format!("chat@{}", by_new["composition"].as_str().unwrap()));
    let percent = |history: &Value| (history["events"][0]["reward"].as_f64().unwrap() * 100.0).round();
    assert_eq!([percent(&by_old), percent(&by_new)], [100.0, 60.0]);
}

#[test]
fn a_bad_call_is_refused_by_its_field_and_reports_nothing() {
    let sidecar = sidecar(&Front::new().url, &[]);
    let decided = decide(&sidecar);
    let (ticket, id) = (&decided["ticket"], &decided["decision_id"]);
    let too_many: Vec<String> = (0..257).map(|arm| arm.to_string()).collect();
    for (call, body, field) in [
        ("decide", json!({"key": "chat", "arms": []}), "arms"),
        ("decide", json!({"key": "chat", "arms": ["a", "b", "a"]}), "arms"),
        ("decide", json!({"key": "chat", "arms": ["a", 1]}), "arms"),
        ("decide", json!({"key": "chat", "arms": ["a\n"]}), "arms"),
        ("decide", json!({"key": "chat", "arms": too_many}), "arms"),
        ("decide", json!({"key": "", "arms": ["a"]}), "key"),
        ("decide", json!({"key": "chat", "arms": ["a"], "decision_at_ms": 1}), "decision_at_ms"),
        ("failure", json!({"ticket": ticket, "arm": "other", "attempt": 1}), "arm"),
        ("failure", json!({"ticket": ticket, "arm": "small", "attempt": 65}), "attempt"),
        ("completion", json!({"ticket": ticket, "arm": "other"}), "arm"),
        ("completion", json!({"ticket": ticket, "quality": 1.5}), "quality"),
        ("completion", json!({"ticket": ticket, "latency_ms": -1}), "latency_ms"),
        ("completion", json!({}), "ticket"),
        ("envelope", json!({"ticket": ticket, "arm": "other"}), "arm"),
        ("feedback", json!({"rating": 1, "revision": 1}), "envelope"),
        ("feedback", with(thumbs_up("decision_id", id), "envelope", "x"), "envelope"),
        ("feedback", with(thumbs_up("decision_id", id), "decision_at_ms", 1), "decision_at_ms"),
        ("feedback", json!({"decision_id": id, "revision": 1}), "rating"),
        ("feedback", json!({"decision_id": id, "rating": 1}), "revision"),
    ] {
        let detail = sidecar.post(&format!("/v1/{call}"), &body).refused(422, "invalid");
        assert!(detail.starts_with(&format!("`{field}`")), "{call} {body}: {detail}");
    }
    sidecar.request("POST", "/v1/decide", b"{").unwrap().refused(400, "invalid");
    sidecar.request("POST", "/v1/decide", &[b' '; 200_000]).unwrap().refused(413, "too_large");
    sidecar.get("/v1/decide").refused(405, "method_not_allowed");
    assert_eq!(metric(&sidecar, "rewards_reported"), 0.0);
}

#[test]
fn the_largest_offer_gives_a_ticket_that_can_be_used() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    let sidecar = sidecar(&learner.url, &["--cost-weight", "0.6"]);
    let arms: Vec<String> = (0..256).map(|arm| format!("{arm:0256}")).collect();
    complete(&sidecar, &sidecar.post("/v1/decide", &json!({"key": "é".repeat(128), "arms": arms})).ok());
    await_delivery(&sidecar);
    assert_eq!(learner.pulls(), 1);
}

#[test]
fn routing_follows_the_learner_back_to_an_earlier_sequence_and_outlasts_it() {
    let (front, sites) = (Front::new(), [Sandbox::new(), Sandbox::new()]);
    let sidecar = sidecar(&front.url, &[]);
    let always_picks = |arm| (0..30).all(|_| decide(&sidecar)["arm"] == arm);
    assert_eq!(metric(&sidecar, "learner_history_utilization"), -1.0);
    assert!(!always_picks("small") && !always_picks("large"));

    for (sandbox, best, worst, count) in
        [(&sites[0], "small", "large", 200), (&sites[1], "large", "small", 100)]
    {
        let learner = sandbox.serve();
        let reward = |number| completion(&format!("{number}"), now_ms(), best, 1.0);
        let fault = |number| failure(&format!("failed-{number}"), now_ms(), worst, 1);
        learner.batch(&(0..count).flat_map(|number| [reward(number), fault(number)]).collect::<Vec<_>>());
        front.lead_to(&learner);
        eventually("it has polled", || metric(&sidecar, "learner_history_events") == f64::from(2 * count));
        front.lead_nowhere();
        learner.kill();
        eventually("the parameters age", || metric(&sidecar, "params_age_seconds") > 1.5);
        assert!(always_picks(best));
    }
}

#[test]
fn a_learner_that_forgets_too_soon_is_pointed_out() {
    let (short, long) = (Sandbox::new().window(600, 5), Sandbox::new());
    let (front, learner) = (Front::new(), short.serve());
    let sidecar = sidecar(&front.url, &[]);
    front.lead_to(&learner);
    eventually("the window is short", || metric(&sidecar, "learner_history_window_short") == 1.0);
    (0..3).for_each(|_| _ = complete(&sidecar, &decide(&sidecar)));

    let roomier = long.serve();
    front.lead_to(&roomier);
    learner.kill();
    eventually("the window is long enough", || metric(&sidecar, "learner_history_window_short") == 0.0);
    complete(&sidecar, &decide(&sidecar));
    assert_eq!(metric(&sidecar, "feedback_horizon_beyond_window"), 3.0);
    let warnings = ["BANDIT_HISTORY_ENVELOPE_TTL_S", "BANDIT_HISTORY_WINDOW_S", "window again"];
    assert_eq!(warnings.map(|words| sidecar.logged(&["WARN", words])), [1, 1, 1]);
}
