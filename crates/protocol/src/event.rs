use std::sync::Arc;

use serde::{Deserialize, Serialize};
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
        /// How good the answer was, from 0 to 1.
        reward: f64,
        /// How long it took and what it cost.
        measures: Measures,
        /// How the decision's first arm was chosen.
        choice: Choice,
    },
    /// An arm failed, which counts as a reward of 0.
    FailedAttempt {
        /// The arm that failed.
        arm: Name,
        /// Which try of the request this was, from 1.
        attempt: u8,
        /// How the decision's first arm was chosen.
        choice: Choice,
    },
    /// Someone rated the answer, changed their rating or withdrew it.
    Rating {
        /// Orders the ratings of one decision, from 1. The highest revision counts.
        revision: u64,
        /// From 0 to 1; `None` withdraws.
        rating: Option<f64>,
    },
    /// A reward with no decision time, remembered for good.
    Ts1 {
        /// The arm that earned it.
        arm: Name,
        /// How well it went, from 0 to 1.
        reward: f64,
    },
}

/// What was measured of an answer. What is left out is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Measures {
    /// From 0 to [`MAX_LATENCY_MS`](crate::MAX_LATENCY_MS); for a stream, until its first token.
    pub latency_ms: Option<f64>,
    /// From 0, which is free, to [`MAX_COST_USD`](crate::MAX_COST_USD).
    pub cost_usd: Option<f64>,
}

/// How a decision's first arm was chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Choice {
    /// By what the learner has published.
    #[default]
    Learned,
    /// The caller offered no other. Such requests are often unusual, so their measures are not weighed.
    Sole,
    /// By the gateway's baseline, as part of a control group.
    Control,
    /// By the gateway's baseline, because too little is known of the arms' quality.
    Guarded,
    /// A value from a later release.
    #[serde(other)]
    Unknown,
}

impl Choice {
    /// Those that an event may carry.
    pub const KNOWN: [Self; 4] = [Self::Learned, Self::Sole, Self::Control, Self::Guarded];

    /// Its name on the wire.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Learned => "learned",
            Self::Sole => "sole",
            Self::Control => "control",
            Self::Guarded => "guarded",
            Self::Unknown => "unknown",
        }
    }
}

/// The kind of an event's signal, as refusals are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// An arm served the request: [`Signal::Completion`].
    Completion,
    /// An arm failed: [`Signal::FailedAttempt`].
    FailedAttempt,
    /// A rating was given, revised or withdrawn: [`Signal::Rating`].
    Rating,
    /// A reward with no decision time: [`Signal::Ts1`].
    Ts1,
    /// The request did not say or was not read, or this is a kind from a later release.
    #[serde(other)]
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
    /// A value from a later release.
    #[serde(other)]
    Unknown,
}

impl Semantics {
    /// Its name on the wire.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ts1 => "ts1",
            Self::Ts2 => "ts2",
            Self::Unknown => "unknown",
        }
    }
}

impl Signal {
    /// A learned decision's completion, with nothing measured.
    pub fn completion(arm: impl Into<Name>, reward: f64) -> Self {
        Self::Completion { arm: arm.into(), reward, measures: Measures::default(), choice: Choice::Learned }
    }

    /// A learned decision's failed attempt.
    pub fn failed_attempt(arm: impl Into<Name>, attempt: u8) -> Self {
        Self::FailedAttempt { arm: arm.into(), attempt, choice: Choice::Learned }
    }

    /// Its measures; none unless it is a completion.
    pub fn measures(&self) -> Measures {
        if let Self::Completion { measures, .. } = self { *measures } else { Measures::default() }
    }

    /// How its decision was made; the default for a rating and for ts1.
    pub fn choice(&self) -> Choice {
        match self {
            Self::Completion { choice, .. } | Self::FailedAttempt { choice, .. } => *choice,
            Self::Rating { .. } | Self::Ts1 { .. } => Choice::default(),
        }
    }

    /// Its kind without its values, as used in counts of refusals.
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
            Self::Completion { arm, reward, .. } | Self::Ts1 { arm, reward } => Some((arm, *reward)),
            Self::FailedAttempt { arm, .. } => Some((arm, 0.0)),
            Self::Rating { .. } => None,
        }
    }
}

impl Event {
    /// ts2 if it has a decision time, and otherwise ts1.
    pub fn semantics(&self) -> Semantics {
        if self.decision_at_ms.is_some() { Semantics::Ts2 } else { Semantics::Ts1 }
    }
}
