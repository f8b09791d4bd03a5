//! A Beta distribution by its two shapes.

/// Past this, rounding in the log-density would show in intervals and chances.
const LARGEST_SIZE: f64 = 1e12;

/// Beta(`alpha`, `beta`). Both are finite, and about 1 or more.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    /// The weight of the wins; raising it moves the mean toward 1.
    pub alpha: f64,
    /// The weight of the losses; raising it moves the mean toward 0.
    pub beta: f64,
}

impl Shape {
    /// The Beta with this mean and this variance ÷ mean², made narrower if a shape would fall below 1.
    pub(crate) fn matching(mean: f64, relative_variance: f64) -> Self {
        let mean = mean.clamp(1.0 / LARGEST_SIZE, 1.0 - 1.0 / LARGEST_SIZE);
        let size = ((1.0 - mean) / (mean * relative_variance) - 1.0).min(LARGEST_SIZE);
        let size = size.max(1.0 / mean.min(1.0 - mean));
        Self { alpha: mean * size, beta: (1.0 - mean) * size }
    }

    /// The expected draw.
    pub fn mean(self) -> f64 {
        self.alpha / (self.alpha + self.beta)
    }
}
