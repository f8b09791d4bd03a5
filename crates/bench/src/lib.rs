//! Load for the pointsman learner: event generators, a lean client, and an operator's check of one host.

mod check;
mod connection;
mod error;
mod findings;
mod scratch;
mod traffic;

pub use check::{Plan, check_host};
pub use connection::{Connection, get_request, post_request, rewards_request};
pub use error::BenchError;
pub use findings::{Findings, Latency, Sizing};
pub use scratch::{Scratch, resident_bytes};
pub use traffic::{Decisions, Mix};
