//! A summary of a learner, whose size is bounded however many keys it has.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Change, Controls, History};

/// How many keys an overview lists by default.
pub const DEFAULT_OVERVIEW_KEYS: usize = 50;
/// The most that it lists.
pub const MAX_OVERVIEW_KEYS: usize = 1_000;
/// A key counts as waiting for quality evidence once this share of its decisions is `guarded`. It is above 0
/// because a few decisions stay guarded even with plenty of evidence.
pub const WAITING_GUARDED_SHARE: f64 = 0.2;

/// The body of `GET /policy/overview`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Overview {
    /// The number of the last event accepted.
    pub sequence: u64,
    /// How many keys the learner has.
    pub total_keys: usize,
    /// How many arms they have in all.
    pub total_arms: usize,
    /// The most arms that the learner accepts, over all keys.
    #[serde(default)]
    pub arm_limit: u64,
    /// How many keys match the search. If `keys` has fewer, the list was cut.
    pub matching_keys: usize,
    /// The matching keys with the most pulls, in that order. One whose name is the search comes first.
    pub keys: Vec<KeySummary>,
    /// The families above those keys, and the ten busiest others, by name.
    #[serde(default)]
    pub families: Vec<FamilySummary>,
    /// How many of the matching keys hold a detected change.
    #[serde(default)]
    pub changed_keys: usize,
    /// The newest detected changes of the matching keys and families, newest first.
    #[serde(default)]
    pub changes: Vec<Change>,
    /// How many of the matching keys are waiting for quality evidence.
    #[serde(default)]
    pub waiting_keys: usize,
    /// Those of them with the most pulls.
    #[serde(default)]
    pub waiting: Vec<KeySummary>,
    /// Every control that is set, whatever the search.
    pub controls: Controls,
    /// As `GET /policy/history` gives it.
    pub history: History,
}

/// How much one key is used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct KeySummary {
    /// The key's name, as events give it.
    pub key: String,
    /// How many arms it has.
    pub arms: usize,
    /// How many observations its arms have had in all.
    pub pulls: u64,
    /// The time of its newest decision, in Unix milliseconds; `null` if none is dated.
    pub last_seen_ms: Option<u64>,
    /// The share of its latest 64 decisions that were `guarded`.
    #[serde(default)]
    pub guarded_share: f64,
    /// Its newest detected change; `null` if it holds none.
    pub last_change: Option<Change>,
}

/// How much the matching keys under one parent are used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FamilySummary {
    /// The parent's name.
    pub key: String,
    /// How many keys lie under it, at any depth.
    pub keys: usize,
    /// How many observations those keys have had in all.
    pub pulls: u64,
}
