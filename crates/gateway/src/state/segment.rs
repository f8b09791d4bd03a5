//! One file of rewards, locked by this process.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pointsman_protocol::Event;
use serde_json::value::RawValue;

use super::folder::{self, FileKind, Folder};
use super::record::{self, Record};
use crate::Moment;

pub(super) struct Segment {
    pub path: PathBuf,
    pub file: Arc<File>,
    /// Where its last whole line ends. The next goes here, over whatever a failed write left.
    pub length: u64,
    /// The size of the rewards in it that still wait.
    pub waiting_bytes: u64,
    pub needs_sync: bool,
    /// Its sync failed, or it was deleted, so its rewards must be written again.
    pub is_lost: bool,
    /// Rewards were copied out of it, so it must stay until the copies are synced.
    pub was_copied: bool,
}

/// What a gateway left in a file.
pub(super) struct Contents {
    pub rewards: Vec<StoredReward>,
    pub damaged_lines: usize,
}

pub(super) struct StoredReward {
    pub bytes: Range<u64>,
    pub accepted_at_ms: u64,
    pub event: Event,
}

impl Segment {
    fn new(path: PathBuf, file: File, length: u64) -> Self {
        let file = Arc::new(file);
        Self { path, file, length, waiting_bytes: 0, needs_sync: true, is_lost: false, was_copied: false }
    }

    pub fn create(folder: &Folder) -> io::Result<Self> {
        // Names sort by age.
        let id = u128::from(Moment::now().unix_ms) << 64 | u128::from(rand::random::<u64>());
        let path = folder.file_path(id, FileKind::Rewards);
        let file = folder::create_private(&path)?;
        let mut segment = Self::new(path, file, 0);
        // Lock before writing the header, since other instances take over only files that have one.
        match segment.file.lock().and_then(|()| segment.append(&folder.header.encode())) {
            Ok(_) => Ok(segment),
            Err(error) => {
                segment.remove();
                Err(error)
            }
        }
    }

    /// Takes over a file, unless its owner is alive.
    pub fn take_over(path: &Path) -> io::Result<Option<(Self, Contents)>> {
        let mut file = File::options().read(true).write(true).open(path)?;
        match file.try_lock() {
            // The owner may have removed it and let go since it was opened here.
            Ok(()) if path.try_exists()? => {}
            Ok(()) | Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        let mut text = Vec::new();
        file.read_to_end(&mut text)?;
        // A torn last line was never acknowledged, or belongs to the last moment before a power cut.
        let length = text.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
        Ok(Some((Self::new(path.into(), file, length as u64), read(&text[..length]))))
    }

    /// Returns where the line went.
    pub fn append(&mut self, line: &[u8]) -> io::Result<Range<u64>> {
        write_at(&self.file, line, self.length)?;
        let start = self.length;
        self.length += line.len() as u64;
        Ok(start..self.length)
    }

    /// Deletes the file. A failure is harmless: the file is taken over again later, and its rewards are then
    /// duplicates.
    pub fn remove(self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn read(text: &[u8]) -> Contents {
    // By their first byte. `None` is a damaged line.
    let mut unsettled = BTreeMap::new();
    let mut end = 0;
    for line in text.split_inclusive(|byte| *byte == b'\n') {
        let start = end;
        end += line.len() as u64;
        match record::decode::<&RawValue>(line) {
            Some(Record::Header(_)) => unsettled.clear(),
            Some(Record::Reward { accepted_at_ms, event }) => {
                unsettled.insert(start, Some((start..end, accepted_at_ms, event)));
            }
            Some(Record::Settled(ranges)) => {
                for range in ranges.into_iter().filter(|range| !range.is_empty()) {
                    unsettled.extract_if(range, |_, _| true).for_each(drop);
                }
            }
            None if line == b"\n" => {}
            None => _ = unsettled.insert(start, None),
        }
    }
    let lines = unsettled.len();
    let parse = |(bytes, accepted_at_ms, event): (_, _, &RawValue)| {
        Some(StoredReward { bytes, accepted_at_ms, event: Event::parse(event.get().as_bytes()).ok()? })
    };
    let rewards: Vec<_> = unsettled.into_values().flatten().filter_map(parse).collect();
    Contents { damaged_lines: lines - rewards.len(), rewards }
}

#[cfg(unix)]
fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, offset)
}

#[cfg(not(unix))]
fn write_at(mut file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    io::Seek::seek(&mut file, io::SeekFrom::Start(offset))?;
    io::Write::write_all(&mut file, bytes)
}
