//! The sidecar's OpenAPI description.

use pointsman_protocol::Reason::{
    BadEnvelope, BadTicket, Conflict, EnvelopeExpired, NoArms, RaterLimit, StoreUnavailable, UnknownDecision,
};
use pointsman_protocol::SidecarCall;
use pointsman_protocol::sidecar::{
    Abandon, Completion, Decide, Decided, Failure, Feedback, Queued, Seal, Sealed,
};

use crate::openapi::{Description, Operation};

pub fn describe() -> Description {
    let operations = SidecarCall::ALL.iter().map(|&call| {
        let operation = Operation::of(call.endpoint());
        match call {
            SidecarCall::Decide => {
                operation.reads::<Decide>().answers::<Decided>(200).refuses(&[NoArms, Conflict])
            }
            SidecarCall::Failure => operation.reads::<Failure>().answers::<Queued>(202).refuses(&[BadTicket]),
            SidecarCall::Abandon => operation.reads::<Abandon>().answers::<Queued>(202).refuses(&[BadTicket]),
            SidecarCall::Completion => {
                operation.reads::<Completion>().answers::<Sealed>(202).refuses(&[BadTicket])
            }
            SidecarCall::Envelope => operation.reads::<Seal>().answers::<Sealed>(200).refuses(&[BadTicket]),
            SidecarCall::Feedback => operation.reads::<Feedback>().answers::<Queued>(202).refuses(&[
                BadEnvelope,
                EnvelopeExpired,
                UnknownDecision,
                RaterLimit,
                StoreUnavailable,
            ]),
        }
    });
    let summary = "Routes a gateway's requests by what a learner has learned, and reports how they went.";
    Description::new("pointsman sidecar", summary, operations)
}
