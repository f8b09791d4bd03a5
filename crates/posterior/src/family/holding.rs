//! Evidence in the form in which it passes between a key and its family.

use std::ops::{Add, Mul};

use crate::ageing::AgeingClock;
use crate::arm::Arm;
use crate::bandit::Bandit;
use crate::detector::Detector;
use crate::lateness::Stragglers;
use crate::sums::Sums;
use crate::track::{Evidence, Track};

/// Two means conflict if they are more than `sqrt(CONFLICT)` standard errors apart.
const CONFLICT: f64 = 6.0;
/// The least variance that a measure's logarithm is taken to have.
const LEAST_MEASURE_VARIANCE: f64 = 0.05;

/// The facts that are learned of an arm. Arrays of four are in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Reward,
    Rating,
    Latency,
    Cost,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Reward, Self::Rating, Self::Latency, Self::Cost];

    /// Whether its values are logarithms. The others run from 0 to 1.
    pub fn is_measure(self) -> bool {
        matches!(self, Self::Latency | Self::Cost)
    }

    /// The most that one value is expected to vary, around this mean.
    pub(super) fn variance(self, mean: f64, evidence: Sums) -> f64 {
        if self.is_measure() {
            (evidence.variance() * evidence.count + 1.0) / (evidence.count + 1.0) + LEAST_MEASURE_VARIANCE
        } else {
            (mean * (1.0 - mean)).max(0.01)
        }
    }

    /// 1 if the two means agree to within chance, falling toward 0 the further they conflict.
    pub(super) fn agreement(self, one: Sums, other: Sums) -> f64 {
        let Some((one_mean, other_mean)) = one.mean().zip(other.mean()) else { return 1.0 };
        let variance =
            self.variance(one_mean.midpoint(other_mean), one.shifted(other_mean - one_mean) + other);
        let expected = variance * (one.count.recip() + other.count.recip());
        (CONFLICT * expected / (one_mean - other_mean).powi(2)).min(1.0)
    }
}

/// The evidence of one kind of fact. The counts that belong to another kind are 0.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Holding {
    /// The count, sum and sum of squares of the values.
    pub sums: Sums,
    /// For rewards: how many were failures.
    pub failed: f64,
    /// For rewards: how many were measured answers with a reward below 1.
    pub graded: f64,
    /// For ratings: how many answers could have been rated.
    pub served: f64,
    /// For ratings: the sum of the square of each key's count, which tells whether one key gave most of them.
    pub squared_counts: f64,
}

impl Holding {
    /// The chance that two of its ratings are from different keys.
    pub(super) fn diversity(self) -> f64 {
        (1.0 - self.squared_counts / self.sums.count.powi(2).max(f64::MIN_POSITIVE)).clamp(0.0, 1.0)
    }

    /// Scaled down to count as fewer than `cap` values, since it comes from keys that are only similar.
    pub(super) fn capped(self, cap: f64) -> Self {
        self * (cap / (cap + self.sums.count))
    }

    /// With its mean moved by `by`, as far as this kind's values can go.
    pub(super) fn shifted(self, kind: Kind, by: f64) -> Self {
        let Some(mean) = self.sums.mean() else { return self };
        let by = if kind.is_measure() { by } else { by.clamp(-mean, 1.0 - mean) };
        Self { sums: self.sums.shifted(by), ..self }
    }
}

impl From<Sums> for Holding {
    fn from(sums: Sums) -> Self {
        Self { sums, ..Self::default() }
    }
}

impl Add for Holding {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            sums: self.sums + other.sums,
            failed: self.failed + other.failed,
            graded: self.graded + other.graded,
            served: self.served + other.served,
            squared_counts: self.squared_counts + other.squared_counts,
        }
    }
}

impl Mul<f64> for Holding {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        let Self { sums, failed, graded, served, squared_counts } = self;
        Self {
            sums: sums * factor,
            failed: failed * factor,
            graded: graded * factor,
            served: served * factor,
            squared_counts: squared_counts * factor * factor,
        }
    }
}

impl Bandit {
    /// What `arm` holds of its own, as of now.
    pub(crate) fn holding(&self, arm: &Arm, kind: Kind) -> Holding {
        match kind {
            Kind::Reward => {
                let rewards = arm.rewards.at(self.clock).evidence;
                Holding { failed: rewards.failed, graded: rewards.graded, ..rewards.sums.into() }
            }
            Kind::Rating => {
                let ratings = arm.ratings.at(self.clock);
                let sums = ratings.sums();
                Holding { served: ratings.evidence.served, squared_counts: sums.count.powi(2), ..sums.into() }
            }
            Kind::Latency => arm.latency.at(self.clock).allowing_for_lateness(&self.latencies).into(),
            Kind::Cost => arm.cost.at(self.clock).allowing_for_lateness(&self.costs).into(),
        }
    }
}

impl Arm {
    pub(super) fn detector(&self, kind: Kind) -> &Detector {
        match kind {
            Kind::Reward => &self.rewards.detector,
            Kind::Rating => &self.ratings.detector,
            Kind::Latency => &self.latency.detector,
            Kind::Cost => &self.cost.detector,
        }
    }

    /// Starts a track afresh, for a change that its family detected.
    pub(crate) fn follow_change(&mut self, kind: Kind, now: AgeingClock, stragglers: Stragglers) {
        fn restart(track: &mut Track<impl Evidence>, now: AgeingClock, stragglers: Stragglers) {
            track.restart(now, true);
            track.stragglers = stragglers;
        }
        self.epoch += 1;
        match kind {
            Kind::Reward => restart(&mut self.rewards, now, stragglers),
            Kind::Rating => restart(&mut self.ratings, now, stragglers),
            Kind::Latency => restart(&mut self.latency, now, stragglers),
            Kind::Cost => restart(&mut self.cost, now, stragglers),
        }
    }
}
