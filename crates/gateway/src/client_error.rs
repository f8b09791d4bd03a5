//! Why a call to the learner failed, and whether to try it again.

use std::error::Error;

use pointsman_protocol::{Reason, Refusal};

pub(crate) type Cause = Box<dyn Error + Send + Sync>;

/// Why a call of a [`Client`](crate::Client) gave no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ClientError {
    /// The connection failed, or the answer did not come in time.
    #[error("no answer from {url}")]
    Unreachable {
        /// The base URL of the learner that was called.
        url: String,
        /// The error of the connection, or the timeout.
        #[source]
        cause: Cause,
    },
    /// Something answered, but not as a learner does: a proxy's error page, for one.
    #[error("{url} answered with status {status}, but not as a learner does")]
    Untyped {
        /// The base URL that was called.
        url: String,
        /// The HTTP status, which may be 200 if the body could not be read.
        status: u16,
    },
    /// What answered has no such call, although every learner has. The address may have a stray path.
    #[error("{url} does not serve the learner's API (status {status})")]
    WrongAddress {
        /// The base URL that was called.
        url: String,
        /// The HTTP status: 404 or 405.
        status: u16,
    },
    /// The learner is of an earlier release, and refused events whose fields it does not know. It may have taken
    /// the others.
    #[error("{url} is older than this gateway, and cannot take its events; upgrade the learner")]
    Outdated {
        /// The base URL of the learner to upgrade.
        url: String,
    },
    /// The learner refused the call. [`ClientError::is_retryable`] tells whether that is final.
    #[error("{url} refused: {refusal}")]
    Refused {
        /// The base URL of the learner that refused.
        url: String,
        /// Its reason, and what to do about it.
        refusal: Refusal,
    },
}

impl ClientError {
    /// The learner's reason, if it gave one.
    pub fn reason(&self) -> Option<Reason> {
        if let Self::Refused { refusal, .. } = self { Some(refusal.reason) } else { None }
    }

    /// Whether the same call may yet succeed: later, at another learner, or once a token is put right.
    pub fn is_retryable(&self) -> bool {
        self.reason().is_none_or(is_retryable)
    }

    pub(crate) fn is_denial(&self) -> bool {
        self.reason().is_some_and(is_denial)
    }

    pub(crate) fn is_too_large(&self) -> bool {
        matches!(
            self,
            Self::Untyped { status: 413, .. } | Self::Refused { refusal: Refusal { status: 413, .. }, .. }
        )
    }
}

fn is_denial(reason: Reason) -> bool {
    matches!(reason, Reason::Unauthorized | Reason::Forbidden)
}

pub(crate) fn is_retryable(reason: Reason) -> bool {
    reason.is_transient() || is_denial(reason)
}
