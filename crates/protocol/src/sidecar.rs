//! The bodies of `learner sidecar`'s calls.
//!
//! [`fields::parse`] checks the shape of a request. What depends on the decision, such as whether an arm was
//! offered, is the gateway library's to check.

use serde::{Deserialize, Serialize};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use crate::rules::{
    Amount, Attempt, Flag, Fraction, HttpStatus, Named, OfferedArms, Rating, Revision, Rule, Text,
};
use crate::schema::Identifier;
use crate::{Choice, Name, Refusal, fields};

/// The most bytes in a [`Decide`]: enough for as many arms as a key holds, each with the longest name.
pub const MAX_DECIDE_BYTES: usize = 80 * 1024;
/// The most bytes in a call that carries a ticket, which is a third longer than the [`Decide`] behind it.
pub const MAX_TICKETED_BYTES: usize = 128 * 1024;

/// The body of `POST /v1/decide`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Decide {
    /// The choice being made.
    #[serde(deserialize_with = "Named::required")]
    #[schema(value_type = Identifier)]
    pub key: Name,
    /// The options: from 1 to 256, none twice.
    #[serde(deserialize_with = "OfferedArms::required")]
    #[schema(schema_with = crate::schema::offered_arms)]
    pub arms: Vec<OfferedArm>,
    /// Names a conversation, which then stays on the arm that holds its prompt cache.
    #[serde(default, deserialize_with = "Named::optional", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Identifier)]
    pub session: Option<Name>,
    /// The caller's own id for the decision. Whoever knows it can rate the answer, so it must be unguessable.
    #[serde(default, deserialize_with = "Named::optional", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Identifier)]
    pub decision_id: Option<Name>,
}

/// One option of a [`Decide`]. On the wire, a name alone will do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OfferedArm {
    /// The arm's name, under which it is learned.
    pub name: Name,
    /// The model behind it. Arms that name different ones are taken to differ in quality.
    #[serde(default, deserialize_with = "Named::optional", skip_serializing_if = "Option::is_none")]
    pub model: Option<Name>,
    /// Its weight in the baseline, which is how the gateway would route without a learner; 1 by default.
    #[serde(default = "OfferedArm::default_weight")]
    pub weight: f64,
}

impl OfferedArm {
    fn default_weight() -> f64 {
        1.0
    }
}

impl From<&str> for OfferedArm {
    fn from(name: &str) -> Self {
        Self { name: name.into(), model: None, weight: Self::default_weight() }
    }
}

/// The answer to `POST /v1/decide`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Decided {
    /// Names the decision at the learner, and for feedback.
    pub decision_id: String,
    /// The arm to try first.
    #[schema(value_type = Identifier)]
    pub arm: Name,
    /// Every arm offered that is not off, in the order to try them.
    #[schema(value_type = Vec<Identifier>)]
    pub ranking: Vec<Name>,
    /// How the first arm was chosen.
    pub choice: Choice,
    /// Stands for the decision in later calls, at any sidecar with the same secret.
    pub ticket: String,
}

/// The body of `POST /v1/failure`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Failure {
    /// From `POST /v1/decide`.
    #[serde(deserialize_with = "Text::required")]
    pub ticket: String,
    /// The arm that failed.
    #[serde(deserialize_with = "Named::required")]
    #[schema(value_type = Identifier)]
    pub arm: Name,
    /// Which try of the request this was, from 1 to 64.
    #[serde(deserialize_with = "Attempt::required")]
    #[schema(minimum = 1, maximum = 64)]
    pub attempt: u8,
    /// The provider's HTTP status, which settles whose fault it was. If left out, it was the provider's.
    #[serde(default, deserialize_with = "HttpStatus::optional", skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false, minimum = 100, maximum = 599)]
    pub status: Option<u16>,
    /// The `Retry-After` of a 429, in seconds.
    #[serde(default, deserialize_with = "Amount::optional", skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false, minimum = 0)]
    pub retry_after_s: Option<f64>,
}

/// The body of `POST /v1/abandon`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Abandon {
    /// From `POST /v1/decide`.
    #[serde(deserialize_with = "Text::required")]
    pub ticket: String,
    /// The arm that was being waited for; the first of the ranking if left out.
    #[serde(default, deserialize_with = "Named::optional", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Identifier)]
    pub arm: Option<Name>,
    /// Which try of the request this was; 64 if left out.
    #[serde(default, deserialize_with = "Attempt::optional", skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false, minimum = 1, maximum = 64)]
    pub attempt: Option<u8>,
}

/// The body of `POST /v1/completion`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Completion {
    /// From `POST /v1/decide`.
    #[serde(deserialize_with = "Text::required")]
    pub ticket: String,
    /// The arm that served the request; the first of the ranking if left out.
    #[serde(default, deserialize_with = "Named::optional", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Identifier)]
    pub arm: Option<Name>,
    /// How good the answer was, from 0 to 1; 1 if left out.
    #[serde(default, deserialize_with = "Fraction::optional", skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false, minimum = 0, maximum = 1)]
    pub quality: Option<f64>,
    /// How long the successful attempt took; for a stream, until its first token.
    #[serde(default, deserialize_with = "Amount::optional", skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false, minimum = 0)]
    pub latency_ms: Option<f64>,
    /// What the successful attempt cost.
    #[serde(default, deserialize_with = "Amount::optional", skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false, minimum = 0)]
    pub cost_usd: Option<f64>,
}

/// The body of `POST /v1/envelope`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Seal {
    /// From `POST /v1/decide`.
    #[serde(deserialize_with = "Text::required")]
    pub ticket: String,
    /// The arm that is answering; the first of the ranking if left out.
    #[serde(default, deserialize_with = "Named::optional", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Identifier)]
    pub arm: Option<Name>,
    /// `true` if the first token has yet to come; call again when it does. Otherwise this call marks the
    /// first token's arrival.
    #[serde(default, deserialize_with = "Flag::optional", skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub waiting: Option<bool>,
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
    /// The highest revision counts. Choose it when the user clicks, and keep it across retries.
    pub revision: u64,
    /// Who rated. One rater counts for at most 10 decisions of a key in an hour at one gateway.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rater: Option<String>,
}

/// The two ways to name the answer being rated.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum About {
    /// Good at any gateway with the same secret.
    Envelope(String),
    /// Good at a gateway that remembers the decision, and at any other once the learner has heard of it.
    DecisionId(String),
}

/// The answer to `POST /v1/failure`, `POST /v1/abandon` and `POST /v1/feedback`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Queued {}

/// A [`Feedback`] as it is sent.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FeedbackFields {
    #[serde(default, deserialize_with = "Text::optional")]
    envelope: Option<String>,
    #[serde(default, deserialize_with = "Named::optional")]
    decision_id: Option<String>,
    #[serde(deserialize_with = "Rating::required")]
    rating: Option<f64>,
    #[serde(deserialize_with = "Revision::required")]
    revision: u64,
    #[serde(default, deserialize_with = "Named::optional")]
    rater: Option<String>,
}

impl ToSchema for Feedback {}

impl PartialSchema for Feedback {
    fn schema() -> RefOr<Schema> {
        crate::schema::feedback()
    }
}

impl Feedback {
    /// Reads a rating.
    ///
    /// # Errors
    /// `invalid`, with the field named.
    pub fn parse(body: &[u8]) -> Result<Self, Refusal> {
        let FeedbackFields { envelope, decision_id, rating, revision, rater } = fields::parse(body)?;
        let about = match (envelope, decision_id) {
            (Some(envelope), None) => About::Envelope(envelope),
            (None, Some(id)) => About::DecisionId(id),
            _ => return Err(Refusal::invalid("envelope", "or `decision_id` must be sent, and not both")),
        };
        Ok(Self { about, rating, revision, rater })
    }
}
