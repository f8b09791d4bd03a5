//! A Beta distribution's CDF and quantiles, at one cost and accuracy for any amount of evidence.
//!
//! The usual continued fraction slows down and drifts as the shapes grow. Over the log-odds
//! `z = ln(x / (1 − x))`, though, every Beta density is one smooth bump, which a small table captures.

use crate::shape::Shape;

const CELLS: usize = 128;
/// The table ends where the density has fallen to e^−TAIL of its peak.
const TAIL: f64 = 18.0;

pub(crate) struct CdfTable {
    /// The log-odds at which the table starts.
    pub start: f64,
    pub cell_width: f64,
    /// At each edge of a cell: the CDF, and its slope per cell.
    knots: [(f64, f64); CELLS + 1],
}

impl CdfTable {
    pub fn new(Shape { alpha, beta }: Shape) -> Self {
        let log_density =
            |z: f64| alpha * z.min(0.0) - beta * z.max(0.0) - (alpha + beta) * (-z.abs()).exp().ln_1p();
        let log_slope = |z: f64| alpha - (alpha + beta) * logistic(z);
        let mode = (alpha / beta).ln();
        let peak = log_density(mode);
        // The log-density is concave, so Newton's method cannot miss.
        let edge = |side: f64| {
            let guess = mode + side * (2.0 * TAIL * (1.0 / alpha + 1.0 / beta)).sqrt();
            (0..10).fold(guess, |z, _| z - (log_density(z) - peak + TAIL) / log_slope(z))
        };
        let start = edge(-1.0);
        let cell_width = (edge(1.0) - start) / CELLS as f64;

        // The trapezoid rule, with the end correction that makes it fourth order.
        let mut trapezoids = 0.0;
        let mut knots = std::array::from_fn(|knot| {
            let z = start + knot as f64 * cell_width;
            let density = (log_density(z) - peak).exp();
            trapezoids += density;
            (trapezoids - density * (0.5 + log_slope(z) * cell_width / 12.0), density)
        });
        let (total, _) = knots[CELLS];
        for (cdf, slope) in &mut knots {
            (*cdf, *slope) = (*cdf / total, *slope / total);
        }
        Self { start, cell_width, knots }
    }

    /// The log-odds at which the table ends.
    pub fn end(&self) -> f64 {
        self.start + self.cell_width * CELLS as f64
    }

    /// The chance of log-odds below `z`, by cubic Hermite interpolation. Never quite zero.
    pub fn cdf(&self, z: f64) -> f64 {
        let position = ((z - self.start) / self.cell_width).clamp(0.0, CELLS as f64);
        let cell = (position as usize).min(CELLS - 1);
        let t = position - cell as f64;
        let ((left, left_slope), (right, right_slope)) = (self.knots[cell], self.knots[cell + 1]);
        let rise = right - left;
        let bend = (1.0 - t) * (left_slope - rise) + t * (rise - right_slope);
        (left + t * (rise + (1.0 - t) * bend)).clamp(f64::MIN_POSITIVE, 1.0)
    }

    /// The value, from 0 to 1, that has this chance of not being reached.
    pub fn quantile(&self, chance: f64) -> f64 {
        let (low, high) = (0..32).fold((self.start, self.end()), |(low, high), _| {
            let middle = low.midpoint(high);
            if self.cdf(middle) < chance { (middle, high) } else { (low, middle) }
        });
        logistic(low.midpoint(high))
    }
}

fn logistic(z: f64) -> f64 {
    1.0 / (1.0 + (-z).exp())
}
