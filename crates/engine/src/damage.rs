//! Refusals of the events and look-ups that damage to the history makes unsafe to answer.

use pointsman_fence::{Gate, Timestamp};
use pointsman_protocol::{Event, Reason, Refusal};
use pointsman_registry::{Draft, Record};
use pointsman_store::Damage;

/// Refuses an event that may have counted in a row that is damaged or lost. The window's refusals come first.
pub(crate) fn check_event(damage: &Damage, event: &Event, gate: Gate, draft: &Draft) -> Result<(), Refusal> {
    let at_ms = event.decision_at_ms;
    let refusal = if damage.touches(&event.id, at_ms, gate) {
        damaged_decision()
    } else if damage.may_have_lost(at_ms) && !draft.knows(event) {
        Refusal::new(
            Reason::HistoryDamaged,
            "the store has lost events, and this may be a retry of one; drop it, since it may have been counted",
        )
    } else {
        return Ok(());
    };
    if at_ms.is_some_and(|at_ms| gate.check_time(Timestamp::from_unix_ms(at_ms)).is_err()) {
        Ok(())
    } else {
        Err(refusal)
    }
}

/// Refuses to show a decision with one of its events left out.
pub(crate) fn check_lookup(damage: &Damage, id: &str, stored: &[Record], gate: Gate) -> Result<(), Refusal> {
    let mut times = stored.iter().filter_map(|record| record.event.decision_at_ms);
    if damage.touches_ts2_id(id, gate)
        || times
            .any(|at_ms| gate.holds(Timestamp::from_unix_ms(at_ms)) && damage.touches(id, Some(at_ms), gate))
    {
        return Err(damaged_decision());
    }
    Ok(())
}

fn damaged_decision() -> Refusal {
    Refusal::new(
        Reason::HistoryDamaged,
        "a stored event of this decision is damaged, so its events cannot be judged; drop them",
    )
}
