//! The server's limits on connections and memory. The runbook's bound on memory depends on these, so change
//! both together.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub const MAX_CONNECTIONS: u64 = 4096;
const MAX_RELAYED_CONNECTIONS: u64 = 8192;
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
    /// A further budget for messages of medium size. Reads and writes have one each.
    pub reserve_bytes: usize,
}

impl Limits {
    /// Raises the limit on open files as far as is needed and allowed, and fits the connections under it.
    pub fn for_this_process() -> Self {
        Self {
            connections: files_allowed(MAX_CONNECTIONS) as usize,
            large_buffers: 128,
            read_bytes: 128 << 20,
            write_bytes: 64 << 20,
            reserve_bytes: 8 << 20,
        }
    }

    /// The same for a relay, where each call has a second connection, and holds its body for as long as that takes.
    pub fn for_a_relay() -> Self {
        // Each call needs two files, and twice that is requested because pools keep idle connections.
        let connections = (files_allowed(4 * MAX_RELAYED_CONNECTIONS) / 2).clamp(1, MAX_RELAYED_CONNECTIONS);
        Self { connections: connections as usize, write_bytes: 512 << 20, ..Self::for_this_process() }
    }
}

/// How many of `files` may be opened, once the limit has been raised for them.
fn files_allowed(files: u64) -> u64 {
    let (Rlimit { current, maximum }, wanted) = (getrlimit(Resource::Nofile), files + RESERVED_FILES);
    if current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit { current: Some(maximum.unwrap_or(wanted).min(wanted)), maximum },
        );
    }
    getrlimit(Resource::Nofile).current.unwrap_or(wanted).saturating_sub(RESERVED_FILES).clamp(1, files)
}
