use std::sync::Arc;

use pointsman_protocol::{Event, Name, Refusal, Signal};
use serde::{Deserialize, Serialize};

use crate::Recipe;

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

/// What was decided: all that a ticket carries.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Terms {
    pub subject: Subject,
    pub ranking: Vec<Name>,
    pub recipe: Recipe,
}

/// One routed request, from [`Gateway::decide`](crate::Gateway::decide). Keep it until the request has ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub(crate) terms: Terms,
    /// Arms that answered 4xx, by attempt, until it is known whether another serves the request.
    pub(crate) rejections: Vec<(Name, u8)>,
}

impl Decision {
    pub(crate) fn new(terms: Terms) -> Self {
        Self { terms, rejections: Vec::new() }
    }

    /// Its `decision_id`: 128 random bits, in hexadecimal.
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

    /// Every arm offered, in the order to try them.
    pub fn ranking(&self) -> &[Name] {
        &self.terms.ranking
    }

    pub(crate) fn offered(&self, arm: &str) -> Result<Name, Refusal> {
        let complaint = "was not offered in this decision; a fallback to other arms needs a new one";
        self.ranking()
            .iter()
            .find(|name| *name == arm)
            .cloned()
            .ok_or_else(|| Refusal::invalid("arm", complaint))
    }

    pub(crate) fn event(&self, signal: Signal) -> Event {
        self.terms.subject.clone().event(signal)
    }
}

/// Whose fault a failed attempt was. If a caller's own faults counted, one caller could sink an arm for all.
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
            400..500 => Self::Rejection,
            _ => Self::Provider,
        }
    }
}
