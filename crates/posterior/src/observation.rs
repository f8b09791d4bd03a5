//! The input and the results of learning from one pull or rating.

use crate::draw::Draw;
use crate::ratings::Share;
use crate::track::Shift;

/// How one pull went. A bare reward converts into one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Observation {
    /// From 0 to 1.
    pub reward: f64,
    /// Whether there was no answer at all, as opposed to a worthless one.
    pub failed: bool,
    /// How long the answer took, in milliseconds, if that was measured.
    pub latency_ms: Option<f64>,
    /// What the answer cost in dollars, if that is known; 0 is free.
    pub cost_usd: Option<f64>,
    /// Whether no other arm could have had the request. Its latency and cost then say nothing of the choice.
    pub sole: bool,
}

impl Observation {
    /// An attempt that got no answer.
    pub const FAILURE: Self =
        Self { reward: 0.0, failed: true, latency_ms: None, cost_usd: None, sole: false };

    /// Its latency and cost, if they say anything of the choice. A worthless answer is often a short one, which must
    /// not make its arm look quick and cheap.
    pub(crate) fn weighed_measures(&self) -> Option<(Option<f64>, Option<f64>)> {
        (!self.sole && self.reward > 0.0).then_some((self.latency_ms, self.cost_usd))
    }

    /// Whether it has a latency or a cost, even one that is not weighed.
    pub fn is_measured(&self) -> bool {
        self.latency_ms.is_some() || self.cost_usd.is_some()
    }
}

impl From<f64> for Observation {
    fn from(reward: f64) -> Self {
        Self { reward, ..Self::default() }
    }
}

/// What [`Bandit::observe`](crate::Bandit::observe) did.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Observed {
    /// The threshold that makes the reward a win or a loss for the change detector, and later the rating.
    pub draw: Draw,
    /// The weight with which the reward was added to its track.
    pub share: Share,
    /// The change that it revealed in the arm's rewards, which were then started afresh.
    pub reward_shift: Option<Shift>,
    /// The same for its latency, in milliseconds.
    pub latency_shift: Option<Shift>,
    /// The same for its cost, in dollars.
    pub cost_shift: Option<Shift>,
}

/// What [`Bandit::rate`](crate::Bandit::rate) did.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rated {
    /// What the rating, and any revision of it, weighs.
    pub share: Share,
    /// The change that it revealed in the arm's ratings, which were then started afresh.
    pub shift: Option<Shift>,
}
