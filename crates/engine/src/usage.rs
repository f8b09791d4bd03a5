//! Answers a query of usage. The writer hands over a batch of pages between its commits, and another thread adds them up.

use std::ops::Range;

use bytes::Bytes;
use pointsman_protocol::{MAX_USAGE_ROWS, Reason, Refusal, Usage, UsageQuery};
use pointsman_store::{Store, StoreError, UsageBatch, UsageCursor, chain};
use pointsman_usage::{HOUR_MS, Reading, ReadingError, Step};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::published::append;
use crate::queue::{Lookup, ReplySender, unavailable};
use crate::shared::Shared;

/// The most queries of usage at once. Each holds a batch in memory, and takes time from the writer and from
/// another core.
pub(crate) const MOST_READINGS: usize = 4;
const DEFAULT_RANGE_MS: u64 = 24 * HOUR_MS;
/// An answer with more rows must reserve memory before it is rendered.
const MANY_ROWS: usize = 256;

#[derive(Debug)]
pub(crate) struct UsageLookup {
    family: Option<String>,
    range_ms: Range<u64>,
    cursor: Option<UsageCursor>,
    pub reply: ReplySender<UsageBatch>,
}

impl UsageLookup {
    pub async fn answer(self, store: &mut Store) {
        let batch = store.usage_batch(self.family.as_deref(), self.range_ms, self.cursor).await;
        let _ = self.reply.send(batch.map_err(|error| match error {
            StoreError::Damaged(fault) => damaged(&fault),
            error => unavailable(&chain(&error)),
        }));
    }
}

pub(crate) async fn render(
    shared: &Shared,
    query: &UsageQuery,
    room: impl Future<Output = Result<(), Refusal>>,
) -> Result<Bytes, Refusal> {
    let _turn = timeout(shared.settings.store_timeout, shared.usage_turns.acquire()).await.map_err(|_| {
        Refusal::new(Reason::Overloaded, "other queries of usage are taking long; retry shortly")
    })?;
    let usage = read(shared, query).await?;
    if usage.rows.len() > MANY_ROWS {
        room.await?;
    }
    Ok(apart(move || {
        let mut json = Vec::new();
        append(&mut json, &usage);
        json.into()
    })
    .await)
}

async fn read(shared: &Shared, query: &UsageQuery) -> Result<Usage, Refusal> {
    let (range_ms, row_ms) = (range_ms(shared, query), query.step_s.map(|seconds| seconds * 1000));
    let (mut so_far, mut cursor) = (None, None);
    loop {
        let (family, range_ms) = (query.key.clone(), range_ms.clone());
        let lookup = |reply| Lookup::Usage(UsageLookup { family, range_ms, cursor, reply });
        let UsageBatch { range_ms, is_first, steps, next, kept_from_ms, hourly_until_ms } =
            shared.look_up(lookup).await?;
        let mut reading =
            so_far.filter(|_| !is_first).unwrap_or_else(|| Reading::new(query.key.clone(), range_ms, row_ms));
        let add =
            move || steps.iter().try_for_each(|(&step, pages)| reading.add(step, pages)).map(|()| reading);
        let reading = apart(add).await.map_err(refusal_for)?;
        if next.is_none() {
            return Ok(Usage { kept_from_ms, hourly_until_ms, ..apart(|| reading.finish()).await });
        }
        (so_far, cursor) = (Some(reading), next);
    }
}

fn range_ms(shared: &Shared, &UsageQuery { from_ms, to_ms, step_s, .. }: &UsageQuery) -> Range<u64> {
    let now = shared.clock.now();
    let from_ms = from_ms.unwrap_or(to_ms.unwrap_or(now.early().unix_ms()).saturating_sub(DEFAULT_RANGE_MS));
    // Gateways' clocks may be ahead by the skew.
    let latest_ms = now.late().unix_ms() + shared.settings.window.floor().skew.as_millis() as u64;
    let to_ms = to_ms.unwrap_or(from_ms.max(latest_ms + 1));
    let is_in_hours = step_s.is_some_and(|seconds| (seconds * 1000).is_multiple_of(HOUR_MS));
    (if is_in_hours { Step::hour(from_ms).at_ms } else { from_ms })..to_ms
}

fn refusal_for(error: ReadingError) -> Refusal {
    match error {
        ReadingError::TooManyRows => Refusal::invalid(
            "step_s",
            &format!("gives over {MAX_USAGE_ROWS} rows; ask for longer steps, a shorter range or one key"),
        ),
        ReadingError::Unreadable(error) => damaged(&error.to_string()),
    }
}

fn damaged(fault: &str) -> Refusal {
    let detail =
        format!("{fault}; other times can still be read, and `learner repair` drops the damaged part");
    Refusal::new(Reason::HistoryDamaged, detail)
}

/// Runs `work` away from the thread that takes events.
async fn apart<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    spawn_blocking(work).await.expect("adding up does not panic")
}
