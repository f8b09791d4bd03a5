#![doc = include_str!("../README.md")]

mod budget;
mod clock_steps;
mod gate;
mod ledger;
mod message;
mod now;
mod payload;
mod refusal;
mod timestamp;
mod watermark;
mod window;

pub use budget::{Occupancy, Room};
pub use clock_steps::ClockStepDetector;
pub use gate::Gate;
pub use ledger::{Attempt, Ledger, Reservation, SavedMessage, Snapshot};
pub use message::{Admission, Message, admit_undated};
pub use now::Now;
pub use payload::{PayloadHash, PayloadHasher};
pub use refusal::Refusal;
pub use timestamp::Timestamp;
pub use watermark::{InvalidWatermark, Watermark};
pub use window::{BelowFloor, Floor, Window};
