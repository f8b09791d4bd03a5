use std::sync::Arc;
use std::time::Duration;

use pointsman_protocol::{Choice, Event, Name, Refusal, Signal};
use serde::{Deserialize, Serialize};

use crate::Recipe;
use crate::sessions::Session;

/// What all events of one decision must agree on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Subject {
    pub decision_id: Arc<str>,
    pub decision_at_ms: u64,
    pub key: Name,
    pub composition: Name,
}

impl Subject {
    pub fn event(self, signal: Signal) -> Event {
        let Self { decision_id: id, decision_at_ms, key, composition } = self;
        Event { id, decision_at_ms: Some(decision_at_ms), key, composition, signal }
    }
}

/// The contents of a decision, which are also all that a ticket carries.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Terms {
    pub subject: Subject,
    pub ranking: Vec<Name>,
    pub recipe: Recipe,
    /// A ticket of version 0.1 has none.
    #[serde(default)]
    pub choice: Choice,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<Session>,
}

/// One routed request, from [`Gateway::decide`](crate::Gateway::decide). Keep it until the request has ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub(crate) terms: Terms,
}

impl Decision {
    /// Its `decision_id`: the caller's own, or else 128 random bits, in hexadecimal.
    pub fn id(&self) -> &str {
        &self.terms.subject.decision_id
    }

    /// When it was made, in Unix milliseconds.
    pub fn at_ms(&self) -> u64 {
        self.terms.subject.decision_at_ms
    }

    /// The arm to try first.
    pub fn arm(&self) -> &str {
        &self.terms.ranking[0]
    }

    /// Every arm offered that is not off, in the order to try them.
    pub fn ranking(&self) -> &[Name] {
        &self.terms.ranking
    }

    /// How the first arm was chosen.
    pub fn choice(&self) -> Choice {
        self.terms.choice
    }

    pub(crate) fn rank_of(&self, arm: &str) -> Result<usize, Refusal> {
        let complaint = "is not in this decision's ranking; a fallback to other arms needs a new one";
        self.ranking().iter().position(|name| name == arm).ok_or_else(|| Refusal::invalid("arm", complaint))
    }

    pub(crate) fn failed_attempt(&self, arm: &str, attempt: u8) -> Event {
        self.event(Signal::FailedAttempt { arm: arm.into(), attempt, choice: self.choice() })
    }

    pub(crate) fn event(&self, signal: Signal) -> Event {
        self.terms.subject.clone().event(signal)
    }
}

/// Whose fault a failed attempt was. A caller's own faults do not count, or one caller could put an arm out
/// of use for all.
///
/// ```
/// # use pointsman_gateway::Fault;
/// assert_eq!([503, 402, 413].map(Fault::of_status), [Fault::Provider, Fault::Rejection, Fault::Caller]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// A 5xx, a broken connection, or the gateway's own timeout. It counts at once.
    Provider,
    /// A 4xx: a bad request, or perhaps an account out of credit. It counts once another arm serves the request.
    Rejection,
    /// A 429. It slows this gateway's use of the arm, and is no evidence for the learner.
    RateLimit {
        /// The provider's `Retry-After`. The arm goes last for this long, up to a minute.
        retry_after: Option<Duration>,
    },
    /// The caller's deadline, hang-up or oversized prompt. It never counts.
    Caller,
}

impl Fault {
    /// The fault that a provider's HTTP status suggests.
    ///
    /// Many providers answer an oversized prompt with a plain 400: if the body says so, use [`Caller`](Self::Caller).
    pub fn of_status(status: u16) -> Self {
        match status {
            413 | 499 => Self::Caller,
            429 => Self::RateLimit { retry_after: None },
            400..500 => Self::Rejection,
            _ => Self::Provider,
        }
    }
}
