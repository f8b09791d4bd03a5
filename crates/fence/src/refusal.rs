use std::time::Duration;

use crate::Timestamp;

/// Why a message is turned away. Nothing of it has been recorded.
///
/// ```
/// use pointsman_fence::Refusal;
///
/// fn http_status(refusal: Refusal) -> u16 {
///     match refusal {
///         Refusal::InFuture { .. } => 422,
///         Refusal::TooOld { .. } => 410,
///         Refusal::Restamped { .. } | Refusal::Conflict => 409,
///         Refusal::Full { .. } => 503,
///     }
/// }
/// assert_eq!(http_status(Refusal::Conflict), 409);
/// assert_eq!(Refusal::Conflict.to_string(), "the message's id is known with another payload");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "snake_case"))]
pub enum Refusal {
    /// Its time is further ahead than the skew allows.
    #[error("the message is dated after {latest}, which is in the future")]
    InFuture {
        /// The latest time that gets in.
        latest: Timestamp,
    },
    /// Its time has left the window, so it may have been taken and forgotten.
    #[error("the message is dated before {oldest}, too long ago to tell whether it was taken")]
    TooOld {
        /// The window's lower edge or the watermark, whichever is later.
        oldest: Timestamp,
    },
    /// Its id is known with another time. A retry must keep the time of the first attempt.
    #[error("the message's id is known with the time {original}, which a retry must repeat")]
    Restamped {
        /// The time that the id is known with.
        original: Timestamp,
    },
    /// Its id and time are known with another payload.
    #[error("the message's id is known with another payload")]
    Conflict,
    /// Stored messages fill the budget.
    #[error("the budget of {limit} messages is full; retry in {retry_after:?}")]
    Full {
        /// The most messages that the budget allows.
        limit: u64,
        /// How long until the oldest message that holds the budget may be deleted. If it is zero, delete what is
        /// [`reclaimable`](crate::Gate::reclaimable) and judge the message again; a [`Ledger`](crate::Ledger) does
        /// that by itself. The place is not reserved, and a budget that was lowered needs more than one to go.
        retry_after: Duration,
    },
}
