//! What counts, and where.

use serde_json::json;

use super::*;

#[test]
fn every_event_counts_once_however_often_it_is_sent() {
    let (sandbox, events) = (Sandbox::new(), traffic(1, 3_000));
    let learner = sandbox.serve();
    learner.batch(&events[..2_000]);
    assert_adds_up(&learner, &events[..2_000]);
    learner.batch(&events);
    learner
        .send(&with(
            events.iter().find(|event| event["kind"] == "completion").unwrap().clone(),
            "cost_usd",
            9,
        ))
        .refused(409, "conflict");
    assert_adds_up(&learner, &events);
}

#[test]
fn a_stale_rating_counts_and_neither_a_reset_nor_a_delete_takes_anything_away() {
    let (sandbox, at_ms) = (Sandbox::new(), recent_step_ms());
    let learner = sandbox.serve();
    let events = [
        completion("one", at_ms, "small", 1.0),
        completion("two", at_ms, "small", 1.0),
        rating("one", at_ms, 1, 1.0),
        rating("one", at_ms, 2, 0.25),
        rating("two", at_ms, 1, 0.5),
    ];
    learner.batch(&events[..3]);
    learner.post("/policy/admin/reset", &json!({"key": "chat"})).ok();
    assert_eq!(learner.send(&events[3]).ok()["outcome"], "stale");
    learner.post("/policy/admin/delete", &json!({"key": "chat"})).ok();
    assert_eq!(learner.send(&events[4]).ok()["outcome"], "stale");
    assert_adds_up(&learner, &events);
}

#[test]
fn a_key_covers_its_family_under_any_recipe_and_no_other_key() {
    let (sandbox, at_ms) = (Sandbox::new(), recent_step_ms());
    let keyed = |key: &str| with(completion(key, at_ms, "small", 1.0), "key", key);
    let mut events =
        Vec::from(["chat", "chat/a/b/c/d", "chat0", "chatter", "cha", "chat@example"].map(keyed));
    events.push(with(keyed("chat@thrifty"), "composition", "thrifty"));
    // Enough to fill pages between the key and its children, and among those.
    events.extend((0..2_000).flat_map(|number| ["-", "/"].map(|mark| keyed(&format!("chat{mark}{number}")))));
    let check = |learner: &Client| {
        let counts =
            [("chat", 2_003), ("chat/a", 1), ("chat/a/b/c", 0), ("chat/1999", 1), ("chat-7", 1), ("c", 0)];
        for (key, count) in counts {
            assert_eq!(usage(learner, &format!("key={key}"))["total"]["completions"], count, "{key}");
        }
        assert_eq!(usage(learner, "")["total"]["completions"], events.len());
    };
    let learner = sandbox.serve();
    learner.batch(&events);
    check(&learner);
    learner.stop();
    check(&sandbox.serve());
}

#[test]
fn rows_go_by_decision_time_and_give_percentiles() {
    let (sandbox, start_ms) = (Sandbox::new(), recent_step_ms() - 4 * STEP_MS);
    let learner = sandbox.serve();
    let event = |number: u64| {
        let at_ms = start_ms + number % 4 * STEP_MS + number;
        measured(completion(&number.to_string(), at_ms, "small", 1.0), (number + 1) as f64, 0.002)
    };
    learner.batch(&Vec::from_iter((0..1_000).map(event)));
    let steps = |query: String| {
        let rows = usage(&learner, &query)["rows"].take();
        let step =
            |row: &Value| (row["at_ms"].as_u64().unwrap() - start_ms, row["completions"].as_u64().unwrap());
        Vec::from_iter(rows.as_array().unwrap().iter().map(step))
    };
    assert_eq!(steps(format!("from_ms={}&step_s=900", start_ms + 7)), [(0, 750), (3 * STEP_MS, 250)]);
    assert_eq!(
        steps(format!("from_ms={}&to_ms={}", start_ms + STEP_MS, start_ms + 3 * STEP_MS)),
        [(STEP_MS, 500)]
    );
    let answer = usage(&learner, "");
    assert_eq!((&answer["rows"][0]["cost_usd"], &answer["comparison"]), (&json!(2.0), &Value::Null));
    for (field, truth) in [("latency_p50_ms", 500.0), ("latency_p95_ms", 950.0)] {
        assert!((answer["rows"][0][field].as_f64().unwrap() / truth - 1.0).abs() < 0.022, "{answer}");
    }
}

#[test]
fn the_comparison_takes_only_the_keys_and_steps_that_hold_both_groups() {
    let (sandbox, at_ms) = (Sandbox::new(), recent_step_ms());
    let learner = sandbox.serve();
    let groups = [
        ("dear", at_ms, "control", 0.1, 300),
        ("dear", at_ms, "guarded", 0.1, 100),
        ("cheap", at_ms, "control", 0.001, 40),
        ("cheap", at_ms, "learned", 0.001, 360),
        ("cheap", at_ms, "sole", 5.0, 50),
        ("cheap", at_ms - STEP_MS, "learned", 5.0, 50),
        ("shadow", at_ms, "control", 5.0, 50),
    ];
    for (key, at_ms, choice, cost_usd, count) in groups {
        let events = completions(&format!("{key}-{at_ms}-{choice}"), count, at_ms).into_iter();
        let events =
            events.map(|event| with(with(measured(event, 100.0, cost_usd), "key", key), "choice", choice));
        learner.batch(&Vec::from_iter(events));
    }
    let cost = &usage(&learner, "")["comparison"]["cost_usd"];
    assert!(
        ["learned", "control"].iter().all(|group| (cost[group].as_f64().unwrap() - 0.0505).abs() < 1e-12),
        "{cost}"
    );
    assert_eq!((&cost["verdict"], &cost["learned_count"]), (&json!("no_clear_difference"), &json!(460)));
    assert_eq!(usage(&learner, "key=shadow")["comparison"], Value::Null);
}

#[test]
fn an_answer_is_bounded_in_arms_and_a_bad_query_is_named() {
    let (sandbox, at_ms) = (Sandbox::new(), recent_step_ms());
    let learner = sandbox.serve();
    let event = |number: usize| {
        let name = number.to_string();
        with(completion(&name, at_ms, &name, 1.0), "key", format!("key-{}", number % 10))
    };
    learner.batch(&Vec::from_iter((0..1_200).map(event)));
    let answer = usage(&learner, "");
    assert_eq!(answer["rows"].as_array().unwrap().len(), 1_001);
    assert_eq!((&answer["arms"][0]["arm"], &answer["arms"][0]["completions"]), (&Value::Null, &json!(200)));

    let bad =
        ["step_s=0", "step_s=60", "from_ms=-1", "to_ms=1e3", "from_ms=9&to_ms=8", "key=", "key=a&key=b"];
    for query in bad {
        let detail = learner.get(&format!("/policy/usage?{query}")).refused(422, "invalid");
        assert!(detail.contains(query.split('=').next().unwrap()), "{query}: {detail}");
    }
    for query in
        ["to_ms=0", "from_ms=9007199254740991", "from_ms=0&to_ms=9007199254740991&step_s=9007199254740900"]
    {
        usage(&learner, query);
    }
}
