//! How much more a new observation weighs than the old ones.
//!
//! Ageing is what gets a neglected arm tried again, so its pace is the price paid for noticing a
//! better one. Each key has a [`Clock`] that sets that pace. The weight is a closed form of the clock,
//! so an observation touches only its own arm, however many the key has.

use serde::{Deserialize, Serialize};

/// The clock's step for a full reward.
const CONTENT_STEP: f64 = 0.2;
/// What a reward of zero adds to the step.
const DISAPPOINTED_STEP: f64 = 8.0;
/// With more arms than this the clock slows, as each of them is paid for in retries.
const FEW_ARMS: usize = 4;

/// The logarithm of the weight is `FADE × age^¾`, so the memory grows with the fourth root of the age.
const FADE: f64 = 0.000_97;
/// After a detected change the weight also grows as `age^DISTRUST`: what has changed once may again.
const DISTRUST: f64 = 3.0;
const FIRST_AGE: f64 = 1_000.0;
const AGE_AFTER_CHANGE: f64 = 8.0;
/// From this age on the memory grows no longer.
const LAST_AGE: f64 = (1 << 24) as f64;
/// A rival's change divides the age by this.
const STIR: f64 = 8.0;

/// A key's time. It runs on disappointment: the less that is lost, the less another arm could gain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Clock(f64);

impl Clock {
    pub fn advance(&mut self, reward: f64, arms: usize) {
        let shortfall = if reward > 0.0 { (1.0 - reward).max(0.0) } else { 1.0 };
        let pace = (FEW_ARMS as f64 / arms.max(FEW_ARMS) as f64).sqrt();
        self.0 += (CONTENT_STEP + DISAPPOINTED_STEP * shortfall) * pace;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ageing {
    /// When `age` and `doublings` held.
    since: Clock,
    age: f64,
    doublings: f64,
    changed: bool,
}

impl Ageing {
    pub fn new(now: Clock, changed: bool) -> Self {
        Self { since: now, age: if changed { AGE_AFTER_CHANGE } else { FIRST_AGE }, doublings: 0.0, changed }
    }

    /// How often the weight of an observation has doubled by `now`.
    pub fn doublings(&self, now: Clock) -> f64 {
        let age = self.age(now);
        let (from, to) = (self.age, age.min(LAST_AGE));
        // Past the last age, each curve goes on along its tangent.
        let beyond = (age - to) / LAST_AGE;
        let three_quarters = |age: f64| (age * age.sqrt()).sqrt();
        let mut growth = FADE * (three_quarters(to) * (1.0 + 0.75 * beyond) - three_quarters(from));
        if self.changed {
            growth += DISTRUST * ((to / from).ln() + beyond);
        }
        self.doublings + growth * std::f64::consts::LOG2_E
    }

    /// Makes the track younger from `now` on, though no younger than a new arm's.
    pub fn stir(&mut self, now: Clock) {
        let age = (self.age(now).min(LAST_AGE) / STIR).max(FIRST_AGE);
        *self = Self { since: now, age, doublings: self.doublings(now), ..*self };
    }

    fn age(&self, now: Clock) -> f64 {
        self.age + (now.0 - self.since.0)
    }
}
