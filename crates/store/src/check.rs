use crate::error::Result;
use crate::survey::Survey;
use crate::{Location, StoreError};

/// What a store may have wrong with it and still pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tolerance {
    /// Any fault fails the check.
    Nothing,
    /// Damaged events that affect only their own decisions, and damaged pages of usage. A learner can serve
    /// such a store.
    DamagedEvents,
}

/// What a store that has passed its check holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// The version of the store's format, which may be older or newer than this learner's.
    pub format: u64,
    /// The sequence of the last event accepted; 0 if there has been none.
    pub sequence: u64,
    /// How many ts2 events are stored, not counting those already compacted.
    pub ts2_events: u64,
    /// How many ts1 events are stored. These are never compacted.
    pub ts1_events: u64,
    /// How many keys it has, not counting families.
    pub keys: u64,
    /// How many arms those keys have in all.
    pub arms: u64,
    /// The decision time, in Unix milliseconds, below which events have been compacted and are refused.
    pub watermark_ms: u64,
    /// How many faults were tolerated: damaged events and damaged pages of usage.
    pub damaged_events: u64,
}

/// Verifies every page, key and event of a store, which may be in use. It changes nothing.
///
/// # Errors
/// [`StoreError::Unsound`] with all that is wrong, or whatever kept the store from being read.
pub async fn check(location: &Location, tolerance: Tolerance) -> Result<Summary> {
    let mut backend = location.open_to_read().await?;
    let surveyed = Survey::run(backend.as_mut(), |_| {}).await;
    let closed = backend.close().await;
    let summary = judge(&surveyed?, tolerance)?;
    closed.map(|()| summary)
}

pub(crate) fn judge(Survey { head, findings, .. }: &Survey, tolerance: Tolerance) -> Result<Summary> {
    if findings.count > 0 && !(tolerance == Tolerance::DamagedEvents && findings.are_contained()) {
        return Err(StoreError::Unsound(findings.clone()));
    }
    Ok(Summary {
        format: head.format,
        sequence: head.writer_row.sequence as u64,
        ts2_events: head.writer_row.ts2_events as u64,
        ts1_events: head.writer_row.ts1_events as u64,
        keys: head.registry.keys().count() as u64,
        arms: head.registry.arms(),
        watermark_ms: head.entries.shown_watermark_ms(),
        damaged_events: findings.count,
    })
}
