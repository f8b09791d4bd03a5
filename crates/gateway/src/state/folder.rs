//! Names, creates, lists and clears away the state folder's files.

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::IgnoredAny;

use super::record::{self, HEADER_LINES, Header, Record};

const MAX_HEADER_BYTES: u64 = 1024 * 1024;
/// Files that no instance has taken for this long belong to learners that are gone.
const UNCLAIMED_LIFETIME: Duration = Duration::from_secs(7 * 86_400);
const DRAFT_LIFETIME: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum FileKind {
    Rewards,
    Parameters,
    /// Parameters that are still being written.
    Draft,
}

impl FileKind {
    fn extension(self) -> &'static str {
        match self {
            Self::Rewards => "rewards",
            Self::Parameters => "parameters",
            Self::Draft => "draft",
        }
    }

    /// `None` for any file that a gateway did not name, which is never touched.
    fn of(path: &Path) -> Option<Self> {
        let (stem, extension) = path.file_name()?.to_str()?.split_once('.')?;
        let is_id = stem.len() == 32 && u128::from_str_radix(stem, 16).is_ok();
        [Self::Rewards, Self::Parameters, Self::Draft]
            .into_iter()
            .find(|kind| is_id && kind.extension() == extension)
    }
}

pub(super) struct Folder {
    pub path: PathBuf,
    pub header: Header,
}

impl Folder {
    pub fn open(path: &Path, learners: &[String]) -> io::Result<Self> {
        let folder = Self { path: std::path::absolute(path)?, header: Header::new(learners) };
        folder.create()?;
        #[cfg(unix)]
        folder.restrict()?;
        Ok(folder)
    }

    /// Creates the folder if it is missing.
    pub fn create(&self) -> io::Result<()> {
        let missing = self.path.ancestors().take_while(|path| !path.exists()).count();
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&self.path)?;
        self.path.ancestors().skip(1).take(missing).try_for_each(sync_folder)
    }

    /// Takes other users' access away from an existing folder, unless it also holds other files.
    #[cfg(unix)]
    fn restrict(&self) -> io::Result<()> {
        use std::os::unix::fs::PermissionsExt;
        const STICKY: u32 = 0o1000;
        let mode = fs::metadata(&self.path)?.permissions().mode();
        if mode & 0o077 == 0 {
            return Ok(());
        }
        let is_dedicated = mode & STICKY == 0
            && fs::read_dir(&self.path)?.flatten().all(|entry| FileKind::of(&entry.path()).is_some());
        if !is_dedicated || fs::set_permissions(&self.path, fs::Permissions::from_mode(mode & 0o700)).is_err()
        {
            tracing::warn!(path = ?self.path, "other users have access to the state folder; give it mode 700");
        }
        Ok(())
    }

    pub fn file_path(&self, id: u128, kind: FileKind) -> PathBuf {
        self.path.join(format!("{id:032x}.{}", kind.extension()))
    }

    pub fn sync(&self) -> io::Result<()> {
        sync_folder(&self.path)
    }

    /// The files of one kind, by name. A folder that cannot be read has none.
    pub fn list(&self, kind: FileKind) -> Vec<PathBuf> {
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        let files = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
        let mut paths: Vec<_> =
            files.map(|entry| entry.path()).filter(|path| FileKind::of(path) == Some(kind)).collect();
        paths.sort();
        paths
    }

    /// Whether the file is for one of this gateway's learners, and in a format that it knows.
    pub fn can_use(&self, path: &Path) -> bool {
        read_header(path).is_some_and(|header| self.header.can_use(&header))
    }

    /// Warns of rewards that this gateway will not deliver, as after a change of the learner's address.
    pub fn warn_of_unclaimed(&self) {
        for path in self.list(FileKind::Rewards) {
            match File::open(&path) {
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    tracing::warn!(?path, "another user owns these waiting rewards, so they cannot be sent");
                }
                Ok(file) if !self.can_use(&path) && file.try_lock().is_ok() => tracing::warn!(
                    ?path,
                    learners = ?read_header(&path).map(|header| header.learners).unwrap_or_default(),
                    "a gateway of other learners or of a later release left this file; if the learner has only \
                     moved, list its old address too"
                ),
                _ => {}
            }
        }
    }

    /// Removes what nobody will come back for, so that the folder stays bounded.
    pub fn remove_abandoned(&self) {
        for kind in [FileKind::Rewards, FileKind::Parameters, FileKind::Draft] {
            for path in self.list(kind) {
                let is_abandoned = match kind {
                    FileKind::Draft => age(&path) > DRAFT_LIFETIME,
                    _ => age(&path) > UNCLAIMED_LIFETIME && !self.can_use(&path),
                };
                if is_abandoned
                    && let Ok(file) = File::open(&path)
                    && file.try_lock().is_ok()
                    && fs::remove_file(&path).is_ok()
                    && kind == FileKind::Rewards
                {
                    tracing::warn!(?path, "removed a file of rewards that no gateway has taken for a week");
                }
            }
        }
    }
}

/// Creates a file that only its owner can read.
pub(super) fn create_private(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).write(true).create_new(true).open(path)
}

/// The time since the file was written; zero if that is unknown.
pub(super) fn age(path: &Path) -> Duration {
    let modified = fs::metadata(path).and_then(|metadata| metadata.modified());
    modified.ok().and_then(|modified| modified.elapsed().ok()).unwrap_or_default()
}

fn read_header(path: &Path) -> Option<Header> {
    let lines = BufReader::new(File::open(path).ok()?.take(MAX_HEADER_BYTES)).split(b'\n');
    // Read one extra line, since damage may have split a copy of the header in two.
    lines.take(HEADER_LINES + 1).map_while(Result::ok).find_map(|mut line| {
        line.push(b'\n');
        if let Record::<IgnoredAny>::Header(header) = record::decode(&line)? { Some(header) } else { None }
    })
}

/// Makes the folder's list of names outlast a power cut. Only Unix has a call for that.
fn sync_folder(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}
