use std::sync::Arc;

use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use utoipa::ToSchema;

/// A key, an arm or a composition. Short ones need no allocation.
pub type Name = compact_str::CompactString;

/// The composition of an event that names none.
pub const DEFAULT_COMPOSITION: &str = "default";

/// One reward. It serialises to the JSON that [`Event::parse`] reads.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// The `decision_id`, or for ts1 the `event_id`.
    pub id: Arc<str>,
    /// When the call started, in Unix milliseconds. `None` for ts1, and only for ts1.
    pub decision_at_ms: Option<u64>,
    /// The choice being learned.
    pub key: Name,
    /// The recipe that produced the reward; [`DEFAULT_COMPOSITION`] for ts1.
    pub composition: Name,
    /// What happened.
    pub signal: Signal,
}

/// What an event reports.
#[derive(Clone, Debug, PartialEq)]
pub enum Signal {
    /// An arm served the request.
    Completion {
        /// The arm that served it.
        arm: Name,
        /// From 0 to 1.
        reward: f64,
    },
    /// An arm failed, which counts as a reward of 0.
    FailedAttempt {
        /// The arm that failed.
        arm: Name,
        /// Which try of the request this was, from 1.
        attempt: u8,
    },
    /// Someone rated the answer, changed their rating or withdrew it.
    Rating {
        /// The highest wins.
        revision: u64,
        /// From 0 to 1; `None` withdraws.
        rating: Option<f64>,
    },
    /// A reward with no decision time, remembered for good.
    Ts1 {
        /// The arm that earned it.
        arm: Name,
        /// From 0 to 1.
        reward: f64,
    },
}

/// The kind of an event's signal, as refusals are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// [`Signal::Completion`].
    Completion,
    /// [`Signal::FailedAttempt`].
    FailedAttempt,
    /// [`Signal::Rating`].
    Rating,
    /// [`Signal::Ts1`].
    Ts1,
    /// The request did not say, or was not read.
    Unknown,
}

impl Kind {
    /// Its name on the wire.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Completion => "completion",
            Self::FailedAttempt => "failed_attempt",
            Self::Rating => "rating",
            Self::Ts1 => "ts1",
            Self::Unknown => "unknown",
        }
    }
}

/// Whether events carry a decision time and are compacted (ts2) or are kept for good (ts1).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Semantics {
    /// No decision time; kept for good.
    Ts1,
    /// A decision time; compacted.
    Ts2,
}

impl Semantics {
    /// Its name on the wire.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ts1 => "ts1",
            Self::Ts2 => "ts2",
        }
    }
}

impl Signal {
    /// Which kind it is.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Completion { .. } => Kind::Completion,
            Self::FailedAttempt { .. } => Kind::FailedAttempt,
            Self::Rating { .. } => Kind::Rating,
            Self::Ts1 { .. } => Kind::Ts1,
        }
    }

    /// The arm pulled and its reward; `None` for a rating.
    pub fn observation(&self) -> Option<(&Name, f64)> {
        match self {
            Self::Completion { arm, reward } | Self::Ts1 { arm, reward } => Some((arm, *reward)),
            Self::FailedAttempt { arm, .. } => Some((arm, 0.0)),
            Self::Rating { .. } => None,
        }
    }
}

impl Event {
    /// Its learning semantics.
    pub fn semantics(&self) -> Semantics {
        if self.decision_at_ms.is_some() { Semantics::Ts2 } else { Semantics::Ts1 }
    }
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        if let Some(decision_at_ms) = self.decision_at_ms {
            map.serialize_entry("kind", &self.signal.kind())?;
            map.serialize_entry("decision_id", &self.id)?;
            map.serialize_entry("decision_at_ms", &decision_at_ms)?;
        } else {
            map.serialize_entry("semantics", &Semantics::Ts1)?;
            map.serialize_entry("event_id", &self.id)?;
        }
        map.serialize_entry("key", &self.key)?;
        if self.composition != DEFAULT_COMPOSITION {
            map.serialize_entry("composition", &self.composition)?;
        }
        match &self.signal {
            Signal::Completion { arm, reward } | Signal::Ts1 { arm, reward } => {
                map.serialize_entry("arm", arm)?;
                map.serialize_entry("reward", reward)?;
            }
            Signal::FailedAttempt { arm, attempt } => {
                map.serialize_entry("arm", arm)?;
                map.serialize_entry("attempt", attempt)?;
            }
            Signal::Rating { revision, rating } => {
                map.serialize_entry("revision", revision)?;
                map.serialize_entry("rating", rating)?;
            }
        }
        map.end()
    }
}
