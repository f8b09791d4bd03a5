//! The state folder: waiting rewards and the last parameters, on disk.
//!
//! Instances share it without a common lock. Each file of rewards names the learners that it is for, and is locked
//! by the one process that owns it. The system frees that lock when the process dies, and another then takes the file.

mod folder;
mod index;
mod journal;
mod parameters;
mod record;
mod segment;
#[cfg(test)]
mod tests;

use std::io;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use journal::Journal;
pub(crate) use parameters::{ParametersFile, SavedParameters};

use crate::following::Following;
use crate::{Config, ConfigError};
use folder::Folder;

/// Opens the folder that `config` names, if it names one.
pub(crate) fn open(
    config: &Config,
    following: &Arc<Following>,
) -> Result<Option<(Arc<Journal>, ParametersFile)>, ConfigError> {
    let Some(path) = &config.state_dir else { return Ok(None) };
    let open = || {
        let folder = Arc::new(Folder::open(path, config.learner.urls())?);
        let journal = Arc::new(Journal::open(folder.clone(), config.queue_capacity)?);
        repeat("gateway-sync", journal::SYNC_INTERVAL, &journal, Journal::maintain)?;
        Ok((journal, ParametersFile::new(folder, following.clone())))
    };
    open().map(Some).map_err(ConfigError::StateDir)
}

/// Runs `job` for as long as `subject` lives. It has a thread of its own, so a busy runtime cannot delay it.
pub(crate) fn repeat<T: Send + Sync + 'static>(
    name: &str,
    interval: Duration,
    subject: &Arc<T>,
    job: fn(&T),
) -> io::Result<()> {
    let subject = Arc::downgrade(subject);
    let run = move || {
        loop {
            std::thread::sleep(interval);
            let Some(subject) = subject.upgrade() else { break };
            job(&subject);
        }
    };
    std::thread::Builder::new().name(name.into()).spawn(run).map(drop)
}
