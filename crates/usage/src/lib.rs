//! Sums of what was served, by step of time, key, arm and choice, and the comparison with the control group.
//!
//! Events are added to an [`Unsaved`], which turns each step into sorted [`Page`]s. Pages of one step can be
//! [`merge`]d, and a [`Reading`] makes an answer of them. Every sum is an integer, so the answer is the same in whatever
//! order the events came and however they were split among pages.

mod comparison;
mod latencies;
mod moments;
mod page;
mod reading;
mod step;
mod summary;
mod sums;
mod unsaved;

pub use page::{Page, Unreadable, merge};
pub use reading::{Reading, ReadingError};
pub use step::{HOUR_MS, STEP_MS, Step};
pub use unsaved::{Place, Unsaved};
