use std::hash::Hash;

use super::entries::Progress;
use crate::{Ledger, Timestamp};

/// What [`Ledger::begin`] found. The [crate's first example](crate#in-memory) handles each case.
#[derive(Debug)]
#[must_use = "dropping a reservation marks its message as interrupted"]
pub enum Attempt<Id: Clone + Eq + Hash, Answer> {
    /// Nothing has been done for this message. Do the work.
    New(Reservation<Id, Answer>),
    /// An earlier attempt was cancelled or panicked, so the work may or may not have been done. Find out, do it if
    /// need be, and commit. If the work is safe to repeat, treat this as [`New`](Self::New).
    Interrupted(Reservation<Id, Answer>),
    /// Another attempt is at work on it. Tell the sender to retry shortly.
    InProgress,
    /// The work was done, and this was its answer.
    Duplicate(Answer),
}

/// The sole right to do the work for one message, until it is committed, aborted or dropped.
///
/// A handler that is cancelled or panics drops it. The next retry then gets [`Attempt::Interrupted`]: it is neither
/// left waiting for ever, nor led to believe that nothing was done.
///
#[doc = example!()]
/// drop(ledger.begin("order-17", message, now)?);
/// assert!(matches!(ledger.begin("order-17", message, now)?, Attempt::Interrupted(_)));
/// # Ok::<(), Refusal>(())
/// ```
#[derive(Debug)]
#[must_use = "dropping a reservation marks its message as interrupted"]
pub struct Reservation<Id: Clone + Eq + Hash, Answer> {
    ledger: Ledger<Id, Answer>,
    id: Id,
    time: Timestamp,
    is_first: bool,
    /// What `drop` leaves in the ledger. `None` removes the message.
    outcome: Option<Progress<Answer>>,
}

impl<Id: Clone + Eq + Hash, Answer> Reservation<Id, Answer> {
    pub(super) fn first(ledger: Ledger<Id, Answer>, id: Id, time: Timestamp) -> Self {
        Self { ledger, id, time, is_first: true, outcome: Some(Progress::Interrupted) }
    }

    pub(super) fn after_interruption(ledger: Ledger<Id, Answer>, id: Id, time: Timestamp) -> Self {
        Self { ledger, id, time, is_first: false, outcome: Some(Progress::Interrupted) }
    }

    /// Records that the work is done. Retries get `answer`, until the message leaves the window.
    ///
    #[doc = example!()]
    /// let Attempt::New(reservation) = ledger.begin("order-17", message, now)? else { panic!() };
    /// reservation.commit("receipt");
    /// assert!(matches!(ledger.begin("order-17", message, now)?, Attempt::Duplicate("receipt")));
    /// # Ok::<(), Refusal>(())
    /// ```
    pub fn commit(mut self, answer: Answer) {
        self.outcome = Some(Progress::Done(answer));
    }

    /// Records that this attempt certainly did nothing, so the next retry finds what this one found: a new message,
    /// or an interrupted one. If you cannot be certain, as after a timeout, drop the reservation instead.
    ///
    #[doc = example!()]
    /// let Attempt::New(reservation) = ledger.begin("order-17", message, now)? else { panic!() };
    /// reservation.abort();
    /// assert!(matches!(ledger.begin("order-17", message, now)?, Attempt::New(_)));
    /// # Ok::<(), Refusal>(())
    /// ```
    pub fn abort(mut self) {
        if self.is_first {
            self.outcome = None;
        }
    }
}

impl<Id: Clone + Eq + Hash, Answer> Drop for Reservation<Id, Answer> {
    fn drop(&mut self) {
        let mut state = self.ledger.lock();
        match self.outcome.take() {
            Some(progress) => state.set_progress(&self.id, self.time, progress),
            None => state.entries.remove(&self.id, self.time),
        }
    }
}
