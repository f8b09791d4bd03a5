use std::ops::Range;

use crate::Window;

/// One gap would not do: the years before the first message are wider than any clock error.
const MOST_GAPS: usize = 16;

/// The record of what has been forgotten. Store it in the transaction that deletes.
///
/// Every deleted message lies below the mark, which never falls. The watermark also remembers *gaps*: stretches
/// that it passed with nothing to delete. If a wrong clock carries the mark into the future, the true present
/// lies in one of them, and [`Gate`](crate::Gate) admits messages there.
///
/// ```
/// use pointsman_fence::{Floor, Watermark, Window};
///
/// let window = Window::new(1_000, Floor { skew_ms: 100, ..Floor::default() }).unwrap();
/// let mut watermark = Watermark::default();
/// watermark.pass([10, 20, 9_000], window);
/// assert_eq!(watermark.ms(), 9_001);
/// assert_eq!(watermark.gaps(), [21..9_000]);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Watermark {
    ms: u64,
    gaps: Vec<Range<u64>>,
}

impl Watermark {
    /// A watermark from the stored values of [`ms`](Self::ms) and [`gaps`](Self::gaps); `None` unless the gaps
    /// are in order and below the mark.
    pub fn from_parts(ms: u64, gaps: Vec<Range<u64>>) -> Option<Self> {
        let edges = gaps.iter().flat_map(|gap| [gap.start, gap.end]).chain([ms]);
        edges.is_sorted().then_some(Self { ms, gaps })
    }

    /// Just past the newest message ever deleted; 0 at first.
    pub fn ms(&self) -> u64 {
        self.ms
    }

    /// Stretches below the mark in which nothing was ever deleted, oldest first. It keeps 16, and
    /// more only if [`pass_from`](Self::pass_from) must spare them all.
    pub fn gaps(&self) -> &[Range<u64>] {
        &self.gaps
    }

    /// Records that the messages with these times, oldest first, are being deleted.
    pub fn pass(&mut self, deleted_ms: impl IntoIterator<Item = u64>, window: Window) {
        self.pass_from(0, deleted_ms, window);
    }

    /// The same for a pass that starts at `from_ms`, and spares the window that ends just before it. That window's
    /// messages stay below the mark, so its gaps are kept whatever their width.
    pub fn pass_from(&mut self, from_ms: u64, deleted_ms: impl IntoIterator<Item = u64>, window: Window) {
        let skew_ms = window.floor().skew_ms;
        let spared_from_ms =
            from_ms.saturating_sub(window.retention_ms()).saturating_sub(skew_ms).saturating_sub(1);
        let is_spared = |gap: &Range<u64>| gap.start.max(spared_from_ms) < gap.end.min(from_ms);
        let worth_keeping = |gap: &Range<u64>| gap.end - gap.start > skew_ms || is_spared(gap);
        for time_ms in deleted_ms {
            let past_ms = time_ms.saturating_add(1);
            if time_ms >= self.ms {
                self.gaps.extend(Some(self.ms..time_ms).filter(worth_keeping));
                self.ms = past_ms;
            } else if let Some(at) = self.gaps.iter().position(|gap| gap.contains(&time_ms)) {
                let Range { start, end } = self.gaps[at];
                let behind = Some(start..time_ms).filter(worth_keeping);
                let ahead = Some(past_ms..end).filter(|gap| !gap.is_empty());
                self.gaps.splice(at..=at, behind.into_iter().chain(ahead));
            }
            self.forget_surplus_gap(past_ms, is_spared);
        }
    }

    /// The gap that a wrong clock leaps makes up most of the time since it began. A lull before the leap, or
    /// during the false future, does not, however wide it is.
    fn forget_surplus_gap(&mut self, reached_ms: u64, is_spared: impl Fn(&Range<u64>) -> bool) {
        if self.gaps.len() > MOST_GAPS {
            let share = |gap: &Range<u64>| {
                (gap.end - gap.start) as f64 / (reached_ms.max(gap.end) - gap.start) as f64
            };
            let least = (0..self.gaps.len())
                .filter(|&at| !is_spared(&self.gaps[at]))
                .min_by(|&one, &other| share(&self.gaps[one]).total_cmp(&share(&self.gaps[other])));
            if let Some(least) = least {
                self.gaps.remove(least);
            }
        }
    }
}
