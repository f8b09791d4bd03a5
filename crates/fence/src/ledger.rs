use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::ops::Range;

use crate::{Gate, Now, PayloadHash, Refusal, Watermark, Window, recognise};

/// A message that got in, with the answer to give its sender.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission<Answer> {
    /// Seen for the first time: the work was done just now.
    New(Answer),
    /// Seen before: this is the answer that it got then.
    Duplicate(Answer),
}

/// The whole fence in memory, for a process that need not remember across restarts.
///
/// It compacts as it goes. See the [crate's example](crate#with-the-in-memory-ledger).
#[derive(Clone, Debug)]
pub struct Ledger<Id, Answer> {
    window: Window,
    limit: u64,
    watermark: Watermark,
    entries: HashMap<Id, Entry<Answer>>,
    ids_by_time: BTreeMap<u64, Vec<Id>>,
}

#[derive(Clone, Debug)]
struct Entry<Answer> {
    time_ms: u64,
    payload: PayloadHash,
    answer: Answer,
}

impl<Id: Clone + Eq + Hash, Answer: Clone> Ledger<Id, Answer> {
    /// An empty ledger with a budget of `limit` messages.
    pub fn new(window: Window, limit: u64) -> Self {
        Self {
            window,
            limit,
            watermark: Watermark::default(),
            entries: HashMap::new(),
            ids_by_time: BTreeMap::new(),
        }
    }

    /// Offers a message, and calls `work` if it is new.
    ///
    /// # Errors
    /// Any [`Refusal`]; `work` was not called.
    pub fn offer(
        &mut self,
        id: Id,
        time_ms: u64,
        payload: PayloadHash,
        now: Now,
        work: impl FnOnce() -> Answer,
    ) -> Result<Admission<Answer>, Refusal> {
        self.try_offer(id, time_ms, payload, now, || Ok(work()))
    }

    /// Like [`offer`](Self::offer), for work that can fail. A message whose work failed is not remembered, so
    /// its retry is new.
    ///
    /// # Errors
    /// The error of `work`, or a [`Refusal`] converted to its type.
    pub fn try_offer<Error: From<Refusal>>(
        &mut self,
        id: Id,
        time_ms: u64,
        payload: PayloadHash,
        now: Now,
        work: impl FnOnce() -> Result<Answer, Error>,
    ) -> Result<Admission<Answer>, Error> {
        self.compact(now);
        self.gate(now).check(time_ms)?;
        let known = self.entries.get(&id);
        if known.is_some_and(|entry| entry.time_ms != time_ms) {
            return Err(Refusal::Conflict.into());
        }
        if let Some(answer) = recognise(payload, known.map(|entry| (entry.payload, &entry.answer)))? {
            return Ok(Admission::Duplicate(answer.clone()));
        }
        if self.check_room(time_ms, now).is_err() {
            self.gate(now).reclaimable_ms().into_iter().for_each(|times_ms| self.forget(times_ms));
            self.gate(now).check(time_ms)?;
            self.check_room(time_ms, now)?;
        }
        let answer = work()?;
        self.ids_by_time.entry(time_ms).or_default().push(id.clone());
        self.entries.insert(id, Entry { time_ms, payload, answer: answer.clone() });
        Ok(Admission::New(answer))
    }

    /// Forgets the messages that have left the window, and says how many. Offering does this too.
    pub fn compact(&mut self, now: Now) -> usize {
        let before = self.len();
        self.forget(0..self.gate(now).expiry_ms());
        before - self.len()
    }

    /// How many messages it remembers.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether it remembers none.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// What it has forgotten.
    pub fn watermark(&self) -> &Watermark {
        &self.watermark
    }

    fn gate(&self, now: Now) -> Gate<'_> {
        Gate::new(self.window, &self.watermark, now)
    }

    fn check_room(&self, time_ms: u64, now: Now) -> Result<(), Refusal> {
        // Below the limit there is room whatever the dates, and counting by date can be skipped.
        if (self.len() as u64) < self.limit {
            return Ok(());
        }
        self.gate(now).room(self.limit, self.len() as u64, |ms| self.stored_after(ms)).take(time_ms)
    }

    fn forget(&mut self, times_ms: Range<u64>) {
        for (time_ms, ids) in self.ids_by_time.extract_if(times_ms.clone(), |_, _| true) {
            self.watermark.pass_from(times_ms.start, [time_ms], self.window);
            for id in ids {
                self.entries.remove(&id);
            }
        }
    }

    fn stored_after(&self, time_ms: u64) -> u64 {
        let later = self.ids_by_time.iter().rev().take_while(|&(&at_ms, _)| at_ms > time_ms);
        later.map(|(_, ids)| ids.len() as u64).sum()
    }
}
