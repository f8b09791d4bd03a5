//! The queue of requests for the writer. It is bounded in events, which also bounds its memory.

use std::collections::VecDeque;
use std::ops::RangeBounds;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pointsman_protocol::{
    Ack, AdminDone, DecisionHistory, Delete, Event, KeySummary, MAX_BATCH_EVENTS, Name, Reason, Refusal,
    Reset, Set, SetDone,
};
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use crate::usage::UsageLookup;

/// Batches are refused past this many waiting events: under 50 MB with every name at its longest.
const BATCH_LIMIT: usize = 4 * MAX_BATCH_EVENTS;
/// Single events may go on a little further, so that a flood of batches does not shut them out.
const SINGLE_LIMIT: usize = BATCH_LIMIT + 4096;
const LOOKUP_LIMIT: usize = 1024;

#[derive(Debug)]
pub(crate) enum Work {
    Events(Vec<Event>),
    Reset(Box<Reset>),
    Delete(Box<Delete>),
    /// Deletes those of the keys that still have no decision at or after this time, in Unix milliseconds.
    DeleteIdle(Vec<Name>, u64),
    Set(Box<Set>),
    /// Only proves that the store can commit.
    Probe,
}

#[derive(Debug)]
pub(crate) enum Done {
    Events(Vec<Result<Ack, Refusal>>),
    Admin(Result<AdminDone, Refusal>),
    DeletedIdle(Vec<KeySummary>),
    Set(Result<SetDone, Refusal>),
    Probe,
}

#[derive(Debug)]
pub(crate) struct Job {
    /// Its place in the order of arrival.
    number: u64,
    pub work: Arc<Work>,
    /// What it counts for in the queue: its events, including unparsed ones whose refusals wait with it; at
    /// least 1.
    pub weight: usize,
    pub deadline: Instant,
    /// Set once it has been judged while the store was locked, and could not be answered without a commit.
    pub needs_write: bool,
    pub reply: oneshot::Sender<Result<Done, Refusal>>,
}

pub(crate) type ReplySender<Answer> = oneshot::Sender<Result<Answer, Refusal>>;

/// A read of the store.
#[derive(Debug)]
pub(crate) enum Lookup {
    Decision(String, ReplySender<Option<DecisionHistory>>),
    Usage(UsageLookup),
}

#[derive(Debug, Default)]
pub(crate) struct Queue {
    waiting: Mutex<Waiting>,
    arrival: Notify,
}

#[derive(Debug, Default)]
struct Waiting {
    jobs: VecDeque<Job>,
    weight: usize,
    arrivals: u64,
    lookups: Vec<Lookup>,
    closed: bool,
}

impl Job {
    pub fn is_probe(&self) -> bool {
        matches!(*self.work, Work::Probe)
    }

    pub fn refuse(self, refusal: Refusal) {
        let _ = self.reply.send(Err(refusal));
    }
}

impl Lookup {
    pub fn refuse(self, refusal: Refusal) {
        match self {
            Self::Decision(_, reply) => _ = reply.send(Err(refusal)),
            Self::Usage(lookup) => _ = lookup.reply.send(Err(refusal)),
        }
    }
}

impl Queue {
    /// Adds a job, and returns where its answer will come.
    pub fn push(
        &self,
        work: Work,
        weight: usize,
        deadline: Instant,
    ) -> Result<oneshot::Receiver<Result<Done, Refusal>>, Refusal> {
        let mut waiting = self.waiting.lock();
        let limit = if weight == 1 { SINGLE_LIMIT } else { BATCH_LIMIT };
        waiting.admit(waiting.weight + weight <= limit)?;
        waiting.weight += weight;
        waiting.arrivals += 1;
        let (number, (reply, answer)) = (waiting.arrivals, oneshot::channel());
        waiting.jobs.push_back(Job {
            number,
            work: Arc::new(work),
            weight,
            deadline,
            needs_write: false,
            reply,
        });
        self.arrival.notify_one();
        Ok(answer)
    }

    pub fn push_lookup(&self, lookup: Lookup) -> Result<(), Refusal> {
        let mut waiting = self.waiting.lock();
        waiting.admit(waiting.lookups.len() < LOOKUP_LIMIT)?;
        waiting.lookups.push(lookup);
        self.arrival.notify_one();
        Ok(())
    }

    /// The oldest jobs, up to `limit` events but at least one job.
    pub fn take_group(&self, limit: usize) -> Vec<Job> {
        self.take_while(fits_within(limit))
    }

    /// The work of the jobs that [`take_group`](Self::take_group) would take. They stay in the queue.
    pub fn peek_group(&self, limit: usize) -> Vec<Arc<Work>> {
        let (waiting, mut fits) = (self.waiting.lock(), fits_within(limit));
        waiting.jobs.iter().take_while(|job| fits(job)).map(|job| job.work.clone()).collect()
    }

    /// The jobs with this work, if they are all still there, at the front.
    pub fn take_peeked(&self, works: &[Arc<Work>]) -> Option<Vec<Job>> {
        let mut waiting = self.waiting.lock();
        let front = waiting.jobs.iter().take(works.len()).map(|job| Arc::as_ptr(&job.work));
        front.eq(works.iter().map(Arc::as_ptr)).then(|| waiting.take(..works.len()))
    }

    /// The jobs whose deadline comes within `margin`.
    pub fn take_expiring(&self, margin: Duration) -> Vec<Job> {
        let horizon = Instant::now() + margin;
        self.take_while(|job| job.deadline <= horizon)
    }

    pub fn has_lookups(&self) -> bool {
        !self.waiting.lock().lookups.is_empty()
    }

    pub fn take_lookups(&self) -> Vec<Lookup> {
        std::mem::take(&mut self.waiting.lock().lookups)
    }

    /// The jobs behind those that are known to need a write.
    pub fn take_unjudged(&self) -> Vec<Job> {
        let mut waiting = self.waiting.lock();
        let judged = waiting.jobs.iter().take_while(|job| job.needs_write).count();
        waiting.take(judged..)
    }

    /// Returns jobs to their places, to wait for the lock.
    pub fn put_back(&self, jobs: Vec<Job>) {
        let mut waiting = self.waiting.lock();
        waiting.weight += jobs.iter().map(|job| job.weight).sum::<usize>();
        waiting.jobs.extend(jobs);
        waiting.jobs.make_contiguous().sort_by_key(|job| job.number);
    }

    pub fn depth(&self) -> usize {
        self.waiting.lock().weight
    }

    /// Refuses new jobs from now on. Those that are waiting are still answered.
    pub fn close(&self) {
        self.waiting.lock().closed = true;
        self.arrival.notify_one();
    }

    pub fn is_closed(&self) -> bool {
        self.waiting.lock().closed
    }

    /// Returns once something may have been pushed since the last call.
    pub async fn arrival(&self) {
        self.arrival.notified().await;
    }

    fn take_while(&self, mut wanted: impl FnMut(&Job) -> bool) -> Vec<Job> {
        let mut waiting = self.waiting.lock();
        let count = waiting.jobs.iter().take_while(|job| wanted(job)).count();
        waiting.take(..count)
    }
}

impl Waiting {
    fn take(&mut self, places: impl RangeBounds<usize>) -> Vec<Job> {
        let jobs: Vec<_> = self.jobs.drain(places).collect();
        self.weight -= jobs.iter().map(|job| job.weight).sum::<usize>();
        jobs
    }

    fn admit(&self, fits: bool) -> Result<(), Refusal> {
        match (self.closed, fits) {
            (true, _) => Err(unavailable("the learner is stopping")),
            (_, false) => Err(Refusal::new(Reason::Overloaded, "the writer's queue is full; retry shortly")),
            _ => Ok(()),
        }
    }
}

/// Says of each job in turn whether a group of up to `limit` events has room for it. The first always fits.
fn fits_within(limit: usize) -> impl FnMut(&Job) -> bool {
    let mut taken = 0;
    move |job| {
        taken += job.weight;
        taken == job.weight || taken <= limit
    }
}

pub(crate) fn unavailable(cause: &str) -> Refusal {
    Refusal::new(Reason::StoreUnavailable, format!("{cause}; retry shortly"))
}
