use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use pointsman_protocol::{
    Ack, AdminDone, Answer, DecisionHistory, Delete, DeleteIdle, DeleteIdleDone, Event, Follow, FollowDone,
    History, Kind, Name, Overview, Reason, Refusal, Rejected, Reset, Set, SetDone, UsageQuery,
};
use pointsman_store::{Store, StoreError};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};

use crate::published::{View, append};
use crate::queue::{Done, Lookup, Work, unavailable};
use crate::shared::Shared;
use crate::writer::Writer;
use crate::{Clock, KeyMetrics, OverviewQuery, Settings, idle_keys, overview, usage};

/// A readiness check accepts a commit this recent instead of making its own, so that frequent checks add
/// little load.
const FRESH_COMMIT: Duration = Duration::from_millis(100);
const READINESS_TIMEOUT: Duration = Duration::from_millis(900);
/// A larger update of the feed must reserve memory before it is rendered.
const LARGE_UPDATE_BYTES: usize = 64 << 10;

/// A handle on the running learner. Dropping a call's future never leaves its event half applied.
#[derive(Clone)]
pub struct Engine(Arc<Shared>);

impl Engine {
    /// Loads the store, unless another learner is its writer, and starts the writer task. That task ends after
    /// [`stop`](Self::stop), or with an error that it cannot recover from.
    ///
    /// # Errors
    /// If the store is unsound or cannot be reached.
    pub async fn start(
        store: Store,
        clock: impl Clock,
        settings: Settings,
    ) -> Result<(Self, JoinHandle<Result<(), StoreError>>), StoreError> {
        let shared = Arc::new(Shared::new(settings, clock, store.size_probe()));
        let writer = Writer::start(store, shared.clone()).await?;
        Ok((Self(shared), tokio::spawn(writer.run())))
    }

    /// Stops accepting requests. The writer answers those that are waiting, closes the store and ends.
    pub fn stop(&self) {
        self.0.queue.close();
    }

    /// Submits one event, and returns once it is on disk.
    ///
    /// # Errors
    /// If the event could not be parsed or breaks a history rule, or if the store is unavailable or the queue
    /// is full.
    pub async fn submit(&self, event: Result<Event, Rejected>) -> Result<Ack, Refusal> {
        match self.submit_batch(vec![event]).await?.pop() {
            Some(Answer::Ack(ack)) => Ok(ack),
            Some(Answer::Refusal(refusal)) => Err(refusal),
            None => unreachable!("each event has an answer"),
        }
    }

    /// Submits events to be judged in order and committed together. There is one answer for each item,
    /// including those that could not be parsed.
    ///
    /// # Errors
    /// If the store is unavailable or the queue is full. That refuses the whole batch.
    pub async fn submit_batch(&self, items: Vec<Result<Event, Rejected>>) -> Result<Vec<Answer>, Refusal> {
        let (mut kinds, mut rejections) = (Vec::with_capacity(items.len()), Vec::new());
        let mut events = Vec::with_capacity(items.len());
        for item in items {
            match item {
                Ok(event) => {
                    kinds.push((event.signal.kind(), true));
                    events.push(event);
                }
                Err(Rejected { kind, refusal }) => {
                    kinds.push((kind, false));
                    rejections.push(Err(refusal));
                }
            }
        }
        let judged = if events.is_empty() {
            Ok(Done::Events(Vec::new()))
        } else {
            self.run(Work::Events(events), kinds.len()).await
        };
        let judged = judged
            .inspect_err(|refusal| self.count(kinds.iter().map(|&(kind, _)| (kind, refusal.reason))))?;
        let Done::Events(judged) = judged else { unreachable!("events are answered as events") };
        let mut sources = [rejections.into_iter(), judged.into_iter()];
        let answers: Vec<_> = kinds
            .iter()
            .filter_map(|&(_, read)| sources[usize::from(read)].next())
            .map(Answer::from)
            .collect();
        self.count(kinds.iter().zip(&answers).filter_map(|(&(kind, _), answer)| match answer {
            Answer::Refusal(refusal) => Some((kind, refusal.reason)),
            Answer::Ack(_) => None,
        }));
        Ok(answers)
    }

    /// Counts a request for rewards that was refused before any event in it was read.
    pub fn count_unread(&self, reason: Reason) {
        self.count([(Kind::Unknown, reason)]);
    }

    /// Makes one arm, or all of a key's, forget what it has learned. It returns once that is on disk.
    ///
    /// # Errors
    /// If there is nothing to reset, the request breaks a rule or a limit, or the store is unavailable.
    pub async fn reset(&self, reset: Reset) -> Result<AdminDone, Refusal> {
        self.administer("reset", Work::Reset(Box::new(reset))).await
    }

    /// Deletes an arm or a key, durably.
    ///
    /// # Errors
    /// If there is no such key or arm, or the store is unavailable.
    pub async fn delete(&self, delete: Delete) -> Result<AdminDone, Refusal> {
        self.administer("deleted", Work::Delete(Box::new(delete))).await
    }

    /// Deletes up to 1,000 idle keys in one commit, or only lists them in a dry run.
    ///
    /// # Errors
    /// If the store is unavailable or the queue is full.
    pub async fn delete_idle(&self, request: DeleteIdle) -> Result<DeleteIdleDone, Refusal> {
        self.check_is_writer()?;
        let (now, is_dry_run) = (self.0.clock.now(), request.dry_run);
        let found = self.0.published.search(move |listing| idle_keys::find(listing, &request, now)).await;
        if is_dry_run || found.keys.is_empty() {
            return Ok(found);
        }
        let work =
            Work::DeleteIdle(found.keys.iter().map(|key| (&key.key).into()).collect(), found.before_ms);
        let Done::DeletedIdle(keys) = self.run(work, found.keys.len()).await? else {
            unreachable!("a deletion of idle keys is answered as such")
        };
        tracing::info!(keys = keys.len(), before_ms = found.before_ms, "deleted idle keys");
        Ok(DeleteIdleDone { keys, ..found })
    }

    /// Sets or unsets controls, durably.
    ///
    /// # Errors
    /// If the controls are invalid or too many, or the store is unavailable.
    pub async fn set(&self, set: Set) -> Result<SetDone, Refusal> {
        let Done::Set(done) = self.run(Work::Set(Box::new(set)), 1).await? else {
            unreachable!("a set is answered as such")
        };
        done
    }

    /// The JSON of the [`ControlList`](pointsman_protocol::ControlList), from a buffer that all callers share.
    ///
    /// # Errors
    /// If this learner is not the writer.
    pub fn controls(&self) -> Result<Bytes, Refusal> {
        self.check_is_writer().map(|()| self.0.published.control_list())
    }

    /// The JSON of [`Parameters`](pointsman_protocol::Parameters) for these keys, or for all if none is named.
    /// It comes in two parts, since the first is shared between callers. Large bodies are made one at a time, and
    /// each only once `room` has said that there is memory for it.
    ///
    /// # Errors
    /// If this learner is not the writer, or `room` refuses.
    pub async fn parameters(
        &self,
        keys: Vec<String>,
        room: impl Future<Output = Result<(), Refusal>>,
    ) -> Result<[Bytes; 2], Refusal> {
        Ok(self.end_with_history(self.render(View::Parameters, keys, room).await?))
    }

    /// The JSON of the [`FeedUpdate`](pointsman_protocol::FeedUpdate) since `cursor`, in two parts. It waits until
    /// there is news, for [`FEED_HOLD`](pointsman_protocol::FEED_HOLD) at most. `room` is as for
    /// [`parameters`](Self::parameters).
    ///
    /// # Errors
    /// If this learner is not the writer, or `room` refuses.
    pub async fn feed(
        &self,
        cursor: Option<&str>,
        room: impl Future<Output = Result<(), Refusal>>,
    ) -> Result<[Bytes; 2], Refusal> {
        self.check_is_writer()?;
        let update = self.0.feed.next(&self.0.published, cursor).await?;
        if update.bytes() > LARGE_UPDATE_BYTES {
            room.await?;
        }
        // Another learner may have taken over while the call was held.
        self.check_is_writer()?;
        Ok(self.end_with_history(update.json()))
    }

    /// Changes the keys that one follower of the feed gets.
    ///
    /// # Errors
    /// If this learner is not the writer, the cursor is unknown, or too many keys are followed.
    pub fn follow(&self, follow: &Follow) -> Result<FollowDone, Refusal> {
        self.check_is_writer().and_then(|()| self.0.feed.follow(follow))
    }

    /// Answers the feed's calls that are being held, and holds no more, so that a stop need not wait for them.
    pub fn release_followers(&self) {
        self.0.feed.release();
    }

    /// How many followers the feed has. One is forgotten after 30 seconds without a call.
    pub fn followers(&self) -> usize {
        self.0.feed.followers()
    }

    /// The JSON of the [`Report`](pointsman_protocol::Report) on these keys, or on all if none is named.
    /// `room` is as for [`parameters`](Self::parameters).
    ///
    /// # Errors
    /// If this learner is not the writer, or `room` refuses.
    pub async fn report(
        &self,
        keys: Vec<String>,
        room: impl Future<Output = Result<(), Refusal>>,
    ) -> Result<Bytes, Refusal> {
        self.render(View::Report, keys, room).await
    }

    /// The totals, and the busiest keys that `query` covers, and what needs attention in them.
    ///
    /// # Errors
    /// If this learner is not the writer.
    pub async fn overview(&self, query: OverviewQuery) -> Result<Overview, Refusal> {
        self.check_is_writer()?;
        let (arm_limit, history) = (self.0.settings.limits.arms, self.0.history());
        Ok(self
            .0
            .published
            .search(move |listing| overview::overview(listing, &query, arm_limit, history))
            .await)
    }

    /// The state of the history. It is current only if [`check_is_writer`](Self::check_is_writer) passes.
    pub fn history(&self) -> History {
        self.0.history()
    }

    /// What the history holds of one decision.
    ///
    /// # Errors
    /// If the store cannot be read in time.
    pub async fn decision(&self, decision_id: String) -> Result<Option<DecisionHistory>, Refusal> {
        self.0.look_up(|reply| Lookup::Decision(decision_id, reply)).await
    }

    /// The JSON of the [`Usage`](pointsman_protocol::Usage) asked for. `room` is as for [`parameters`](Self::parameters).
    ///
    /// # Errors
    /// If the store cannot be read in time, a part that is needed is damaged, or the answer would be too large.
    pub async fn usage(
        &self,
        query: &UsageQuery,
        room: impl Future<Output = Result<(), Refusal>>,
    ) -> Result<Bytes, Refusal> {
        usage::render(&self.0, query, room).await
    }

    /// Whether this learner is the one that writes to its store.
    ///
    /// # Errors
    /// If it is a standby, has stopped, or has not heard from its database within its lease.
    pub fn check_is_writer(&self) -> Result<(), Refusal> {
        self.0.check_is_writer()
    }

    /// Checks that the store can commit, by making an empty commit unless there was one just now.
    ///
    /// # Errors
    /// If this learner is not the writer, or the store is failing, locked or slow.
    pub async fn check_ready(&self) -> Result<(), Refusal> {
        self.check_is_writer()?;
        if let Some(refusal) = self.failing() {
            return Err(refusal);
        }
        if self.0.status.lock().last_commit.is_some_and(|at| at.elapsed() < FRESH_COMMIT) {
            return Ok(());
        }
        let probed = timeout(READINESS_TIMEOUT, self.run(Work::Probe, 1)).await;
        probed.unwrap_or_else(|_| Err(unavailable("the store is locked or slow"))).map(drop)
    }

    /// Why the last attempt to commit failed, if it did.
    pub fn failing(&self) -> Option<Refusal> {
        self.0.status.lock().state.failure().map(unavailable)
    }

    /// How many events are waiting for the writer. Any other request counts as at least one.
    pub fn queue_depth(&self) -> usize {
        self.0.queue.depth()
    }

    /// The counts of the busiest arms, by key. A standby has none to show.
    pub fn busiest_arms(&self) -> BTreeMap<Name, KeyMetrics> {
        self.check_is_writer().map(|()| self.0.arm_metrics.lock().busiest()).unwrap_or_default()
    }

    fn end_with_history(&self, start: Bytes) -> [Bytes; 2] {
        let mut rest = Vec::with_capacity(1024);
        append(&mut rest, &self.0.history());
        rest.push(b'}');
        [start, rest.into()]
    }

    async fn render(
        &self,
        view: View,
        keys: Vec<String>,
        room: impl Future<Output = Result<(), Refusal>>,
    ) -> Result<Bytes, Refusal> {
        self.check_is_writer()?;
        self.0.published.render(view, keys, room).await
    }

    async fn administer(&self, verb: &str, work: Work) -> Result<AdminDone, Refusal> {
        let Done::Admin(done) = self.run(work, 1).await? else {
            unreachable!("admin work is answered as such")
        };
        done.inspect(|done| tracing::info!(key = ?done.key, arms = ?done.arms, "{verb}"))
    }

    async fn run(&self, work: Work, weight: usize) -> Result<Done, Refusal> {
        // No check of the lease, which only reads need: the store itself rejects a writer that has been
        // replaced.
        self.0.status.lock().state.check_is_active()?;
        let answer = self.0.queue.push(work, weight, Instant::now() + self.0.settings.store_timeout)?;
        answer.await.unwrap_or_else(|_| Err(unavailable("the writer has stopped")))
    }

    fn count(&self, refused: impl IntoIterator<Item = (Kind, Reason)>) {
        let (now_ms, mut status) = (self.0.clock.wall_ms(), self.0.status.lock());
        for (kind, reason) in refused {
            *status.history.refused.entry(kind).or_default().entry(reason).or_default() += 1;
            status.history.last_refused_ms.insert(reason, now_ms);
        }
    }
}
