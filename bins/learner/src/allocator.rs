//! The allocator. A commit frees on the database's thread what it allocated on the main one, and replaces small
//! parts all over a large heap. With glibc's allocator, that takes a fifth of the learner's time.

use std::time::Duration;

use mimalloc::sys::mi_option_purge_delay;
use mimalloc::{MiMalloc, option_set};

/// Freed memory is kept this long. Otherwise every large body and commit would page-fault its memory in
/// again.
const KEPT_MS: u16 = 50;
const RELEASE_INTERVAL: Duration = Duration::from_millis(500);

#[global_allocator]
static ALLOCATOR: MiMalloc = MiMalloc;

/// Makes freed memory go back to the system soon. By itself, mimalloc does that only during a later
/// allocation.
pub fn configure() {
    option_set(mi_option_purge_delay, KEPT_MS.into());
    tokio::spawn(async {
        loop {
            tokio::time::sleep(RELEASE_INTERVAL).await;
            mimalloc::collect(true);
        }
    });
}
