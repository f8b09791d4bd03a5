//! Starting learners, talking to them, and making events.

mod client;
pub mod cluster;
mod events;
#[cfg(target_os = "linux")]
pub mod faults;
mod load;
mod process;
pub mod relay;
mod sandbox;
#[cfg(target_os = "linux")]
pub mod sockets;
mod sql;

use std::thread::sleep;
use std::time::{Duration, Instant};

pub use client::{Client, Reply, ack, repeated};
pub use events::*;
pub use load::{StopOnDrop, under_load};
pub use process::{Process, command, run};
pub use sandbox::Sandbox;
pub use sql::Sql;

/// Long enough for a loaded machine; a test that passes never waits it out.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Waits until `done`.
#[track_caller]
pub fn eventually(what: &str, mut done: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !done() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        sleep(Duration::from_millis(20));
    }
}
