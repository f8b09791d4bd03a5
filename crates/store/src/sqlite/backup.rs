//! Backup and restore. Each builds its file under another name, checks it, and ends with one rename.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::Sqlite;
use super::connect::{self, classify};
use super::files::{self, Lock, sibling};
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
    let (copy, summary) = snapshot(from, to).await?;
    copy.persist_noclobber(to).map_err(|failure| StoreError::file("create", to)(failure.error))?;
    files::sync(&files::folder_of(to)?)?;
    Ok(summary)
}

/// Replaces the store at `to` with the backup at `from`. Returns where the old store was put, if there was one.
///
/// # Errors
/// If a learner has `to` open, or `from` is unsound. The old store is then whole and in its place.
pub async fn restore(from: &Path, to: &Path) -> Result<(Summary, Option<PathBuf>)> {
    check(&Location::File(from.into())).await?;
    let existed = to.exists();
    let lock = Lock::take(to)?;
    let restored = replace(from, &lock.path).await;
    if restored.is_err() && !existed && files::size(&lock.path) == 0 {
        let _ = fs::remove_file(&lock.path);
    }
    restored
}

async fn replace(from: &Path, to: &Path) -> Result<(Summary, Option<PathBuf>)> {
    let (copy, summary) = snapshot(from, to).await?;
    let (wal, folder) = (sibling(to, "-wal"), files::folder_of(to)?);
    if files::size(to) > 0 && files::size(&wal) > 0 {
        fold_log(to).await?;
    }
    let names = (1..).map(|number| sibling(to, &format!(".before-restore-{number}")));
    let aside =
        names.into_iter().find(|name| !name.exists()).filter(|_| files::size(to) + files::size(&wal) > 0);
    if let Some(aside) = &aside {
        // A second name, not a move: at no moment is the store missing, for a learner to create anew.
        fs::hard_link(to, aside).map_err(StoreError::file("create", aside))?;
        unless_missing(fs::rename(&wal, sibling(aside, "-wal"))).map_err(StoreError::file("move", &wal))?;
    }
    for stale in ["-wal", "-shm", "-journal"].map(|suffix| sibling(to, suffix)) {
        unless_missing(fs::remove_file(&stale)).map_err(StoreError::file("remove", &stale))?;
    }
    let old = fs::metadata(to).map_err(StoreError::file("read", to))?;
    inherit(&copy, &old).map_err(StoreError::file("set the owner of", &copy))?;
    files::sync(&folder)?;
    copy.persist(to).map_err(|failure| StoreError::file("replace", to)(failure.error))?;
    files::sync(&folder)?;
    Ok((summary, aside))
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

/// A checked, synced copy of `from`, under a temporary name beside `destination`.
async fn snapshot(from: &Path, destination: &Path) -> Result<(TempPath, Summary)> {
    let folder = files::folder_of(destination)?;
    let file = tempfile::Builder::new().prefix(".learner-").suffix(".partial").tempfile_in(&folder);
    let copy = file.map_err(StoreError::file("write in", &folder))?.into_temp_path();
    let mut source = Box::new(Sqlite::open_to_read(from).await?);
    let vacuum = sqlx::query("VACUUM INTO CAST(? AS TEXT)").bind(copy.as_os_str().as_encoded_bytes());
    let copied = vacuum.execute(&mut source.connection).await.map_err(classify);
    copied.and(source.close().await)?;
    files::sync(&copy)?;
    let summary = check(&Location::File(copy.to_path_buf())).await?;
    Ok((copy, summary))
}

/// A restore run as root must leave a file that the service's own user can write.
fn inherit(path: &Path, old: &fs::Metadata) -> std::io::Result<()> {
    use std::os::unix::fs::{MetadataExt, chown};
    if fs::metadata(path)?.uid() != old.uid() {
        chown(path, Some(old.uid()), Some(old.gid()))?;
    }
    fs::set_permissions(path, old.permissions())
}

fn unless_missing(result: std::io::Result<()>) -> std::io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
