use std::ops::Range;
use std::time::Duration;

use crate::{Timestamp, Window};

/// Several gaps are kept, not only the widest, since the years before the first message are wider than any
/// clock error.
const MOST_GAPS: usize = 16;

/// The record of what has been forgotten. Store it in the transaction that deletes.
///
/// Every deleted message lies below the *mark*, which never falls. The watermark also remembers *gaps*: stretches
/// below the mark in which nothing was ever deleted. If a wrong clock carries the mark into the future, the true
/// present lies in one of them, and [`Gate`](crate::Gate) admits messages there.
///
/// ```text
/// deleted:  x  x x                  x x  x
/// time:     ------[------ gap -----)------|----------->
///                                        mark
/// ```
///
/// ```
/// use std::time::Duration;
/// use pointsman_fence::{Floor, Timestamp, Watermark, Window};
///
/// let (at, ms) = (Timestamp::from_unix_ms, Duration::from_millis);
/// let window = Window::new(ms(1_000), Floor { skew: ms(100), ..Floor::default() })?;
/// let mut watermark = Watermark::default();
/// watermark.record_deleted(Timestamp::MIN, [at(10), at(20), at(9_000)], window);
/// assert_eq!(watermark.mark(), at(9_001));
/// assert_eq!(watermark.gaps(), [at(21)..at(9_000)]);
/// assert!(watermark.covers(at(15)) && !watermark.covers(at(500)));
/// # Ok::<(), pointsman_fence::BelowFloor>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(try_from = "Unchecked"))]
pub struct Watermark {
    mark: Timestamp,
    gaps: Vec<Range<Timestamp>>,
}

/// Stored values that no [`Watermark`] could have had. [`Watermark::from_parts`] has an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the watermark is damaged: its gaps must be in order and below its mark")]
pub struct InvalidWatermark;

impl Watermark {
    /// A watermark that refuses every message dated before `mark`.
    ///
    /// A receiver that has lost its records starts from one just above now plus the skew. It then takes nothing
    /// that it may have taken before, at the price of refusing what was made before that time.
    ///
    /// ```
    /// # use pointsman_fence::{Timestamp, Watermark};
    /// let watermark = Watermark::at(Timestamp::from_unix_ms(5_000));
    /// assert!(watermark.covers(Timestamp::from_unix_ms(4_999)));
    /// ```
    pub fn at(mark: Timestamp) -> Self {
        Self { mark, gaps: Vec::new() }
    }

    /// A watermark from the stored values of [`mark`](Self::mark) and [`gaps`](Self::gaps).
    ///
    /// # Errors
    /// [`InvalidWatermark`] unless the gaps are in order and below the mark.
    ///
    /// ```
    /// # use pointsman_fence::{InvalidWatermark, Timestamp, Watermark};
    /// let at = Timestamp::from_unix_ms;
    /// assert!(Watermark::from_parts(at(90), vec![at(10)..at(80)]).is_ok());
    /// assert_eq!(Watermark::from_parts(at(50), vec![at(10)..at(80)]), Err(InvalidWatermark));
    /// ```
    pub fn from_parts(mark: Timestamp, gaps: Vec<Range<Timestamp>>) -> Result<Self, InvalidWatermark> {
        let edges = gaps.iter().flat_map(|gap| [gap.start, gap.end]).chain([mark]);
        if edges.is_sorted() { Ok(Self { mark, gaps }) } else { Err(InvalidWatermark) }
    }

    /// One millisecond after the newest message ever deleted; the epoch at first.
    pub fn mark(&self) -> Timestamp {
        self.mark
    }

    /// Stretches below the mark in which nothing was ever deleted, oldest first. It keeps 16, and more only while
    /// they lie in a window that is still in use.
    pub fn gaps(&self) -> &[Range<Timestamp>] {
        &self.gaps
    }

    /// Whether a message with this time may have been deleted. Such a time is refused for good.
    pub fn covers(&self, time: Timestamp) -> bool {
        time < self.mark && !self.gaps.iter().any(|gap| gap.contains(&time))
    }

    /// Records that the messages with these times are being deleted. Any order is safe, and oldest first keeps
    /// the most useful gaps.
    ///
    /// `range_start` is the start of the range that they were chosen from: [`Gate::expired`](crate::Gate::expired), or
    /// one of [`Gate::reclaimable`](crate::Gate::reclaimable). The window that ends just before it is still in use, so
    /// its gaps are kept whatever their width.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use pointsman_fence::*;
    /// # let at = Timestamp::from_unix_ms;
    /// # let window = Window::new(Duration::from_secs(1), Floor::default()).unwrap();
    /// let (mut watermark, mut stored) = (Watermark::default(), vec![at(3_000), at(4_500)]);
    /// let expired = Gate::new(window, &watermark, Now::at(at(5_000))).expired();
    /// let deleted = stored.extract_if(.., |time| expired.contains(time));
    /// watermark.record_deleted(expired.start, deleted, window);
    /// assert_eq!((watermark.mark(), stored), (at(3_001), vec![at(4_500)]));
    /// ```
    pub fn record_deleted(
        &mut self,
        range_start: Timestamp,
        deleted: impl IntoIterator<Item = Timestamp>,
        window: Window,
    ) {
        let skew = window.floor().skew;
        let in_use = range_start - window.retention() - skew - Duration::from_millis(1)..range_start;
        let is_in_use = |gap: &Range<Timestamp>| gap.start.max(in_use.start) < gap.end.min(in_use.end);
        let worth_keeping =
            |gap: &Range<Timestamp>| gap.end.duration_since(gap.start) > skew || is_in_use(gap);
        for time in deleted {
            if time >= self.mark {
                self.gaps.extend(Some(self.mark..time).filter(worth_keeping));
                self.mark = time.next();
            } else if let Some(at) = self.gaps.iter().position(|gap| gap.contains(&time)) {
                let Range { start, end } = self.gaps[at];
                let behind = Some(start..time).filter(worth_keeping);
                let ahead = Some(time.next()..end).filter(|gap| !gap.is_empty());
                self.gaps.splice(at..=at, behind.into_iter().chain(ahead));
            }
            self.drop_surplus_gap(time.next(), is_in_use);
        }
    }

    /// Drops the gap that is least likely to hold the true present. Gaps are ranked by their width as a share
    /// of the time since they began. That share is high for the gap that a wrong clock jumped over, and low
    /// for a lull before or after the jump, however wide.
    fn drop_surplus_gap(&mut self, reached: Timestamp, is_in_use: impl Fn(&Range<Timestamp>) -> bool) {
        if self.gaps.len() > MOST_GAPS {
            let share = |gap: &Range<Timestamp>| {
                let ms_until = |end: Timestamp| (end.unix_ms() - gap.start.unix_ms()) as f64;
                ms_until(gap.end) / ms_until(reached.max(gap.end))
            };
            let least = (0..self.gaps.len())
                .filter(|&at| !is_in_use(&self.gaps[at]))
                .min_by(|&one, &other| share(&self.gaps[one]).total_cmp(&share(&self.gaps[other])));
            if let Some(least) = least {
                self.gaps.remove(least);
            }
        }
    }
}

#[cfg(feature = "serde")]
#[derive(serde::Deserialize)]
struct Unchecked {
    mark: Timestamp,
    gaps: Vec<Range<Timestamp>>,
}

#[cfg(feature = "serde")]
impl TryFrom<Unchecked> for Watermark {
    type Error = InvalidWatermark;

    fn try_from(Unchecked { mark, gaps }: Unchecked) -> Result<Self, InvalidWatermark> {
        Self::from_parts(mark, gaps)
    }
}
