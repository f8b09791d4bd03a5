use pointsman_fence::{Gate, Timestamp};
use pointsman_protocol::{DecisionEvent, DecisionHistory, Outcome, Signal};

use crate::{Record, Registry};

/// What the `stored` records say of the decision `id`, if any of them is still inside the window.
pub fn decision_history(
    id: &str,
    mut stored: Vec<Record>,
    gate: Gate,
    registry: &Registry,
) -> Option<DecisionHistory> {
    stored.retain(|record| *record.event.id == *id);
    let times = stored.iter().filter_map(|record| record.event.decision_at_ms);
    let decision_at_ms = times.filter(|&at_ms| gate.holds(Timestamp::from_unix_ms(at_ms))).max()?;
    stored.retain(|record| record.event.decision_at_ms == Some(decision_at_ms));
    stored.sort_by_key(|record| record.sequence);

    let completion = stored.iter().find(|record| matches!(record.event.signal, Signal::Completion { .. }));
    let rated = stored.iter().find_map(|record| record.rated).map(|place| place.share);
    let last_rating = |outcome| {
        let mut ratings = stored.iter().filter(|record| record.pull.is_none());
        ratings.rfind(|record| record.outcome == outcome).map(|record| record.sequence)
    };
    let awaited = last_rating(Outcome::Pending).filter(|_| completion.is_some());
    let counting = last_rating(Outcome::Applied).or(awaited);

    let describe = |record: &Record| {
        let signal = &record.event.signal;
        let reached_arm = record.outcome == Outcome::Applied || Some(record.sequence) == awaited;
        let observed = if record.pull.is_some() { Some(record) } else { completion };
        let has_arm = observed
            .and_then(|record| registry.keys.get(&record.event.key)?.position_of_id(record.pull?.arm_id))
            .is_some();
        let (attempt, revision, rating) = match *signal {
            Signal::FailedAttempt { attempt, .. } => (Some(attempt), None, None),
            Signal::Rating { revision, rating } => (None, Some(revision), rating),
            _ => (None, None, None),
        };
        DecisionEvent {
            kind: signal.kind(),
            sequence: record.sequence,
            outcome: record.outcome,
            counts: has_arm && (record.pull.is_some() || Some(record.sequence) == counting),
            arm: observed
                .and_then(|record| record.event.signal.observation())
                .map(|(arm, _)| arm.to_string()),
            reward: signal.observation().map(|(_, reward)| reward),
            latency_ms: signal.measures().latency_ms,
            cost_usd: signal.measures().cost_usd,
            choice: record.pull.map(|_| signal.choice()),
            attempt,
            revision,
            rating,
            draw: observed
                .and_then(|record| record.pull)
                .filter(|_| reached_arm)
                .map(|pull| pull.draw.as_f64()),
            mass: record
                .pull
                .map(|pull| pull.share)
                .or(rated)
                .filter(|_| reached_arm)
                .map(|share| share.mass),
        }
    };
    let first = &stored.first()?.event;
    Some(DecisionHistory {
        decision_id: id.into(),
        decision_at_ms,
        key: first.key.to_string(),
        composition: first.composition.to_string(),
        events: stored.iter().map(describe).collect(),
    })
}
