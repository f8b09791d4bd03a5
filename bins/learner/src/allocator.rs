//! The allocator. A commit frees on the database's thread what it allocated on the main one, and replaces small
//! parts all over a large heap. With glibc's allocator, that takes a fifth of the learner's time.

use mimalloc::sys::mi_option_purge_delay;
use mimalloc::{MiMalloc, option_set};

#[global_allocator]
static ALLOCATOR: MiMalloc = MiMalloc;

/// Has freed memory go back to the system at once. By default it stays until some later allocation, seconds on.
pub fn configure() {
    option_set(mi_option_purge_delay, 0);
}
