//! The learner's last answer to a poll, byte for byte.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use parking_lot::Mutex;
use pointsman_protocol::{History, Parameters};
use serde_json::value::RawValue;
use tokio::sync::Notify;

use super::folder::{self, FileKind, Folder};
use super::record::{self, HEADER_LINES};
use crate::Moment;
use crate::failure_log::LogThrottle;

/// Large parameters are saved less often than they are polled, to spare the disk.
const SAVED_BYTES_PER_SECOND: f64 = 4e6;

pub(crate) struct ParametersFile {
    folder: Arc<Folder>,
    /// The same for all instances with the same learners.
    path: PathBuf,
    unsaved: Mutex<Option<Bytes>>,
    was_offered: Notify,
    saved: Mutex<Saved>,
}

#[derive(Default)]
struct Saved {
    fingerprint: Option<u64>,
    failure_log: LogThrottle,
}

impl ParametersFile {
    pub(super) fn new(folder: Arc<Folder>) -> Self {
        let mut learners = folder.header.learners.clone();
        learners.sort();
        let digest = ring::digest::digest(&ring::digest::SHA256, learners.join(",").as_bytes());
        let id = u128::from_be_bytes(*digest.as_ref().first_chunk().expect("the digest has 32 bytes"));
        let path = folder.file_path(id, FileKind::Parameters);
        Self { folder, path, unsaved: Mutex::default(), was_offered: Notify::new(), saved: Mutex::default() }
    }

    /// The newest parameters from any of this gateway's learners, and their age.
    pub fn load(&self) -> Option<(Parameters, Duration)> {
        let mut paths = self.folder.list(FileKind::Parameters);
        paths.retain(|path| self.folder.can_use(path));
        paths.sort_by_cached_key(|path| folder::age(path));
        paths.iter().find_map(|path| {
            let parameters = read(path);
            if parameters.is_none() {
                tracing::warn!(?path, "the saved parameters cannot be read, and are ignored");
            }
            Some((parameters?, folder::age(path)))
        })
    }

    /// Notes the newest answer, for [`keep_saved`](Self::keep_saved) to write.
    pub fn offer(&self, answer: Bytes) {
        *self.unsaved.lock() = Some(answer);
        self.was_offered.notify_one();
    }

    /// Runs apart from the polls, so that a slow disk delays none of them.
    pub async fn keep_saved(self: Arc<Self>) {
        loop {
            self.was_offered.notified().await;
            let bytes = self.clone().save().await;
            tokio::time::sleep(Duration::from_secs_f64(bytes as f64 / SAVED_BYTES_PER_SECOND)).await;
        }
    }

    /// Saves the answer last offered, and returns how many bytes that wrote.
    pub async fn save(self: Arc<Self>) -> usize {
        tokio::task::spawn_blocking(move || self.save_blocking()).await.unwrap_or(0)
    }

    pub(super) fn save_blocking(&self) -> usize {
        let mut saved = self.saved.lock();
        let Some(answer) = self.unsaved.lock().take() else { return 0 };
        let fingerprint = fingerprint(&answer);
        if fingerprint.is_some() && fingerprint == saved.fingerprint && self.mark_as_fresh().is_ok() {
            return 0;
        }
        let draft = self.folder.file_path(rand::random(), FileKind::Draft);
        match self.replace(&draft, &answer) {
            Ok(()) => saved.fingerprint = fingerprint,
            Err(error) => {
                let _ = fs::remove_file(draft);
                if saved.failure_log.is_due() {
                    tracing::warn!(%error, "cannot save the parameters, so a restart would route by older ones");
                }
                self.unsaved.lock().get_or_insert_with(|| answer.clone());
            }
        }
        answer.len()
    }

    fn mark_as_fresh(&self) -> io::Result<()> {
        let now = UNIX_EPOCH + Duration::from_millis(Moment::now().unix_ms);
        File::options().write(true).open(&self.path)?.set_modified(now)
    }

    fn replace(&self, draft: &Path, answer: &[u8]) -> io::Result<()> {
        let mut file = folder::create_private(draft)?;
        file.write_all(&self.folder.header.encode())?;
        file.write_all(&record::frame(|line| line.extend_from_slice(answer)))?;
        file.sync_data()?;
        fs::rename(draft, &self.path)?;
        self.folder.sync()
    }
}

fn read(path: &Path) -> Option<Parameters> {
    let text = fs::read(path).ok()?;
    let answer = text.splitn(HEADER_LINES + 1, |byte| *byte == b'\n').last()?;
    serde_json::from_slice(record::unframe(answer)?).ok()
}

/// Covers all of an answer but the history's clock and counters, which change even while nothing is learned.
fn fingerprint(answer: &[u8]) -> Option<u64> {
    let mut fields: BTreeMap<&str, &RawValue> = serde_json::from_slice(answer).ok()?;
    let history: History = serde_json::from_str(fields.remove("history")?.get()).ok()?;
    let mut hasher = DefaultHasher::new();
    (history.window_ms, history.skew_ms, history.envelope_ttl_ms, history.retry_horizon_ms).hash(&mut hasher);
    fields.into_iter().for_each(|(name, value)| (name, value.get()).hash(&mut hasher));
    Some(hasher.finish())
}
