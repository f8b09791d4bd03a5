//! The files of a store, and the lock that keeps it to one writer.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};

use crate::StoreError;
use crate::error::Result;

/// `path` with `suffix` added to its name.
pub fn sibling(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// By `stat`: opening and closing the database would drop SQLite's locks on it.
pub fn size(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |file| file.len())
}

/// What the name points to now.
pub fn identity(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}

pub fn folder_of(path: &Path) -> Result<PathBuf> {
    let mut folder = path::absolute(path).map_err(StoreError::file("resolve", path))?;
    folder.pop();
    Ok(folder)
}

/// Makes a file's contents, or a folder's names, durable.
pub fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).map_err(StoreError::file("sync", path))
}

/// SQLite would take the store for a new one, and delete the log.
pub fn check_log_has_database(path: &Path) -> Result<()> {
    if size(path) == 0 && size(&sibling(path, "-wal")) > 0 {
        return Err(StoreError::Damaged("the file is missing or empty, but its -wal is there".into()));
    }
    Ok(())
}

/// The sole right to write a store. Keep it until every connection is closed.
#[derive(Debug)]
pub struct Lock {
    /// With links resolved, as SQLite names the log.
    pub path: PathBuf,
    _held: [File; 2],
}

impl Lock {
    /// Takes the lock, creating an empty database file if there is none.
    pub fn take(path: &Path) -> Result<Self> {
        let database = open(path)?;
        let path = path.canonicalize().map_err(StoreError::file("resolve", path))?;
        let lock_path = sibling(&path, ".lock");
        let lock_file = open(&lock_path)?;
        try_lock(&lock_file, &lock_path)?;
        // This also catches a hard link or a second mount. Elsewhere, it would block SQLite's own locks.
        if cfg!(target_os = "linux") {
            try_lock(&database, &path)?;
        }
        Ok(Self { path, _held: [database, lock_file] })
    }
}

fn open(path: &Path) -> Result<File> {
    let file = OpenOptions::new().read(true).write(true).create(true).truncate(false).open(path);
    file.map_err(StoreError::file("open", path))
}

fn try_lock(file: &File, path: &Path) -> Result<()> {
    file.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => StoreError::InUse,
        TryLockError::Error(error) => StoreError::file("lock", path)(error),
    })
}
