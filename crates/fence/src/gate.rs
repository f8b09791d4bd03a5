use std::ops::Range;
use std::time::Duration;

use crate::{Admission, Message, Now, Occupancy, Refusal, Room, Timestamp, Watermark, Window, admit_undated};

/// The fence at one moment: which messages get in, and which stored ones may be deleted.
///
/// Its answers do not depend on whether compaction has run, as long as the clock is steady. Each method's example
/// uses this gate:
///
/// ```
/// use std::time::Duration;
/// use pointsman_fence::{Floor, Gate, Now, Timestamp, Watermark, Window};
///
/// let (at, ms) = (Timestamp::from_unix_ms, Duration::from_millis);
/// let window = Window::new(ms(1_000), Floor { skew: ms(100), ..Floor::default() })?;
/// let watermark = Watermark::default();
/// let gate = Gate::new(window, &watermark, Now::at(at(5_000)));
/// assert_eq!(gate.now().early(), at(5_000));
/// # Ok::<(), pointsman_fence::BelowFloor>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Gate<'a> {
    watermark: &'a Watermark,
    now: Now,
    retention: Duration,
    /// The oldest time in the window by the early end of now.
    early_start: Timestamp,
    /// The newest time that is not in the future by the early end of now.
    early_last: Timestamp,
    /// The same two by the late end.
    late_start: Timestamp,
    late_last: Timestamp,
}

/// Opens a method's example with the gate of the type's example, hidden.
macro_rules! example {
    () => {
        "```
# use std::time::Duration;
# use pointsman_fence::*;
# let (at, ms) = (Timestamp::from_unix_ms, Duration::from_millis);
# let window = Window::new(ms(1_000), Floor { skew: ms(100), ..Floor::default() }).unwrap();
# let watermark = Watermark::default();
# let gate = Gate::new(window, &watermark, Now::at(at(5_000)));"
    };
}

impl<'a> Gate<'a> {
    /// The gate at `now`. It is cheap to make, so make one for each message or batch.
    pub fn new(window: Window, watermark: &'a Watermark, now: Now) -> Self {
        let retention = window.retention();
        // The watermark must be able to rise above any message.
        let last = |reading| {
            Timestamp::min(reading + window.floor().skew, Timestamp::MAX - Duration::from_millis(1))
        };
        Self {
            watermark,
            now,
            retention,
            early_start: now.early() - retention,
            early_last: last(now.early()),
            late_start: now.late() - retention,
            late_last: last(now.late()),
        }
    }

    /// Judges a message by all of the rules, and changes nothing.
    ///
    /// `stored` is everything stored under the message's id, each with its answer; an `Option` will do. Those that
    /// have left the window are ignored, so an id may be used again with a later time. Compaction must not run
    /// between reading the watermark and reading `stored`: see [the locking](crate#with-your-own-database).
    ///
    /// # Errors
    /// The first of these that applies: [`Refusal::InFuture`], [`Refusal::TooOld`], [`Refusal::Restamped`],
    /// [`Refusal::Conflict`], [`Refusal::Full`]. A duplicate needs no room.
    ///
    #[doc = example!()]
    /// let message = Message { time: at(4_500), payload: PayloadHash::of(b"pay 25 EUR") };
    /// assert_eq!(gate.admit(message, None::<(_, &str)>, &Room::UNLIMITED), Ok(Admission::New));
    ///
    /// let retry = |retry| gate.admit(retry, Some((message, "receipt")), &Room::UNLIMITED);
    /// assert_eq!(retry(message), Ok(Admission::Duplicate("receipt")));
    /// assert_eq!(retry(Message { time: at(4_600), ..message }), Err(Refusal::Restamped { original: at(4_500) }));
    /// assert_eq!(retry(Message { payload: PayloadHash::of(b"pay 90 EUR"), ..message }), Err(Refusal::Conflict));
    /// ```
    pub fn admit<Answer>(
        &self,
        message: Message,
        stored: impl IntoIterator<Item = (Message, Answer)>,
        room: &Room,
    ) -> Result<Admission<Answer>, Refusal> {
        self.check_time(message.time)?;
        let mut other_time = None;
        for (first, answer) in stored {
            // A wider window can show two uses of one id. A retry of either is still a duplicate.
            if first.time == message.time {
                return admit_undated(message.payload, Some((first.payload, answer)));
            } else if self.holds(first.time) {
                other_time = Some(first.time);
            }
        }
        match other_time {
            Some(original) => Err(Refusal::Restamped { original }),
            None => room.check(message.time).map(|()| Admission::New),
        }
    }

    /// The first step of [`admit`](Self::admit) alone, to turn a message away before looking it up.
    ///
    /// # Errors
    /// [`Refusal::InFuture`] or [`Refusal::TooOld`].
    ///
    #[doc = example!()]
    /// assert_eq!(gate.check_time(at(3_899)), Err(Refusal::TooOld { oldest: at(3_900) }));
    /// assert_eq!(gate.check_time(at(3_900)), Ok(()));
    /// assert_eq!(gate.check_time(at(5_100)), Ok(()));
    /// assert_eq!(gate.check_time(at(5_101)), Err(Refusal::InFuture { latest: at(5_100) }));
    /// ```
    pub fn check_time(&self, time: Timestamp) -> Result<(), Refusal> {
        if time > self.late_last {
            Err(Refusal::InFuture { latest: self.late_last })
        } else if self.holds(time) {
            Ok(())
        } else {
            Err(Refusal::TooOld { oldest: self.early_start.max(self.watermark.mark()) })
        }
    }

    /// Whether a stored message with this time still counts. If not, treat it as deleted.
    ///
    #[doc = example!()]
    /// assert!(gate.holds(at(3_900)) && !gate.holds(at(3_899)));
    /// ```
    pub fn holds(&self, time: Timestamp) -> bool {
        // Only a wrong clock carries the mark into the future, and only then are its gaps open.
        let (mark, gaps_are_open) = (self.watermark.mark(), self.watermark.mark() > self.early_last);
        time >= self.early_start && (time >= mark || (gaps_are_open && !self.watermark.covers(time)))
    }

    /// The moment that it was made for.
    pub fn now(&self) -> Now {
        self.now
    }

    /// The times that have left the window, which regular compaction deletes. Tell
    /// [`Watermark::record_deleted`] of each message that goes.
    ///
    #[doc = example!()]
    /// assert_eq!(gate.expired(), Timestamp::MIN..at(3_900));
    /// ```
    pub fn expired(&self) -> Range<Timestamp> {
        Timestamp::MIN..self.early_start
    }

    /// The times that a full budget may delete, in this order: what has [`expired`](Self::expired), and what lies
    /// between the windows of the two ends of now. The second is empty unless the clock has stepped by more than a
    /// window.
    ///
    #[doc = example!()]
    /// assert!(gate.reclaimable()[1].is_empty());
    /// let in_doubt = Gate::new(window, &watermark, Now::between(at(5_000), at(9_000)));
    /// assert_eq!(in_doubt.reclaimable(), [at(0)..at(3_900), at(5_101)..at(7_900)]);
    /// ```
    pub fn reclaimable(&self) -> [Range<Timestamp>; 2] {
        let early_end = self.early_last.next();
        [self.expired(), early_end..self.late_start.max(early_end)]
    }

    /// The ranges of time in which [`room`](Self::room) needs the stored messages counted. They follow one another
    /// and cover all time. The middle two are empty while the clock is trusted.
    ///
    /// ```text
    /// | 0: early reading only | 1: both readings | 2: late reading only | 3: ahead of both |
    /// ```
    ///
    #[doc = example!()]
    /// let counted: Vec<_> = gate.budget_ranges().into_iter().filter(|range| !range.is_empty()).collect();
    /// assert_eq!(counted, [Timestamp::MIN..at(5_101), at(5_101)..Timestamp::MAX]);
    /// ```
    pub fn budget_ranges(&self) -> [Range<Timestamp>; 4] {
        let (early_end, late_end) = (self.early_last.next(), self.late_last.next());
        // Messages between the two readings' windows count against the late reading's budget until they are
        // deleted.
        let late_start =
            if self.now.uncertainty().is_zero() { early_end } else { self.late_start.min(early_end) };
        [Timestamp::MIN..late_start, late_start..early_end, early_end..late_end, late_end..Timestamp::MAX]
    }

    /// What is left of a budget of `limit` messages, given what is stored in each of the
    /// [`budget_ranges`](Self::budget_ranges).
    ///
    #[doc = example!()]
    /// let stored_in = |range: std::ops::Range<_>| [at(4_000)].into_iter().filter(|time| range.contains(time)).collect();
    /// let room = gate.room(1, gate.budget_ranges().map(stored_in));
    /// let message = Message { time: at(5_000), payload: PayloadHash::of(b"") };
    /// assert_eq!(gate.admit(message, None::<(_, ())>, &room), Err(Refusal::Full { limit: 1, retry_after: ms(101) }));
    /// ```
    pub fn room(&self, limit: u64, stored: [Occupancy; 4]) -> Room {
        Room::new(limit, self.retention, self.now, self.budget_ranges(), stored)
    }
}
