//! What the parser takes, and how it names what it does not.

use pointsman_protocol::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

fn examples() -> [Value; 4] {
    [
        json!({"kind":"completion","decision_id":"d","decision_at_ms":5,"key":"k","arm":"a","reward":0.9}),
        json!({"kind":"failed_attempt","decision_id":"d","decision_at_ms":5,"key":"k","arm":"a","attempt":1}),
        json!({"kind":"rating","decision_id":"d","decision_at_ms":5,"key":"k","revision":1,"rating":null}),
        json!({"semantics":"ts1","event_id":"e","key":"k","arm":"a","reward":1.0}),
    ]
}

/// The example with one field set to raw JSON, which may be something that `Value` cannot hold.
fn with(example: &Value, field: &str, raw: &str) -> String {
    let mut example = example.clone();
    example[field] = json!("@");
    example.to_string().replace(r#""@""#, raw)
}

#[track_caller]
fn assert_names(json: &str, field: &str) {
    let refusal = Event::parse(json.as_bytes()).expect_err(json).refusal;
    assert_eq!((refusal.status, refusal.reason), (422, Reason::Invalid), "{json}");
    assert!(refusal.detail.contains(&format!("`{field}`")), "{json}: {refusal}");
}

#[test]
fn events_serialise_to_what_was_parsed() {
    for example in examples() {
        assert_eq!(json!(Event::parse(example.to_string().as_bytes()).unwrap()), example);
    }
}

#[test]
fn spelling_makes_no_difference() {
    let plain =
        r#"{"kind":"completion","decision_id":"d","decision_at_ms":5,"key":"k","arm":"a","reward":0}"#;
    let fancy = "\u{feff} {\"reward\":-0.0,\"arm\":\"\\u0061\",\"k\\u0065y\":\"k\",\"decision_at_ms\":5.0e0,\r\n\
        \"decision_id\":\"d\",\"kind\":\"completion\",\"semantics\":\"ts2\",\"composition\":\"default\"}\r\n";
    let [plain, fancy] = [plain, fancy].map(|json| format!("{:?}", Event::parse(json.as_bytes()).unwrap()));
    assert_eq!(plain, fancy);
}

#[test]
fn missing_repeated_unknown_and_misplaced_fields_are_named() {
    let every_field = examples().map(|example| example.as_object().unwrap().clone());
    for example in examples() {
        let json = example.to_string();
        for (field, value) in example.as_object().unwrap() {
            let mut short = example.clone();
            short.as_object_mut().unwrap().remove(field);
            assert_names(&short.to_string(), field);
            assert_names(&format!("{{\"{field}\":{value},{}", &json[1..]), field);
        }
        for (field, value) in every_field.iter().flatten() {
            if example.get(field).is_none() && field != "semantics" {
                assert_names(&with(&example, field, &value.to_string()), field);
            }
        }
        assert_names(&with(&example, "rewrad", "1"), "rewrad");
    }
}

#[test]
fn values_are_held_to_their_exact_limits() {
    let [completion, failure, rating, ts1] = examples();
    let (longest, too_long) = (json!("é".repeat(128)).to_string(), json!("é".repeat(128) + "x").to_string());
    let cases: [(&Value, &str, &[&str], &[&str]); 14] = [
        (&completion, "reward", &["0", "1"], &["-1e-9", "1.000001", "null", "\"1\"", "1e999", "[1]", "true"]),
        (&completion, "decision_at_ms", &["0", "9007199254740991"], &["-1", "9007199254740992", "1.5"]),
        (
            &completion,
            "arm",
            &[&longest, "\" \""],
            &[&too_long, "\"\"", r#""\n""#, r#""\u0085""#, r#""\ud800""#],
        ),
        (&completion, "semantics", &["\"ts2\""], &["\"ts3\"", "null"]),
        (&completion, "latency_ms", &["0", "1e9"], &["-1", "1000000001", "\"420\""]),
        (&completion, "cost_usd", &["0", "1e6"], &["-1e-9", "1000001", "true"]),
        (&failure, "choice", &["\"sole\"", "\"control\"", "\"guarded\""], &["\"unknown\"", "\"Sole\"", "1"]),
        (&failure, "latency_ms", &[], &["1"]),
        (&rating, "choice", &[], &["\"learned\""]),
        (&ts1, "cost_usd", &[], &["0"]),
        (&failure, "attempt", &["1", "64"], &["0", "65", "257"]),
        (&rating, "revision", &["1", "9007199254740991"], &["0", "18446744073709551616"]),
        (&rating, "rating", &["0", "1", "null"], &["2", "{}"]),
        (&ts1, "composition", &[], &["\"default\""]),
    ];
    for (example, field, good, bad) in cases {
        for raw in good {
            Event::parse(with(example, field, raw).as_bytes()).unwrap();
        }
        for raw in bad {
            assert_names(&with(example, field, raw), field);
        }
    }
}

#[test]
fn only_what_is_not_json_is_400() {
    let status =
        |body: &[u8]| (Event::parse(body).unwrap_err().refusal.status, parse_batch(body).unwrap_err().status);
    for body in [&b""[..], b"{", b"{\"nope\":1,}", b"{\"events\":[]} x", b"\xff", b"{\"reward\":NaN}"] {
        assert_eq!(status(body), (400, 400), "{}", body.escape_ascii());
    }
    for body in [&b"[]"[..], b"1", b"null", b"{}", b"{\"events\":1}", b"{\"events\":[],\"events\":[]}"] {
        assert_eq!(status(body), (422, 422), "{}", body.escape_ascii());
    }
}

#[test]
fn a_bad_item_spoils_no_other() {
    let [good, ..] = examples();
    let deep = "[".repeat(1_000) + &"]".repeat(1_000);
    let large = with(&good, "arm", &json!("x".repeat(MAX_EVENT_BYTES)).to_string());
    let body = format!(r#"{{"events":[{},7,{deep},{large},{good}]}}"#, with(&good, "reward", "1e999"));
    let statuses: Vec<_> = parse_batch(body.as_bytes())
        .unwrap()
        .iter()
        .map(|item| item.as_ref().map_or_else(|rejected| rejected.refusal.status, |_| 200))
        .collect();
    assert_eq!(statuses, [422, 422, 422, 413, 200]);
}

#[test]
fn a_batch_holds_ten_thousand_events() {
    let batch = |events| parse_batch(json!({"events": vec![0; events]}).to_string().as_bytes());
    assert_eq!(batch(MAX_BATCH_EVENTS).unwrap().len(), MAX_BATCH_EVENTS);
    assert_eq!(batch(MAX_BATCH_EVENTS + 1).unwrap_err().reason, Reason::TooLarge);
}

#[test]
fn a_reset_names_the_fault_in_its_prior() {
    let reset = |prior: &str| fields::parse::<Reset>(format!(r#"{{"key":"k","prior":{prior}}}"#).as_bytes());
    assert_eq!(reset(r#"{"alpha":1,"beta":1e4}"#).unwrap().prior, Some(Prior { alpha: 1.0, beta: 10_000.0 }));
    for (prior, field) in [(r#"{"alpha":0.5,"beta":1}"#, "alpha"), (r#"{"alpha":1}"#, "beta"), ("3", "prior")]
    {
        assert!(reset(prior).unwrap_err().detail.starts_with(&format!("`{field}`")));
    }
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        any::<String>().prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 12, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map("[a-z]{0,4}", inner, 0..4).prop_map(|map| json!(map)),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2_000, ..ProptestConfig::default()
    })]

    #[test]
    fn any_value_in_any_field_is_taken_or_named(example in 0..4usize, field in 0..5usize, value in any_json()) {
        let mut example = examples()[example].clone();
        let field = example.as_object().unwrap().keys().nth(field).unwrap().clone();
        example[&field] = value;
        match Event::parse(example.to_string().as_bytes()) {
            Ok(event) => prop_assert_eq!(Event::parse(json!(event).to_string().as_bytes()), Ok(event)),
            Err(_) => assert_names(&example.to_string(), &field),
        }
    }

    #[test]
    fn damaged_bytes_get_a_typed_refusal(example in 0..4usize, edits in prop::collection::vec(any::<(u8, u8)>(), 1..4)) {
        let mut body = examples()[example].to_string().into_bytes();
        for (at, byte) in edits {
            let at = usize::from(at) % body.len();
            body[at] = byte;
        }
        let is_json = serde_json::from_slice::<Value>(&body).is_ok();
        let refusals = [Event::parse(&body).err().map(|rejected| rejected.refusal), parse_batch(&body).err(), fields::parse::<Reset>(&body).err()];
        for refusal in refusals.into_iter().flatten() {
            prop_assert_eq!((refusal.reason, refusal.status), (Reason::Invalid, if is_json { 422 } else { 400 }));
        }
    }
}

#[test]
fn what_a_gateway_reads_may_hold_values_from_a_later_release() {
    let later = || json!("from_a_later_release");
    assert_eq!(serde_json::from_value::<Reason>(later()).unwrap(), Reason::Unknown);
    assert_eq!(serde_json::from_value::<Outcome>(later()).unwrap(), Outcome::Unknown);
    assert_eq!(serde_json::from_value::<Semantics>(later()).unwrap(), Semantics::Unknown);
    assert_eq!(serde_json::from_value::<Kind>(later()).unwrap(), Kind::Unknown);
    assert_eq!(serde_json::from_value::<Choice>(later()).unwrap(), Choice::Unknown);
    assert_eq!(serde_json::from_value::<Track>(later()).unwrap(), Track::Unknown);
}
