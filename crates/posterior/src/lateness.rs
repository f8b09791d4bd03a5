//! Allows for outcomes that arrive out of order.
//!
//! Failures come back sooner than answers. An arm that gains traffic therefore shows a run of losses, and one
//! that loses traffic a run of wins, though neither has changed. How long such a run can be depends on how
//! many wins have been overtaken, which is measured here. An `order` is a decision's time. Orders are only
//! compared, and each effect is bounded by a count, so a wrong clock does no lasting harm.

/// A census ends once fewer than one in this many of its arrivals were late wins.
const CENSUS_PATIENCE: u32 = 4;
const SHORTEST_CENSUS: u32 = 32;
const LONGEST_CENSUS: u32 = 16_384;

/// Estimates how many wins the key's losses have overtaken. It counts in rounds, each called a census: note
/// the newest decision so far, then count the outcomes that arrive for earlier decisions. Lateness that
/// affects wins and losses equally, such as a gateway's slow clock, causes no bias and is not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Lateness {
    /// The overtaken wins that earlier censuses found.
    pub overtaken: u32,
    /// The newest decision that was known when this census began.
    pub mark: u64,
    /// The newest decision heard of in this census.
    pub newest: u64,
    /// The losses, then the wins, that have arrived in this census.
    pub arrived: [u32; 2],
    /// Those of them that were decided before the mark.
    pub late: [u32; 2],
}

impl Lateness {
    /// Takes in an arrival, and returns the overtaken wins thought to be in flight.
    pub(crate) fn note(&mut self, order: u64, win: bool) -> u32 {
        self.newest = self.newest.max(order);
        self.arrived[usize::from(win)] += 1;
        self.late[usize::from(win)] += u32::from(order < self.mark);
        let ([losses, wins], [late_losses, late_wins]) = (self.arrived, self.late);
        let as_late_as_losses = (wins * late_losses).checked_div(losses).unwrap_or(late_wins);
        let found = late_wins.saturating_sub(as_late_as_losses);
        if losses + wins > (SHORTEST_CENSUS + CENSUS_PATIENCE * late_wins).min(LONGEST_CENSUS) {
            *self =
                Self { overtaken: found.max(self.overtaken * 7 / 8), mark: self.newest, ..Self::default() };
        }
        self.overtaken.max(found)
    }
}

/// Outcomes of calls that began before a detected change, and so describe the arm as it no longer is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stragglers {
    /// The time of the decision that revealed the change.
    pub before: u64,
    /// How many more outcomes may be ignored as stragglers.
    pub expected: u32,
}

impl Stragglers {
    /// The stragglers to expect after a change that the decision at `order` revealed.
    pub(crate) fn of_change(order: u64, in_flight: u32) -> Self {
        Self { before: order, expected: 2 * in_flight }
    }

    /// Whether the decision `order` is one of them; if so, one fewer is expected.
    pub(crate) fn claim(&mut self, order: u64) -> bool {
        let claimed = self.expected > 0 && order < self.before;
        self.expected -= u32::from(claimed);
        claimed
    }
}
