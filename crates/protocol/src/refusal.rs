use std::borrow::Cow;
use std::fmt::Display;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Declares each reason once, with its wire name and usual status.
macro_rules! reasons {
    ($($(#[$attribute:meta])* $variant:ident = ($name:literal, $status:literal),)*) => {
        /// Why a request was refused.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
        #[serde(rename_all = "snake_case")]
        pub enum Reason {
            $($(#[$attribute])* $variant,)*
        }

        impl Reason {
            /// Its name on the wire.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The HTTP status that goes with it.
            pub fn status(self) -> u16 {
                match self { $(Self::$variant => $status,)* }
            }
        }
    };
}

reasons! {
    /// The bearer token is missing or wrong.
    Unauthorized = ("unauthorized", 401),
    /// The token does not allow this, or the request seems to come from a web page.
    Forbidden = ("forbidden", 403),
    /// No such path, key, arm or decision.
    NotFound = ("not_found", 404),
    /// The path takes another method.
    MethodNotAllowed = ("method_not_allowed", 405),
    /// Too many bytes or events.
    TooLarge = ("too_large", 413),
    /// A field breaks its rule (422), or the body is not JSON (400).
    Invalid = ("invalid", 422),
    /// `decision_at_ms` is further ahead than the skew allows.
    DecisionTimeInFuture = ("decision_time_in_future", 422),
    /// `decision_at_ms` is too old to tell whether the event was counted.
    OutsideHistoryWindow = ("outside_history_window", 410),
    /// The stored history cannot tell whether this event has counted.
    HistoryDamaged = ("history_damaged", 409),
    /// The identity is known with another payload, or the event disagrees with its decision.
    Conflict = ("conflict", 409),
    /// The key learns under the other semantics.
    SemanticsMismatch = ("semantics_mismatch", 422),
    /// The key learns under another composition.
    CompositionMismatch = ("composition_mismatch", 409),
    /// The decision holds as many rating revisions as it may.
    TooManyRevisions = ("too_many_revisions", 422),
    /// A new arm would pass a limit on arms.
    ArmsFull = ("arms_full", 507),
    /// Events inside the window fill the budget.
    HistoryFullWithinWindow = ("history_full_within_window", 507),
    /// The cap on ts1 events is reached.
    HistoryFullTs1 = ("history_full_ts1", 503),
    /// The store is locked, full or failing, or this learner is a standby. Retry.
    StoreUnavailable = ("store_unavailable", 503),
    /// Too much is waiting. Retry.
    Overloaded = ("overloaded", 503),
    /// Every arm offered is off.
    NoArms = ("no_arms", 409),
    /// The sidecar did not sign this ticket.
    BadTicket = ("bad_ticket", 401),
    /// The sidecar did not sign this envelope.
    BadEnvelope = ("bad_envelope", 401),
    /// The envelope is past its time to live.
    EnvelopeExpired = ("envelope_expired", 410),
    /// Neither this sidecar nor the learner knows the decision.
    UnknownDecision = ("unknown_decision", 404),
    /// The rater has rated as many of the key's decisions as one may in an hour.
    RaterLimit = ("rater_limit", 429),
    /// A reason from a later release.
    #[serde(other)]
    Unknown = ("unknown", 500),
}

impl Reason {
    /// Whether the same request may succeed shortly. Such answers carry `Retry-After`.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::StoreUnavailable | Self::Overloaded)
    }
}

/// A request that changed nothing, as an RFC 9457 problem.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error, ToSchema)]
#[error("{}: {detail}", reason.as_str())]
pub struct Refusal {
    /// The HTTP status of the response, or the one that this event would have got outside a batch.
    pub status: u16,
    /// The cause, for programs.
    pub reason: Reason,
    /// The cause and what to do, for people.
    #[serde(default)]
    pub detail: Cow<'static, str>,
}

impl Refusal {
    /// A refusal with the reason's usual status.
    pub fn new(reason: Reason, detail: impl Into<Cow<'static, str>>) -> Self {
        Self { status: reason.status(), reason, detail: detail.into() }
    }

    /// A field that breaks its rule.
    pub fn invalid(field: &str, complaint: &str) -> Self {
        Self::new(Reason::Invalid, format!("`{field}` {complaint}"))
    }

    /// A body that is not JSON.
    pub fn not_json(cause: impl Display) -> Self {
        Self { status: 400, ..Self::new(Reason::Invalid, format!("send JSON in UTF-8: {cause}")) }
    }

    /// A body or an event over its limit.
    pub fn too_large(limit_bytes: usize) -> Self {
        Self::new(Reason::TooLarge, format!("this is over the limit of {limit_bytes} bytes; send less"))
    }
}
