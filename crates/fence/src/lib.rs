#![doc = include_str!("../README.md")]

mod budget;
mod clock;
mod gate;
mod identity;
mod ledger;
mod refusal;
mod watermark;
mod window;

pub use budget::Room;
pub use clock::{ClockWatch, Now};
pub use gate::Gate;
pub use identity::{PayloadHash, PayloadHasher, recognise};
pub use ledger::{Admission, Ledger};
pub use refusal::Refusal;
pub use watermark::Watermark;
pub use window::{BelowFloor, Floor, Window};
