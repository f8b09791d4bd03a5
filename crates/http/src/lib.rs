//! The pointsman learner's HTTP surface: one server with its tokens and limits, and the routes that it carries.

mod common;
mod learner;
mod openapi;
mod prometheus;
mod server;
mod sidecar;

pub use learner::{Learner, LearnerApi, RunError};
pub use prometheus::Prometheus;
pub use server::{Api, Call, Entry, Guard, Relay, Reply, Server, Token};
pub use sidecar::SidecarApi;
