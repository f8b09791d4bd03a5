//! What the server may hold. The runbook's bound on memory rests on these, so change both together.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub const MAX_CONNECTIONS: u64 = 4096;
/// File descriptors that connections must leave for the store and the logs.
const RESERVED_FILES: u64 = 64;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub connections: usize,
    /// The connections whose read buffer may grow past its first size.
    pub large_buffers: usize,
    /// For replies to reads.
    pub read_bytes: usize,
    /// For the bodies of writes, and their replies.
    pub write_bytes: usize,
    /// What reads, and again writes, have beside that for messages of medium size.
    pub reserve_bytes: usize,
}

impl Limits {
    /// Raises the limit on open files as far as is needed and allowed, and fits the connections under it.
    pub fn for_this_process() -> Self {
        let (Rlimit { current, maximum }, wanted) =
            (getrlimit(Resource::Nofile), MAX_CONNECTIONS + RESERVED_FILES);
        if current.is_some_and(|current| current < wanted) {
            let _ = setrlimit(
                Resource::Nofile,
                Rlimit { current: Some(maximum.unwrap_or(wanted).min(wanted)), maximum },
            );
        }
        let allowed = getrlimit(Resource::Nofile).current.unwrap_or(wanted);
        Self {
            connections: allowed.saturating_sub(RESERVED_FILES).clamp(1, MAX_CONNECTIONS) as usize,
            large_buffers: 128,
            read_bytes: 128 << 20,
            write_bytes: 64 << 20,
            reserve_bytes: 8 << 20,
        }
    }
}
