//! The history rules, as tables for [`check`]. Unless it says otherwise, an event is of the key `chat` and dated `NOW_MS`.

mod admin;
mod identity;
mod measures;
mod ratings;
mod refusals;
mod window;

use pointsman_protocol::Outcome::*;
use pointsman_protocol::Reason::*;
use pointsman_registry::{Limits, Weights};
use serde_json::{Value, json};

use crate::check::Step::*;
use crate::check::{Step, check};
use crate::rig::NOW_MS;

trait With {
    /// The event with one field set.
    fn with(self, field: &str, value: impl Into<Value>) -> Value;
}

impl With for Value {
    fn with(mut self, field: &str, value: impl Into<Value>) -> Value {
        self[field] = value.into();
        self
    }
}

fn event(kind: &str, id: &str) -> Value {
    json!({"kind": kind, "decision_id": id, "decision_at_ms": NOW_MS, "key": "chat"})
}

fn completion(id: &str, arm: &str) -> Value {
    event("completion", id).with("arm", arm).with("reward", 1)
}

fn failure(id: &str, arm: &str, attempt: u64) -> Value {
    event("failed_attempt", id).with("arm", arm).with("attempt", attempt)
}

fn rating(id: &str, revision: u64, rating: impl Into<Value>) -> Value {
    event("rating", id).with("revision", revision).with("rating", rating)
}

/// Of the key `old-chat`.
fn ts1(id: &str) -> Value {
    json!({"semantics": "ts1", "event_id": id, "key": "old-chat", "arm": "small", "reward": 1})
}
