//! How much more a new observation weighs than the old ones.
//!
//! Time is the key's count of observations, its *tick*. The weight is a closed form of the tick, so
//! an observation touches only its own arm, however many the key has.

use serde::{Deserialize, Serialize};

/// Each tick, the weight grows by `FADE / √age`: a memory of 100·√age ticks.
const FADE: f64 = 0.01;
/// After a detected change it also grows by `DISTRUST / age`, as what has changed once may again.
const DISTRUST: f64 = 3.0;
const FIRST_AGE: u64 = 8;
/// From this age on the memory grows no longer.
const LAST_AGE: u64 = 1 << 20;
/// A rival's change divides the age by this.
const STIR: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ageing {
    /// The tick at which `age` and `doublings` held.
    since: u64,
    age: u64,
    doublings: f64,
    changed: bool,
}

impl Ageing {
    pub fn new(tick: u64, changed: bool) -> Self {
        Self { since: tick, age: FIRST_AGE, doublings: 0.0, changed }
    }

    /// How often the weight of an observation has doubled by `tick`.
    pub fn doublings(&self, tick: u64) -> f64 {
        let age = self.age + (tick - self.since);
        let (from, to) = (self.age as f64, age.min(LAST_AGE) as f64);
        let beyond = age.saturating_sub(LAST_AGE) as f64;
        let root = to.sqrt();
        let mut growth = FADE * (2.0 * (root - from.sqrt()) + beyond / root);
        if self.changed {
            growth += DISTRUST * ((to / from).ln() + beyond / to);
        }
        self.doublings + growth * std::f64::consts::LOG2_E
    }

    /// Shortens the memory from `tick` on.
    pub fn stir(&mut self, tick: u64) {
        let age = (self.age + (tick - self.since)).min(LAST_AGE);
        *self =
            Self { since: tick, age: (age / STIR).max(FIRST_AGE), doublings: self.doublings(tick), ..*self };
    }
}
