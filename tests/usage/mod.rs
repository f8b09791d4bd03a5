//! Usage: what is added up, what it survives, and how it is shown.

mod keeping;
mod report;
mod sums;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::support::*;

const STEP_MS: u64 = 300_000;

/// The answer to a query, less the end of its range, which moves with the clock.
#[track_caller]
pub fn usage(learner: &Client, query: &str) -> Value {
    with(learner.get(&format!("/policy/usage?{query}")).ok(), "to_ms", 0)
}

/// All that a learner keeps, in its shortest steps.
#[track_caller]
pub fn all_usage(learner: &Client) -> Value {
    usage(learner, "from_ms=0&step_s=300")
}

/// The start of a step that lies a little in the past.
fn recent_step_ms() -> u64 {
    (now_ms() / STEP_MS - 3) * STEP_MS
}

/// Events of every kind in several steps, with measures and choices.
pub fn traffic(seed: u64, count: usize) -> Vec<Value> {
    let mut events = mixed(seed, count, recent_step_ms() + 500);
    for (number, event) in events.iter_mut().enumerate().filter(|(_, event)| event["kind"] == "completion") {
        *event = measured(event.take(), (number * 37 % 900) as f64, (number % 7) as f64 * 1e-3);
        event["choice"] = ["learned", "control", "guarded", "sole"][number % 4].into();
    }
    events
}

/// Works the sums out from the events alone, and compares them with the learner's.
#[track_caller]
fn assert_adds_up(learner: &Client, events: &[Value]) {
    let events = BTreeSet::from_iter(events.iter().map(Value::to_string));
    let events = Vec::from_iter(events.iter().map(|text| text.parse::<Value>().unwrap()));
    let mut latest_ratings = BTreeMap::new();
    for event in events.iter().filter(|event| event["kind"] == "rating") {
        let revision = (event["revision"].as_u64(), event["rating"].as_f64());
        let latest = latest_ratings.entry(event["decision_id"].as_str()).or_insert(revision);
        *latest = if revision.0 > latest.0 { revision } else { *latest };
    }
    let mut expected = BTreeMap::<_, [f64; 5]>::new();
    for event in events.iter().filter(|event| event["arm"].is_string() && event["semantics"] != "ts1") {
        let at_ms = event["decision_at_ms"].as_u64().unwrap() / STEP_MS * STEP_MS;
        let place = (at_ms, event["arm"].as_str().unwrap(), event["choice"].as_str().unwrap_or("learned"));
        let rating = latest_ratings.get(&event["decision_id"].as_str()).and_then(|latest| latest.1);
        let more = match event["kind"] == "completion" {
            true => [
                1.0,
                0.0,
                event["cost_usd"].as_f64().unwrap_or(0.0),
                rating.is_some().into(),
                rating.unwrap_or(0.0),
            ],
            false => [0.0, 1.0, 0.0, 0.0, 0.0],
        };
        expected.entry(place).or_default().iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
    }
    let usage = all_usage(learner);
    let rows = usage["rows"].as_array().unwrap();
    assert_eq!(rows.len(), expected.len(), "{usage}");
    for row in rows {
        let place =
            (row["at_ms"].as_u64().unwrap(), row["arm"].as_str().unwrap(), row["choice"].as_str().unwrap());
        let fields = ["completions", "failures", "cost_usd", "ratings", "mean_rating"];
        let mut found = fields.map(|field| row[field].as_f64().unwrap_or(0.0));
        found[4] *= found[3];
        let is_equal =
            found.iter().zip(expected[&place]).all(|(found, expected)| (found - expected).abs() < 1e-8);
        assert!(is_equal, "{row} should have {:?}", expected[&place]);
    }
}
