/// The number, sum and sum of squares of some values, each a whole number of small units. Floats would make the sums
/// depend on their order, and leave a trace of a rating that was taken back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Moments {
    /// Negative if more values were withdrawn than added here; the originals are then in another page.
    pub count: i64,
    pub sum: i128,
    pub squares: i128,
}

impl Moments {
    pub fn of(units: u64) -> Self {
        Self { count: 1, sum: units.into(), squares: i128::from(units).saturating_mul(units.into()) }
    }

    /// Of some values that are 0 and some that are 1.
    pub fn of_outcomes(zeros: u64, ones: u64) -> Self {
        Self { count: (zeros + ones) as i64, sum: ones.into(), squares: ones.into() }
    }

    pub fn negated(self) -> Self {
        Self { count: -self.count, sum: -self.sum, squares: -self.squares }
    }

    pub fn add(&mut self, other: Self) {
        self.count += other.count;
        self.sum += other.sum;
        // Saturating takes 170 requests of a million dollars each.
        self.squares = self.squares.saturating_add(other.squares);
    }

    /// The value, if there is exactly one.
    pub fn single(self) -> Option<u64> {
        u64::try_from(self.sum).ok().filter(|&units| self == Self::of(units))
    }

    pub fn mean(self) -> Option<f64> {
        (self.count > 0).then(|| self.sum as f64 / self.count as f64)
    }

    /// The unbiased sample variance; `None` with fewer than two values.
    pub fn variance(self) -> Option<f64> {
        let mean = self.mean().filter(|_| self.count > 1)?;
        Some((self.squares as f64 - mean * self.sum as f64).max(0.0) / (self.count - 1) as f64)
    }
}
