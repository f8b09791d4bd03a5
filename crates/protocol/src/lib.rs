//! The pointsman learner's wire types and their validation, shared by the server and its clients.
//!
//! ```
//! use pointsman_protocol::{Event, Signal};
//!
//! let json = br#"{"kind":"completion","decision_id":"d-1","decision_at_ms":5,"key":"chat","arm":"small","reward":1}"#;
//! let event = Event::parse(json).unwrap();
//! assert_eq!(event.signal, Signal::completion("small", 1.0));
//! assert_eq!(Event::parse(&serde_json::to_vec(&event).unwrap()).unwrap(), event);
//! ```

mod admin;
mod answer;
mod batch;
mod controls;
mod endpoints;
mod event;
mod event_fields;
mod family;
mod feed;
pub mod fields;
mod history;
mod overview;
mod reading;
mod refusal;
mod rules;
mod schema;
mod set;
pub mod sidecar;
mod usage;

pub use admin::{AdminDone, Delete, DeleteIdle, DeleteIdleDone, Prior, Reset};
pub use answer::{Ack, Answer, BatchAnswers, Outcome};
pub use batch::{Batch, parse_batch};
pub use controls::{ArmControls, Control, ControlField, ControlList, ControlValue, Controls, KeyControls};
pub use endpoints::{Access, CommonCall, Endpoint, LearnerCall, Method, SidecarCall};
pub use event::{Choice, DEFAULT_COMPOSITION, Event, Kind, Measures, Name, Semantics, Signal};
pub use event_fields::Rejected;
pub use family::{MAX_ANCESTORS, callers_key, describe_key, is_in_family, lineage};
pub use feed::{FEED_HOLD, FeedUpdate, Follow, FollowDone, MAX_COMMON_ARMS, MAX_FOLLOW_NAMES};
pub use history::{ClockStatus, History, Maintenance, StorageBytes};
pub use overview::{
    DEFAULT_OVERVIEW_KEYS, FamilySummary, KeySummary, MAX_OVERVIEW_KEYS, Overview, WAITING_GUARDED_SHARE,
};
pub use reading::{
    ArmParameters, ArmReport, Change, DecisionEvent, DecisionHistory, KeyParameters, KeyReport, Parameters,
    Report, Shapes, Track,
};
pub use refusal::{Reason, Refusal};
pub use set::{Set, SetDone};
pub use usage::{
    ArmUsage, ComparedFigure, Comparison, MAX_USAGE_ARMS, MAX_USAGE_ROWS, USAGE_STEP_S, Usage, UsageFigures,
    UsageQuery, UsageRow, Verdict,
};

/// The header in which the answer to a batch gives the learner's [`EVENT_VERSION`]. Version 1 sends none.
pub const EVENT_VERSION_HEADER: &str = "x-pointsman-event-version";
/// Rises when events gain a field, which a learner of a lower version refuses as `invalid`.
pub const EVENT_VERSION: &str = "2";

/// The most bytes in one event, and in any other request that is not a batch.
pub const MAX_EVENT_BYTES: usize = 16 * 1024;
/// The most bytes in a batch.
pub const MAX_BATCH_BYTES: usize = 8 * 1024 * 1024;
/// The most events in a batch.
pub const MAX_BATCH_EVENTS: usize = 10_000;
/// The most bytes in an id, a key, an arm or a composition.
pub const MAX_NAME_BYTES: usize = 256;
/// The largest time or revision: the largest integer that every JSON parser keeps exact.
pub const MAX_INTEGER: u64 = (1 << 53) - 1;
/// The longest `latency_ms`.
pub const MAX_LATENCY_MS: f64 = 1e9;
/// The highest `cost_usd`.
pub const MAX_COST_USD: f64 = 1e6;
/// The highest `attempt`.
pub const MAX_ATTEMPT: u8 = 64;
/// The most rating revisions of one decision.
pub const MAX_REVISIONS: usize = 64;
/// The most arms in one key.
pub const MAX_ARMS_PER_KEY: usize = 256;
/// The most controls other than `off`, and also the most of `off`. Each field of a key or an arm counts as one.
pub const MAX_CONTROLS: usize = 1_000;
