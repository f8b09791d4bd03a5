use crate::Refusal;

/// What is left of the budget at one moment. Made by [`Gate::room`](crate::Gate::room).
///
/// Messages dated ahead of the present, which only a wrong clock lets in, are counted apart against the same
/// limit. They cannot be deleted until their time has come and gone, and must not shut out the present till then.
///
/// While the clock is in doubt, each of its two readings has the whole budget, and a message gets in if a
/// reading that would take it has room. The two together never hold more than twice the budget.
///
/// ```
/// use pointsman_fence::{Floor, Gate, Now, Refusal, Watermark, Window};
///
/// let (window, watermark) = (Window::new(1_000, Floor::default()).unwrap(), Watermark::default());
/// let stored = [4_900, 900_000];
/// let stored_after = |ms| stored.iter().filter(|&&time| time > ms).count() as u64;
/// let mut room = Gate::new(window, &watermark, Now::at(5_000)).room(2, 2, stored_after);
/// assert_eq!(room.take(5_000), Ok(()));
/// assert_eq!(room.take(5_000), Err(Refusal::Full { limit: 2 }));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Room {
    pub(crate) limit: u64,
    pub(crate) early: Share,
    /// It covers no time while the clock is trusted.
    pub(crate) late: Share,
    pub(crate) ahead: Share,
    /// The messages that are not ahead. As time passes they move from the late share to the early one, which
    /// could so outgrow the limit.
    pub(crate) held_by_either: u64,
}

/// The messages with a time after `after_ms` and up to `last_ms`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Share {
    pub after_ms: Option<u64>,
    pub last_ms: u64,
    pub held: u64,
}

impl Share {
    fn covers(&self, time_ms: u64) -> bool {
        self.after_ms < Some(time_ms) && time_ms <= self.last_ms
    }
}

impl Room {
    /// Takes a place for a new message with this time.
    ///
    /// # Errors
    /// [`Refusal::Full`]. Compact [`Gate::reclaimable_ms`](crate::Gate::reclaimable_ms) and ask again before
    /// passing that on to the sender.
    pub fn take(&mut self, time_ms: u64) -> Result<(), Refusal> {
        let is_present = !self.ahead.covers(time_ms);
        let is_at_cap = is_present && self.held_by_either >= self.limit.saturating_mul(2);
        let shares = [&mut self.early, &mut self.late, &mut self.ahead];
        if is_at_cap || !shares.iter().any(|share| share.covers(time_ms) && share.held < self.limit) {
            return Err(Refusal::Full { limit: self.limit });
        }
        shares.into_iter().filter(|share| share.covers(time_ms)).for_each(|share| share.held += 1);
        self.held_by_either += u64::from(is_present);
        Ok(())
    }

    /// The messages that hold the budget of the present; in doubt, by the reading that has more.
    pub fn present(&self) -> u64 {
        self.early.held.max(self.late.held)
    }

    /// The messages dated ahead of the present, by either reading.
    pub fn ahead(&self) -> u64 {
        self.ahead.held
    }
}
