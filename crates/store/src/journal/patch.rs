//! A state's head and some of its arms, under a checksum. A row of `key_journal` is one patch for each state that a
//! commit changed, and a row of `key_states` is one patch with every arm.
//!
//! ```text
//! ┌────────────┬────────────┬──────┬─────────────┬───────────────┬──────┬─────────────────────┐
//! │ CRC-32 (4) │ length (4) │ name │ version (8) │ arm count (2) │ head │ place (2), arm, ... │
//! └────────────┴────────────┴──────┴─────────────┴───────────────┴──────┴─────────────────────┘
//! ```
//!
//! The checksum and the length cover what follows the length. The name, the head and each arm start with their own
//! length (4). Numbers are little-endian.

use pointsman_registry::StoredState;

use super::Version;

#[derive(Clone, Copy, Debug)]
pub(super) struct Patch<'a> {
    pub name: &'a str,
    /// In `key_states`, the state's own version. In the journal, the one that the patch applies to.
    pub version: Version,
    arm_count: usize,
    head: &'a [u8],
    arms: &'a [u8],
}

/// A state that patches have built.
#[derive(Debug, Default)]
pub(super) struct Parts {
    pub head: Vec<u8>,
    pub arms: Vec<Vec<u8>>,
}

/// Where the checksummed part of a patch begins.
const BODY_START: usize = 8;

/// Appends a patch with the arms that are `included`, and returns their number. It must then be [sealed](seal).
pub(super) fn write_unsealed(
    bytes: &mut Vec<u8>,
    name: &str,
    state: &dyn StoredState,
    included: impl Fn(usize) -> bool,
) -> usize {
    let short = |number: usize| u16::try_from(number).expect("a state has few arms").to_le_bytes();
    let mut arms = 0;
    bytes.extend([0; 4]);
    with_length(bytes, |bytes| {
        with_length(bytes, |bytes| bytes.extend(name.as_bytes()));
        bytes.extend([0; size_of::<Version>()]);
        bytes.extend(short(state.arm_count()));
        with_length(bytes, |bytes| state.write_head(bytes));
        for arm in (0..state.arm_count()).filter(|&arm| included(arm)) {
            bytes.extend(short(arm));
            with_length(bytes, |bytes| state.write_arm(arm, bytes));
            arms += 1;
        }
    });
    arms
}

/// Fills in the version and the checksum of one patch.
pub(super) fn seal(patch: &mut [u8], name: &str, version: Version) {
    let (frame, body) = patch.split_at_mut(BODY_START);
    body[4 + name.len()..][..size_of::<Version>()].copy_from_slice(&version.to_le_bytes());
    frame[..4].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
}

fn with_length(bytes: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    bytes.extend([0; 4]);
    let start = bytes.len();
    write(bytes);
    let length = u32::try_from(bytes.len() - start).expect("a state is small");
    bytes[start - 4..start].copy_from_slice(&length.to_le_bytes());
}

impl<'a> Patch<'a> {
    /// The patch that `bytes` start with, if it is sound, and what follows it.
    pub fn read(mut bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (checksum, body) = (u32::from_le_bytes(take(&mut bytes)?), take_with_length(&mut bytes)?);
        let mut rest = body;
        let patch = Self {
            name: str::from_utf8(take_with_length(&mut rest)?).ok()?,
            version: Version::from_le_bytes(take(&mut rest)?),
            arm_count: u16::from_le_bytes(take(&mut rest)?).into(),
            head: take_with_length(&mut rest)?,
            arms: rest,
        };
        (crc32fast::hash(body) == checksum).then_some((patch, bytes))
    }

    pub fn apply_to(mut self, parts: &mut Parts) {
        self.head.clone_into(&mut parts.head);
        parts.arms.resize_with(self.arm_count, Vec::new);
        while let Some(place) = take(&mut self.arms).map(u16::from_le_bytes)
            && let Some(arm) = take_with_length(&mut self.arms)
            && let Some(part) = parts.arms.get_mut(usize::from(place))
        {
            arm.clone_into(part);
        }
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

fn take_with_length<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_le_bytes(take(bytes)?);
    bytes.split_off(..length as usize)
}
