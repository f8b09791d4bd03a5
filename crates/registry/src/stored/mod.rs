//! The bytes that a store holds for an event and for a key, in each format.
//!
//! A key is stored in [`parts`], which the store frames. An event is framed here. Its checksum also covers the
//! columns that identify the row, so that neither an altered id nor another row's bytes can pass.
//!
//! ```text
//! ┌────────────┬──────────────────────────────────┬──────────────────────┐
//! │ format (1) │ CRC-32 of identity and body (4)  │ body, see `format_2` │
//! └────────────┴──────────────────────────────────┴──────────────────────┘
//! ```
//!
//! An upgraded store keeps its rows of format 1 until they are rewritten or compacted. They have no frame, and
//! each has a check of its own, so damaged bytes of either format fail both.

mod format_1;
mod format_2;
mod layout;
mod packed;
mod parts;

use std::sync::Arc;

use self::format_2::RecordBody;
use self::layout::Stored;
pub use self::parts::{ChangedState, StoredState};
use crate::Record;

const FORMAT: u8 = 2;
const FRAME_BYTES: usize = 5;

/// The error for stored bytes that fail their checksum or cannot be decoded.
#[derive(Debug, thiserror::Error)]
#[error("its checksum does not match")]
pub struct Damaged;

impl Record {
    /// The stored form of all but the id and the decision time, which have columns.
    pub fn encode(&self) -> Vec<u8> {
        let identity = record_identity(&self.event.id, self.event.decision_at_ms);
        frame(identity, &RecordBody::of(self), 96)
    }

    /// Reads a record of any format.
    ///
    /// # Errors
    /// If the bytes, the id or the time were altered.
    pub fn decode(id: Arc<str>, decision_at_ms: Option<u64>, bytes: &[u8]) -> Result<Self, Damaged> {
        match unframe::<RecordBody>(record_identity(&id, decision_at_ms), bytes) {
            Some(body) => Ok(body.into_record(id, decision_at_ms)),
            None => format_1::record(id, decision_at_ms, bytes).ok_or(Damaged),
        }
    }
}

fn record_identity(id: &str, decision_at_ms: Option<u64>) -> crc32fast::Hasher {
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(id.as_bytes());
    checksum.update(&decision_at_ms.unwrap_or(u64::MAX).to_le_bytes());
    checksum
}

fn frame(mut checksum: crc32fast::Hasher, body: &impl Stored, capacity: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(capacity);
    bytes.extend([FORMAT; FRAME_BYTES]);
    body.write(&mut bytes);
    checksum.update(&bytes[FRAME_BYTES..]);
    bytes[1..FRAME_BYTES].copy_from_slice(&checksum.finalize().to_le_bytes());
    bytes
}

fn unframe<Body: Stored>(mut checksum: crc32fast::Hasher, bytes: &[u8]) -> Option<Body> {
    let (&[format, expected @ ..], mut body) = bytes.split_first_chunk::<FRAME_BYTES>()?;
    checksum.update(body);
    (format == FORMAT && checksum.finalize().to_le_bytes() == expected).then(|| Body::read(&mut body))?
}
