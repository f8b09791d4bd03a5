//! What happens to one of the models, in the past and then live, and how busy each time of day is.

use std::f64::consts::PI;
use std::time::Duration;

use crate::world::Condition;

/// A condition, and how it is announced.
pub type Turn = (Condition, &'static str);

const GOES_DOWN: Turn =
    (Condition::Down, "balanced goes down. Its requests fail, and are retried on the next model.");
const IS_BACK: Turn = (Condition::Healthy, "balanced is back. Nobody tells the learner.");
const SLOWS: Turn =
    (Condition::Slow, "balanced slows down. Its answers are as good, but take 14 s instead of 0.7 s.");
const IS_QUICK: Turn = (Condition::Healthy, "balanced is quick again.");
const WORSENS: Turn =
    (Condition::Disliked, "balanced starts giving answers that users dislike. Only ratings show it.");
const MENDS: Turn = (Condition::Healthy, "balanced answers well again.");

/// The turns in the past, each at a share of the way through it.
pub const PAST: [(f64, Turn); 4] = [(0.35, GOES_DOWN), (0.42, IS_BACK), (0.68, SLOWS), (0.79, IS_QUICK)];

/// The turns of the live part, each at a second of the repeating cycle.
const LIVE: [(u64, Turn); 6] =
    [(20, GOES_DOWN), (45, IS_BACK), (100, SLOWS), (130, IS_QUICK), (240, WORSENS), (330, MENDS)];
const CYCLE_S: u64 = 900;

const DAY_S: f64 = 86_400.0;
/// The traffic of the quietest hour, as a share of the busiest.
const QUIETEST: f64 = 0.1;

/// The turn of events at this second of the live part, if there is one.
pub fn live_turn_at(second: u64) -> Option<Turn> {
    LIVE.iter().find(|(at, _)| *at == second % CYCLE_S).map(|&(_, turn)| turn)
}

/// The traffic this long before the demo's start, as a share of that at the start, which is the day's peak.
pub fn load(before_start: Duration) -> f64 {
    QUIETEST + (1.0 - QUIETEST) * (PI * before_start.as_secs_f64() / DAY_S).cos().powi(4)
}
