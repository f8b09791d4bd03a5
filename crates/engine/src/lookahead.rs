//! Judges the next group while the database commits this one, so that both threads are at work.
//!
//! The next group is judged as if this one had committed. Its jobs stay in the queue meanwhile, under their deadlines.
//! The verdict can be thrown away at no loss, and must be if that commit fails. If it is kept, it must be committed
//! before anything else changes the registry or the history.

use std::sync::Arc;

use pointsman_fence::Timestamp;
use pointsman_registry::{Changes, Record, Registry};

use crate::judge::{HistorySource, Moment, Verdict, events_of, judge};
use crate::loaded_store::LoadedStore;
use crate::queue::{Job, Queue, Work};
use crate::{Settings, pace};

/// Fewer waiting events gain more by sharing their sync with those that arrive during the commit.
const LEAST_EVENTS: usize = 256;

/// The jobs at the front of the queue, with all that judging them needs from the store.
pub(crate) struct NextGroup {
    works: Vec<Arc<Work>>,
    moment: Moment,
    history: Vec<Record>,
}

/// The verdict on jobs that are still in the queue.
pub(crate) struct Lookahead {
    works: Vec<Arc<Work>>,
    pub verdict: Verdict,
}

impl Lookahead {
    /// Its jobs and their verdict, unless one of them has left the queue.
    pub fn take_from(self, queue: &Queue) -> Option<(Vec<Job>, Verdict)> {
        Some((queue.take_peeked(&self.works)?, self.verdict))
    }
}

impl NextGroup {
    /// The group to judge while `changes` are committed, if one is worth it. Call this before the commit begins.
    pub async fn after(changes: &Changes, loaded: &mut LoadedStore) -> Option<Self> {
        if changes.is_empty()
            || loaded.shared.queue.depth() < LEAST_EVENTS
            || !loaded.store.damage().is_empty()
        {
            return None;
        }
        let works = loaded.shared.queue.peek_group(pace::usual_limit(&loaded.shared.queue));
        let ids = Vec::from_iter(events_of(&works).map(|event| &*event.id));
        // A failure is not the current group's concern. The next will meet it when it is judged in its turn.
        let (mut history, covered) = loaded.store.fetch(&ids).await.ok()?;
        if covered < ids.len() || !loaded.store.damage().is_empty() {
            return None;
        }
        history.extend(changes.records_of(&ids).cloned());
        let mut moment = loaded.moment(loaded.shared.clock.now());
        for at_ms in changes.records.iter().filter_map(|record| record.event.decision_at_ms) {
            moment.room.occupy(Timestamp::from_unix_ms(at_ms));
        }
        Some(Self { works, moment, history })
    }

    /// `registry` must have adopted the changes that are being committed.
    pub async fn judge(self, registry: &Registry, settings: &Settings) -> Lookahead {
        let Self { works, moment, history } = self;
        let verdict = judge(&works, registry, settings, moment, HistorySource::Fetched(history)).await;
        Lookahead { works, verdict: verdict.expect("only reading the store can fail") }
    }
}
