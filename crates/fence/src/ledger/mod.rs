/// Opens an example with an empty `ledger`, a `message` and its `now`, hidden.
macro_rules! example {
    () => {
        "```
# use std::time::Duration;
# use pointsman_fence::*;
# let window = Window::new(Duration::from_secs(60), Floor::default()).unwrap();
# let ledger = Ledger::<&str, &str>::new(window, 1_000);
# let message = Message { time: Timestamp::from_unix_ms(1_800_000_000_000), payload: PayloadHash::of(b\"pay\") };
# let now = Now::at(message.time);"
    };
}

mod entries;
mod reservation;
mod snapshot;

use std::hash::Hash;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use self::entries::{Entries, Progress};
pub use self::reservation::{Attempt, Reservation};
pub use self::snapshot::{SavedMessage, Snapshot};
use crate::{Admission, Gate, Message, Now, Refusal, Room, Timestamp, Watermark, Window};

/// The whole fence in memory, for one process.
///
/// Work is done in two phases: [`begin`](Self::begin), and then [`commit`](Reservation::commit) or
/// [`abort`](Reservation::abort). No lock is held in between, so the work may wait or `await`. Clones share one
/// ledger, and can go to other threads and tasks. It compacts as it goes.
///
/// The [crate's first example](crate#in-memory) shows a whole handler.
#[derive(Debug)]
pub struct Ledger<Id, Answer> {
    state: Arc<Mutex<State<Id, Answer>>>,
}

#[derive(Debug)]
struct State<Id, Answer> {
    window: Window,
    limit: u64,
    watermark: Watermark,
    entries: Entries<Id, Answer>,
}

impl<Id, Answer> Clone for Ledger<Id, Answer> {
    fn clone(&self) -> Self {
        Self { state: Arc::clone(&self.state) }
    }
}

impl<Id: Clone + Eq + Hash, Answer> Ledger<Id, Answer> {
    /// An empty ledger with a budget of `limit` messages, for a receiver that has never taken one. After a restart,
    /// use [`restore`](Self::restore) or [`from_watermark`](Self::from_watermark).
    pub fn new(window: Window, limit: u64) -> Self {
        Self::from_watermark(window, limit, Watermark::default())
    }

    /// An empty ledger that refuses what `watermark` covers. That must be every message taken so far, as it is with
    /// [`Snapshot::into_watermark`] or [`Watermark::at`].
    ///
    #[doc = example!()]
    /// let watermark = Watermark::at(message.time + Duration::from_secs(1));
    /// let ledger = Ledger::<&str, &str>::from_watermark(window, 1_000, watermark);
    /// assert!(matches!(ledger.begin("order-17", message, now), Err(Refusal::TooOld { .. })));
    /// ```
    pub fn from_watermark(window: Window, limit: u64, watermark: Watermark) -> Self {
        Self { state: Arc::new(Mutex::new(State { window, limit, watermark, entries: Entries::new() })) }
    }

    /// Judges a message, and reserves it for the caller if there is work to do. A reservation holds a place in the
    /// budget.
    ///
    /// # Errors
    /// As for [`Gate::admit`]. Before [`Refusal::Full`], it has deleted all that it may.
    ///
    #[doc = example!()]
    /// let Attempt::New(reservation) = ledger.begin("order-17", message, now)? else { panic!() };
    /// assert!(matches!(ledger.begin("order-17", message, now)?, Attempt::InProgress));
    /// reservation.commit("receipt");
    /// assert!(matches!(ledger.begin("order-17", message, now)?, Attempt::Duplicate("receipt")));
    /// # Ok::<(), Refusal>(())
    /// ```
    pub fn begin(&self, id: Id, message: Message, now: Now) -> Result<Attempt<Id, Answer>, Refusal>
    where
        Answer: Clone,
    {
        let mut state = self.lock();
        state.compact(now);
        let mut admission = state.admit(&id, message, now);
        if let Err(Refusal::Full { .. }) = admission {
            state.gate(now).reclaimable().into_iter().for_each(|times| state.forget(times));
            admission = state.admit(&id, message, now);
        }
        match admission? {
            Admission::Duplicate(Progress::Done(answer)) => Ok(Attempt::Duplicate(answer.clone())),
            Admission::Duplicate(Progress::Running) => Ok(Attempt::InProgress),
            Admission::Duplicate(Progress::Interrupted) => {
                state.set_progress(&id, message.time, Progress::Running);
                Ok(Attempt::Interrupted(Reservation::after_interruption(self.clone(), id, message.time)))
            }
            Admission::New => {
                state.entries.insert(id.clone(), message, Progress::Running);
                Ok(Attempt::New(Reservation::first(self.clone(), id, message.time)))
            }
        }
    }

    /// Forgets the messages that have left the window, and says how many. [`begin`](Self::begin) does this too, so
    /// it is needed only to free the memory of an idle ledger.
    ///
    #[doc = example!()]
    /// let Attempt::New(reservation) = ledger.begin("order-17", message, now)? else { panic!() };
    /// reservation.commit("receipt");
    /// assert_eq!((ledger.compact(now), ledger.len()), (0, 1));
    /// assert_eq!(ledger.compact(Now::at(message.time + 2 * window.retention())), 1);
    /// assert!(ledger.is_empty());
    /// # Ok::<(), Refusal>(())
    /// ```
    pub fn compact(&self, now: Now) -> usize {
        let mut state = self.lock();
        let before = state.entries.len();
        state.compact(now);
        before - state.entries.len()
    }

    /// How many messages it remembers, finished or not.
    pub fn len(&self) -> usize {
        self.lock().entries.len()
    }

    /// Whether it remembers none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn lock(&self) -> MutexGuard<'_, State<Id, Answer>> {
        // A panic in an answer's `clone` must not take the ledger down for every other handler.
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<Id: Clone + Eq + Hash, Answer> State<Id, Answer> {
    fn gate(&self, now: Now) -> Gate<'_> {
        Gate::new(self.window, &self.watermark, now)
    }

    fn admit(&self, id: &Id, message: Message, now: Now) -> Result<Admission<&Progress<Answer>>, Refusal> {
        let gate = self.gate(now);
        // Below the limit there is room whatever the dates, and counting by date can be skipped.
        let room = if (self.entries.len() as u64) < self.limit {
            Room::UNLIMITED
        } else {
            gate.room(self.limit, gate.budget_ranges().map(|times| self.entries.occupancy(times)))
        };
        gate.admit(message, self.entries.under(id), &room)
    }

    /// Does nothing if the message has been forgotten meanwhile, since the watermark then refuses its retries.
    fn set_progress(&mut self, id: &Id, time: Timestamp, progress: Progress<Answer>) {
        if let Some(held) = self.entries.progress_mut(id, time) {
            *held = progress;
        }
    }

    fn compact(&mut self, now: Now) {
        self.forget(self.gate(now).expired());
    }

    fn forget(&mut self, times: Range<Timestamp>) {
        while let Some(time) = self.entries.oldest_in(&times) {
            self.watermark.record_deleted(times.start, [time], self.window);
            self.entries.remove_all_at(time);
        }
    }
}
