use std::hash::Hash;

use super::entries::Progress;
use crate::{Ledger, Message, Timestamp, Watermark, Window};

/// All that a [`Ledger`] knows, to carry it over a restart.
///
/// Take it after the last [`begin`](Ledger::begin), and use it once: it knows nothing of later messages, and would
/// take their retries as new. A receiver that must survive a crash needs [a database](crate#with-your-own-database).
///
#[doc = example!()]
/// let Attempt::New(reservation) = ledger.begin("order-17", message, now)? else { panic!() };
/// reservation.commit("receipt");
/// let snapshot = ledger.snapshot();
///
/// let restarted = Ledger::restore(window, 1_000, snapshot);
/// assert!(matches!(restarted.begin("order-17", message, now)?, Attempt::Duplicate("receipt")));
/// # Ok::<(), Refusal>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Snapshot<Id, Answer> {
    /// What the ledger has forgotten. It does not cover `messages`; see [`into_watermark`](Self::into_watermark).
    pub forgotten: Watermark,
    /// What it remembers, oldest first.
    pub messages: Vec<SavedMessage<Id, Answer>>,
}

/// One message in a [`Snapshot`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct SavedMessage<Id, Answer> {
    /// Its id.
    pub id: Id,
    /// Its time and payload.
    pub message: Message,
    /// Its answer, or `None` if its work had not been committed. It is then restored as interrupted.
    // A plain `Option` would be `null` in JSON for an answer of `()` too.
    #[cfg_attr(
        feature = "serde",
        serde(
            with = "wrapped",
            bound(serialize = "Answer: serde::Serialize", deserialize = "Answer: serde::Deserialize<'de>")
        )
    )]
    pub answer: Option<Answer>,
}

impl<Id, Answer> Snapshot<Id, Answer> {
    /// A watermark that covers the remembered messages too, for [`Ledger::from_watermark`]. It is a few hundred bytes
    /// to save. After the restart, whatever is no newer than the newest of them is refused as too old, retry or not.
    ///
    #[doc = example!()]
    /// let Attempt::New(reservation) = ledger.begin("order-17", message, now)? else { panic!() };
    /// reservation.commit("receipt");
    /// let watermark = ledger.snapshot().into_watermark(window);
    ///
    /// let restarted = Ledger::<&str, &str>::from_watermark(window, 1_000, watermark);
    /// assert!(matches!(restarted.begin("order-17", message, now), Err(Refusal::TooOld { .. })));
    /// # Ok::<(), Refusal>(())
    /// ```
    pub fn into_watermark(mut self, window: Window) -> Watermark {
        let times = self.messages.iter().map(|saved| saved.message.time);
        self.forgotten.record_deleted(Timestamp::MIN, times, window);
        self.forgotten
    }
}

impl<Id: Clone + Eq + Hash, Answer> Ledger<Id, Answer> {
    /// A copy of all that it knows. [`Snapshot`] has an example.
    pub fn snapshot(&self) -> Snapshot<Id, Answer>
    where
        Answer: Clone,
    {
        let state = self.lock();
        let messages = state.entries.iter().map(|(id, message, progress)| {
            let answer = if let Progress::Done(answer) = progress { Some(answer.clone()) } else { None };
            SavedMessage { id: id.clone(), message, answer }
        });
        Snapshot { forgotten: state.watermark.clone(), messages: messages.collect() }
    }

    /// A ledger that goes on from a [`Snapshot`]. The window and the budget may differ from the earlier ones, and
    /// nothing is evicted to fit. Of messages with the same id and time, the first is kept.
    pub fn restore(window: Window, limit: u64, snapshot: Snapshot<Id, Answer>) -> Self {
        let ledger = Self::from_watermark(window, limit, snapshot.forgotten);
        let mut state = ledger.lock();
        for SavedMessage { id, message, answer } in snapshot.messages {
            if state.entries.progress_mut(&id, message.time).is_none() {
                state.entries.insert(id, message, answer.map_or(Progress::Interrupted, Progress::Done));
            }
        }
        drop(state);
        ledger
    }
}

/// Writes an answer inside a tuple of one.
#[cfg(feature = "serde")]
mod wrapped {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<Answer: Serialize, S: Serializer>(
        answer: &Option<Answer>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        answer.as_ref().map(|answer| (answer,)).serialize(to)
    }

    pub fn deserialize<'de, Answer: Deserialize<'de>, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<Answer>, D::Error> {
        Ok(Option::<(Answer,)>::deserialize(from)?.map(|(answer,)| answer))
    }
}
