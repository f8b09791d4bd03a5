use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

pub use pointsman_engine::wall_ms as now_ms;

pub fn completion(id: &str, at_ms: u64, arm: &str, reward: f64) -> Value {
    json!({"kind": "completion", "decision_id": id, "decision_at_ms": at_ms, "key": "chat", "arm": arm, "reward": reward})
}

pub fn failure(id: &str, at_ms: u64, arm: &str, attempt: u64) -> Value {
    json!({"kind": "failed_attempt", "decision_id": id, "decision_at_ms": at_ms, "key": "chat", "arm": arm, "attempt": attempt})
}

pub fn rating(id: &str, at_ms: u64, revision: u64, rating: impl Into<Option<f64>>) -> Value {
    json!({"kind": "rating", "decision_id": id, "decision_at_ms": at_ms, "key": "chat", "revision": revision, "rating": rating.into()})
}

pub fn ts1(id: &str, arm: &str, reward: f64) -> Value {
    json!({"semantics": "ts1", "event_id": id, "key": "old-chat", "arm": arm, "reward": reward})
}

/// The event with one field set.
pub fn with(mut event: Value, field: &str, value: impl Into<Value>) -> Value {
    event[field] = value.into();
    event
}

pub fn measured(completion: Value, latency_ms: f64, cost_usd: f64) -> Value {
    with(with(completion, "latency_ms", latency_ms), "cost_usd", cost_usd)
}

/// Completions named `prefix-0`, `prefix-1` and so on.
pub fn completions(prefix: &str, count: usize, at_ms: u64) -> Vec<Value> {
    (0..count).map(|number| completion(&format!("{prefix}-{number}"), at_ms, "small", 0.5)).collect()
}

/// Distinct events of every kind, out of order, dated in the second up to `at_ms`. One arm dies halfway.
pub fn mixed(seed: u64, count: usize, at_ms: u64) -> Vec<Value> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut events = Vec::new();
    while events.len() < count {
        let (id, at_ms) = (format!("{seed}-{}", events.len()), at_ms - random.random_range(0..1_000));
        let (key, arm) = (
            ["chat", "code", "draw", "chat/a/b", "chat/c"][random.random_range(0..5)],
            ["a", "b", "c"][random.random_range(0..3)],
        );
        let reward = if arm == "a" && events.len() > count / 2 { 0.0 } else { random.random_range(0.7..1.0) };
        let mut decision = vec![completion(&id, at_ms, arm, reward)];
        if random.random_bool(0.1) {
            decision.push(failure(&id, at_ms, "c", 1));
        }
        for revision in 1..=[0, 0, 0, 1, 3][random.random_range(0..5)] {
            decision.push(rating(&id, at_ms, revision, random.random_bool(0.9).then(|| random.random())));
        }
        events.extend(decision.into_iter().map(|event| with(event, "key", key)));
        if random.random_bool(0.05) {
            events.push(ts1(&id, arm, reward));
        }
    }
    events.truncate(count);
    for place in 0..count {
        events.swap(place, random.random_range(place..count.min(place + 20)));
    }
    events
}

/// How many of the events are pulls.
pub fn observations(events: &[Value]) -> u64 {
    events.iter().filter(|event| event["kind"] != "rating").count() as u64
}
