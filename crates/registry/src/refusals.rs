//! The wording of the registry's refusals: the cause, and what to do.

use pointsman_fence::{Now, Refusal as FenceRefusal};
use pointsman_protocol::{Event, MAX_ARMS_PER_KEY, MAX_REVISIONS, Reason, Refusal, Semantics};

pub fn from_fence(refusal: FenceRefusal, event: &Event, now: Now) -> Refusal {
    let at_ms = event.decision_at_ms.unwrap_or_default();
    let advice = |otherwise| wrong_unit(at_ms, now).unwrap_or(otherwise);
    match refusal {
        FenceRefusal::InFuture { latest } => Refusal::new(
            Reason::DecisionTimeInFuture,
            format!(
                "`decision_at_ms` {at_ms} is after {}, which is now plus the skew; {}",
                latest.unix_ms(),
                advice("check the clocks of the gateway and the learner")
            ),
        ),
        FenceRefusal::TooOld { oldest } => Refusal::new(
            Reason::OutsideHistoryWindow,
            format!(
                "`decision_at_ms` {at_ms} is before {}, where the history starts; {}",
                oldest.unix_ms(),
                advice("drop the event, since it may have been counted")
            ),
        ),
        FenceRefusal::Restamped { .. } => disagreement("decision_at_ms"),
        FenceRefusal::Conflict => Refusal::new(
            Reason::Conflict,
            "this event was accepted with other values; a retry must repeat it exactly, and a new one needs \
             its own id, attempt or revision",
        ),
        // A fixed text, since a full budget refuses many events and must do so cheaply.
        FenceRefusal::Full { .. } => Refusal::new(
            Reason::HistoryFullWithinWindow,
            "events inside the window fill the budget; raise BANDIT_HISTORY_MAX_EVENTS or lower the rate",
        ),
    }
}

/// Advice for a time that would be within a factor of two of now in another unit.
fn wrong_unit(at: u64, now: Now) -> Option<&'static str> {
    let plausible =
        |ms: u64| (now.early().unix_ms() / 2..=now.late().unix_ms().saturating_mul(2)).contains(&ms);
    if plausible(at.saturating_mul(1000)) {
        Some("it looks like seconds: send Unix milliseconds")
    } else if plausible(at / 1000) {
        Some("it looks like microseconds: send Unix milliseconds")
    } else {
        None
    }
}

pub fn disagreement(field: &str) -> Refusal {
    let detail =
        format!("this id was accepted with another `{field}`; send the original with each event and retry");
    Refusal::new(Reason::Conflict, detail)
}

pub fn semantics_mismatch(tag: Semantics) -> Refusal {
    let detail = format!("this key learns from {} events; use another key, or delete this one", tag.as_str());
    Refusal::new(Reason::SemanticsMismatch, detail)
}

pub fn composition_mismatch(tag: &str) -> Refusal {
    let detail =
        format!("this key learns under composition {tag:?}; use another key, or reset this one to retag it");
    Refusal::new(Reason::CompositionMismatch, detail)
}

pub fn too_many_revisions() -> Refusal {
    let detail =
        format!("this decision holds {MAX_REVISIONS} rating revisions, which is the most; send no more");
    Refusal::new(Reason::TooManyRevisions, detail)
}

pub fn arms_full(key_is_full: bool, limit: u64) -> Refusal {
    let detail = if key_is_full {
        format!("this key has {MAX_ARMS_PER_KEY} arms, which is the most; delete one that is unused")
    } else {
        format!(
            "the learner is at its limit of {limit} arms; delete unused keys with `learner delete --idle 30d`, or \
             raise BANDIT_MAX_ARMS"
        )
    };
    Refusal::new(Reason::ArmsFull, detail)
}

pub fn ts1_full(limit: u64) -> Refusal {
    let detail =
        format!("the cap of {limit} ts1 events is reached; move to ts2 or raise BANDIT_REWARD_EVENT_LIMIT");
    Refusal::new(Reason::HistoryFullTs1, detail)
}
