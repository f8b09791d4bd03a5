use std::fmt;

/// How far one follower of one process has read. `sequence` would not do: resets and deletes do not move it, and a
/// restore uses its numbers again.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cursor {
    pub token: u64,
    pub follower: u64,
    /// The board's version.
    pub version: u64,
}

impl Cursor {
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.splitn(3, '-').map(|digits| u64::from_str_radix(digits, 16).ok());
        Some(Self { token: numbers.next()??, follower: numbers.next()??, version: numbers.next()?? })
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:x}-{:x}-{:x}", self.token, self.follower, self.version)
    }
}
