/// Why a message is turned away. Nothing has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// Its time is further ahead than the skew allows.
    #[error("the message is dated after {latest_ms}, which is in the future")]
    InFuture {
        /// The latest time that gets in.
        latest_ms: u64,
    },
    /// Its time has left the window, so it may have been taken and forgotten.
    #[error("the message is dated before {oldest_ms}, too long ago to tell whether it was taken")]
    TooOld {
        /// The window's lower edge or the watermark, whichever is later.
        oldest_ms: u64,
    },
    /// Its id is known with another payload or time.
    #[error("the message's id is known with another payload")]
    Conflict,
    /// Messages inside the window fill the budget.
    #[error("{limit} messages inside the window fill the budget")]
    Full {
        /// The budget.
        limit: u64,
    },
}
