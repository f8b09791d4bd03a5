use std::collections::VecDeque;
use std::time::Duration;

use crate::timestamp::whole_ms;
use crate::{Now, Timestamp, Window};

/// The two clocks are never read at the same instant, so even a skew of 0 must allow for a pause between them.
const LEAST_TOLERANCE_MS: u64 = 250;
/// Past this many steps that are not yet trusted, each new one replaces the last, which only delays trust.
const MOST_STEPS: usize = 64;

/// Notices steps of the wall clock by comparing it with a monotonic one.
///
/// After a step larger than the skew, [`Now`] spans both clocks until the wall clock comes back, or has kept
/// its new offset for [`Window::retention`]. Each step is trusted that long after it happened, even if others
/// have followed, so compaction keeps up even on a machine that sleeps again and again.
///
/// ```
/// use std::time::Duration;
/// use pointsman_fence::{ClockStepDetector, Floor, Now, Timestamp, Window};
///
/// let (at, ms) = (Timestamp::from_unix_ms, Duration::from_millis);
/// let window = Window::new(ms(60_000), Floor { skew: ms(1_000), ..Floor::default() })?;
/// let mut detector = ClockStepDetector::new(window);
/// assert_eq!(detector.now(at(500_000), ms(0)), Now::at(at(500_000)));
/// // Ten milliseconds later, the wall clock has leapt.
/// assert_eq!(detector.now(at(900_010), ms(10)), Now::between(at(500_010), at(900_010)));
/// // It keeps its new offset for as long as any message stays, and is trusted.
/// assert_eq!(detector.now(at(961_010), ms(61_010)), Now::at(at(961_010)));
/// # Ok::<(), pointsman_fence::BelowFloor>(())
/// ```
#[derive(Clone, Debug)]
pub struct ClockStepDetector {
    tolerance_ms: u128,
    trust_after: Duration,
    /// Wall minus monotonic time, as last trusted.
    trusted_offset_ms: Option<i128>,
    /// Oldest first.
    untrusted_steps: VecDeque<Step>,
}

#[derive(Clone, Copy, Debug)]
struct Step {
    offset_ms: i128,
    monotonic: Duration,
}

impl ClockStepDetector {
    /// A detector that trusts its first reading.
    pub fn new(window: Window) -> Self {
        Self {
            tolerance_ms: whole_ms(window.floor().skew).max(LEAST_TOLERANCE_MS).into(),
            trust_after: window.retention(),
            trusted_offset_ms: None,
            untrusted_steps: VecDeque::new(),
        }
    }

    /// The present, given the wall clock and the time elapsed on a monotonic clock since any fixed moment.
    ///
    /// ```
    /// # use std::time::{Duration, Instant, SystemTime};
    /// # use pointsman_fence::{ClockStepDetector, Floor, Window};
    /// # let window = Window::new(Duration::from_secs(60), Floor::default()).unwrap();
    /// let (mut detector, started) = (ClockStepDetector::new(window), Instant::now());
    /// let now = detector.now(SystemTime::now().into(), started.elapsed());
    /// assert!(now.uncertainty().is_zero());
    /// ```
    pub fn now(&mut self, wall: Timestamp, monotonic: Duration) -> Now {
        let monotonic_ms = monotonic.as_millis() as i128;
        let offset_ms = i128::from(wall.unix_ms()) - monotonic_ms;
        let trusted_ms = self.trusted_offset_ms.get_or_insert(offset_ms);
        let steps = &mut self.untrusted_steps;
        let agrees_with = |other_ms: i128| offset_ms.abs_diff(other_ms) <= self.tolerance_ms;
        if !agrees_with(*trusted_ms) {
            if steps.back().is_none_or(|last| !agrees_with(last.offset_ms)) {
                steps.truncate(MOST_STEPS - 1);
                steps.push_back(Step { offset_ms, monotonic });
            }
            let is_old_enough =
                |step: &mut Step| monotonic.saturating_sub(step.monotonic) >= self.trust_after;
            while let Some(step) = steps.pop_front_if(is_old_enough) {
                *trusted_ms = if steps.is_empty() { offset_ms } else { step.offset_ms };
            }
        }
        if agrees_with(*trusted_ms) {
            steps.clear();
            return Now::at(wall);
        }
        let unstepped_ms = (monotonic_ms + *trusted_ms).clamp(0, u64::MAX.into());
        Now::between(wall, Timestamp::from_unix_ms(unstepped_ms as u64))
    }
}
