//! Ageing: old evidence loses weight against new observations.
//!
//! Ageing is what gets a neglected arm tried again. Faster ageing finds an improved arm sooner, but spends
//! more traffic on retries. Each key has an [`AgeingClock`] that sets the pace. A weight is a closed-form
//! function of the clock, so an observation updates only its own arm, however many the key has.

/// The clock's step for a full reward.
const FULL_REWARD_STEP: f64 = 0.2;
/// What a reward of zero adds to the step.
const MISSED_REWARD_STEP: f64 = 8.0;
/// With more arms than this the clock slows, since ageing makes every one of them be retried.
const FEW_ARMS: usize = 4;

/// The logarithm of the weight is `FADE × age^¾`, so the memory grows with the fourth root of the age.
const FADE: f64 = 0.000_97;
/// After a detected change the weight also grows as `age^DISTRUST`, since the arm may well change again.
const DISTRUST: f64 = 3.0;
const FIRST_AGE: f64 = 1_000.0;
const AGE_AFTER_CHANGE: f64 = 8.0;
/// From this age on the memory grows no longer.
const LAST_AGE: f64 = (1 << 24) as f64;
/// A change detected in another arm of the key divides a track's age by this, so that it forgets faster.
const REJUVENATION: f64 = 8.0;

/// A key's logical time, advanced by each observation. It runs faster when rewards are low, since there is
/// then more to gain by trying another arm.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct AgeingClock(pub f64);

impl AgeingClock {
    pub(crate) fn advance(&mut self, reward: f64, arms: usize) {
        let shortfall = if reward > 0.0 { (1.0 - reward).max(0.0) } else { 1.0 };
        let pace = (FEW_ARMS as f64 / arms.max(FEW_ARMS) as f64).sqrt();
        self.0 += (FULL_REWARD_STEP + MISSED_REWARD_STEP * shortfall) * pace;
    }
}

/// How far one track has aged.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ageing {
    /// The time at which the other fields, and the track's evidence, were brought up to date.
    pub since: AgeingClock,
    /// The older a track is, the slower it forgets.
    pub age: f64,
    /// How often the weight of a new observation has doubled.
    pub doublings: f64,
    /// Whether the track began at a detected change.
    pub changed: bool,
}

impl Ageing {
    pub(crate) fn new(now: AgeingClock, doublings: f64, changed: bool) -> Self {
        Self { since: now, age: if changed { AGE_AFTER_CHANGE } else { FIRST_AGE }, doublings, changed }
    }

    /// Moves on to `now`, and returns the factor by which old evidence has faded meanwhile.
    pub(crate) fn advance(&mut self, now: AgeingClock) -> f64 {
        if now == self.since {
            return 1.0;
        }
        let age = self.age + (now.0 - self.since.0);
        let (from, to) = (self.age, age.min(LAST_AGE));
        // Past `LAST_AGE`, each curve is extended along its tangent.
        let beyond = (age - to) / LAST_AGE;
        let three_quarters = |age: f64| (age * age.sqrt()).sqrt();
        let mut growth = FADE * (three_quarters(to) * (1.0 + 0.75 * beyond) - three_quarters(from));
        if self.changed {
            growth += DISTRUST * ((to / from).ln() + beyond);
        }
        let doublings = self.doublings + growth * std::f64::consts::LOG2_E;
        *self = Self { since: now, age: to, doublings, ..*self };
        (-growth).exp()
    }

    /// Makes the track younger, though no younger than a new arm's.
    pub(crate) fn rejuvenate(&mut self) {
        self.age = (self.age / REJUVENATION).max(FIRST_AGE);
    }
}
