//! The bytes of a commit. They are made without the store, so that this can go on during the commit before.

use std::sync::Arc;

use pointsman_registry::{Changes, Record};

use crate::journal::Patches;

/// The events and states of some [`Changes`], encoded for [`Store::commit`](crate::Store::commit).
#[derive(Debug)]
pub struct Encoded {
    /// In order of decision time, so that compaction deletes runs of adjacent rows. ts1 events come first.
    pub(crate) events: Vec<EncodedEvent>,
    pub(crate) patches: Patches,
}

/// A row of `reward_events` that has no row id yet.
#[derive(Debug)]
pub(crate) struct EncodedEvent {
    pub id: Arc<str>,
    pub decision_at_ms: Option<u64>,
    /// See [`Record::pending`].
    pub pending: i8,
    pub record: Vec<u8>,
}

impl Encoded {
    /// Encodes all that `changes` add to a store, but for controls.
    pub fn of(changes: &Changes) -> Self {
        let mut events = Vec::from_iter(changes.records.iter().map(EncodedEvent::of));
        events.sort_by_cached_key(|event| event.decision_at_ms.map_or(-1, |at_ms| at_ms as i64));
        Self { events, patches: Patches::of_changed_arms(changes) }
    }
}

impl EncodedEvent {
    pub fn of(record: &Record) -> Self {
        let (id, decision_at_ms) = (record.event.id.clone(), record.event.decision_at_ms);
        Self { id, decision_at_ms, pending: record.pending, record: record.encode() }
    }
}
