//! From an arm's two tracks to one Beta distribution.

use crate::evidence::Counts;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Shape {
    pub alpha: f64,
    pub beta: f64,
}

impl Shape {
    /// The uniform prior, updated with each count taken `sharpness` times.
    pub fn of(counts: Counts, sharpness: f64) -> Self {
        Self { alpha: 1.0 + sharpness * counts.wins, beta: 1.0 + sharpness * counts.losses }
    }

    pub fn mean(self) -> f64 {
        self.alpha / (self.alpha + self.beta)
    }

    /// One minus the mean, without the rounding of a subtraction.
    fn shortfall(self) -> f64 {
        self.beta / (self.alpha + self.beta)
    }

    fn variance(self) -> f64 {
        self.mean() * self.shortfall() / (self.alpha + self.beta + 1.0)
    }

    /// The Beta with the mean and variance of `self × (1 − weight + weight × rating)`.
    pub fn rated(self, rating: Self, weight: f64) -> Self {
        if weight == 0.0 {
            return self;
        }
        // Sums of positive terms only, so that rounding cannot make a shape zero or negative.
        let factor = (1.0 - weight) + weight * rating.mean();
        let factor_variance = weight * weight * rating.variance();
        let mean = self.mean() * factor;
        let shortfall = self.shortfall() + self.mean() * weight * rating.shortfall();
        let variance =
            self.variance() * (factor * factor + factor_variance) + self.mean().powi(2) * factor_variance;
        let size = mean * shortfall / variance - 1.0;
        Self { alpha: mean * size, beta: shortfall * size }
    }
}
