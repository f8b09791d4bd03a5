//! Builds a sound store from what can be trusted in a damaged one, and puts it in that one's place.

use std::collections::HashMap;
use std::path::Path;

use pointsman_registry::Record;

use crate::backend::Backend;
use crate::error::Result;
use crate::meta::FORMAT;
use crate::row::Row;
use crate::row_id::{self, BUCKET_MS};
use crate::sqlite::Replacement;
use crate::survey::Survey;
use crate::target::Target;
use crate::writer_row::WriterRow;
use crate::{Findings, Location, StoreError, Summary, Tolerance, check};

/// What a repair did.
#[derive(Debug)]
pub struct Repaired {
    /// The faults that were found in the old store.
    pub findings: Findings,
    /// What the store holds now.
    pub summary: Summary,
    /// Where the old store is kept: a file's path, or the names of its tables.
    pub aside: String,
    /// How many damaged events have been dropped, by this repair and earlier ones. Their decisions are
    /// refused.
    pub dropped_events: u64,
    /// Events were lost without a trace, so new ts2 events with a decision time up to this are refused.
    pub ts2_refused_until_ms: Option<u64>,
    /// For the same reason, all new ts1 events are refused.
    pub ts1_refused: bool,
}

/// Replaces a damaged store with a sound one; `None` if it is sound already. No learner may be running on it.
/// `latest_ms` is the latest decision time that a learner can have accepted by now.
///
/// # Errors
/// If the store is in use, or too little of it can be read. It is then as it was.
pub async fn repair(location: &Location, latest_ms: u64) -> Result<Option<Repaired>> {
    // Opening to write would create a store that is not there.
    location.open_to_read().await?.close().await?;
    match location {
        Location::File(path) => {
            let replacement = Replacement::begin(path)?;
            let mut source = location.open_to_read().await?;
            let rebuilt = rebuild(source.as_mut(), replacement.path(), latest_ms).await;
            let closed = source.close().await;
            let Some(repaired) = rebuilt.and_then(|repaired| closed.map(|()| repaired))? else {
                return Ok(None);
            };
            let aside = replacement.finish("repair").await?.unwrap_or_default();
            Ok(Some(Repaired { aside: aside.display().to_string(), ..repaired }))
        }
        #[cfg(feature = "postgres")]
        Location::Postgres(address) => {
            let folder = tempfile::tempdir().map_err(StoreError::file("write in", &std::env::temp_dir()))?;
            let file = folder.path().join("repaired.db");
            let mut store = Box::new(crate::postgres::Postgres::open(address, false).await?);
            let repaired = async {
                if !store.acquire().await? {
                    return Err(StoreError::InUse);
                }
                let Some(repaired) = rebuild(store.as_mut(), &file, latest_ms).await? else {
                    return Ok(None);
                };
                let aside = store.replace_with(&Location::File(file)).await?;
                Ok(Some(Repaired { aside, summary: check(location, Tolerance::Nothing).await?, ..repaired }))
            };
            let repaired = repaired.await;
            store.close().await.and(repaired)
        }
    }
}

/// Writes and checks the sound store as the SQLite file `to`, unless `source` is sound.
async fn rebuild(source: &mut dyn Backend, to: &Path, latest_ms: u64) -> Result<Option<Repaired>> {
    let first_look = Survey::run(source, |_| {}).await?;
    if first_look.findings.count == 0 {
        return Ok(None);
    } else if first_look.head.format > FORMAT {
        return Err(StoreError::Extended("repair"));
    }
    drop(first_look);
    let location = Location::File(to.into());
    let mut target = location.open_to_write().await?;
    let salvaged = salvage(source, target.as_mut(), latest_ms).await;
    let closed = target.close().await;
    let Survey { findings, head, .. } = salvaged.and_then(|survey| closed.map(|()| survey))?;
    let losses = head.entries.losses;
    Ok(Some(Repaired {
        findings,
        summary: check(&location, Tolerance::Nothing).await?,
        aside: String::new(),
        dropped_events: losses.traces.len() as u64,
        ts2_refused_until_ms: losses.ts2_until_ms,
        ts1_refused: losses.ts1,
    }))
}

async fn salvage(source: &mut dyn Backend, target: &mut dyn Backend, latest_ms: u64) -> Result<Survey> {
    let (mut target, mut numbering) = (Target::begin(target).await?, Numbering::default());
    let mut survey = Survey::begin(source).await?;
    while let Some(page) = survey.next(source).await? {
        target
            .add_rows(page.records.iter().map(|record| numbering.row_for(record)).collect::<Result<_>>()?)
            .await?;
    }
    let mut survey = survey.finish(source).await?;

    let head = &mut survey.head;
    let newest_ms = head.sealed_inventory.map_or(latest_ms, |sealed| sealed.newest_ms);
    let newest_ms = newest_ms.max(survey.newest_ms.unwrap_or(0));
    if head.entries.losses.ts2_until_ms == Some(u64::MAX) {
        // Cap it at now: one event dated in the future by a wrong clock must not get everything before it
        // refused.
        head.entries.losses.ts2_until_ms = Some(newest_ms.min(latest_ms));
    }
    head.entries.unsealed_from = None;
    // If the counters were damaged, they must still lie beyond every number that is in use.
    let arm_ids = head.registry.keys().flat_map(|(_, key)| key.arms()).map(|arm| arm.id);
    let writer_row = WriterRow {
        sequence: head.writer_row.sequence.max(survey.last_sequence as i64),
        last_arm_id: head.writer_row.last_arm_id.max(arm_ids.fold(survey.last_arm_id, u64::max) as i64),
        ts1_events: numbering.ts1_events,
        ts2_events: numbering.counters.values().sum::<usize>() as i64,
        ..WriterRow::default()
    };
    target.add_usage(source, &head.usage).await?;
    target.finish(&head.registry, &head.entries, writer_row, newest_ms).await?;
    Ok(survey)
}

/// Gives out row ids afresh, since the old ones may be damaged.
#[derive(Default)]
struct Numbering {
    ts1_events: i64,
    counters: HashMap<u64, usize>,
}

impl Numbering {
    fn row_for(&mut self, record: &Record) -> Result<Row> {
        let Some(bucket) = record.event.decision_at_ms.map(|ms| ms / BUCKET_MS) else {
            self.ts1_events += 1;
            return Ok(Row::new(row_id::ts1_row_id(self.ts1_events - 1), record));
        };
        let counter = self.counters.entry(bucket).or_default();
        *counter += 1;
        let row_id = row_id::ts2_row_id(bucket, *counter - 1);
        Ok(Row::new(row_id.ok_or(StoreError::NoRowIdLeft)?, record))
    }
}
