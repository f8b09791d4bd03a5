//! A registry with a history and a clock. After every commit it is rebuilt from its stored parts, and must be equal.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use pointsman_fence::{Floor, Gate, Now, Timestamp, Watermark, Window};
use pointsman_protocol::{Change, Event, KeyParameters, Reason};
use pointsman_registry::{Counters, Draft, Limits, Record, Registry, Weights};
use serde_json::{Value, json};

use crate::stored_parts::StoredParts;

pub const NOW_MS: u64 = 1_800_000_000_000;
pub const WINDOW_MS: u64 = 7_200_000;
pub const SKEW_MS: u64 = 1_000;

pub struct Rig {
    pub registry: Registry,
    /// The records of the decisions that were named by a test. Only these hold the budget.
    pub history: Vec<Record>,
    pub detected: Vec<Change>,
    pub decisions: u64,
    pub now_ms: u64,
    pub window_length: Duration,
    pub budget: u64,
    pub limits: Limits,
    pub weights: Weights,
    watermark: Watermark,
    pub parts: StoredParts,
}

impl Rig {
    pub fn new() -> Self {
        Self {
            registry: Registry::new([7; 32], Counters::default(), []),
            history: Vec::new(),
            detected: Vec::new(),
            decisions: 0,
            now_ms: NOW_MS,
            window_length: Duration::from_millis(WINDOW_MS),
            budget: u64::MAX,
            limits: Limits { ts1_events: u64::MAX, arms: u64::MAX },
            weights: Weights::default(),
            watermark: Watermark::default(),
            parts: StoredParts::default(),
        }
    }

    fn window(&self) -> Window {
        Window::new(self.window_length, Floor { skew: Duration::from_millis(SKEW_MS), ..Floor::default() })
            .unwrap()
    }

    pub fn gate(&self) -> Gate<'_> {
        Gate::new(self.window(), &self.watermark, Now::at(Timestamp::from_unix_ms(self.now_ms)))
    }

    /// Deletes the records that have left the window.
    pub fn compact(&mut self) {
        let (expired, window) = (self.gate().expired(), self.window());
        let deleted =
            self.history.extract_if(.., |record| time_of(record).is_some_and(|time| expired.contains(&time)));
        let times = BTreeSet::from_iter(deleted.filter_map(|record| time_of(&record)));
        self.watermark.record_deleted(expired.start, times, window);
    }

    pub fn commit<Answer>(&mut self, work: impl FnOnce(&mut Draft) -> Answer) -> Answer {
        let (gate, times) = (self.gate(), self.history.iter().filter_map(time_of));
        let stored =
            gate.budget_ranges().map(|range| times.clone().filter(|time| range.contains(time)).collect());
        let mut draft =
            self.registry.draft(self.limits, gate, gate.room(self.budget, stored), self.history.clone(), 0);
        let answer = work(&mut draft);
        let changes = draft.finish();
        self.parts.write(&changes);
        self.registry.adopt(&changes);
        self.history
            .extend(changes.records.into_iter().filter(|record| !record.event.id.starts_with("unnamed")));
        self.detected.extend(changes.detected);

        let reloaded = self.parts.reload(self.registry.counters());
        assert!(
            reloaded.with_controls(self.registry.controls().clone()) == self.registry,
            "a restart differs"
        );
        answer
    }

    /// An event is a completion of a new decision, unless it says otherwise.
    pub fn parse(&mut self, mut event: Value) -> Event {
        self.decisions += 1;
        let fields = event.as_object_mut().unwrap();
        if !fields.contains_key("semantics") {
            fields.entry("kind").or_insert(json!("completion"));
            fields.entry("decision_id").or_insert(json!(format!("unnamed-{}", self.decisions)));
            fields.entry("decision_at_ms").or_insert(json!(NOW_MS - 1_000_000 + self.decisions));
        }
        Event::parse(event.to_string().as_bytes()).unwrap()
    }

    /// All of the events must be accepted.
    pub fn send(&mut self, events: impl IntoIterator<Item = Value>) {
        let events = Vec::from_iter(events.into_iter().map(|event| self.parse(event)));
        self.commit(|draft| events.iter().for_each(|event| _ = draft.offer(event).unwrap()));
    }

    pub fn set(&mut self, body: Value) {
        self.commit(|draft| _ = draft.set(&serde_json::from_value(body).unwrap()).unwrap());
    }

    pub fn reset(&mut self, body: Value) -> Result<(), Reason> {
        let done = self.commit(|draft| draft.reset(&serde_json::from_value(body).unwrap()));
        done.map(drop).map_err(|refusal| refusal.reason)
    }

    pub fn delete(&mut self, body: Value) -> Result<(), Reason> {
        let done = self.commit(|draft| draft.delete(&serde_json::from_value(body).unwrap()));
        done.map(drop).map_err(|refusal| refusal.reason)
    }

    pub fn key(&self, name: &str) -> KeyParameters {
        let (_, key) = self.registry.keys().find(|(other, _)| *other == name).unwrap();
        let all: HashMap<_, _> =
            self.registry.families().map(|(name, family)| (name.as_str(), family)).collect();
        let families =
            Vec::from_iter(key.families(|name| all.get(name).copied()).map(|(_, family)| family.clone()));
        key.parameters(key.scoring(name, self.weights, self.registry.controls(), &families))
    }
}

fn time_of(record: &Record) -> Option<Timestamp> {
    record.event.decision_at_ms.map(Timestamp::from_unix_ms)
}
