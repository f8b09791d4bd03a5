use crate::error::Result;
use crate::survey::Survey;
use crate::{Location, StoreError};

/// What a store may have wrong with it and still pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tolerance {
    /// Nothing.
    Nothing,
    /// Damaged events that cost their own decisions only, and damaged pages of usage, as a learner would serve it.
    DamagedEvents,
}

/// What a store that has passed its check holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// The store's format.
    pub format: u64,
    /// The number of the last event accepted.
    pub sequence: u64,
    /// The ts2 events stored.
    pub ts2_events: u64,
    /// The ts1 events stored.
    pub ts1_events: u64,
    /// The keys.
    pub keys: u64,
    /// The arms over all keys.
    pub arms: u64,
    /// The watermark.
    pub watermark_ms: u64,
    /// The damaged events that were tolerated.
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
