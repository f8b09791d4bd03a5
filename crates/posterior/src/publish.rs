//! What a bandit tells routers and people.

use crate::arm::Arm;
use crate::bandit::Bandit;
use crate::draw::Draw;
use crate::estimate::{Estimate, estimates};
use crate::family::{Holding, Kin, Kind};
use crate::score::{self, Contender, Weights};
use crate::shape::Shape;
use crate::stated::StatedQuality;
use crate::sums::Sums;

/// Routing counts each observation this many times. Plain Thompson sampling explores more than pays,
/// and ageing already brings neglected arms back.
pub(crate) const SHARPNESS: f64 = 4.0;

/// A key, as routers see it.
#[derive(Clone, Debug, PartialEq)]
pub struct Posteriors {
    /// In the order of the key's own arms, followed by the arms that only its family has tried.
    pub arms: Vec<Posterior>,
    /// What to draw from for an arm that has not been tried.
    pub prior: Shape,
    /// How much evidence of answer quality the key has: its ratings, real or stated, and its measured answers
    /// with a reward below 1. Borrowed evidence is included.
    pub quality_evidence: f64,
}

/// One arm, as routers see it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Posterior {
    /// The Beta distribution of its score, from which routers draw.
    pub shape: Shape,
    /// The factor, 1 or more, by which its score would rise at its best recent latency.
    pub hope: f64,
    /// The share of its attempts that failed, those of its family included.
    pub failure_rate: Option<f64>,
    /// The rewards that it borrows from its family, counted in fresh observations.
    pub borrowed_mass: f64,
    /// The ratings that it borrows.
    pub borrowed_rating_mass: f64,
    /// What the key's own evidence says.
    pub facts: Facts,
}

/// What is known of one arm, in real units. Each is `None` while there is no evidence of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Facts {
    /// How many observations the arm has ever had. This is never aged or reset.
    pub pulls: u64,
    /// Detected changes and resets so far.
    pub epoch: u64,
    /// How much reward evidence is left after ageing, where a new observation counts as 1.
    pub evidence_mass: f64,
    /// How much rating evidence is left after ageing, where a new rating counts as 1.
    pub rating_mass: f64,
    /// The mean reward, with 0 for each failure.
    pub reward: Option<f64>,
    /// The share of attempts that failed.
    pub failure_rate: Option<f64>,
    /// The mean rating, from 0 to 1.
    pub rating: Option<f64>,
    /// The geometric mean of the latency.
    pub latency_ms: Option<f64>,
    /// The geometric mean of the cost; 0 if most answers are free.
    pub cost_usd: Option<f64>,
    /// The time of its newest decision, in Unix milliseconds.
    pub last_seen_ms: Option<u64>,
}

impl Bandit {
    /// The distribution that routers draw from for each arm, ignoring stated qualities and families.
    ///
    /// ```
    /// # use pointsman_posterior::{Bandit, Observation, Weights};
    /// # let mut bandit = Bandit::default();
    /// let (cheap, dear) = (bandit.add_arm([1; 32]), bandit.add_arm([2; 32]));
    /// let costing = |usd| Observation { reward: 1.0, cost_usd: Some(usd), ..Observation::default() };
    /// for at_ms in 0..500 {
    ///     bandit.observe(cheap, costing(0.001), at_ms);
    ///     bandit.observe(dear, costing(0.002), at_ms);
    /// }
    /// // By default, twice the price takes 3.5% off the score.
    /// let arms = bandit.posteriors(Weights::default()).arms;
    /// assert!((arms[dear].shape.mean() / arms[cheap].shape.mean() - 0.965).abs() < 0.001);
    /// ```
    pub fn posteriors(&self, weights: Weights) -> Posteriors {
        self.posteriors_given(weights, &[], Kin::default())
    }

    /// The same, given what is `stated` of the arms, in their order, and the key's relatives.
    pub fn posteriors_given(
        &self,
        weights: Weights,
        stated: &[Option<StatedQuality>],
        kin: Kin,
    ) -> Posteriors {
        let contenders = self.contenders(kin);
        let mut shapes = score::compose(self, &contenders, weights, stated, SHARPNESS);
        let prior = shapes.pop().expect("the untried arm has a shape");
        let posterior = |(Contender { arm, loans }, shape): (&Contender, Shape)| {
            let best_and_usual = arm.best_log_latency(self.newest_ms).zip(arm.latency.sums().mean());
            let slowdown = best_and_usual.map_or(0.0, |(best, usual)| (usual - best).max(0.0));
            let (own, loan) = (arm.rewards.evidence, loans[Kind::Reward as usize]);
            Posterior {
                shape,
                hope: (score::slope(weights.latency) * slowdown).exp().min(f64::MAX),
                failure_rate: rate(own.failed + loan.failed, own.attempts + loan.sums.count),
                borrowed_mass: loan.sums.count,
                borrowed_rating_mass: loans[Kind::Rating as usize].sums.count,
                facts: arm.facts(),
            }
        };
        let quality_evidence = |Contender { arm, loans: [rewards, ratings, ..] }: &Contender| {
            arm.ratings.sums().count + arm.rewards.evidence.graded + ratings.sums.count + rewards.graded
        };
        Posteriors {
            quality_evidence: contenders
                .iter()
                .map(quality_evidence)
                .chain(stated.iter().flatten().map(|stated| stated.count))
                .sum(),
            arms: contenders.iter().zip(shapes).map(posterior).collect(),
            prior,
        }
    }

    /// Intervals and chances, in the order of the arms. Computed, not sampled, so always the same.
    ///
    /// ```
    /// # use pointsman_posterior::{Bandit, Weights};
    /// # let mut bandit = Bandit::default();
    /// let (worse, better) = (bandit.add_arm([1; 32]), bandit.add_arm([2; 32]));
    /// for at_ms in 0..50 {
    ///     bandit.observe(worse, 0.6, at_ms);
    ///     bandit.observe(better, 0.9, at_ms);
    /// }
    /// let estimate = bandit.estimates(Weights::default())[better];
    /// assert!(estimate.interval[0] < 0.9 && 0.9 < estimate.interval[1]);
    /// assert!(estimate.probability_best > 0.99);
    /// ```
    pub fn estimates(&self, weights: Weights) -> Vec<Estimate> {
        self.estimates_given(weights, &[], Kin::default())
    }

    /// The same, given what is `stated` of the arms, in their order, and the key's relatives. Inherited arms are left out.
    pub fn estimates_given(
        &self,
        weights: Weights,
        stated: &[Option<StatedQuality>],
        kin: Kin,
    ) -> Vec<Estimate> {
        let contenders = self.contenders(kin);
        let shapes = |sharpness| score::compose(self, &contenders, weights, stated, sharpness);
        estimates(&shapes(1.0)[..self.arms.len()], &shapes(SHARPNESS)[..self.arms.len()])
    }

    /// What the key itself knows of each arm, in their order.
    pub fn facts(&self) -> impl Iterator<Item = Facts> {
        self.arms.iter().map(|arm| self.aged(arm).facts())
    }

    fn aged(&self, arm: &Arm) -> Arm {
        Arm {
            rewards: arm.rewards.at(self.clock),
            ratings: arm.ratings.at(self.clock),
            latency: arm.latency.at(self.clock),
            cost: arm.cost.at(self.clock),
            ..*arm
        }
    }

    /// Its arms, the inherited ones, and one that nobody has tried.
    fn contenders(&self, kin: Kin) -> Vec<Contender> {
        let untried = self.untried_arm(Draw(0));
        let arms = self.arms.iter().map(|arm| self.aged(arm)).chain(std::iter::repeat(untried));
        let contender = |arm| Contender { arm, loans: [Holding::default(); 4] };
        let mut contenders: Vec<_> =
            arms.take(self.arms.len().max(kin.names.len()) + 1).map(contender).collect();
        kin.lend(self, &mut contenders);
        contenders
    }
}

fn rate(count: f64, of: f64) -> Option<f64> {
    Sums { count: of, sum: count, squares: count }.mean()
}

impl Arm {
    fn facts(&self) -> Facts {
        let (rewards, ratings) = (self.rewards.evidence, self.ratings.sums());
        let is_free = self.free_share.is_some_and(|share| share > 0.5);
        let cost_usd = if is_free { Some(0.0) } else { self.cost.sums().mean().map(f64::exp) };
        Facts {
            pulls: self.pulls,
            epoch: self.epoch,
            evidence_mass: rewards.sums.count,
            rating_mass: ratings.count,
            reward: rewards.sums.mean(),
            failure_rate: rate(rewards.failed, rewards.attempts),
            rating: ratings.mean(),
            latency_ms: self.latency.sums().mean().or(self.unweighed_latency).map(f64::exp),
            cost_usd: cost_usd.or(self.unweighed_cost),
            last_seen_ms: self.last_seen_ms,
        }
    }
}
