//! The writer's one state, and the transitions that change it. ARCHITECTURE.md has them as a table.

use pointsman_protocol::Refusal;
use pointsman_store::{StoreError, chain};

use crate::queue::unavailable;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum WriterState {
    /// Memory is not known to match the store, so nothing is judged or served.
    Standby { cause: String },
    /// The last commit succeeded.
    Ready,
    /// Another connection holds the write lock, and what needs a write waits for it.
    Locked { earlier_failure: Option<String> },
    /// The store cannot commit. Reads go on.
    Failing { cause: String },
    /// The writer's task has ended.
    Stopped,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Transition {
    /// This learner has become the writer, and its memory matches the store.
    TookOver,
    /// A commit succeeded that may have taken no space, so that the disk may still be full.
    Committed,
    /// A commit succeeded that took space.
    Stored,
    FoundLock,
    Failed {
        cause: String,
    },
    /// Another learner is, or may have been, the writer.
    LostStore {
        cause: String,
    },
    Stop,
}

impl Transition {
    /// The transition that an error causes in an active writer.
    ///
    /// # Errors
    /// The same error, if the learner cannot go on.
    pub fn for_error(error: StoreError) -> Result<Self, StoreError> {
        match error {
            StoreError::Swapped => Err(error),
            StoreError::Locked => Ok(Self::FoundLock),
            StoreError::Moved | StoreError::Disconnected(_) => Ok(Self::LostStore { cause: chain(&error) }),
            _ => Ok(Self::Failed { cause: chain(&error) }),
        }
    }
}

impl Default for WriterState {
    fn default() -> Self {
        Self::Standby { cause: "this learner is starting".into() }
    }
}

impl WriterState {
    pub fn after(&self, transition: Transition) -> Self {
        let failure = self.failure().map(String::from);
        match (self, transition) {
            (Self::Stopped, _) | (_, Transition::Stop) => Self::Stopped,
            (_, Transition::LostStore { cause }) => Self::Standby { cause },
            (_, Transition::TookOver) => Self::Ready,
            (Self::Standby { .. }, _) => self.clone(),
            (_, Transition::Stored) => Self::Ready,
            (_, Transition::Committed) => failure.map_or(Self::Ready, |cause| Self::Failing { cause }),
            (_, Transition::FoundLock) => Self::Locked { earlier_failure: failure },
            (_, Transition::Failed { cause }) => Self::Failing { cause },
        }
    }

    /// Refuses unless this learner holds its store.
    pub fn check_is_active(&self) -> Result<(), Refusal> {
        match self {
            Self::Standby { cause } => Err(unavailable(cause)),
            Self::Stopped => Err(unavailable("the writer has stopped")),
            Self::Ready | Self::Locked { .. } | Self::Failing { .. } => Ok(()),
        }
    }

    /// Why the store cannot commit, if the cause is anything other than a lock.
    pub fn failure(&self) -> Option<&str> {
        match self {
            Self::Failing { cause } | Self::Locked { earlier_failure: Some(cause) } => Some(cause),
            _ => None,
        }
    }

    pub fn log_change_from(&self, before: &Self) {
        match (self, before.failure()) {
            (Self::Standby { cause }, _) if self != before => tracing::warn!(cause, "standing by"),
            (Self::Failing { cause }, None) => {
                tracing::error!(error = cause, "the store cannot commit; events get 503 until it can");
            }
            (Self::Ready, Some(_)) => tracing::info!("the store can commit again"),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Transition::*;
    use super::*;

    fn failed() -> Transition {
        Failed { cause: "full".into() }
    }

    fn state_after<const N: usize>(transitions: [Transition; N]) -> WriterState {
        transitions.into_iter().fold(WriterState::default(), |state, transition| state.after(transition))
    }

    #[test]
    fn a_failure_outlasts_locks_and_empty_commits() {
        assert_eq!(state_after([TookOver, FoundLock, Committed]), WriterState::Ready);
        assert_eq!(state_after([TookOver, failed(), FoundLock]).failure(), Some("full"));
        assert_eq!(
            state_after([TookOver, failed(), FoundLock, Committed]),
            state_after([TookOver, failed()])
        );
        assert_eq!(state_after([TookOver, failed(), FoundLock, Stored]), WriterState::Ready);
    }

    #[test]
    fn only_a_takeover_ends_a_standby_and_nothing_ends_a_stop() {
        let lost = || LostStore { cause: "moved".into() };
        assert!(
            state_after([TookOver, lost(), FoundLock, failed(), Committed, Stored])
                .check_is_active()
                .is_err()
        );
        assert_eq!(state_after([TookOver, lost(), TookOver]), WriterState::Ready);
        assert_eq!(state_after([TookOver, Stop, lost(), TookOver, Stored]), WriterState::Stopped);
    }
}
