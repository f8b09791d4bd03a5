//! Judges a group of requests: gives each its answer, and works out what must be committed first.

use std::sync::Arc;

use pointsman_fence::{Gate, Now, Room, Watermark};
use pointsman_protocol::{Event, Reason};
use pointsman_registry::{Changes, Record, Registry};
use pointsman_store::{Damage, Encoded, Store, StoreError};

use crate::queue::{Done, Work};
use crate::{Settings, damage};

/// This many events' keys fit in the processor's own cache, and are judged in under a millisecond.
const EVENTS_PER_STEP: usize = 64;

/// The fence's state at the moment when a group is judged.
pub(crate) struct Moment {
    pub now: Now,
    pub room: Room,
    pub watermark: Watermark,
}

/// Where the stored events of a group's decisions come from.
pub(crate) enum HistorySource<'a> {
    /// The store, in parts: a decision may hold over a hundred events.
    Store(&'a mut Store),
    /// All of them, from a store with no damage, which is now busy with a commit.
    Fetched(Vec<Record>),
}

/// A group that has been judged. Its answers hold only once its changes are committed.
pub(crate) struct Verdict {
    pub now: Now,
    pub answers: Vec<Done>,
    pub changes: Arc<Changes>,
    /// The changes as the store takes them, until the commit uses them up.
    pub encoded: Option<Encoded>,
}

impl Verdict {
    pub fn new(now: Now, answers: Vec<Done>, changes: Changes) -> Self {
        Self { now, answers, encoded: Some(Encoded::of(&changes)), changes: Arc::new(changes) }
    }

    pub fn found_budget_full(&self) -> bool {
        let of_events = self
            .answers
            .iter()
            .flat_map(|done| if let Done::Events(answers) = done { &answers[..] } else { &[] });
        of_events
            .filter_map(|answer| answer.as_ref().err())
            .any(|refusal| refusal.reason == Reason::HistoryFullWithinWindow)
    }
}

impl HistorySource<'_> {
    /// The records of the first of these ids, and how many ids they cover.
    async fn fetch(&mut self, ids: &[&str]) -> Result<(Vec<Record>, usize), StoreError> {
        match self {
            Self::Store(store) => store.fetch(ids).await,
            Self::Fetched(records) => Ok((std::mem::take(records), ids.len())),
        }
    }

    fn damage(&self) -> Option<&Damage> {
        if let Self::Store(store) = self { Some(store.damage()) } else { None }
    }
}

pub(crate) fn events_of(group: &[Arc<Work>]) -> impl Iterator<Item = &Event> {
    group.iter().flat_map(|work| if let Work::Events(events) = &**work { &events[..] } else { &[] })
}

pub(crate) async fn judge(
    group: &[Arc<Work>],
    registry: &Registry,
    settings: &Settings,
    Moment { now, room, watermark }: Moment,
    mut history: HistorySource<'_>,
) -> Result<Verdict, StoreError> {
    let all_events = Vec::from_iter(events_of(group));
    let ids = Vec::from_iter(all_events.iter().map(|event| &*event.id));
    let gate = Gate::new(settings.window, &watermark, now);
    let mut draft = registry.draft(settings.limits, gate, room, Vec::new(), ids.len());
    let (mut answers, mut judged, mut fetched) = (Vec::with_capacity(group.len()), 0, 0);
    for work in group {
        answers.push(match &**work {
            Work::Events(events) => {
                let mut results = Vec::with_capacity(events.len());
                for event in events {
                    if judged == fetched {
                        let (stored, covered) = history.fetch(&ids[fetched..]).await?;
                        draft.replace_stored(stored);
                        fetched += covered;
                    }
                    if judged % EVENTS_PER_STEP == 0 {
                        if let HistorySource::Fetched(_) = history {
                            // The commit under way needs this thread between its trips to the database.
                            tokio::task::yield_now().await;
                        }
                        draft.prefetch(all_events[judged..].iter().copied().take(EVENTS_PER_STEP));
                    }
                    let judgeable = history
                        .damage()
                        .map_or(Ok(()), |damage| damage::check_event(damage, event, gate, &draft));
                    results.push(judgeable.and_then(|()| draft.offer(event)));
                    judged += 1;
                }
                Done::Events(results)
            }
            Work::Reset(reset) => Done::Admin(draft.reset(reset)),
            Work::Delete(delete) => Done::Admin(draft.delete(delete)),
            Work::DeleteIdle(keys, before_ms) => Done::DeletedIdle(draft.delete_idle(keys, *before_ms)),
            Work::Set(set) => Done::Set(draft.set(set)),
            Work::Probe => Done::Probe,
        });
    }
    Ok(Verdict::new(now, answers, draft.finish()))
}
