//! The gateway's side: the library and `learner sidecar`, against real learners.

mod calls;
#[cfg(target_os = "linux")]
mod clocks;
pub mod decision_log;
mod delivery;
mod envelopes;
mod failover;
mod faults;
mod feed;
pub mod front;
mod kills;
#[cfg(target_os = "linux")]
mod late_ratings;
mod library;
mod obstacles;
mod ratings;
mod settings;
mod state;
#[cfg(target_os = "linux")]
mod state_faults;

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;

const SECRET: &str = "0123456789abcdef0123456789abcdef";

pub fn sidecar_command(learner_urls: &str, flags: &[&str]) -> Command {
    let mut command = command(&["sidecar"]);
    command.args(flags).env("GATEWAY_LISTEN", "127.0.0.1:0").env("GATEWAY_LEARNER_URL", learner_urls);
    // A folder of its own, or it would deliver what another test left for a learner that had the same port.
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR")).join("gateway-state");
    let state_dir = scratch.join(format!("{:032x}", rand::random::<u128>()));
    command.env("GATEWAY_ENVELOPE_SECRET", SECRET).env("GATEWAY_STATE_DIR", state_dir);
    command
}

#[track_caller]
pub fn sidecar(learner_urls: &str, flags: &[&str]) -> Process {
    Process::start(&mut sidecar_command(learner_urls, flags))
}

#[track_caller]
pub fn decide(sidecar: &Client) -> Value {
    sidecar.post("/v1/decide", &json!({"key": "chat", "arms": ["small", "large"]})).ok()
}

/// Completes a decision with its first arm, and returns the envelope.
#[track_caller]
pub fn complete(sidecar: &Client, decided: &Value) -> Value {
    let reply = sidecar.post("/v1/completion", &json!({"ticket": decided["ticket"]}));
    assert_eq!(reply.status, 202, "{}", reply.text);
    reply.json["envelope"].clone()
}

#[track_caller]
fn traffic(sidecar: &Client, requests: usize) {
    (0..requests).for_each(|_| _ = complete(sidecar, &decide(sidecar)));
}

pub fn thumbs_up(field: &str, value: &Value) -> Value {
    json!({field: value, "rating": 1, "revision": 1})
}

#[track_caller]
pub fn metric(sidecar: &Client, name: &str) -> f64 {
    sidecar.metric(&format!("gateway_bandit_{name}")).unwrap_or_else(|| panic!("{name} is not published"))
}

#[track_caller]
pub fn dropped(sidecar: &Client, reason: &str) -> u64 {
    metric(sidecar, &format!("rewards_dropped{{reason=\"{reason}\"}}")) as u64
}

#[track_caller]
pub fn await_delivery(sidecar: &Client) {
    eventually("no reward is waiting", || metric(sidecar, "rewards_waiting") == 0.0);
}

#[track_caller]
pub fn await_parameters(sidecar: &Client) {
    eventually("parameters have come", || metric(sidecar, "learner_history_utilization") >= 0.0);
}

#[track_caller]
pub fn history_of(learner: &Client, decided: &Value) -> Value {
    learner.get(&format!("/policy/decisions/{}", decided["decision_id"].as_str().unwrap())).ok()
}
