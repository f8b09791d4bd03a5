//! The pointsman learner's history rules, as a synchronous state machine.
//!
//! A group of events is judged in a [`Draft`], against the [`Registry`] and the stored records of the decisions
//! that it names. The draft yields an answer for each event and the [`Changes`] to commit. The registry moves
//! only when it is told to [`adopt`](Registry::adopt) them, and can [`undo`](Registry::undo) that if their commit fails.

mod activity;
mod admin;
mod controls;
mod draft;
mod family;
mod first_attempts;
mod history;
mod key;
mod learn;
mod membership;
mod overlay;
mod prefetch;
mod rating_change;
mod record;
mod refusals;
mod scoring;
mod state;
mod stored;
mod view;

pub use controls::ControlChange;
pub use draft::Draft;
pub use family::FamilyState;
pub use key::{ArmLabel, KeyState};
pub use pointsman_posterior::{MAX_INHERITED, Weights};
pub use rating_change::RatingChange;
pub use record::{Pull, RatingPlace, Record};
pub use scoring::Scoring;
pub use state::{Changes, Counters, FirstRating, Limits, Registry, Replacement, Undo};
pub use stored::{ChangedState, Damaged, StoredState};
pub use view::decision_history;
