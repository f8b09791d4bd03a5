//! What an event does to the rating that usage counts for its decision: the highest revision's, once the completion has
//! named the arm. Usage records what happened, so it counts a rating that came too late for its arm to learn from.

use pointsman_protocol::{Choice, Event, Name, Signal};

use crate::Record;
use crate::history::{Context, KnownRecords};

/// A change in the rating that usage counts for one decision.
#[derive(Clone, Debug, PartialEq)]
pub struct RatingChange {
    /// The rating or completion that brought it about.
    pub event: Event,
    /// The arm that served the decision.
    pub arm: Name,
    /// How that arm was chosen.
    pub choice: Choice,
    /// The rating counted until now, if any, and the sequence from which it was counted.
    pub from: Option<(f64, u64)>,
    /// The rating from now on; `None` if it was withdrawn.
    pub to: Option<f64>,
}

impl RatingChange {
    /// What these records did when they were accepted. `stored` must hold every record of their decisions.
    pub fn replay(records: &[&Record], stored: Vec<Record>) -> Vec<Self> {
        let mut history = KnownRecords::new(0);
        history.replace_fetched(stored);
        let change = |Record { event, sequence, .. }: &Record| {
            Self::of(event, &history.context_before(event, *sequence))
        };
        records.iter().copied().filter_map(change).collect()
    }

    /// Whether this record may have changed a rating. If so, `replay` needs the other records of its
    /// decision.
    pub fn may_follow_from(record: &Record) -> bool {
        record.pending != 0 || matches!(record.event.signal, Signal::Rating { .. })
    }

    pub(crate) fn of(event: &Event, context: &Context) -> Option<Self> {
        let held = context.highest.and_then(|(_, rating)| rating);
        let (arm, choice, from, to) = match (&event.signal, &context.served) {
            (Signal::Completion { arm, choice, .. }, _) => (arm, *choice, None, Some(held?)),
            (Signal::Rating { revision, rating }, Some(served))
                if context.highest.is_none_or(|(highest, _)| *revision > highest) =>
            {
                let since = served.sequence.max(context.highest_sequence);
                (&served.arm, served.choice, held.map(|held| (held, since)), *rating)
            }
            _ => return None,
        };
        Some(Self { event: event.clone(), arm: arm.clone(), choice, from, to })
    }
}
