//! Backup and restore. Each builds its file under another name, checks it, and ends with one rename.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

use super::Sqlite;
use super::connect::{self, classify};
use super::files::{self, Lock, sibling, unless_missing};
use crate::backend::Backend;
use crate::error::Result;
use crate::{Location, StoreError, Summary, check};

/// Writes a checked copy of the store at `from`, which may be in use, to the new file `to`.
///
/// # Errors
/// If `to` exists or the copy is unsound. There is then no new file.
pub async fn backup(from: &Path, to: &Path) -> Result<Summary> {
    // A log left beside the copy would be replayed into it.
    if let Some(taken) = [to.into(), sibling(to, "-wal")].iter().find(|path| path.symlink_metadata().is_ok())
    {
        return Err(StoreError::Refused(format!("{} exists; choose a new name", taken.display())));
    }
    let folder = files::folder_of(to)?;
    let copy = tempfile::Builder::new().prefix(".learner-").suffix(".partial").tempfile_in(&folder);
    let copy = copy.map_err(StoreError::file("write in", &folder))?;
    let summary = snapshot(from, copy.path()).await?;
    copy.persist_noclobber(to).map_err(|failure| StoreError::file("create", to)(failure.error))?;
    files::sync(&folder)?;
    Ok(summary)
}

/// Replaces the store at `to` with the backup at `from`. Returns where the old store was put, if there was one.
///
/// # Errors
/// If a learner has `to` open, or `from` is unsound. The old store is then whole and in its place.
pub async fn restore(from: &Path, to: &Path) -> Result<(Summary, Option<PathBuf>)> {
    let lock = Lock::take(to)?;
    let (to, wal, folder) = (&lock.path, sibling(&lock.path, "-wal"), files::folder_of(&lock.path)?);
    let copy = start_restore(from, to)?;
    check(&Location::File(from.into())).await?;
    let summary = snapshot(from, copy.path()).await?;
    if files::size(to) > 0 && files::size(&wal) > 0 {
        fold_log(to).await?;
    }
    let aside = keep_aside(to)?;
    for stale in ["-wal", "-shm", "-journal"].map(|suffix| sibling(to, suffix)) {
        unless_missing(fs::remove_file(&stale)).map_err(StoreError::file("remove", &stale))?;
    }
    if let Ok(old) = fs::metadata(to) {
        copy.as_file()
            .set_permissions(old.permissions())
            .map_err(StoreError::file("set the mode of", copy.path()))?;
    }
    files::sync(&folder)?;
    copy.persist(to).map_err(|failure| StoreError::file("replace", to)(failure.error))?;
    files::sync(&folder)?;
    Ok((summary, aside))
}

/// Creates the file that will become the store. While it is there, no learner takes a missing store for a new one.
fn start_restore(from: &Path, to: &Path) -> Result<NamedTempFile> {
    let path = files::unfinished_restore(to);
    if files::identity(&path).is_some_and(|left_over| Some(left_over) == files::identity(from)) {
        return Err(StoreError::Refused(
            "this is what an unfinished restore left; name the backup itself".into(),
        ));
    }
    unless_missing(fs::remove_file(&path)).map_err(StoreError::file("remove", &path))?;
    let file = files::create(&path, to)
        .and_then(|file| Ok(NamedTempFile::from_parts(file, TempPath::try_from_path(&path)?)));
    let file = file.map_err(StoreError::file("create", &path))?;
    files::sync(&files::folder_of(to)?).map(|()| file)
}

/// Gives whatever there is of the old store a new name, and returns it.
fn keep_aside(store: &Path) -> Result<Option<PathBuf>> {
    let wal = sibling(store, "-wal");
    if files::size(store) + files::size(&wal) == 0 {
        return Ok(None);
    }
    let [aside, aside_wal] = (1..)
        .map(|number| ["", "-wal"].map(|suffix| sibling(store, &format!(".before-restore-{number}{suffix}"))))
        .find(|names| !names.iter().any(|name| name.exists()))
        .expect("some number is free");
    // A second name, not a move: at no moment is the store missing.
    let linked = unless_missing(fs::hard_link(store, &aside)).map_err(StoreError::file("create", &aside))?;
    unless_missing(fs::rename(&wal, &aside_wal)).map_err(StoreError::file("move", &wal))?;
    Ok(Some(if linked.is_some() { aside } else { aside_wal }))
}

/// Makes the old file whole by itself, since it and its log cannot be replaced in one step.
async fn fold_log(path: &Path) -> Result<()> {
    let folded = async {
        let mut connection = connect::writer(path).await?;
        let whole = connect::checkpoint(&mut connection, connect::TRUNCATE).await;
        connect::close(connection).await.and(whole)
    };
    match folded.await {
        // Damage is the usual reason for a restore. The log is then kept aside as it is.
        Ok(true) | Err(StoreError::Damaged(_) | StoreError::Foreign(_)) => Ok(()),
        Ok(false) => Err(StoreError::Locked),
        Err(error) => Err(error),
    }
}

/// Fills the empty file `copy` from `from`, syncs it and checks it.
async fn snapshot(from: &Path, copy: &Path) -> Result<Summary> {
    let mut source = Box::new(Sqlite::open_to_read(from).await?);
    let vacuum = sqlx::query("VACUUM INTO CAST(? AS TEXT)").bind(copy.as_os_str().as_encoded_bytes());
    let copied = vacuum.execute(&mut source.connection).await.map_err(classify);
    copied.and(source.close().await)?;
    files::sync(copy)?;
    check(&Location::File(copy.into())).await
}
