use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{History, Kind, Outcome, Semantics};

/// The body of `GET /policy/parameters`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Parameters {
    /// The number of the last event accepted.
    pub sequence: u64,
    /// The posteriors, by key.
    pub keys: BTreeMap<String, KeyParameters>,
    /// As `GET /policy/history` gives it.
    pub history: History,
}

/// One key's tags and posteriors.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct KeyParameters {
    /// The semantics of its events.
    pub semantics: Semantics,
    /// The recipe of its rewards.
    pub composition: String,
    /// Its posteriors, by arm.
    pub arms: BTreeMap<String, ArmParameters>,
}

/// One arm's posterior. Draw from Beta(`alpha`, `beta`) and take the arm with the highest draw.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ArmParameters {
    /// Finite and above 0.
    pub alpha: f64,
    /// Finite and above 0.
    pub beta: f64,
    /// Every observation since the arm came into being.
    pub pulls: u64,
    /// The reward evidence still held, in observations.
    pub evidence_mass: f64,
    /// The rating evidence still held, in ratings.
    pub rating_mass: f64,
    /// Rises with each detected change and each reset.
    pub epoch: u64,
}

/// The body of `GET /policy/report`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Report {
    /// The number of the last event accepted.
    pub sequence: u64,
    /// The estimates, by key.
    pub keys: BTreeMap<String, KeyReport>,
    /// Recent detected changes of those keys, newest first.
    pub changes: Vec<Change>,
}

/// One key's tags and estimates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct KeyReport {
    /// The semantics of its events.
    pub semantics: Semantics,
    /// The recipe of its rewards.
    pub composition: String,
    /// Its estimates, by arm.
    pub arms: BTreeMap<String, ArmReport>,
}

/// What is known of one arm.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ArmReport {
    /// Its expected quality, ratings included.
    pub mean: f64,
    /// Where its quality lies with 95% probability.
    #[schema(min_items = 2, max_items = 2)]
    pub interval: [f64; 2],
    /// The chance that it is the best of its key.
    pub probability_best: f64,
    /// The share of decisions that it gets from a gateway offering all of the key's arms.
    pub traffic_share: f64,
}

/// The learner noticed that an arm had changed, and started one of its tracks afresh.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Change {
    /// The arm's key.
    pub key: String,
    /// The arm.
    pub arm: String,
    /// What changed.
    pub track: Track,
    /// When it was noticed, in Unix milliseconds.
    pub at_ms: u64,
    /// The event that gave it away.
    pub sequence: u64,
}

/// One of an arm's two bodies of evidence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Track {
    /// Completions and failed attempts.
    Reward,
    /// Ratings.
    Rating,
}

impl Track {
    /// Its name on the wire.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Reward => "reward",
            Self::Rating => "rating",
        }
    }
}

/// The body of `GET /policy/decisions/{decision_id}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DecisionHistory {
    /// The decision.
    pub decision_id: String,
    /// When its call started.
    pub decision_at_ms: u64,
    /// Its key.
    pub key: String,
    /// The recipe of its reward.
    pub composition: String,
    /// Its events, in the order accepted.
    pub events: Vec<DecisionEvent>,
}

/// One event of a decision, and what it did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DecisionEvent {
    /// Which kind of event it is.
    pub kind: Kind,
    /// Its number, as acknowledged.
    pub sequence: u64,
    /// Its outcome, as acknowledged.
    pub outcome: Outcome,
    /// Whether it is what the arm last learned from. Of a decision's ratings at most one counts; a pending one
    /// does once its completion has come.
    pub counts: bool,
    /// The arm pulled or rated; `null` for a rating with no completion yet.
    pub arm: Option<String>,
    /// The reward of a completion, or the 0 of a failed attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reward: Option<f64>,
    /// Which try a failed attempt was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u8>,
    /// A rating's revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<u64>,
    /// A rating's value; `null` for a withdrawal and for other kinds.
    pub rating: Option<f64>,
    /// The number from 0 to 1 that the value had to exceed to count as a success; `null` if it never reached the arm.
    pub draw: Option<f64>,
    /// The weight that it was added with, in the track's own units; `null` if it never reached the arm.
    pub mass: Option<u64>,
}
