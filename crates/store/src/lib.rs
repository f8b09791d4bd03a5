//! The pointsman learner's durable store: one row for each event, one for each key, and an index in memory.
//!
//! [`Store`] is written once, over a small interface that each database implements.

mod backend;
mod check;
mod copy;
mod error;
mod index;
mod load;
mod location;
mod marks;
#[cfg(feature = "test-support")]
mod memory;
mod meta;
mod pass;
#[cfg(feature = "postgres")]
mod postgres;
mod row;
mod sqlite;
mod store;
mod timeline;

pub use backend::SizeProbe;
pub use check::{Summary, check};
pub use copy::copy;
pub use error::{StoreError, chain};
pub use location::Location;
#[cfg(feature = "test-support")]
pub use memory::{Faults, MemoryDatabase};
pub use pass::Extent;
#[cfg(feature = "postgres")]
pub use postgres::Address;
pub use sqlite::{backup, restore};
pub use store::{Compacted, Store, Takeover};
