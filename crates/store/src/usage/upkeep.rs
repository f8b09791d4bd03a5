//! Chooses what to merge, roll up or drop next.

use std::collections::BTreeSet;
use std::time::Duration;

use pointsman_usage::{HOUR_MS, Step};

use super::{Directory, UsageRun};

const DAY_MS: u64 = 24 * HOUR_MS;
const SHORT_STEPS_KEPT_MS: u64 = 2 * DAY_MS;
/// Age is measured over the steps that hold sums, and a gap between two counts for at most this much. So a
/// clock that jumps ahead ages them by no more, even if the gateways' clocks jump too.
const LONGEST_GAP_MS: u64 = 6 * HOUR_MS;
/// Sums are kept this much longer than was asked, which makes up for one such jump and for a step's own length.
const MARGIN_MS: u64 = LONGEST_GAP_MS + HOUR_MS;
/// A run below this size costs so little to rewrite that it is merged with any later one.
const SMALL_RUN_BYTES: u64 = 32 << 10;

/// How much usage is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UsageRetention {
    /// How long sums are kept. Less than two days counts as two days.
    pub span: Duration,
    /// The most space that they take in the store. At this size, short steps are rolled up early, and then
    /// the oldest hours are dropped.
    pub max_bytes: u64,
}

impl Default for UsageRetention {
    fn default() -> Self {
        Self { span: Duration::from_millis(35 * DAY_MS), max_bytes: 1024 << 20 }
    }
}

/// One transaction of upkeep.
#[derive(Debug)]
pub(crate) enum Chore<'a> {
    /// Merge these runs into one run of this step.
    Merge(Vec<&'a UsageRun>, Step),
    /// The step has expired.
    Expire(Step),
    /// Drop the step early, to stay within `max_bytes`.
    Evict(Step),
}

impl Directory {
    /// The next transaction of upkeep, if any is due. The steps in `damaged` are never merged, only dropped.
    pub fn next_chore(
        &self,
        retention: UsageRetention,
        now_ms: u64,
        damaged: &BTreeSet<Step>,
    ) -> Option<Chore<'_>> {
        let (&oldest, _) = self.steps.first_key_value()?;
        let kept_ms = (retention.span.as_millis() as u64).max(SHORT_STEPS_KEPT_MS);
        if self.newest_older_than(kept_ms, now_ms).is_some() {
            return Some(Chore::Expire(oldest));
        }
        let sound = || self.steps.iter().filter(|(step, _)| !damaged.contains(step));
        if let Some(chore) = sound().find_map(|(&step, runs)| Some(Chore::Merge(runs_to_merge(runs)?, step)))
        {
            return Some(chore);
        }
        let is_full = self.bytes > retention.max_bytes;
        let last_to_roll_up = self.newest_older_than(if is_full { 0 } else { SHORT_STEPS_KEPT_MS }, now_ms);
        let roll_up = sound().find_map(|(step, runs)| {
            let hour = Step::hour(step.at_ms);
            (step.is_short && Some(hour) <= last_to_roll_up && !damaged.contains(&hour))
                .then(|| Chore::Merge(self.runs_of(hour).iter().chain(runs).collect(), hour))
        });
        roll_up.or(is_full.then_some(Chore::Evict(oldest)))
    }

    /// The newest step that is older than `kept_ms`. Steps after `now_ms` came from a clock that was ahead,
    /// and are ignored.
    fn newest_older_than(&self, kept_ms: u64, now_ms: u64) -> Option<Step> {
        let (mut age_ms, mut later_ms) = (0, None);
        self.steps.range(..=Step::short(now_ms)).rev().map(|(&step, _)| step).find(|step| {
            age_ms +=
                later_ms.replace(step.at_ms).map_or(0, |later_ms| LONGEST_GAP_MS.min(later_ms - step.at_ms));
            age_ms > kept_ms + MARGIN_MS
        })
    }
}

/// The runs to merge: from the newest back, while each is at most twice the size of all the later ones
/// together. This keeps a step's runs few, without rewriting a large run for a few late ratings.
fn runs_to_merge(runs: &[UsageRun]) -> Option<Vec<&UsageRun>> {
    let mut later_bytes = 0;
    let merged = runs.iter().rev().take_while(|run| {
        let is_taken = later_bytes == 0 || run.bytes <= SMALL_RUN_BYTES.max(2 * later_bytes);
        later_bytes += run.bytes;
        is_taken
    });
    let count = merged.count();
    (count > 1).then(|| runs[runs.len() - count..].iter().collect())
}
