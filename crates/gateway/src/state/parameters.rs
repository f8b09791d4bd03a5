//! The keys and controls that the gateway holds, kept for its next start.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use parking_lot::Mutex;
use pointsman_protocol::{Controls, FeedUpdate, History, KeyParameters, Name};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::folder::{self, FileKind, Folder};
use super::record::{self, HEADER_LINES};
use crate::Moment;
use crate::failure_log::LogThrottle;
use crate::following::Following;

/// Large parameters are saved less often, to spare the disk.
const SAVED_BYTES_PER_SECOND: f64 = 4e6;
/// The least time between saves, unless a control has changed.
const SAVE_INTERVAL: Duration = Duration::from_secs(1);

/// What the file holds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct SavedParameters {
    pub keys: BTreeMap<String, Arc<KeyParameters>>,
    pub controls: Controls,
    pub history: History,
    /// The keys in use, least recently used first.
    #[serde(default)]
    pub used: Vec<Name>,
}

pub(crate) struct ParametersFile {
    folder: Arc<Folder>,
    /// The same for all instances with the same learners.
    path: PathBuf,
    following: Arc<Following>,
    held: Mutex<Held>,
    was_offered: Notify,
    has_new_controls: Notify,
    /// Locked for the whole of a save.
    failure_log: Mutex<LogThrottle>,
}

#[derive(Default)]
struct Held {
    parameters: SavedParameters,
    /// Whether a learner has answered since the last save.
    is_fresher: bool,
    /// Whether the file is up to date, apart from the history's clock and counters, which change even while
    /// nothing is learned.
    is_written: bool,
}

impl ParametersFile {
    pub(super) fn new(folder: Arc<Folder>, following: Arc<Following>) -> Self {
        let mut learners = folder.header.learners.clone();
        learners.sort();
        let digest = ring::digest::digest(&ring::digest::SHA256, learners.join(",").as_bytes());
        let id = u128::from_be_bytes(*digest.as_ref().first_chunk().expect("the digest has 32 bytes"));
        let path = folder.file_path(id, FileKind::Parameters);
        let (held, was_offered, has_new_controls, failure_log) = Default::default();
        Self { folder, path, following, held, was_offered, has_new_controls, failure_log }
    }

    /// The newest parameters from any of this gateway's learners, and their age. Updates then build on them.
    pub fn load(&self) -> Option<(SavedParameters, Duration)> {
        let mut paths = self.folder.list(FileKind::Parameters);
        paths.retain(|path| self.folder.can_use(path));
        paths.sort_by_cached_key(|path| folder::age(path));
        let (parameters, age) = paths.iter().find_map(|path| {
            let parameters = read(path);
            if parameters.is_none() {
                tracing::warn!(?path, "the saved parameters cannot be read, and are ignored");
            }
            Some((parameters?, folder::age(path)))
        })?;
        self.held.lock().parameters = SavedParameters { used: Vec::new(), ..parameters.clone() };
        Some((parameters, age))
    }

    /// Notes an update, for [`keep_saved`](Self::keep_saved) to write.
    pub fn offer(&self, FeedUpdate { keys, removed, controls, history, .. }: &FeedUpdate) {
        let Held { parameters: held, is_fresher, is_written } = &mut *self.held.lock();
        for name in removed {
            *is_written &= held.keys.remove(name).is_none();
        }
        held.keys.extend(keys.iter().map(|(name, key)| (name.clone(), Arc::new(key.clone()))));
        *is_written &= keys.is_empty() && settings(history) == settings(&held.history);
        if let Some(controls) = controls.as_ref().filter(|controls| **controls != held.controls) {
            (held.controls, *is_written) = (controls.clone(), false);
            self.has_new_controls.notify_one();
        }
        (held.history, *is_fresher) = (history.clone(), true);
        self.was_offered.notify_one();
    }

    /// Runs apart from the polls, so that a slow disk delays none of them.
    pub async fn keep_saved(self: Arc<Self>) {
        loop {
            self.was_offered.notified().await;
            let bytes = self.clone().save().await;
            let for_the_disk = sleep(Duration::from_secs_f64(bytes as f64 / SAVED_BYTES_PER_SECOND));
            let _ = timeout(SAVE_INTERVAL, self.has_new_controls.notified()).await;
            for_the_disk.await;
        }
    }

    /// Saves what has been offered, and returns how many bytes that wrote.
    pub async fn save(self: Arc<Self>) -> usize {
        tokio::task::spawn_blocking(move || self.save_blocking()).await.unwrap_or(0)
    }

    pub(super) fn save_blocking(&self) -> usize {
        let mut failure_log = self.failure_log.lock();
        let (is_fresher, is_written) = {
            let mut held = self.held.lock();
            (std::mem::take(&mut held.is_fresher), held.is_written)
        };
        if !is_fresher || is_written && self.mark_as_fresh().is_ok() {
            return 0;
        }
        let mut parameters = {
            let mut held = self.held.lock();
            held.is_written = true;
            held.parameters.clone()
        };
        parameters.used = self.following.used().list();
        let line = record::frame(|line| {
            serde_json::to_writer(line, &parameters).expect("parameters have only string keys");
        });
        let draft = self.folder.file_path(rand::random(), FileKind::Draft);
        if let Err(error) = self.replace(&draft, &line) {
            let _ = fs::remove_file(draft);
            if failure_log.is_due() {
                tracing::warn!(%error, "cannot save the parameters, so a restart would route by older ones");
            }
            let mut held = self.held.lock();
            (held.is_fresher, held.is_written) = (true, false);
        }
        line.len()
    }

    fn mark_as_fresh(&self) -> io::Result<()> {
        let now = UNIX_EPOCH + Duration::from_millis(Moment::now().unix_ms);
        File::options().write(true).open(&self.path)?.set_modified(now)
    }

    fn replace(&self, draft: &Path, line: &[u8]) -> io::Result<()> {
        let mut file = folder::create_private(draft)?;
        file.write_all(&self.folder.header.encode())?;
        file.write_all(line)?;
        file.sync_data()?;
        fs::rename(draft, &self.path)?;
        self.folder.sync()
    }
}

fn read(path: &Path) -> Option<SavedParameters> {
    let text = fs::read(path).ok()?;
    let line = text.splitn(HEADER_LINES + 1, |byte| *byte == b'\n').last()?;
    serde_json::from_slice(record::unframe(line)?).ok()
}

fn settings(history: &History) -> [u64; 4] {
    [history.window_ms, history.skew_ms, history.envelope_ttl_ms, history.retry_horizon_ms]
}
