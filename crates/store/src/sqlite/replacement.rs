//! Puts a new file in a store's place with one rename, and keeps the old one aside.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

use super::connect;
use super::files::{self, Lock, sibling, unless_missing};
use crate::StoreError;
use crate::error::Result;

/// The file that will become the store. While it exists, no learner creates an empty store in place of a
/// missing one.
pub(crate) struct Replacement {
    file: NamedTempFile,
    lock: Lock,
}

impl Replacement {
    /// Takes the store's lock, and creates the file, empty.
    pub fn begin(store: &Path) -> Result<Self> {
        let lock = Lock::take(store)?;
        let path = files::unfinished_restore(&lock.path);
        unless_missing(fs::remove_file(&path)).map_err(StoreError::file("remove", &path))?;
        let file = files::create(&path, &lock.path)
            .and_then(|file| Ok(NamedTempFile::from_parts(file, TempPath::try_from_path(&path)?)));
        let file = file.map_err(StoreError::file("create", &path))?;
        let replacement = Self { file, lock };
        remove_siblings(&path, &LOGS)?;
        files::sync(&files::folder_of(&path)?).map(|()| replacement)
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// Returns where the old store was put, if there was one. Its name tells the `occasion`.
    pub async fn finish(self, occasion: &str) -> Result<Option<PathBuf>> {
        let (store, folder) = (&self.lock.path, files::folder_of(&self.lock.path)?);
        remove_siblings(self.path(), &[".lock"])?;
        files::sync(self.path())?;
        if files::size(store) > 0 && files::size(&sibling(store, "-wal")) > 0 {
            fold_log(store).await?;
        }
        let aside = keep_aside(store, occasion)?;
        remove_siblings(store, &LOGS)?;
        if let Ok(old) = fs::metadata(store) {
            let set = self.file.as_file().set_permissions(old.permissions());
            set.map_err(StoreError::file("set the mode of", self.path()))?;
        }
        files::sync(&folder)?;
        self.file.persist(store).map_err(|failure| StoreError::file("replace", store)(failure.error))?;
        files::sync(&folder).map(|()| aside)
    }
}

const LOGS: [&str; 3] = ["-wal", "-shm", "-journal"];

fn remove_siblings(path: &Path, suffixes: &[&str]) -> Result<()> {
    for stale in suffixes.iter().map(|suffix| sibling(path, suffix)) {
        unless_missing(fs::remove_file(&stale)).map_err(StoreError::file("remove", &stale))?;
    }
    Ok(())
}

/// Gives whatever there is of the old store a new name, and returns it.
fn keep_aside(store: &Path, occasion: &str) -> Result<Option<PathBuf>> {
    let wal = sibling(store, "-wal");
    if files::size(store) + files::size(&wal) == 0 {
        return Ok(None);
    }
    let [aside, aside_wal] = (1..)
        .map(|number| {
            ["", "-wal"].map(|suffix| sibling(store, &format!(".before-{occasion}-{number}{suffix}")))
        })
        .find(|names| !names.iter().any(|name| name.exists()))
        .expect("some number is free");
    // A hard link, not a rename, so that the store is never missing.
    let linked = unless_missing(fs::hard_link(store, &aside)).map_err(StoreError::file("create", &aside))?;
    unless_missing(fs::rename(&wal, &aside_wal)).map_err(StoreError::file("move", &wal))?;
    Ok(Some(if linked.is_some() { aside } else { aside_wal }))
}

/// Checkpoints the log into the old file, since the file and its log cannot be replaced in one step.
async fn fold_log(path: &Path) -> Result<()> {
    let folded = async {
        let mut connection = connect::writer(path).await?;
        let whole = connect::checkpoint(&mut connection, connect::TRUNCATE).await;
        connect::close(connection).await.and(whole)
    };
    match folded.await {
        // Damage is the usual reason for a replacement. The log is then kept aside as it is.
        Ok(true) | Err(StoreError::Damaged(_) | StoreError::Foreign(_)) => Ok(()),
        Ok(false) => Err(StoreError::Locked),
        Err(error) => Err(error),
    }
}
