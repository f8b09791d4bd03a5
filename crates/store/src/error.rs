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
        /// The operation, as it completes "cannot …", such as "open".
        action: &'static str,
        /// The file or folder that it was tried on.
        path: PathBuf,
        /// The operating system's error.
        source: io::Error,
    },
    /// A learner has the store open.
    #[error("the store is in use by another learner; stop that one first")]
    InUse,
    /// The file or its log was deleted or replaced while open.
    #[error("the store's file or its -wal was moved, deleted or replaced while in use")]
    Swapped,
    /// The file or database is empty, or belongs to another program.
    #[error("this is not a learner's store: {0}")]
    Foreign(String),
    /// Damage was met that keeps the operation from going on.
    #[error("the store is damaged: {0}; if `learner check` agrees, run `learner repair` or restore a backup")]
    Damaged(String),
    /// A reading of the store was completed, and found these faults.
    #[error("the store is damaged: {0}; run `learner repair`, or restore a backup")]
    Unsound(Findings),
    /// A newer learner has changed it in a way that this one cannot follow.
    #[error(
        "the store needs a newer learner: its minimum reader is {needs}, and this one reads format {reads}"
    )]
    TooNew {
        /// The oldest format that a learner must know to open the store: its `min_reader_version`.
        needs: u64,
        /// The newest format that this learner knows.
        reads: u64,
    },
    /// A newer learner has added to it, and a copy or a repair by this one would drop that.
    #[error("a newer learner has added to this store; {0} it with that one")]
    Extended(&'static str),
    /// The path or URL, or a file that it names, cannot be used as given.
    #[error("{0}")]
    BadLocation(String),
    /// The database, its pooler or the file system lacks something that a store needs.
    #[error("{0}")]
    Unsuitable(String),
    /// A backup would overwrite this file.
    #[error("{} exists; choose a new name", .0.display())]
    NameTaken(PathBuf),
    /// A copy would overwrite a store's data.
    #[error("the target holds data; copy into an empty store")]
    TargetNotEmpty,
    /// A copy, once written, did not read back as its source.
    #[error("the copy differs from its source; remove it and copy again")]
    CopyDiffers,
    /// The store was left by an interrupted copy, and is incomplete.
    #[error("the copy that made this store did not finish; remove it and copy again")]
    UnfinishedCopy,
    /// A restore to this store was interrupted, and left this file.
    #[error("a restore to this file did not finish; run it again, or delete {} to start with an empty store", .0.display())]
    UnfinishedRestore(PathBuf),
    /// The file given as a backup is what an interrupted restore left.
    #[error("this is what an unfinished restore left; name the backup itself")]
    NotTheBackup,
    /// A billion events have had decision times within one minute.
    #[error("no row id is left for this decision time")]
    NoRowIdLeft,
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
