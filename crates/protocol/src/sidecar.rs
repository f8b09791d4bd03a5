//! The bodies of `learner sidecar`'s calls.
//!
//! Each `parse` checks the shape of a request and answers `invalid`, with the field named. What depends on
//! the decision, such as whether an arm was offered, is the gateway library's to check.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::fields::{Field, Object};
use crate::schema::Identifier;
use crate::{MAX_ATTEMPT, MAX_INTEGER, Name, Refusal};

/// The most bytes in a [`Decide`]: enough for as many arms as a key holds, each with the longest name.
pub const MAX_DECIDE_BYTES: usize = 80 * 1024;
/// The most bytes in a call that carries a ticket, which is a third longer than the [`Decide`] behind it.
pub const MAX_TICKETED_BYTES: usize = 128 * 1024;

/// The body of `POST /v1/decide`.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Decide {
    /// The choice being made.
    #[schema(value_type = Identifier)]
    pub key: Name,
    /// The options: from 1 to 256, none twice.
    #[schema(schema_with = crate::schema::offered_arms)]
    pub arms: Vec<Name>,
}

/// The answer to `POST /v1/decide`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Decided {
    /// Names the decision at the learner, and for feedback at this sidecar.
    pub decision_id: String,
    /// The arm to try first.
    #[schema(value_type = Identifier)]
    pub arm: Name,
    /// Every arm offered, in the order to try them.
    #[schema(value_type = Vec<Identifier>)]
    pub ranking: Vec<Name>,
    /// Stands for the decision in later calls, at any sidecar with the same secret.
    pub ticket: String,
}

/// The body of `POST /v1/failure`.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Failure {
    /// From `POST /v1/decide`.
    pub ticket: String,
    /// The arm that failed through its own fault.
    #[schema(value_type = Identifier)]
    pub arm: Name,
    /// Which try of the request this was, from 1 to 64.
    #[schema(minimum = 1, maximum = 64)]
    pub attempt: u8,
}

/// The body of `POST /v1/completion`.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Completion {
    /// From `POST /v1/decide`.
    pub ticket: String,
    /// The arm that served the request; the first of the ranking if left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Identifier)]
    pub arm: Option<Name>,
    /// From 0 to 1; 1 if left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false, minimum = 0, maximum = 1)]
    pub quality: Option<f64>,
    /// How long the successful attempt took; for a stream, until its first token.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false, minimum = 0)]
    pub latency_ms: Option<f64>,
    /// What the successful attempt cost.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false, minimum = 0)]
    pub cost_usd: Option<f64>,
}

/// The body of `POST /v1/envelope`.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Seal {
    /// From `POST /v1/decide`.
    pub ticket: String,
    /// The arm that is answering; the first of the ranking if left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Identifier)]
    pub arm: Option<Name>,
}

/// The answer to `POST /v1/completion` and `POST /v1/envelope`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Sealed {
    /// Lets whoever holds it rate the answer.
    pub envelope: String,
}

/// The body of `POST /v1/feedback`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Feedback {
    /// The answer being rated.
    #[serde(flatten)]
    pub about: About,
    /// From 0 to 1; `null` withdraws the rating.
    pub rating: Option<f64>,
    /// The highest wins. Mint it at the click, and keep it across retries.
    pub revision: u64,
}

/// The two ways to name the answer being rated.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum About {
    /// Good at any gateway with the same secret.
    Envelope(String),
    /// Good at a gateway that made, sealed or completed the decision.
    DecisionId(String),
}

/// The answer to `POST /v1/failure` and `POST /v1/feedback`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Queued {}

impl Decide {
    /// Reads a request for a decision.
    ///
    /// # Errors
    /// `invalid`.
    pub fn parse(body: &[u8]) -> Result<Self, Refusal> {
        let [key, arms] = Object::parse(body, &["key", "arms"])?.strict()?;
        Ok(Self { key: key.name()?.into(), arms: arms.texts()?.into_iter().map(Name::new).collect() })
    }
}

impl Failure {
    /// Reads the report of a failed attempt.
    ///
    /// # Errors
    /// `invalid`.
    pub fn parse(body: &[u8]) -> Result<Self, Refusal> {
        let [ticket, arm, attempt] = Object::parse(body, &["ticket", "arm", "attempt"])?.strict()?;
        let attempt = attempt.integer(1..=MAX_ATTEMPT.into())? as u8;
        Ok(Self { ticket: ticket.text()?.into(), arm: arm.name()?.into(), attempt })
    }
}

impl Completion {
    /// Reads the report of a completion.
    ///
    /// # Errors
    /// `invalid`.
    pub fn parse(body: &[u8]) -> Result<Self, Refusal> {
        let [ticket, arm, quality, latency_ms, cost_usd] =
            Object::parse(body, &["ticket", "arm", "quality", "latency_ms", "cost_usd"])?.strict()?;
        let amount = |field: &Field| {
            field.number(0.0..=f64::MAX).map_err(|_| field.expected("a number, 0 or more, or be left out"))
        };
        Ok(Self {
            ticket: ticket.text()?.into(),
            arm: arm.optional(Field::name)?.map(Name::new),
            quality: quality.optional(Field::fraction)?,
            latency_ms: latency_ms.optional(amount)?,
            cost_usd: cost_usd.optional(amount)?,
        })
    }
}

impl Seal {
    /// Reads a request for an envelope.
    ///
    /// # Errors
    /// `invalid`.
    pub fn parse(body: &[u8]) -> Result<Self, Refusal> {
        let [ticket, arm] = Object::parse(body, &["ticket", "arm"])?.strict()?;
        Ok(Self { ticket: ticket.text()?.into(), arm: arm.optional(Field::name)?.map(Name::new) })
    }
}

impl Feedback {
    /// Reads a rating.
    ///
    /// # Errors
    /// `invalid`.
    pub fn parse(body: &[u8]) -> Result<Self, Refusal> {
        let [envelope, decision_id, rating, revision] =
            Object::parse(body, &["envelope", "decision_id", "rating", "revision"])?.strict()?;
        let about = match (envelope.optional(Field::text)?, decision_id.optional(Field::name)?) {
            (Some(envelope), None) => About::Envelope(envelope.into()),
            (None, Some(id)) => About::DecisionId(id.into()),
            _ => return Err(Refusal::invalid("envelope", "or `decision_id` must be sent, and not both")),
        };
        Ok(Self {
            about,
            rating: rating.nullable(Field::fraction)?,
            revision: revision.integer(1..=MAX_INTEGER)?,
        })
    }
}
