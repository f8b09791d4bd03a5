//! The pointsman learner's durable store: one row for each event, one for each key, a journal of the keys' changes, the sums of
//! usage, and an index in memory.
//!
//! [`Store`] is written once, over a small interface that each database implements.

mod backend;
mod check;
mod copy;
mod damage;
mod encoded;
mod entries;
mod error;
mod examine;
mod findings;
mod head;
mod index;
mod journal;
mod load;
mod location;
#[cfg(feature = "test-support")]
mod memory;
mod meta;
mod pages;
mod pass;
#[cfg(feature = "postgres")]
mod postgres;
mod repair;
mod row;
mod row_id;
mod row_summary;
mod seal;
mod sqlite;
mod store;
mod survey;
mod target;
mod timeline;
mod usage;
mod writer_row;

pub use backend::SizeProbe;
pub use check::{Summary, Tolerance, check};
pub use copy::copy;
pub use damage::Damage;
pub use encoded::Encoded;
pub use error::{StoreError, chain};
pub use findings::Findings;
pub use location::Location;
#[cfg(feature = "test-support")]
pub use memory::{Faults, MemoryDatabase};
pub use pass::Extent;
#[cfg(feature = "postgres")]
pub use postgres::Address;
pub use repair::{Repaired, repair};
pub use sqlite::{backup, restore};
pub use store::{Compacted, Store, Takeover, UsageBatch, UsageCursor};
pub use usage::UsageRetention;
