//! Backup and restore. Each builds its file under another name, checks it, and ends with one rename.

use std::path::{Path, PathBuf};

use super::connect::classify;
use super::files::{self, sibling};
use super::{Replacement, Sqlite};
use crate::backend::Backend;
use crate::error::Result;
use crate::{Location, StoreError, Summary, Tolerance, check};

/// Writes a checked copy of the store at `from`, which may be in use, to the new file `to`.
///
/// # Errors
/// If `to` exists or the copy is unsound. There is then no new file.
pub async fn backup(from: &Path, to: &Path, tolerance: Tolerance) -> Result<Summary> {
    // A log left beside the copy would be replayed into it.
    if let Some(taken) = [to.into(), sibling(to, "-wal")].iter().find(|path| path.symlink_metadata().is_ok())
    {
        return Err(StoreError::NameTaken(taken.clone()));
    }
    let folder = files::folder_of(to)?;
    let copy = tempfile::Builder::new().prefix(".learner-").suffix(".partial").tempfile_in(&folder);
    let copy = copy.map_err(StoreError::file("write in", &folder))?;
    let summary = snapshot(from, copy.path(), tolerance).await?;
    copy.persist_noclobber(to).map_err(|failure| StoreError::file("create", to)(failure.error))?;
    files::sync(&folder)?;
    Ok(summary)
}

/// Replaces the store at `to` with the backup at `from`. Returns where the old store was put, if there was one.
///
/// # Errors
/// If a learner has `to` open, or `from` is unsound. The old store is then whole and in its place.
pub async fn restore(from: &Path, to: &Path, tolerance: Tolerance) -> Result<(Summary, Option<PathBuf>)> {
    let left_over = files::identity(&files::unfinished_restore(&files::resolve(to)?));
    if left_over.is_some() && left_over == files::identity(from) {
        return Err(StoreError::NotTheBackup);
    }
    let replacement = Replacement::begin(to)?;
    check(&Location::File(from.into()), tolerance).await?;
    let summary = snapshot(from, replacement.path(), tolerance).await?;
    Ok((summary, replacement.finish("restore").await?))
}

/// Fills the empty file `copy` from `from`, syncs it and checks it.
async fn snapshot(from: &Path, copy: &Path, tolerance: Tolerance) -> Result<Summary> {
    let mut source = Box::new(Sqlite::open_to_read(from).await?);
    let vacuum = sqlx::query("VACUUM INTO CAST(? AS TEXT)").bind(copy.as_os_str().as_encoded_bytes());
    let copied = vacuum.execute(&mut source.connection).await.map_err(classify);
    copied.and(source.close().await)?;
    files::sync(copy)?;
    check(&Location::File(copy.into()), tolerance).await
}
