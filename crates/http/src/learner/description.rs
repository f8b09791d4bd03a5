//! The learner's OpenAPI description.

use pointsman_protocol::Reason::{self, *};
use pointsman_protocol::{
    Ack, AdminDone, Batch, BatchAnswers, ControlList, DEFAULT_OVERVIEW_KEYS, DecisionHistory, Delete,
    DeleteIdle, DeleteIdleDone, Event, FeedUpdate, Follow, FollowDone, History, MAX_OVERVIEW_KEYS, Overview,
    Parameters, Report, Reset, Set, SetDone,
};
use serde_json::json;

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
        "description": "Only the keys whose names contain this, in any case.",
        "schema": {"type": "string"},
    });
    let limit = json!({
        "name": "limit",
        "in": "query",
        "description": "The most keys to list.",
        "schema": {"type": "integer", "minimum": 0, "maximum": MAX_OVERVIEW_KEYS, "default": DEFAULT_OVERVIEW_KEYS},
    });
    let decision_id = json!({"name": "decision_id", "in": "path", "required": true, "schema": {"type": "string", "minLength": 1}});
    let operations = [
        Operation::post::<Event>("/policy/rewards", "send_event", "Record one event, exactly once")
            .answers::<Ack>(200)
            .refuses(&EVENT_REFUSALS),
        Operation::post::<Batch>(
            "/policy/rewards/batch",
            "send_batch",
            "Record many events, each judged alone",
        )
        .answers::<BatchAnswers>(200)
        .refuses(&[StoreUnavailable]),
        Operation::get("/policy/parameters", "parameters", "The posteriors that gateways route by")
            .takes(keys.clone())
            .answers::<Parameters>(200)
            .refuses(&[Invalid, StoreUnavailable]),
        Operation::get(
            "/policy/feed",
            "feed",
            "What has changed; held until something does, for a second at most",
        )
        .takes(cursor)
        .answers::<FeedUpdate>(200)
        .refuses(&[Invalid, StoreUnavailable]),
        Operation::post::<Follow>(
            "/policy/feed/keys",
            "follow",
            "Change the keys that a follower of the feed gets",
        )
        .answers::<FollowDone>(200)
        .refuses(&[Conflict, StoreUnavailable]),
        Operation::get("/policy/report", "report", "Estimates and detected changes, for people")
            .takes(keys)
            .answers::<Report>(200)
            .refuses(&[Invalid, StoreUnavailable]),
        Operation::get("/policy/overview", "overview", "The totals, and the busiest keys")
            .takes(search)
            .takes(limit)
            .answers::<Overview>(200)
            .refuses(&[Invalid, StoreUnavailable]),
        Operation::get("/policy/history", "history", "The state of the window, the budget and maintenance")
            .answers::<History>(200)
            .refuses(&[StoreUnavailable]),
        Operation::get("/policy/decisions/{decision_id}", "decision", "Every event of one decision")
            .takes(decision_id)
            .answers::<DecisionHistory>(200)
            .refuses(&[NotFound, Invalid, HistoryDamaged, StoreUnavailable]),
        Operation::post::<Reset>(
            "/policy/admin/reset",
            "reset",
            "Start an arm or a key afresh; needs the admin token",
        )
        .answers::<AdminDone>(200)
        .refuses(&[NotFound, ArmsFull, StoreUnavailable]),
        Operation::post::<Delete>(
            "/policy/admin/delete",
            "delete",
            "Remove an arm or a key; needs the admin token",
        )
        .answers::<AdminDone>(200)
        .refuses(&[NotFound, StoreUnavailable]),
        Operation::post::<DeleteIdle>(
            "/policy/admin/delete-idle",
            "delete_idle",
            "Remove keys that have had no decision for a time; needs the admin token",
        )
        .answers::<DeleteIdleDone>(200)
        .refuses(&[StoreUnavailable]),
        Operation::post::<Set>("/policy/admin/set", "set", "Set or unset controls; needs the admin token")
            .answers::<SetDone>(200)
            .refuses(&[StoreUnavailable]),
        Operation::get("/policy/controls", "controls", "Every control that is set")
            .answers::<ControlList>(200)
            .refuses(&[StoreUnavailable]),
        Operation::check("/readyz", "ready", "Whether the store can commit")
            .refuses(&[StoreUnavailable, Overloaded]),
    ];
    let summary =
        "Takes an LLM gateway's rewards exactly once, and publishes posteriors for Thompson sampling.";
    Description::new("pointsman learner", summary, operations)
}
