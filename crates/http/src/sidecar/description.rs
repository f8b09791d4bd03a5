//! The sidecar's OpenAPI description.

use pointsman_protocol::Reason::{
    BadEnvelope, BadTicket, Conflict, EnvelopeExpired, NoArms, Overloaded, RaterLimit, StoreUnavailable,
    UnknownDecision,
};
use pointsman_protocol::sidecar::{
    Abandon, Completion, Decide, Decided, Failure, Feedback, Queued, Seal, Sealed,
};

use crate::openapi::{Description, Operation};

pub fn describe() -> Description {
    let operations = [
        Operation::post::<Decide>("/v1/decide", "decide", "Rank the arms for one request")
            .answers::<Decided>(200)
            .refuses(&[NoArms, Conflict]),
        Operation::post::<Failure>("/v1/failure", "failure", "Report an attempt that a provider failed")
            .answers::<Queued>(202)
            .refuses(&[BadTicket]),
        Operation::post::<Abandon>("/v1/abandon", "abandon", "Report that the caller gave up waiting")
            .answers::<Queued>(202)
            .refuses(&[BadTicket]),
        Operation::post::<Completion>(
            "/v1/completion",
            "completion",
            "Report the attempt that served the request",
        )
        .answers::<Sealed>(202)
        .refuses(&[BadTicket]),
        Operation::post::<Seal>("/v1/envelope", "envelope", "Get a stream's envelope before it completes")
            .answers::<Sealed>(200)
            .refuses(&[BadTicket]),
        Operation::post::<Feedback>("/v1/feedback", "feedback", "Rate an answer, or revise its rating")
            .answers::<Queued>(202)
            .refuses(&[BadEnvelope, EnvelopeExpired, UnknownDecision, RaterLimit, StoreUnavailable]),
        Operation::check("/readyz", "ready", "Whether it has parameters, and can keep rewards")
            .refuses(&[StoreUnavailable, Overloaded]),
    ];
    let summary = "Routes a gateway's requests by what a learner has learned, and reports how they went.";
    Description::new("pointsman sidecar", summary, operations)
}
