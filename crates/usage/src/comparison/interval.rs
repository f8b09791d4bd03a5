//! 95% intervals. Each group's mean gets limits that are skewed as its values are. The limits of the
//! difference and of the ratio both follow from those, by the method of variance estimates recovery (MOVER),
//! so the two always agree.

use statrs::distribution::{ContinuousCDF, StudentsT};

/// With more degrees of freedom, Student's distribution no longer changes by a thousandth.
const MOST_DEGREES: f64 = 2_000.0;
/// The upper limit of an amount is widened by the mean's relative uncertainty, up to this share.
const MOST_TAIL_ALLOWANCE: f64 = 0.5;
/// Keeps a limit finite.
const MOST_LOG_WIDTH: f64 = 30.0;

/// What kind of values a figure has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scale {
    /// From 0 up, with a long tail.
    Amount,
    /// From 0 to 1.
    Fraction,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Mean {
    pub value: f64,
    /// The variance of the mean itself, if requests are independent.
    pub variance: f64,
    /// How many values of equal weight it is worth.
    pub effective_count: f64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct ConfidenceLimits {
    low: f64,
    mean: f64,
    high: f64,
}

/// How many standard errors a 95% interval reaches to each side.
pub(super) fn critical_value(degrees: f64) -> f64 {
    let distribution = StudentsT::new(0.0, 1.0, degrees.min(MOST_DEGREES));
    distribution.expect("the degrees of freedom are positive").inverse_cdf(0.975)
}

impl Mean {
    /// Its limits, if its variance is `inflation` times as large.
    pub fn limits(self, scale: Scale, inflation: f64, critical: f64) -> ConfidenceLimits {
        let (mean, variance) = (self.value, self.variance * inflation);
        match scale {
            Scale::Amount if mean == 0.0 => ConfidenceLimits { low: 0.0, mean, high: 0.0 },
            // A sample that has missed the tail has a low mean and a low variance, so the upper limit must lie further out.
            Scale::Amount => {
                let reach = critical * variance.sqrt() / mean;
                let reach_up = (reach + reach.min(MOST_TAIL_ALLOWANCE) * reach).min(MOST_LOG_WIDTH);
                ConfidenceLimits { low: mean / reach.exp(), mean, high: mean * reach_up.exp() }
            }
            // Wilson's interval, which leaves room for a failure where none has been seen.
            Scale::Fraction => {
                let spread = (mean * (1.0 - mean)).max(0.0);
                let count = if spread > 1e-12 { spread / variance } else { self.effective_count };
                let pull = critical * critical / count;
                let (middle, reach) = (mean + pull / 2.0, (pull * spread + pull * pull / 4.0).sqrt());
                ConfidenceLimits {
                    low: ((middle - reach) / (1.0 + pull)).max(0.0),
                    mean,
                    high: (middle + reach) / (1.0 + pull),
                }
            }
        }
    }
}

impl ConfidenceLimits {
    fn below(self) -> f64 {
        self.mean - self.low
    }

    fn above(self) -> f64 {
        self.high - self.mean
    }
}

/// The interval of the first mean minus the second.
pub(super) fn difference([one, other]: [ConfidenceLimits; 2]) -> [f64; 2] {
    let difference = one.mean - other.mean;
    [difference - one.below().hypot(other.above()), difference + one.above().hypot(other.below())]
}

/// The interval of the first mean divided by the second: the factors at which a limit of
/// `one - factor × other` is zero. `None` if the second may be zero.
pub(super) fn ratio([one, other]: [ConfidenceLimits; 2]) -> Option<[f64; 2]> {
    let product = one.mean * other.mean;
    let [(near_low, far_low), (near_high, far_high)] = [(one.low, other.high), (one.high, other.low)]
        .map(|(own, others)| (own * (2.0 * one.mean - own), others * (2.0 * other.mean - others)));
    let root = |near: f64, far: f64| product + (product * product - near * far).max(0.0).sqrt();
    let low = if near_low > 0.0 { near_low / root(near_low, far_low) } else { 0.0 };
    (far_high > 0.0).then(|| [low, root(near_high, far_high) / far_high])
}
