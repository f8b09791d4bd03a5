//! Controls at the learner: setting, keeping and publishing them.

mod commands;
mod keeping;
mod obeying;
mod scores;
mod seeding;
mod setting;

use serde_json::Value;

use crate::support::*;

const SET: &str = "/policy/admin/set";

#[track_caller]
fn set(learner: &Client, body: Value) -> Value {
    learner.post(SET, &body).ok()
}

#[track_caller]
fn controls(learner: &Client) -> Value {
    learner.get("/policy/controls").ok()["controls"].take()
}
