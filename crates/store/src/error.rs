use std::error::Error;
use std::io;
use std::path::{Path, PathBuf};

use crate::Findings;

/// Why the store could not do something.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// Another connection holds the write lock.
    #[error("the store is locked by another connection")]
    Locked,
    /// The database refused or failed: a full disk, an I/O error.
    #[error("the database failed")]
    Database(#[source] Box<dyn Error + Send + Sync>),
    /// The connection is gone, and the right to write with it.
    #[error("the database cannot be reached")]
    Disconnected(#[source] Box<dyn Error + Send + Sync>),
    /// The store holds a commit that this process does not know of.
    #[error("the store has changed since this learner last wrote to it")]
    Moved,
    /// A file operation failed.
    #[error("cannot {action} {}", path.display())]
    File {
        /// What was tried.
        action: &'static str,
        /// On which file.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// A learner has the store open.
    #[error("the store is in use by another learner; stop that one first")]
    InUse,
    /// The file or its log was deleted or replaced while open.
    #[error("the store's file or its -wal was moved, deleted or replaced while in use")]
    Swapped,
    /// It is something else.
    #[error("this is not a learner's store: {0}")]
    Foreign(String),
    /// It is a store, but not as it was written.
    #[error("the store is damaged: {0}; if `learner check` agrees, run `learner repair` or restore a backup")]
    Damaged(String),
    /// It was read through, and some of it is not as it was written.
    #[error("the store is damaged: {0}; run `learner repair`, or restore a backup")]
    Unsound(Findings),
    /// A newer learner has changed it in a way that this one cannot follow.
    #[error(
        "the store needs a newer learner: its minimum reader is {needs}, and this one reads format {reads}"
    )]
    TooNew {
        /// The store's minimum reader.
        needs: u64,
        /// This learner's format.
        reads: u64,
    },
    /// The request makes no sense for this store, or would destroy something.
    #[error("{0}")]
    Refused(String),
}

impl StoreError {
    /// Whether waiting and trying again can help.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Locked | Self::Database(_) | Self::Disconnected(_) | Self::Moved)
    }

    pub(crate) fn file(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::File { action, path: path.into(), source }
    }
}

pub(crate) type Result<T> = std::result::Result<T, StoreError>;

/// An error and its causes on one line, without the repeats that a driver's messages would make.
pub fn chain(error: &dyn Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&error| error.source()).map(ToString::to_string) {
        if !text.ends_with(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
