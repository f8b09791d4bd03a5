use std::collections::VecDeque;

use crate::Window;

/// The present: an instant while the clock is trusted, an interval while it is not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Now {
    early_ms: u64,
    late_ms: u64,
}

impl Now {
    /// Exactly this time, in Unix milliseconds.
    pub fn at(ms: u64) -> Self {
        Self::between(ms, ms)
    }

    /// Some time between two readings, given in either order.
    pub fn between(one_ms: u64, other_ms: u64) -> Self {
        Self { early_ms: one_ms.min(other_ms), late_ms: one_ms.max(other_ms) }
    }

    /// The earliest that it may be. Forgetting goes by this end.
    pub fn early_ms(self) -> u64 {
        self.early_ms
    }

    /// The latest that it may be. The check for messages from the future goes by this end.
    pub fn late_ms(self) -> u64 {
        self.late_ms
    }

    /// The width of the interval; 0 while the clock is trusted.
    pub fn uncertainty_ms(self) -> u64 {
        self.late_ms - self.early_ms
    }
}

/// The two clocks are never read at the same instant, so even a skew of 0 must allow for a pause between them.
const LEAST_TOLERANCE_MS: u64 = 250;
/// Past this many steps on probation, each new one replaces the last, which only delays belief.
const MOST_STEPS: usize = 64;

/// Notices steps of the wall clock by comparing it with a monotonic one.
///
/// After a step larger than the skew, [`Now`] spans both clocks until the wall clock comes back, or has kept
/// its new offset for [`Window::retention_ms`]. Each step is believed that long after it happened, even if others
/// have followed, so a machine that sleeps again and again still forgets as fast as it learns.
///
/// ```
/// use pointsman_fence::{ClockWatch, Floor, Now, Window};
///
/// let window = Window::new(60_000, Floor { skew_ms: 1_000, ..Floor::default() }).unwrap();
/// let mut watch = ClockWatch::new(window);
/// assert_eq!(watch.read(500_000, 0), Now::at(500_000));
/// // Ten milliseconds later, the wall clock has leapt.
/// assert_eq!(watch.read(900_010, 10), Now::between(500_010, 900_010));
/// // It keeps its new offset for as long as any message stays, and is believed.
/// assert_eq!(watch.read(961_010, 61_010), Now::at(961_010));
/// ```
#[derive(Clone, Debug)]
pub struct ClockWatch {
    tolerance_ms: u128,
    probation_ms: u64,
    /// Wall minus monotonic time, as last believed.
    trusted_offset_ms: Option<i128>,
    /// Those not yet believed, oldest first.
    steps: VecDeque<Step>,
}

#[derive(Clone, Copy, Debug)]
struct Step {
    offset_ms: i128,
    since_monotonic_ms: u64,
}

impl ClockWatch {
    /// A watch that believes its first reading.
    pub fn new(window: Window) -> Self {
        Self {
            tolerance_ms: window.floor().skew_ms.max(LEAST_TOLERANCE_MS).into(),
            probation_ms: window.retention_ms(),
            trusted_offset_ms: None,
            steps: VecDeque::new(),
        }
    }

    /// The present, given the wall clock in Unix milliseconds and a monotonic clock of any origin.
    pub fn read(&mut self, wall_ms: u64, monotonic_ms: u64) -> Now {
        let offset_ms = i128::from(wall_ms) - i128::from(monotonic_ms);
        let trusted_ms = self.trusted_offset_ms.get_or_insert(offset_ms);
        let agrees_with = |other_ms: i128| offset_ms.abs_diff(other_ms) <= self.tolerance_ms;
        if !agrees_with(*trusted_ms) {
            if self.steps.back().is_none_or(|last| !agrees_with(last.offset_ms)) {
                self.steps.truncate(MOST_STEPS - 1);
                self.steps.push_back(Step { offset_ms, since_monotonic_ms: monotonic_ms });
            }
            let has_served =
                |step: &mut Step| monotonic_ms.saturating_sub(step.since_monotonic_ms) >= self.probation_ms;
            while let Some(step) = self.steps.pop_front_if(has_served) {
                *trusted_ms = if self.steps.is_empty() { offset_ms } else { step.offset_ms };
            }
        }
        if agrees_with(*trusted_ms) {
            self.steps.clear();
            return Now::at(wall_ms);
        }
        let unstepped_ms = (i128::from(monotonic_ms) + *trusted_ms).clamp(0, u64::MAX.into());
        Now::between(wall_ms, unstepped_ms as u64)
    }
}
