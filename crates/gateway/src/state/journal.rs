//! Keeps every waiting reward in a file.
//!
//! A reward is written before its caller gets an answer, so it survives the death of the process. Syncs
//! follow in the background. Settled rewards are noted too, but only to avoid sending them again: the learner
//! counts a repeat once.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::folder::{FileKind, Folder};
use super::index::{Entry, Index};
use super::record::{self, Record};
use super::segment::Segment;
use crate::failure_log::LogThrottle;
use crate::reward::Reward;

/// A power cut may lose the last second of rewards. This interval leaves most of that second for the sync
/// itself.
pub(super) const SYNC_INTERVAL: Duration = Duration::from_millis(250);
const SMALLEST_SEGMENT_BYTES: u64 = 64 * 1024;
/// A full queue then takes about 16 files, whatever its capacity.
const SEGMENT_BYTES_PER_CAPACITY: u64 = 16;
/// Keeps a round of copying from delaying the next sync.
const MOST_COPIES_PER_ROUND: usize = 10_000;
/// Each file that is taken over stays open until its rewards are settled or copied.
const MOST_OPEN_SEGMENTS: usize = 128;

pub(crate) struct Journal {
    folder: Arc<Folder>,
    segment_bytes: u64,
    /// Never held during a sync.
    index: Mutex<Index>,
    /// Held through a round of maintenance, and while files are taken over.
    maintenance: Mutex<()>,
    unreadable_log: Mutex<LogThrottle>,
}

/// The rewards that were taken over from stopped gateways.
#[derive(Default)]
pub(crate) struct Recovered {
    /// Oldest first.
    pub rewards: Vec<Arc<Reward>>,
    pub damaged: usize,
}

impl Journal {
    /// A full disk does not fail the start: it may pass, and the folder may hold rewards to deliver.
    pub(super) fn open(folder: Arc<Folder>, capacity: usize) -> io::Result<Self> {
        let first = match Segment::create(&folder) {
            Err(error) if !matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
                return Err(error);
            }
            first => first,
        };
        let mut index = Index::new();
        match first {
            Ok(segment) => _ = index.activate(segment),
            Err(error) => _ = index.fail(&error),
        }
        folder.warn_of_unclaimed();
        Ok(Self {
            folder,
            segment_bytes: (capacity as u64 * SEGMENT_BYTES_PER_CAPACITY).max(SMALLEST_SEGMENT_BYTES),
            index: Mutex::new(index),
            maintenance: Mutex::default(),
            unreadable_log: Mutex::default(),
        })
    }

    /// Why rewards cannot be written now.
    pub fn failure(&self) -> Option<String> {
        self.index.lock().failure.clone()
    }

    pub fn append(&self, reward: &Arc<Reward>) -> Result<(), String> {
        self.write(&mut self.index.lock(), reward)
    }

    fn write(&self, index: &mut Index, reward: &Arc<Reward>) -> Result<(), String> {
        if let Some(failure) = &index.failure {
            return Err(failure.clone());
        }
        let id = match index.active.filter(|id| index.segments[id].length < self.segment_bytes) {
            Some(id) => id,
            None => match Segment::create(&self.folder) {
                Ok(segment) => index.activate(segment),
                Err(error) => return Err(index.fail(&error)),
            },
        };
        let line =
            record::encode(&Record::Reward { accepted_at_ms: reward.accepted_at_ms, event: &reward.event });
        let bytes = index.segment(id).append(&line).map_err(|error| index.fail(&error))?;
        index.segment(id).needs_sync = true;
        index.enter(Entry { reward: reward.clone(), segment: id, bytes });
        Ok(())
    }

    /// Notes that the rewards with these numbers wait no longer.
    pub fn settle(&self, numbers: &[u64]) {
        self.index.lock().settle(numbers);
    }

    /// Takes over files of dead instances, until it has `room` rewards or more. That needs no space on the disk.
    pub fn recover(&self, room: usize) -> Recovered {
        let mut recovered = Recovered::default();
        for path in self.folder.list(FileKind::Rewards) {
            let _maintenance = self.maintenance.lock();
            {
                let index = self.index.lock();
                if index.is_closed
                    || index.segments.len() >= MOST_OPEN_SEGMENTS
                    || recovered.rewards.len() >= room
                {
                    break;
                }
                if index.segments.values().any(|segment| segment.path == path) {
                    continue;
                }
            }
            if !self.folder.can_use(&path) {
                continue;
            }
            match Segment::take_over(&path) {
                Ok(Some((segment, contents))) => {
                    recovered.damaged += contents.damaged_lines;
                    let segment = self.index.lock().insert(segment);
                    for stored in contents.rewards {
                        let reward = Reward::recovered(stored.event, stored.accepted_at_ms);
                        self.index.lock().enter(Entry {
                            reward: reward.clone(),
                            segment,
                            bytes: stored.bytes,
                        });
                        recovered.rewards.push(reward);
                    }
                }
                Err(error) if error.kind() != ErrorKind::NotFound && self.unreadable_log.lock().is_due() => {
                    tracing::warn!(?path, %error, "cannot read waiting rewards; trying again");
                }
                _ => {}
            }
        }
        self.folder.remove_abandoned();
        // Copying puts old rewards behind newer ones.
        recovered.rewards.sort_by_key(|reward| reward.accepted_at_ms);
        recovered
    }

    /// One round of syncing, freeing space and recovering from a failure.
    pub(super) fn maintain(&self) {
        let _maintenance = self.maintenance.lock();
        if self.index.lock().is_closed {
            return;
        }
        self.notice_deletions();
        self.copy_forward();
        self.sync_and_remove();
        if self.failure().is_some() {
            self.try_new_segment();
        }
    }

    /// Syncs the waiting rewards, and unlocks their files for another instance to take.
    pub fn close(&self) {
        let _maintenance = self.maintenance.lock();
        {
            let mut index = self.index.lock();
            (index.is_closed, index.active, index.failure) = (true, None, Some("it is closed".into()));
        }
        self.sync_and_remove();
        let mut index = self.index.lock();
        index.entries.clear();
        index.segments.clear();
    }

    fn notice_deletions(&self) {
        let paths: Vec<_> =
            self.index.lock().segments.iter().map(|(id, it)| (*id, it.path.clone())).collect();
        for (id, path) in paths {
            if matches!(path.try_exists(), Ok(false)) {
                self.index.lock().lose(id, &io::Error::other("one of its files was deleted"));
            }
        }
    }

    /// Empties the segments that are lost or less than half used, so that a few rewards cannot hold many files.
    fn copy_forward(&self) {
        let numbers: Vec<u64> = {
            let index = self.index.lock();
            let should_empty = |(id, segment): &(&u64, &Segment)| {
                let is_sparse = index.active != Some(**id) && segment.waiting_bytes < self.segment_bytes / 2;
                segment.waiting_bytes > 0 && (segment.is_lost || is_sparse)
            };
            let ids: Vec<u64> = index.segments.iter().filter(should_empty).map(|(id, _)| *id).collect();
            if ids.is_empty() || index.failure.is_some() {
                return;
            }
            let entries = index.entries.iter().filter(|(_, entry)| ids.contains(&entry.segment));
            entries.map(|(number, _)| *number).take(MOST_COPIES_PER_ROUND).collect()
        };
        for number in numbers {
            let mut index = self.index.lock();
            let reward = index.entries.get(&number).map(|entry| entry.reward.clone());
            if reward.is_some_and(|reward| self.write(&mut index, &reward).is_err()) {
                return;
            }
            parking_lot::MutexGuard::unlock_fair(index);
        }
    }

    fn sync_and_remove(&self) {
        let mut index = self.index.lock();
        let is_spent =
            |segment: &Segment| segment.waiting_bytes == 0 && segment.length > SMALLEST_SEGMENT_BYTES;
        index.active = index.active.filter(|id| !is_spent(&index.segments[id]));
        let mut unsynced = Vec::new();
        for (id, segment) in index.segments.iter_mut().filter(|(_, segment)| segment.waiting_bytes > 0) {
            unsynced.extend(std::mem::take(&mut segment.needs_sync).then(|| (*id, segment.file.clone())));
        }
        let folder_needs_sync = !unsynced.is_empty() && std::mem::take(&mut index.folder_needs_sync);
        drop(index);

        let folder_synced = if folder_needs_sync { self.folder.sync() } else { Ok(()) };
        for (id, file) in unsynced {
            if let Err(error) = file.sync_data().as_ref().and(folder_synced.as_ref()) {
                self.index.lock().lose(id, error);
            }
        }

        let mut index = self.index.lock();
        let are_copies_synced = !index.segments.values().any(|it| it.is_lost && it.waiting_bytes > 0);
        let active = index.active;
        let is_needless = |id: &u64, segment: &mut Segment| {
            let is_only_synced_copy = segment.was_copied && !segment.is_lost && !are_copies_synced;
            segment.waiting_bytes == 0 && active != Some(*id) && !is_only_synced_copy
        };
        let needless: Vec<_> = index.segments.extract_if(.., is_needless).collect();
        drop(index);
        needless.into_iter().for_each(|(_, segment)| segment.remove());
    }

    fn try_new_segment(&self) {
        let Ok(segment) = self.folder.create().and_then(|()| Segment::create(&self.folder)) else { return };
        if segment.file.sync_data().is_err() {
            return segment.remove();
        }
        let mut index = self.index.lock();
        index.activate(segment);
        index.failure = None;
        index.durable.set(1);
        tracing::info!("the state folder takes rewards again");
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.close();
    }
}
