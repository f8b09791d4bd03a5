//! The files of a store, and the lock that keeps it to one writer.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{self, Path, PathBuf};

use crate::StoreError;
use crate::error::Result;

const OWNER_ONLY: u32 = 0o600;
/// More than SQLite needs to set up its log.
const ROOM_BYTES: usize = 128 * 1024;

/// `path` with `suffix` added to its name.
pub fn sibling(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// The file's size, or 0 if it is missing. It uses `stat`, since opening and closing the database would drop
/// SQLite's locks on it.
pub fn size(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |file| file.len())
}

/// The device and inode that the path points to now.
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

/// Refuses a log without its database. SQLite would take the store for a new one, and delete the log.
pub fn check_log_has_database(path: &Path) -> Result<()> {
    if size(path) == 0 && size(&sibling(path, "-wal")) > 0 {
        return Err(StoreError::Damaged("the file is missing or empty, but its -wal is there".into()));
    }
    Ok(())
}

/// Where a restore builds the store's next file.
pub fn unfinished_restore(path: &Path) -> PathBuf {
    sibling(path, ".restore.partial")
}

/// Fails if the store's disk is full.
pub fn check_room(path: &Path) -> io::Result<()> {
    tempfile::tempfile_in(path.parent().unwrap_or(path))?.write_all_at(&vec![1; ROOM_BYTES], 0)
}

/// Creates one of the files of the store at `store`, for its owner alone. Root gives it to the owner of the store,
/// or else of the folder, so that the service's user can still open it.
pub fn create(path: &Path, store: &Path) -> io::Result<File> {
    let owner = fs::metadata(store).or_else(|_| fs::metadata(store.parent().unwrap_or(store)))?;
    let file = OpenOptions::new().read(true).write(true).create_new(true).mode(OWNER_ONLY).open(path)?;
    if file.metadata()?.uid() == 0
        && owner.uid() != 0
        && let Err(error) = fchown(&file, Some(owner.uid()), Some(owner.gid()))
    {
        tracing::warn!(%error, path = %path.display(), "cannot give a new file to the store's owner");
    }
    Ok(file)
}

/// The sole right to write a store. Keep it until every connection is closed.
#[derive(Debug)]
pub struct Lock {
    /// With links resolved, as SQLite names the log.
    pub path: PathBuf,
    database: Option<File>,
    _lock_file: File,
}

impl Lock {
    /// Takes the lock, whether or not there is a database yet.
    pub fn take(path: &Path) -> Result<Self> {
        let path = resolve(path)?;
        let database = unless_missing(open(&path)).map_err(StoreError::file("open", &path))?;
        let lock_path = sibling(&path, ".lock");
        let lock_file = open_or_create(&lock_path, &path)?;
        try_lock(&lock_file, &lock_path)?;
        let mut lock = Self { path, database: None, _lock_file: lock_file };
        database.map(|database| lock.hold(database)).transpose()?;
        Ok(lock)
    }

    /// Takes the lock, and creates an empty database file if there is none.
    pub fn take_creating(path: &Path) -> Result<Self> {
        let mut lock = Self::take(path)?;
        let unfinished = unfinished_restore(&lock.path);
        if size(&lock.path) == 0 && unfinished.exists() {
            return Err(StoreError::UnfinishedRestore(unfinished));
        }
        if lock.database.is_none() {
            lock.hold(open_or_create(&lock.path, &lock.path)?)?;
        }
        Ok(lock)
    }

    fn hold(&mut self, database: File) -> Result<()> {
        // Locking the database too catches a hard link or a second mount. Outside Linux it would block
        // SQLite's own locks.
        if cfg!(target_os = "linux") {
            try_lock(&database, &self.path)?;
        }
        self.database = Some(database);
        Ok(())
    }
}

/// `None` if there is no such file.
pub fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Follows links, also to a file that does not exist yet.
pub fn resolve(path: &Path) -> Result<PathBuf> {
    follow_links(path).map_err(StoreError::file("open", path))
}

fn follow_links(path: &Path) -> io::Result<PathBuf> {
    if let Some(resolved) = unless_missing(path.canonicalize())? {
        return Ok(resolved);
    }
    let path = path::absolute(path)?;
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidFilename)?;
    match path.read_link() {
        Ok(target) => follow_links(&folder.join(target)),
        Err(_) => Ok(folder.canonicalize()?.join(name)),
    }
}

fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).open(path)
}

fn open_or_create(path: &Path, store: &Path) -> Result<File> {
    let file = match create(path, store) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => open(path),
        created => created,
    };
    file.map_err(StoreError::file("open", path))
}

fn try_lock(file: &File, path: &Path) -> Result<()> {
    file.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => StoreError::InUse,
        TryLockError::Error(error) => StoreError::file("lock", path)(error),
    })
}
