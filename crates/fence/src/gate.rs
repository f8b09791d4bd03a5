use std::ops::Range;

use crate::budget::Share;
use crate::{Now, Refusal, Room, Watermark, Window};

/// The fence at one moment: which times get in, and which stored messages still count.
///
/// Its answers do not depend on whether compaction has run, as long as the clock is steady.
///
/// ```
/// use pointsman_fence::{Floor, Gate, Now, Refusal, Watermark, Window};
///
/// let window = Window::new(1_000, Floor { skew_ms: 100, ..Floor::default() }).unwrap();
/// let watermark = Watermark::default();
/// let gate = Gate::new(window, &watermark, Now::at(5_000));
/// assert_eq!(gate.check(3_899), Err(Refusal::TooOld { oldest_ms: 3_900 }));
/// assert_eq!(gate.check(3_900), Ok(()));
/// assert_eq!(gate.check(5_100), Ok(()));
/// assert_eq!(gate.check(5_101), Err(Refusal::InFuture { latest_ms: 5_100 }));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Gate<'a> {
    watermark: &'a Watermark,
    now: Now,
    expiry_ms: u64,
    /// What `expiry_ms` would be by the late end of now.
    late_expiry_ms: u64,
    /// The latest time that is not in the future by either end of now.
    present_ms: u64,
    latest_ms: u64,
}

impl<'a> Gate<'a> {
    /// The gate at `now`.
    pub fn new(window: Window, watermark: &'a Watermark, now: Now) -> Self {
        let skew_ms = window.floor().skew_ms;
        Self {
            watermark,
            now,
            expiry_ms: now.early_ms().saturating_sub(window.retention_ms()),
            late_expiry_ms: now.late_ms().saturating_sub(window.retention_ms()),
            present_ms: now.early_ms().saturating_add(skew_ms),
            latest_ms: now.late_ms().saturating_add(skew_ms),
        }
    }

    /// The moment that it was made for.
    pub fn now(&self) -> Now {
        self.now
    }

    /// Whether a message with this time may come in.
    ///
    /// # Errors
    /// [`Refusal::InFuture`] or [`Refusal::TooOld`].
    pub fn check(&self, time_ms: u64) -> Result<(), Refusal> {
        if time_ms > self.latest_ms {
            Err(Refusal::InFuture { latest_ms: self.latest_ms })
        } else if self.holds(time_ms) {
            Ok(())
        } else {
            Err(Refusal::TooOld { oldest_ms: self.expiry_ms.max(self.watermark.ms()) })
        }
    }

    /// Whether a stored message with this time still counts. If not, treat it as deleted.
    pub fn holds(&self, time_ms: u64) -> bool {
        time_ms >= self.expiry_ms && (time_ms >= self.watermark.ms() || self.in_open_gap(time_ms))
    }

    /// Stored messages with a time below this may be deleted.
    pub fn expiry_ms(&self) -> u64 {
        self.expiry_ms
    }

    /// The times that a full budget may delete, in this order: what has expired, and what lies between the
    /// windows of the two ends of now. The second is empty unless the clock has stepped by more than a window.
    /// Record each with [`Watermark::pass_from`].
    pub fn reclaimable_ms(&self) -> [Range<u64>; 2] {
        let past_early_window_ms = self.present_ms.saturating_add(1);
        [0..self.expiry_ms, past_early_window_ms..self.late_expiry_ms.max(past_early_window_ms)]
    }

    /// What is left of a budget of `limit` messages, of which `stored` are held. `stored_after` counts those
    /// with a time after the one that it is given.
    pub fn room(&self, limit: u64, stored: u64, mut stored_after: impl FnMut(u64) -> u64) -> Room {
        let ahead = stored_after(self.latest_ms);
        let (mut after_early, mut late_after_ms, mut from_late) = (ahead, Some(self.latest_ms), ahead);
        if self.now.uncertainty_ms() > 0 {
            after_early = stored_after(self.present_ms);
            // What lies between the two windows holds the late reading's budget until it is compacted.
            late_after_ms = self.late_expiry_ms.checked_sub(1).min(Some(self.present_ms));
            from_late = late_after_ms.map_or(stored, stored_after);
        }
        Room {
            limit,
            early: Share {
                after_ms: None,
                last_ms: self.present_ms,
                held: stored.saturating_sub(after_early),
            },
            late: Share {
                after_ms: late_after_ms,
                last_ms: self.latest_ms,
                held: from_late.saturating_sub(ahead),
            },
            ahead: Share { after_ms: Some(self.latest_ms), last_ms: u64::MAX, held: ahead },
            held_by_either: stored.saturating_sub(ahead),
        }
    }

    fn in_open_gap(&self, time_ms: u64) -> bool {
        self.watermark.ms() > self.present_ms
            && self.watermark.gaps().iter().any(|gap| gap.contains(&time_ms))
    }
}
