//! The count, sum and sum of squares of some values.

use std::iter::Sum;
use std::ops::{Add, Mul};

/// Evidence that has faded below this is taken as none.
const NEGLIGIBLE: f64 = 1e-9;

/// Weighted values. One that has just been observed weighs 1.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sums {
    /// Σ weight.
    pub count: f64,
    /// Σ weight × value.
    pub sum: f64,
    /// Σ weight × value².
    pub squares: f64,
}

impl Sums {
    pub(crate) fn of(count: f64, mean: f64, variance: f64) -> Self {
        Self { count, sum: count * mean, squares: count * (mean * mean + variance) }
    }

    pub(crate) fn one(value: f64) -> Self {
        Self::of(1.0, value, 0.0)
    }

    pub(crate) fn mean(self) -> Option<f64> {
        (self.count > NEGLIGIBLE).then(|| self.sum / self.count)
    }

    /// The same with `by` added to each value.
    pub(crate) fn shifted(self, by: f64) -> Self {
        Self {
            sum: self.sum + self.count * by,
            squares: self.squares + by * (2.0 * self.sum + self.count * by),
            ..self
        }
    }

    /// The variance of one value; 0 if there is none.
    pub(crate) fn variance(self) -> f64 {
        self.mean().map_or(0.0, |mean| (self.squares / self.count - mean * mean).max(0.0))
    }
}

impl Add for Sums {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            sum: self.sum + other.sum,
            squares: self.squares + other.squares,
        }
    }
}

impl Mul<f64> for Sums {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self { count: self.count * factor, sum: self.sum * factor, squares: self.squares * factor }
    }
}

impl Sum for Sums {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Add::add)
    }
}
