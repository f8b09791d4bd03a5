//! A first look at a learner of any size.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Controls, History};

/// How many keys an overview lists unless it is told.
pub const DEFAULT_OVERVIEW_KEYS: usize = 50;
/// The most that it lists.
pub const MAX_OVERVIEW_KEYS: usize = 1_000;

/// The body of `GET /policy/overview`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Overview {
    /// The number of the last event accepted.
    pub sequence: u64,
    /// How many keys the learner has.
    pub total_keys: usize,
    /// How many arms they have in all.
    pub total_arms: usize,
    /// How many keys match the search. If `keys` has fewer, the list was cut.
    pub matching_keys: usize,
    /// The matching keys with the most pulls, in that order. One whose name is the search comes first.
    pub keys: Vec<KeySummary>,
    /// Every control.
    pub controls: Controls,
    /// As `GET /policy/history` gives it.
    pub history: History,
}

/// How much one key is used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct KeySummary {
    /// Its name.
    pub key: String,
    /// How many arms it has.
    pub arms: usize,
    /// The pulls of all of them.
    pub pulls: u64,
    /// The time of its newest decision; `null` if none is dated.
    pub last_seen_ms: Option<u64>,
}
