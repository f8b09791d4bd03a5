use std::ops::Range;
use std::time::Duration;

use crate::{Now, Refusal, Timestamp};

/// The stored messages in one of the [`Gate::budget_ranges`](crate::Gate::budget_ranges).
///
/// In SQL it is `SELECT count(*), min(time) … WHERE time >= $start AND time < $end`.
///
/// ```
/// use pointsman_fence::{Occupancy, Timestamp};
///
/// let times = [7, 3, 5].map(Timestamp::from_unix_ms);
/// assert_eq!(Occupancy::from_iter(times), Occupancy { count: 3, oldest: Some(times[1]) });
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Occupancy {
    /// How many there are.
    pub count: u64,
    /// The time of the oldest. It serves only to say when to retry; without it, a full budget asks for a wait of
    /// the whole [`retention`](crate::Window::retention).
    pub oldest: Option<Timestamp>,
}

impl Occupancy {
    fn plus(self, other: Self) -> Self {
        let oldest = self.oldest.into_iter().chain(other.oldest).min();
        Self { count: self.count.saturating_add(other.count), oldest }
    }

    fn of(time: Timestamp) -> Self {
        Self { count: 1, oldest: Some(time) }
    }
}

/// Counts messages by their times.
impl FromIterator<Timestamp> for Occupancy {
    fn from_iter<Times: IntoIterator<Item = Timestamp>>(times: Times) -> Self {
        times.into_iter().map(Self::of).fold(Self::default(), Self::plus)
    }
}

/// What is left of the budget at one moment. Made by [`Gate::room`](crate::Gate::room).
///
/// Messages dated ahead of the present, which only a wrong clock lets in, do not count against the budget.
/// They cannot be deleted until their time has passed, and must not block present messages until then.
///
/// While the clock is in doubt, each of its two readings has the whole budget, and a message gets in if a
/// reading that would take it has room. The two together never hold more than twice the budget.
///
/// ```
/// use std::time::Duration;
/// use pointsman_fence::{Floor, Gate, Now, Timestamp, Watermark, Window};
///
/// let (window, watermark) = (Window::new(Duration::from_secs(1), Floor::default())?, Watermark::default());
/// let [recent, now, far_ahead] = [4_900, 5_000, 900_000].map(Timestamp::from_unix_ms);
/// let gate = Gate::new(window, &watermark, Now::at(now));
/// let stored_in = |range: std::ops::Range<_>| [recent, far_ahead].into_iter().filter(|time| range.contains(time)).collect();
/// let mut room = gate.room(2, gate.budget_ranges().map(stored_in));
/// assert_eq!((room.present(), room.ahead()), (1, 1));
/// room.occupy(now);
/// assert_eq!(room.present(), 2);
/// # Ok::<(), pointsman_fence::BelowFloor>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Room {
    limit: u64,
    retention: Duration,
    /// One for each end of `Now`: early, then late. The late one covers no time while the clock is trusted.
    shares: [Share; 2],
    /// The messages in either share, capped at twice the limit. Messages move from the late share to the
    /// early one as time passes, so the early one alone could outgrow the limit.
    held_by_either: u64,
    ahead: u64,
}

/// The messages that count against the budget by one reading of the clock.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Share {
    reading: Timestamp,
    times: Range<Timestamp>,
    held: Occupancy,
}

impl Room {
    /// No budget, for a receiver that the window alone keeps small enough. Nothing need be counted.
    pub const UNLIMITED: Self = {
        let held = Occupancy { count: 0, oldest: None };
        let (reading, end) = (Timestamp::MIN, Timestamp::MAX);
        let shares = [Share { reading, times: reading..end, held }, Share { reading, times: end..end, held }];
        Self { limit: u64::MAX, retention: Duration::ZERO, shares, held_by_either: 0, ahead: 0 }
    };

    pub(crate) fn new(
        limit: u64,
        retention: Duration,
        now: Now,
        [early_only_times, both_times, late_only_times, _]: [Range<Timestamp>; 4],
        [early_only, both, late_only, ahead]: [Occupancy; 4],
    ) -> Self {
        let (early, late) = (early_only.plus(both), both.plus(late_only));
        let shares = [
            Share { reading: now.early(), times: early_only_times.start..both_times.end, held: early },
            Share { reading: now.late(), times: both_times.start..late_only_times.end, held: late },
        ];
        Self { limit, retention, shares, held_by_either: early.plus(late_only).count, ahead: ahead.count }
    }

    /// Counts a message that was just admitted. It is needed only to judge several messages with one `Room`.
    pub fn occupy(&mut self, time: Timestamp) {
        for share in self.shares.iter_mut().filter(|share| share.times.contains(&time)) {
            share.held = share.held.plus(Occupancy::of(time));
        }
        self.held_by_either = self.held_by_either.saturating_add(1);
    }

    /// How many messages count against the budget now. While the clock is in doubt, it is the larger of the
    /// two readings' counts.
    pub fn present(&self) -> u64 {
        self.shares[0].held.count.max(self.shares[1].held.count)
    }

    /// How many messages are dated ahead of the present by both readings.
    pub fn ahead(&self) -> u64 {
        self.ahead
    }

    pub(crate) fn check(&self, time: Timestamp) -> Result<(), Refusal> {
        let is_at_cap = self.held_by_either >= self.limit.saturating_mul(2);
        let has_room = |share: &Share| share.times.contains(&time) && share.held.count < self.limit;
        if !is_at_cap && self.shares.iter().any(has_room) {
            return Ok(());
        }
        // If only the cap is in the way, a message that leaves either share may make room.
        let is_only_capped = self.shares.iter().any(has_room);
        let in_the_way = self.shares.iter().filter(|share| is_only_capped || share.times.contains(&time));
        let waits = in_the_way.filter_map(|share| {
            Some((share.held.oldest? + self.retention).next().duration_since(share.reading))
        });
        Err(Refusal::Full { limit: self.limit, retry_after: waits.min().unwrap_or(self.retention) })
    }
}
