//! The format of the state folder's files: lines of `CRC-32 in hex, a space, JSON`.
//!
//! Damage loses only the line that it is in, since reading starts again at the next one.

use std::io::Write;
use std::ops::Range;

use pointsman_protocol::EVENT_VERSION;
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;
const PREFIX_BYTES: usize = "01234567 ".len();
/// A file starts with its header twice, since losing that line would lose all the others. An empty line between
/// the copies keeps one damaged line end from joining them.
pub(super) const HEADER_LINES: usize = 3;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Record<E> {
    Header(Header),
    Reward {
        accepted_at_ms: u64,
        event: E,
    },
    /// The rewards at these bytes of the same file were delivered or dropped.
    Settled(Vec<Range<u64>>),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Header {
    format: u32,
    event_version: u32,
    pub learners: Vec<String>,
}

impl Header {
    pub fn new(learners: &[String]) -> Self {
        let event_version = EVENT_VERSION.parse().expect("the version is a number");
        Self { format: FORMAT, event_version, learners: learners.into() }
    }

    /// Whether a gateway with this header may use a file with the `other`. A later release's files are left to it.
    pub fn can_use(&self, other: &Self) -> bool {
        other.format <= self.format
            && other.event_version <= self.event_version
            && other.learners.iter().any(|learner| self.learners.contains(learner))
    }

    pub fn encode(&self) -> Vec<u8> {
        let line = encode(&Record::<()>::Header(self.clone()));
        [&line[..], &line].join(&b'\n')
    }
}

pub(super) fn encode(record: &Record<impl Serialize>) -> Vec<u8> {
    frame(|line| serde_json::to_writer(line, record).expect("records have only string keys"))
}

pub(super) fn decode<'a, E: Deserialize<'a>>(line: &'a [u8]) -> Option<Record<E>> {
    serde_json::from_slice(unframe(line)?).ok()
}

/// Makes a line of what `write` appends.
pub(super) fn frame(write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut line = Vec::with_capacity(384);
    line.resize(PREFIX_BYTES, b' ');
    write(&mut line);
    let checksum = crc32fast::hash(&line[PREFIX_BYTES..]);
    write!(&mut line[..PREFIX_BYTES], "{checksum:08x}").expect("the prefix has room");
    line.push(b'\n');
    line
}

/// The content of a line that is whole and undamaged.
pub(super) fn unframe(line: &[u8]) -> Option<&[u8]> {
    let (prefix, content) = line.strip_suffix(b"\n")?.split_at_checked(PREFIX_BYTES)?;
    let checksum = u32::from_str_radix(str::from_utf8(prefix).ok()?.trim_end(), 16).ok()?;
    (checksum == crc32fast::hash(content)).then_some(content)
}
