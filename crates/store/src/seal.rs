//! A seal is a second copy of a value, with a checksum. It shows that the value was altered, and what it was.
//!
//! ```text
//! crc32:<CRC-32 of the name and the value, in 8 hex digits>:<the value>
//! ```

const CHECKSUM_END: usize = "crc32:".len() + 8;

pub(crate) fn checksum(name: &str, value: &[u8]) -> u32 {
    let mut crc = crc32fast::Hasher::new();
    crc.update(name.as_bytes());
    crc.update(value);
    crc.finalize()
}

pub(crate) fn of(name: &str, value: &str) -> String {
    format!("crc32:{:08x}:{value}", checksum(name, value.as_bytes()))
}

/// The value in a seal, if the seal's checksum matches.
pub(crate) fn open<'a>(name: &str, seal: &'a str) -> Option<&'a str> {
    seal.get(CHECKSUM_END + 1..).filter(|value| of(name, value) == seal)
}

/// Whether a broken seal still agrees with `value`, in its checksum or in its copy.
pub(crate) fn vouches_for(name: &str, seal: &str, value: &str) -> bool {
    seal.get(..CHECKSUM_END) == of(name, value).get(..CHECKSUM_END) || seal.ends_with(&format!(":{value}"))
}
