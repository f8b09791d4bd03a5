//! Families of keys.

mod borrowing;
mod membership;
mod protection;

use std::collections::HashMap;

use pointsman_protocol::KeyParameters;
use serde_json::{Value, json};

use crate::rig::{NOW_MS, Rig};

impl Rig {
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

    /// What a key never seen starts from.
    fn family(&self, name: &str) -> KeyParameters {
        let all: HashMap<_, _> =
            self.registry.families().map(|(name, family)| (name.as_str(), family)).collect();
        let larger = all[name].families(|name| all.get(name).copied()).map(|(_, family)| family);
        let families = Vec::from_iter([all[name]].into_iter().chain(larger).cloned());
        all[name].parameters(name, self.weights, self.registry.controls(), &families)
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
