use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Refusal;

/// What became of an accepted event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The arm learned from it.
    Applied,
    /// A rating that came before its completion, and is applied with it.
    Pending,
    /// A rating older than one already held.
    Superseded,
    /// A rating that the arm can no longer take: the arm was reset or deleted, or no longer holds the rating
    /// being revised.
    Stale,
    /// A value from a later release.
    #[serde(other)]
    Unknown,
}

/// The acknowledgement of an accepted event, sent once the event is on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Ack {
    /// What became of it when it first arrived.
    pub outcome: Outcome,
    /// Its number among accepted events, from 1.
    pub sequence: u64,
    /// Whether it had arrived before.
    pub duplicate: bool,
}

/// The answer to one event of a batch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum Answer {
    /// It was accepted, now or before.
    Ack(Ack),
    /// It was refused.
    Refusal(Refusal),
}

impl From<Result<Ack, Refusal>> for Answer {
    fn from(result: Result<Ack, Refusal>) -> Self {
        result.map_or_else(Self::Refusal, Self::Ack)
    }
}

/// The answer to a batch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BatchAnswers {
    /// One for each event, in order.
    pub results: Vec<Answer>,
}
