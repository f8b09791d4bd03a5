//! Families of keys, on the registry alone. After every commit it is rebuilt from its stored parts, and must be equal.

mod borrowing;
mod membership;
mod protection;

use std::collections::HashMap;
use std::time::Duration;

use pointsman_fence::{Floor, Gate, Now, Room, Timestamp, Watermark, Window};
use pointsman_protocol::{Change, Event, KeyParameters, Name};
use pointsman_registry::{Counters, Draft, Limits, Record, Registry, Weights, payload_hash};
use serde_json::{Value, json};

const NOW_MS: u64 = 1_800_000_000_000;

struct Rig {
    registry: Registry,
    /// The records of the decisions that were named by a test.
    history: Vec<Record>,
    parts: HashMap<Name, (Vec<u8>, Vec<Vec<u8>>)>,
    detected: Vec<Change>,
    decisions: u64,
}

impl Rig {
    fn new() -> Self {
        let (history, parts, detected) = Default::default();
        Self {
            registry: Registry::new([7; 32], Counters::default(), []),
            history,
            parts,
            detected,
            decisions: 0,
        }
    }

    /// `count` keys named `chat/0` and so on, in which `good` earns 0.95 and `poor` 0.7.
    fn with_siblings(count: usize) -> Self {
        let mut rig = Self::new();
        for _ in 0..4 {
            for key in 0..count {
                rig.rewards(&format!("chat/{key}"), "good", 0.95, 10);
                rig.rewards(&format!("chat/{key}"), "poor", 0.7, 10);
            }
        }
        rig
    }

    fn commit(&mut self, work: impl FnOnce(&mut Draft)) {
        let floor = Floor { skew: Duration::from_secs(1), ..Floor::default() };
        let watermark = Watermark::default();
        let gate = Gate::new(
            Window::new(Duration::from_secs(7_200), floor).unwrap(),
            &watermark,
            Now::at(Timestamp::from_unix_ms(NOW_MS)),
        );
        let limits = Limits { ts1_events: u64::MAX, arms: u64::MAX };
        let mut draft = self.registry.draft(limits, gate, Room::UNLIMITED, self.history.clone(), 0);
        work(&mut draft);
        let changes = draft.finish();
        self.registry.visit_changed_states(&changes, |changed| {
            let (head, arms) = self.parts.entry(changed.name.clone()).or_default();
            head.clear();
            changed.state.write_head(head);
            arms.resize(changed.state.arm_count(), Vec::new());
            for (place, arm) in
                arms.iter_mut().enumerate().filter(|(place, _)| (changed.is_arm_changed)(*place))
            {
                arm.clear();
                changed.state.write_arm(place, arm);
            }
        });
        self.registry.adopt(&changes);
        self.history
            .extend(changes.records.into_iter().filter(|record| !record.event.id.starts_with("unnamed")));
        self.detected.extend(changes.detected);

        let mut reloaded = Registry::new([7; 32], self.registry.counters(), []);
        for (name, (head, arms)) in self.parts.iter().filter(|(_, (_, arms))| !arms.is_empty()) {
            reloaded.restore(name.clone(), head, arms).unwrap();
        }
        assert!(
            reloaded.with_controls(self.registry.controls().clone()) == self.registry,
            "a restart differs"
        );
    }

    /// An event is a completion of a new decision, unless it says otherwise.
    fn send(&mut self, events: impl IntoIterator<Item = Value>) {
        let complete = |mut event: Value| {
            self.decisions += 1;
            let fields = event.as_object_mut().unwrap();
            if !fields.contains_key("semantics") {
                fields.entry("kind").or_insert(json!("completion"));
                fields.entry("decision_id").or_insert(json!(format!("unnamed-{}", self.decisions)));
                fields.entry("decision_at_ms").or_insert(json!(NOW_MS - 1_000_000 + self.decisions));
            }
            Event::parse(event.to_string().as_bytes()).unwrap()
        };
        let events = Vec::from_iter(events.into_iter().map(complete));
        self.commit(|draft| {
            events.iter().for_each(|event| _ = draft.offer(event, payload_hash(event)).unwrap())
        });
    }

    fn rewards(&mut self, key: &str, arm: &str, reward: f64, count: usize) {
        self.send(vec![json!({"key": key, "arm": arm, "reward": reward}); count]);
    }

    fn failures(&mut self, key: &str, arm: &str, count: usize) {
        self.send(vec![json!({"kind": "failed_attempt", "attempt": 1, "key": key, "arm": arm}); count]);
    }

    /// Completions with a reward of 1, each with its rating.
    fn ratings(&mut self, key: &str, arm: &str, rating: f64, count: u64) {
        let rated = |number| {
            let id = format!("unnamed-rated-{number}");
            [
                json!({"decision_id": id, "decision_at_ms": NOW_MS, "key": key, "arm": arm, "reward": 1}),
                json!({"kind": "rating", "decision_id": id, "decision_at_ms": NOW_MS, "key": key, "revision": 1, "rating": rating}),
            ]
        };
        self.send((self.decisions..self.decisions + count).flat_map(rated));
    }

    fn set(&mut self, body: Value) {
        self.commit(|draft| _ = draft.set(&serde_json::from_value(body).unwrap()).unwrap());
    }

    fn reset(&mut self, body: Value) {
        self.commit(|draft| _ = draft.reset(&serde_json::from_value(body).unwrap()).unwrap());
    }

    fn delete(&mut self, body: Value) {
        self.commit(|draft| _ = draft.delete(&serde_json::from_value(body).unwrap()).unwrap());
    }

    fn key(&self, name: &str) -> KeyParameters {
        let (_, key) = self.registry.keys().find(|(other, _)| *other == name).unwrap();
        let all: HashMap<_, _> =
            self.registry.families().map(|(name, family)| (name.as_str(), family)).collect();
        let families =
            Vec::from_iter(key.families(|name| all.get(name).copied()).map(|(_, family)| family.clone()));
        key.parameters(key.scoring(name, Weights::default(), self.registry.controls(), &families))
    }

    /// What a key never seen starts from.
    fn family(&self, name: &str) -> KeyParameters {
        let all: HashMap<_, _> =
            self.registry.families().map(|(name, family)| (name.as_str(), family)).collect();
        let larger = all[name].families(|name| all.get(name).copied()).map(|(_, family)| family);
        let families = Vec::from_iter([all[name]].into_iter().chain(larger).cloned());
        all[name].parameters(name, Weights::default(), self.registry.controls(), &families)
    }

    fn family_names(&self) -> Vec<&str> {
        let mut names = Vec::from_iter(self.registry.families().map(|(name, _)| name.as_str()));
        names.sort_unstable();
        names
    }
}

#[track_caller]
fn mean(key: &KeyParameters, arm: &str) -> f64 {
    let arm = key.arms.get(arm).or(key.inherited.get(arm)).unwrap();
    arm.alpha / (arm.alpha + arm.beta)
}

#[track_caller]
fn assert_leads(key: &KeyParameters, better: &str, worse: &str) {
    assert!(mean(key, better) > mean(key, worse) + 0.01, "{better} does not lead {worse} in {key:#?}");
}
