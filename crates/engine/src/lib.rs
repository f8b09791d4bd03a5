//! The pointsman learner's writer task: queue, group commit, maintenance and the published snapshot.
//!
//! One task owns the store. [`Engine`] is the handle through which every other task reaches it.

mod arm_metrics;
mod clock;
mod control_log;
mod damage;
mod engine;
mod feed;
mod group;
mod idle_keys;
mod judge;
mod loaded_store;
mod lookahead;
mod maintenance;
mod options;
mod overview;
mod pace;
mod published;
mod queue;
mod settings;
mod shared;
mod state;
mod usage;
mod writer;

pub use arm_metrics::{ArmTally, KeyMetrics, LATENCY_BOUNDS_S};
pub use clock::{Clock, SystemClock, wall_ms};
pub use engine::Engine;
pub use options::{InvalidOption, Options};
pub use overview::OverviewQuery;
pub use settings::Settings;
