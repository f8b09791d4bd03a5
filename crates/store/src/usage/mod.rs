//! Where the sums of usage are stored.
//!
//! The rows of events hold all that usage needs, so a commit writes nothing more. Events are added up in memory, and
//! now and then the sums are *saved*: appended to `usage_pages`, with a [`UsageMark`] of how far they go. A start adds up the
//! events beyond the mark again, and no pass deletes one of those without saving in the same transaction.
//!
//! A save makes one [`UsageRun`] of pages for each step that it touches. Upkeep merges a step's runs, rolls old steps up
//! into hours, and drops the oldest.

mod directory;
mod run;
mod unsaved;
mod upkeep;

use serde::{Deserialize, Serialize};

pub(crate) use self::directory::{Directory, DirectoryPlan};
pub(crate) use self::run::{UsageRun, UsageTableRow, read_pages};
pub(crate) use self::unsaved::UnsavedSums;
pub(crate) use self::upkeep::Chore;
pub use self::upkeep::UsageRetention;

/// Which events the stored sums cover, by their sequence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct UsageMark {
    /// The events up to this one came before the store kept usage.
    pub counted_after: u64,
    pub saved_through: u64,
    /// See [`Directory::checksum`].
    pub runs_checksum: u32,
}
