use std::sync::Arc;

use pointsman_fence::{PayloadHash, PayloadHasher};
use pointsman_posterior::{Draw, Share};
use pointsman_protocol::{Ack, DEFAULT_COMPOSITION, Event, Outcome, Signal};
use serde::{Deserialize, Serialize};

/// One accepted event and what it did. It is written once and never updated.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// The event.
    pub event: Event,
    /// Its [`payload_hash`].
    pub payload: PayloadHash,
    /// Its number, as acknowledged.
    pub sequence: u64,
    /// Its outcome, as acknowledged.
    pub outcome: Outcome,
    /// What an observation added to its arm.
    pub pull: Option<Pull>,
    /// The decision's place in the rating track. It is on the event that opened it: the first rating, or the
    /// completion that a rating waited for.
    pub rated: Option<Share>,
    /// 1 on a decision's first rating if that is pending, −1 on the completion that ends the wait. A decision
    /// is compacted whole, so the sum over deleted rows counts the ratings that expired while pending.
    pub pending: i8,
}

/// What an observation added to its arm.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pull {
    /// The [`ArmLabel::id`](crate::ArmLabel::id) that the arm had.
    pub arm_id: u64,
    /// The draw, which the decision's rating shares.
    pub draw: Draw,
    /// The generation and mass.
    pub share: Share,
}

/// Stored bytes that are not what was written.
#[derive(Debug, thiserror::Error)]
pub enum Damaged {
    /// They do not match their checksum or hash.
    #[error("its checksum does not match")]
    Checksum,
    /// They cannot be read.
    #[error("it cannot be decoded: {0}")]
    Undecodable(#[from] postcard::Error),
}

/// A hash of the event's parsed values, its id included, so that it doubles as the stored row's checksum.
pub fn payload_hash(event: &Event) -> PayloadHash {
    let mut hasher = PayloadHasher::new();
    match &event.signal {
        Signal::Completion { arm, reward } => hasher.integer(0).text(arm).number(*reward),
        Signal::FailedAttempt { arm, attempt } => hasher.integer(1).text(arm).integer((*attempt).into()),
        Signal::Rating { revision, rating } => {
            hasher.integer(2).integer(*revision).number(rating.unwrap_or(-1.0))
        }
        Signal::Ts1 { arm, reward } => hasher.integer(3).text(arm).number(*reward),
    };
    let at_ms = event.decision_at_ms.unwrap_or(u64::MAX);
    hasher.text(&event.id).integer(at_ms).text(&event.key).text(&event.composition).finish()
}

/// The stored form, in postcard, less the id and the time, which have columns. A later format may append to it.
#[derive(Serialize, Deserialize)]
struct Packed<'a> {
    payload: [u8; 16],
    sequence: u64,
    outcome: Outcome,
    key: &'a str,
    composition: Option<&'a str>,
    signal: PackedSignal<'a>,
    pull: Option<Pull>,
    rated: Option<Share>,
    pending: i8,
}

#[derive(Serialize, Deserialize)]
enum PackedSignal<'a> {
    Completion(&'a str, f64),
    FailedAttempt(&'a str, u8),
    Rating(u64, Option<f64>),
    Ts1(&'a str, f64),
}

impl Record {
    /// The acknowledgement that it got, or that a retry gets.
    pub fn ack(&self, duplicate: bool) -> Ack {
        Ack { outcome: self.outcome, sequence: self.sequence, duplicate }
    }

    /// The stored form of all but the id and the decision time.
    pub fn encode(&self) -> Vec<u8> {
        let Event { key, composition, signal, .. } = &self.event;
        let packed = Packed {
            payload: self.payload.0,
            sequence: self.sequence,
            outcome: self.outcome,
            key,
            composition: Some(composition.as_str()).filter(|&name| name != DEFAULT_COMPOSITION),
            signal: match signal {
                Signal::Completion { arm, reward } => PackedSignal::Completion(arm, *reward),
                Signal::FailedAttempt { arm, attempt } => PackedSignal::FailedAttempt(arm, *attempt),
                Signal::Rating { revision, rating } => PackedSignal::Rating(*revision, *rating),
                Signal::Ts1 { arm, reward } => PackedSignal::Ts1(arm, *reward),
            },
            pull: self.pull,
            rated: self.rated,
            pending: self.pending,
        };
        postcard::to_extend(&packed, Vec::with_capacity(96)).expect("a record has a postcard form")
    }

    /// Reads what [`encode`](Self::encode) wrote.
    ///
    /// # Errors
    /// If the bytes cannot be read.
    pub fn decode(id: Arc<str>, decision_at_ms: Option<u64>, bytes: &[u8]) -> Result<Self, Damaged> {
        let Packed { payload, sequence, outcome, key, composition, signal, pull, rated, pending } =
            postcard::from_bytes(bytes)?;
        let signal = match signal {
            PackedSignal::Completion(arm, reward) => Signal::Completion { arm: arm.into(), reward },
            PackedSignal::FailedAttempt(arm, attempt) => Signal::FailedAttempt { arm: arm.into(), attempt },
            PackedSignal::Rating(revision, rating) => Signal::Rating { revision, rating },
            PackedSignal::Ts1(arm, reward) => Signal::Ts1 { arm: arm.into(), reward },
        };
        let composition = composition.unwrap_or(DEFAULT_COMPOSITION).into();
        let event = Event { id, decision_at_ms, key: key.into(), composition, signal };
        Ok(Self { event, payload: PayloadHash(payload), sequence, outcome, pull, rated, pending })
    }

    /// Checks the event against its hash.
    ///
    /// # Errors
    /// If either was altered.
    pub fn verify(&self) -> Result<(), Damaged> {
        if payload_hash(&self.event) == self.payload { Ok(()) } else { Err(Damaged::Checksum) }
    }
}
