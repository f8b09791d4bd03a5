//! The envelope secret of a sidecar that was given none.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use pointsman_gateway::Secrets;
use tempfile::NamedTempFile;

/// The text of the file, which is first created with a new secret if it is missing.
pub fn read_or_create(path: &Path) -> io::Result<String> {
    if !path.try_exists()? {
        create(path)?;
    }
    fs::read_to_string(path)
}

/// The file appears whole or not at all, so sidecars that start together agree on one secret.
fn create(path: &Path) -> io::Result<()> {
    // Only its owner can read a temporary file.
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    writeln!(file, "{}", Secrets::generate())?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Ok(_) => tracing::info!(?path, "generated an envelope secret; other sidecars need the same one"),
        Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => {}
        Err(failure) => return Err(failure.error),
    }
    Ok(())
}
