//! Reads usage a few megabytes at a time, so that the writer can commit in between.

use std::collections::BTreeMap;
use std::ops::Range;

use pointsman_usage::Step;

use super::Store;
use crate::StoreError;
use crate::error::Result;
use crate::usage::read_pages;

/// A batch takes no further step once it has this much.
const BATCH_BYTES: usize = 4 << 20;

/// Where the next batch of a usage query starts.
#[derive(Clone, Copy, Debug)]
pub struct UsageCursor {
    next: Step,
    /// The newest run of the hour that `next` lies in. If that changes, steps may have been rolled up into it unread.
    hour_run: Option<i64>,
}

/// Some steps of usage, each as it stood at one moment, saved or not.
#[derive(Debug)]
pub struct UsageBatch {
    /// The times asked for, widened to whole steps.
    pub range_ms: Range<u64>,
    /// Whether it starts at the beginning of the range. That can happen even with a cursor, if steps were
    /// rolled up meanwhile. The caller must then discard the earlier batches.
    pub is_first: bool,
    /// In order, each with the pages that may hold the family's keys.
    pub steps: BTreeMap<Step, Vec<Vec<u8>>>,
    /// The cursor for the next batch; `None` at the end of the range.
    pub next: Option<UsageCursor>,
    /// The start of the oldest step of any key.
    pub kept_from_ms: Option<u64>,
    /// The end of the newest hour that has been rolled up.
    pub hourly_until_ms: Option<u64>,
}

impl Store {
    /// The next steps of a family's usage, or of all keys'.
    ///
    /// # Errors
    /// If the database cannot be read, or [`StoreError::Damaged`] if one of the pages is.
    pub async fn usage_batch(
        &mut self,
        family: Option<&str>,
        range_ms: Range<u64>,
        cursor: Option<UsageCursor>,
    ) -> Result<UsageBatch> {
        let (directory, unsaved) = (&self.usage.directory, self.usage.unsaved.current());
        let hour_run =
            |step: Step| directory.runs_of(Step::hour(step.at_ms)).last().map(|run| run.first_page);
        let step_at = |ms| if hour_run(Step::short(ms)).is_some() { Step::hour(ms) } else { Step::short(ms) };
        let range_ms =
            step_at(range_ms.start).at_ms..range_ms.end.checked_sub(1).map_or(0, |ms| step_at(ms).end_ms());
        let cursor = cursor.filter(|cursor| cursor.hour_run == hour_run(cursor.next));
        let first = cursor.map_or(Step { at_ms: range_ms.start, is_short: false }, |cursor| cursor.next);

        let mut all_steps = Vec::from_iter(directory.steps.keys().copied().chain(unsaved.steps()));
        all_steps.sort();
        all_steps.dedup();
        let mut batch = UsageBatch {
            is_first: cursor.is_none(),
            steps: BTreeMap::new(),
            next: None,
            kept_from_ms: all_steps.first().map(|step| step.at_ms),
            hourly_until_ms: all_steps.iter().rfind(|step| !step.is_short).map(|hour| hour.end_ms()),
            range_ms,
        };
        let (mut wanted, mut bytes) = (Vec::new(), 0);
        for step in all_steps.into_iter().filter(|&step| step >= first && step.at_ms < batch.range_ms.end) {
            if bytes >= BATCH_BYTES {
                batch.next = Some(UsageCursor { next: step, hour_run: hour_run(step) });
                break;
            }
            for page in directory.runs_of(step).iter().flat_map(|run| run.pages_of(family)) {
                bytes += page.bytes();
                wanted.push(page);
            }
            for page in unsaved.pages(step, family) {
                bytes += page.bytes.len();
                batch.steps.entry(step).or_default().push(page.bytes);
            }
        }
        for (wanted, page) in wanted.iter().zip(read_pages(self.backend.as_mut(), &wanted).await?) {
            let Some(page) = page else {
                let fault = wanted.fault();
                // Another writer may have merged it away.
                return self.confirm().await.and(Err(StoreError::Damaged(fault)));
            };
            batch.steps.entry(wanted.step()).or_default().push(page.bytes);
        }
        Ok(batch)
    }
}
