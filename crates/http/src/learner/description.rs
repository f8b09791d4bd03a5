//! The learner's OpenAPI description.

use pointsman_protocol::Reason::{self, *};
use pointsman_protocol::{
    Ack, AdminDone, Batch, BatchAnswers, ControlList, DEFAULT_OVERVIEW_KEYS, DecisionHistory, Delete,
    DeleteIdle, DeleteIdleDone, Event, FeedUpdate, Follow, FollowDone, History, LearnerCall,
    MAX_OVERVIEW_KEYS, Overview, Parameters, Report, Reset, Set, SetDone, Usage,
};
use serde_json::json;

use super::usage;
use crate::openapi::{Description, Operation};

/// Why an event can be refused, in the order of the checks.
pub const EVENT_REFUSALS: [Reason; 16] = [
    Unauthorized,
    Forbidden,
    TooLarge,
    Invalid,
    DecisionTimeInFuture,
    OutsideHistoryWindow,
    HistoryDamaged,
    Conflict,
    SemanticsMismatch,
    CompositionMismatch,
    TooManyRevisions,
    ArmsFull,
    HistoryFullWithinWindow,
    HistoryFullTs1,
    StoreUnavailable,
    Overloaded,
];

pub fn describe() -> Description {
    let keys = json!({
        "name": "key",
        "in": "query",
        "description": "Only these keys. Unknown ones are left out.",
        "schema": {"type": "array", "items": {"type": "string"}},
    });
    let cursor = json!({
        "name": "cursor",
        "in": "query",
        "description": "That of the last update. If it is left out or unknown, the update is full.",
        "schema": {"type": "string"},
    });
    let search = json!({
        "name": "search",
        "in": "query",
        "description": "Only the keys whose names contain this, whatever the case, the accents and the spaces around it.",
        "schema": {"type": "string"},
    });
    let family = json!({
        "name": "family",
        "in": "query",
        "description": "Only this key and those under it.",
        "schema": {"type": "string"},
    });
    let limit = json!({
        "name": "limit",
        "in": "query",
        "description": "The length of each list.",
        "schema": {"type": "integer", "minimum": 0, "maximum": MAX_OVERVIEW_KEYS, "default": DEFAULT_OVERVIEW_KEYS},
    });
    let decision_id = json!({"name": "decision_id", "in": "path", "required": true, "schema": {"type": "string", "minLength": 1}});
    let operations = LearnerCall::ALL.iter().map(|&call| {
        let operation = Operation::of(call.endpoint());
        match call {
            LearnerCall::SendEvent => operation.reads::<Event>().answers::<Ack>(200).refuses(&EVENT_REFUSALS),
            LearnerCall::SendBatch => {
                operation.reads::<Batch>().answers::<BatchAnswers>(200).refuses(&[StoreUnavailable])
            }
            LearnerCall::Parameters => {
                operation.takes(keys.clone()).answers::<Parameters>(200).refuses(&[Invalid, StoreUnavailable])
            }
            LearnerCall::Feed => operation
                .takes(cursor.clone())
                .answers::<FeedUpdate>(200)
                .refuses(&[Invalid, StoreUnavailable]),
            LearnerCall::Follow => {
                operation.reads::<Follow>().answers::<FollowDone>(200).refuses(&[Conflict, StoreUnavailable])
            }
            LearnerCall::Report => {
                operation.takes(keys.clone()).answers::<Report>(200).refuses(&[Invalid, StoreUnavailable])
            }
            LearnerCall::Overview => operation
                .takes(search.clone())
                .takes(family.clone())
                .takes(limit.clone())
                .answers::<Overview>(200)
                .refuses(&[Invalid, StoreUnavailable]),
            LearnerCall::Usage => usage::parameters()
                .into_iter()
                .fold(operation, Operation::takes)
                .answers::<Usage>(200)
                .refuses(&[Invalid, HistoryDamaged, StoreUnavailable, Overloaded]),
            LearnerCall::History => operation.answers::<History>(200).refuses(&[StoreUnavailable]),
            LearnerCall::Decision => operation
                .takes(decision_id.clone())
                .answers::<DecisionHistory>(200)
                .refuses(&[NotFound, Invalid, HistoryDamaged, StoreUnavailable]),
            LearnerCall::Reset => operation.reads::<Reset>().answers::<AdminDone>(200).refuses(&[
                NotFound,
                ArmsFull,
                StoreUnavailable,
            ]),
            LearnerCall::Delete => {
                operation.reads::<Delete>().answers::<AdminDone>(200).refuses(&[NotFound, StoreUnavailable])
            }
            LearnerCall::DeleteIdle => {
                operation.reads::<DeleteIdle>().answers::<DeleteIdleDone>(200).refuses(&[StoreUnavailable])
            }
            LearnerCall::Set => operation.reads::<Set>().answers::<SetDone>(200).refuses(&[StoreUnavailable]),
            LearnerCall::Controls => operation.answers::<ControlList>(200).refuses(&[StoreUnavailable]),
        }
    });
    let summary =
        "Takes an LLM gateway's rewards exactly once, and publishes posteriors for Thompson sampling.";
    Description::new("pointsman learner", summary, operations)
}
