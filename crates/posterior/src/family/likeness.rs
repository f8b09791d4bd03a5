//! Learns how much a family's evidence is worth to one of its members.
//!
//! A loan is capped at a number of values. Several candidate caps each predict every new value, and the cap
//! in use follows those that predict best. So keys that share a prefix but behave differently come to borrow
//! little.

use super::Kind;
use crate::sums::Sums;

/// The caps that are tried, as powers of 2.
const EXPONENTS: [u8; 8] = [0, 2, 4, 5, 6, 7, 8, 10];
/// Until there is evidence, the best cap is taken to be 2 to this power.
const USUAL_EXPONENT: f64 = 7.0;
/// The prior's penalty on a cap: this times the squared distance of its exponent from `USUAL_EXPONENT`.
const HANDICAP: f64 = 0.15;
/// Keys that differ moderately mostly still agree on which arm is best, so a cap is raised toward this.
const GENEROUS_CAP: f64 = 64.0;
/// A key borrows half as much once it holds this many values.
const SELF_RELIANCE: f64 = 128.0;
/// A best cap above this shows that keys are alike, and they then go on borrowing for much longer.
const ALIKE_CAP: f64 = 45.0;
/// Fewer members than this say little of what the next is like, so a key stops borrowing from them much sooner.
const FEW_MEMBERS: f64 = 6.0;
/// However busy it is, a key borrows this much, so that it is warned of an arm that it has never tried.
const LEAST_CAP: f64 = 2.0;
/// The losses are a sum over about this many of the latest values.
const MEMORY: f64 = 20_000.0;
/// The cap is worked out anew after this many values.
const VALUES_PER_CAP: u8 = 8;
/// The floor on the variance by which errors are scaled. Without it, a few rare failures would decide the
/// cap.
const LEAST_VARIANCE: f64 = 0.1;
/// The most that one value counts against a cap, so that one broken key cannot end all borrowing.
const MOST_LOSS: f64 = 1.0;

/// How alike a family's members are in one kind of fact.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Likeness {
    /// For each cap, the negative log-likelihood of its predictions, less the best cap's.
    pub losses: [f64; EXPONENTS.len()],
    /// The values since `best_cap` was worked out.
    pub values: u8,
    /// The cap that predicts best.
    pub best_cap: f64,
}

impl Default for Likeness {
    fn default() -> Self {
        Self { losses: [0.0; _], values: 0, best_cap: USUAL_EXPONENT.exp2() }
    }
}

impl Likeness {
    /// The most that the whole family's evidence is worth to a member, counted in the member's own values.
    pub(super) fn cap(&self) -> f64 {
        self.best_cap.max((self.best_cap.powi(2) / 4.0).min(GENEROUS_CAP))
    }

    /// The cap for a key that holds `held` values over all its arms, where `others` other members have tried
    /// the arm. It falls as `held` grows: a busy key learns quickly by itself, and loses most if its family
    /// misleads it.
    pub(super) fn cap_for(&self, held: f64, others: u64) -> f64 {
        let breadth = 1.0 / (1.0 + (FEW_MEMBERS / others.max(1) as f64).powi(3));
        let half_at = SELF_RELIANCE * (self.best_cap / ALIKE_CAP).max(1.0).powf(2.5) * breadth;
        (self.cap() / (1.0 + (held / half_at).powi(3))).max(LEAST_CAP.min(self.cap()))
    }

    /// Scores the caps by a member's new `value`, given what it held before and what the rest of its family holds.
    pub(super) fn score(&mut self, kind: Kind, value: f64, own: Sums, rest: Sums) {
        let Some((own_mean, rest_mean)) = own.mean().zip(rest.mean()) else { return };
        let variance = kind.variance((own.sum + rest_mean) / (own.count + 1.0), own).max(LEAST_VARIANCE);
        let losses = EXPONENTS.map(|exponent| {
            let cap = f64::from(1u32 << exponent);
            let lent = rest.count * cap / (rest.count + cap);
            let error = value - own_mean - (rest_mean - own_mean) * lent / (lent + own.count);
            error * error / (2.0 * variance)
        });
        let least = losses.into_iter().fold(f64::INFINITY, f64::min);
        self.losses.iter_mut().zip(losses).for_each(|(sum, loss)| *sum += (loss - least).min(MOST_LOSS));
        self.values += 1;
        if self.values == VALUES_PER_CAP {
            self.choose_cap();
        }
    }

    /// The geometric mean of the caps, each weighted by its likelihood.
    fn choose_cap(&mut self) {
        let least = self.losses.into_iter().fold(f64::INFINITY, f64::min);
        self.losses = self.losses.map(|loss| (loss - least) * (1.0 - f64::from(VALUES_PER_CAP) / MEMORY));
        let (mut weights, mut exponents) = (0.0, 0.0);
        for (loss, exponent) in self.losses.into_iter().zip(EXPONENTS.map(f64::from)) {
            let weight = (-loss - HANDICAP * (exponent - USUAL_EXPONENT).powi(2)).exp();
            (weights, exponents) = (weights + weight, exponents + weight * exponent);
        }
        (self.values, self.best_cap) = (0, (exponents / weights).exp2());
    }
}
