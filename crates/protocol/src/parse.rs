use serde::{Deserialize, Deserializer};

use crate::fields::{self, Field, Object};
use crate::{
    DEFAULT_COMPOSITION, Event, Kind, MAX_ATTEMPT, MAX_EVENT_BYTES, MAX_INTEGER, Name, Refusal, Signal,
};

const FIELDS: [&str; 12] = [
    "kind",
    "decision_id",
    "decision_at_ms",
    "key",
    "arm",
    "reward",
    "attempt",
    "revision",
    "rating",
    "composition",
    "semantics",
    "event_id",
];

/// An event that could not be read.
#[derive(Clone, Debug, PartialEq)]
pub struct Rejected {
    /// What it seemed to be.
    pub kind: Kind,
    /// What is wrong with it.
    pub refusal: Refusal,
}

impl From<Refusal> for Rejected {
    fn from(refusal: Refusal) -> Self {
        Self { kind: Kind::Unknown, refusal }
    }
}

/// An event's fields, not yet checked.
pub(crate) struct Fields<'a>(Object<'a, 12>);

impl<'a> Deserialize<'a> for Fields<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        let mut object = Object::empty(&FIELDS);
        deserializer.deserialize_map(&mut object).map(|()| Self(object))
    }
}

impl Event {
    /// Reads and validates one event.
    ///
    /// # Errors
    /// `too_large`, or `invalid` with the field named.
    pub fn parse(body: &[u8]) -> Result<Self, Rejected> {
        Self::parse_text(fields::text(body)?)
    }

    pub(crate) fn parse_text(json: &str) -> Result<Self, Rejected> {
        Self::check_size(json.len())?;
        Self::from_fields(Fields(Object::parse_text(json, &FIELDS)?))
    }

    pub(crate) fn check_size(bytes: usize) -> Result<(), Rejected> {
        if bytes > MAX_EVENT_BYTES { Err(Refusal::too_large(MAX_EVENT_BYTES).into()) } else { Ok(()) }
    }

    pub(crate) fn from_fields(Fields(Object { fields, fault }): Fields) -> Result<Self, Rejected> {
        let kind = kind_of(&fields);
        let seeming = kind.as_ref().copied().unwrap_or(Kind::Unknown);
        fault
            .map_or(kind, Err)
            .and_then(|kind| build(kind, &fields))
            .map_err(|refusal| Rejected { kind: seeming, refusal })
    }
}

fn kind_of([kind, .., semantics, _]: &[Field; 12]) -> Result<Kind, Refusal> {
    let is_ts1 = semantics.optional(|field| match field.as_text() {
        Some("ts1") => Ok(true),
        Some("ts2") => Ok(false),
        _ => Err(field.expected(r#""ts2" or "ts1""#)),
    })?;
    match kind.as_text() {
        _ if is_ts1 == Some(true) => Ok(Kind::Ts1),
        Some("completion") => Ok(Kind::Completion),
        Some("failed_attempt") => Ok(Kind::FailedAttempt),
        Some("rating") => Ok(Kind::Rating),
        _ => {
            Err(kind.expected(r#""completion", "failed_attempt" or "rating" (or set `semantics` to "ts1")"#))
        }
    }
}

fn build(kind: Kind, fields: &[Field; 12]) -> Result<Event, Refusal> {
    let [named_kind, decision_id, at, key, arm, reward, attempt, revision, rating, composition, _, event_id] =
        fields;
    let without = |owner, misplaced: &[&Field]| misplaced.iter().try_for_each(|field| field.absent(owner));
    let signal = match kind {
        Kind::Completion => {
            without("a completion", &[event_id, attempt, revision, rating])?;
            Signal::Completion { arm: arm.name()?.into(), reward: reward.fraction()? }
        }
        Kind::FailedAttempt => {
            without("a failed attempt", &[event_id, reward, revision, rating])?;
            let attempt = attempt.integer(1..=MAX_ATTEMPT.into())? as u8;
            Signal::FailedAttempt { arm: arm.name()?.into(), attempt }
        }
        Kind::Rating => {
            without("a rating", &[event_id, arm, reward, attempt])?;
            Signal::Rating {
                revision: revision.integer(1..=MAX_INTEGER)?,
                rating: rating.nullable(Field::fraction)?,
            }
        }
        Kind::Ts1 | Kind::Unknown => {
            without("a ts1 event", &[named_kind, decision_id, at, composition, attempt, revision, rating])?;
            Signal::Ts1 { arm: arm.name()?.into(), reward: reward.fraction()? }
        }
    };
    let (id, decision_at_ms) = match kind {
        Kind::Ts1 => (event_id.name()?, None),
        _ => (decision_id.name()?, Some(at.integer(0..=MAX_INTEGER)?)),
    };
    let composition =
        composition.optional(Field::name)?.map_or(Name::const_new(DEFAULT_COMPOSITION), Name::new);
    Ok(Event { id: id.into(), decision_at_ms, key: key.name()?.into(), composition, signal })
}
