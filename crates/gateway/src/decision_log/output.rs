//! Where the decision log's lines go.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub(super) struct Output {
    /// `None` for standard output.
    path: Option<PathBuf>,
    file: Option<File>,
    /// Whether a write that failed may have left half a line.
    is_torn: bool,
}

impl Output {
    /// `-` is standard output.
    pub fn open(path: &Path) -> io::Result<Self> {
        let path = (path != Path::new("-")).then(|| std::path::absolute(path)).transpose()?;
        // Opening a named pipe waits for its reader, so that is left to the first write.
        let opens_at_once = |path: &&Path| fs::metadata(path).map_or(true, |it| it.is_file() || it.is_dir());
        let file = path.as_deref().filter(opens_at_once).map(open_private).transpose()?;
        Ok(Self { path, file, is_torn: false })
    }

    pub fn write(&mut self, lines: &[u8]) -> io::Result<()> {
        let mut output: Box<dyn Write> = match &self.path {
            None => Box::new(io::stdout().lock()),
            Some(path) => {
                // Rotation has renamed or removed the file if the path no longer leads to it.
                let kept = self.file.take().filter(|file| is_at(file, path));
                Box::new(self.file.insert(kept.map_or_else(|| open_private(path), Ok)?))
            }
        };
        if std::mem::replace(&mut self.is_torn, true) {
            output.write_all(b"\n")?;
        }
        output.write_all(lines)?;
        self.is_torn = false;
        Ok(())
    }
}

/// Appends, so that several gateways can share the file and rotation can truncate it.
fn open_private(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let file = options.append(true).create(true).open(path)?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        let metadata = file.metadata()?;
        if metadata.is_file() && metadata.permissions().mode() & 0o077 != 0 {
            file.set_permissions(fs::Permissions::from_mode(0o600))?;
        }
    }
    Ok(file)
}

fn is_at(file: &File, path: &Path) -> bool {
    let [open, named] = [file.metadata(), fs::metadata(path)].map(|found| found.ok().map(identity));
    named.is_some() && open == named
}

#[cfg(unix)]
fn identity(file: Metadata) -> impl PartialEq {
    use std::os::unix::fs::MetadataExt;
    (file.dev(), file.ino())
}

#[cfg(not(unix))]
fn identity(file: Metadata) -> impl PartialEq {
    (file.created().ok(), file.len())
}
