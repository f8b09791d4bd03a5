//! Weighs an arm's facts into one score, and says how sure that is.
//!
//! ```text
//! score = reward × (1 − w + w × rating) × (1 − latency weight)^doublings × (1 − cost weight)^doublings
//! ```

use crate::arm::Arm;
use crate::bandit::Bandit;
use crate::detector::Detector;
use crate::family::{Holding, Kind};
use crate::measurements::Measurements;
use crate::shape::Shape;
use crate::stated::{StatedQuality, proven_error};
use crate::sums::Sums;
use crate::track::{Arrivals, Evidence, Track};

/// An arm's evidence counts half once the key has had this many values without it.
pub(crate) const PATIENCE: f64 = 20.0;
/// With this many ratings on a key, they have half of their configured weight.
const HALF_TRUSTED_RATINGS: f64 = 2.0;
/// How strongly an arm's first few ratings are discounted, for each rating that the other arms have.
const DOUBT_OF_FIRST_RATINGS: f64 = 300.0;
/// That discount fades out once the other arms have about this many ratings, which bounds its cost.
const RATINGS_OF_A_YOUNG_KEY: f64 = 70.0;
/// Feedback is taken as one-sided when its rarer side has less than this share.
const ONE_SIDED: f64 = 0.02;
/// Under one-sided feedback, at least this share of the judged answers is assumed to have been rated. The
/// rest were judged the other way, and drew no rating.
const LEAST_ALOUD_SHARE: f64 = 0.05;
/// A free arm counts as this many times cheaper than the cheapest paid one.
pub const FREE_DISCOUNT: f64 = 8.0;

/// How much each fact counts beside the reward. Each is from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weights {
    /// The share of the score that an arm loses if all its ratings are 0.
    pub rating: f64,
    /// The share that it loses for each doubling of latency.
    pub latency: f64,
    /// The share that it loses for each doubling of cost.
    pub cost: f64,
}

impl Default for Weights {
    fn default() -> Self {
        Self { rating: 0.75, latency: 0.035, cost: 0.035 }
    }
}

/// The fall in ln(score) for each rise of 1 in ln(measure), given the weight per doubling.
pub(crate) fn slope(weight: f64) -> f64 {
    -(1.0 - weight).max(1e-6).log2()
}

/// An arm whose tracks are up to date, with what it borrows of each kind.
pub(crate) struct Contender {
    pub arm: Arm,
    pub loans: [Holding; 4],
}

impl Contender {
    fn served(&self) -> f64 {
        self.arm.ratings.evidence.served + self.loans[Kind::Rating as usize].served
    }

    fn loan(&self, kind: Kind) -> Sums {
        self.loans[kind as usize].sums
    }
}

/// What is believed of the mean of one track.
#[derive(Clone, Copy)]
struct Belief {
    mean: f64,
    variance: f64,
}

impl Belief {
    fn of(evidence: Sums, prior: Sums, sharpness: f64) -> Self {
        let all = evidence + prior;
        Self { mean: all.sum / all.count, variance: all.variance() / (sharpness * all.count + 1.0) }
    }
}

/// A product of independent factors.
#[derive(Clone, Copy)]
struct Score {
    mean: f64,
    /// E[score²] ÷ mean².
    second_moment: f64,
}

impl Score {
    fn multiply(&mut self, factor: f64, relative_variance: f64) {
        self.mean *= factor;
        self.second_moment *= 1.0 + relative_variance;
    }
}

/// The Beta of each of `arms`, counting each observation `sharpness` times.
pub(crate) fn compose(
    key: &Bandit,
    arms: &[Contender],
    weights: Weights,
    stated: &[Option<StatedQuality>],
    sharpness: f64,
) -> Vec<Shape> {
    let mut scores = vec![Score { mean: 1.0, second_moment: 1.0 }; arms.len()];
    weigh_rewards(&mut scores, arms, &key.rewards, sharpness);
    weigh_ratings(&mut scores, arms, stated, weights.rating, sharpness);
    if let Some(latencies) =
        measure_beliefs(arms, Kind::Latency, |arm| &arm.latency, &key.latencies, sharpness)
    {
        weigh_measure(&mut scores, &latencies, weights.latency);
    }
    if let Some(mut costs) = measure_beliefs(arms, Kind::Cost, |arm| &arm.cost, &key.costs, sharpness) {
        price_free_answers(&mut costs, arms);
        weigh_measure(&mut scores, &costs, weights.cost);
    }
    scores.iter().map(|score| Shape::matching(score.mean, score.second_moment - 1.0)).collect()
}

/// Discounts evidence by how long its arm has gone unobserved, so that the arm is tried again.
fn doubted<E: Evidence>(sums: Sums, track: &Track<E>, arrivals: &Arrivals, patience: f64) -> Sums {
    sums * (patience / (patience + track.unheard_for(arrivals) as f64))
}

/// How many values of other arms it takes to halve an arm's reward evidence. It is low for an arm with few
/// successes, which may only have been starting up, or down for a while.
pub(crate) fn reward_patience(detector: &Detector) -> f64 {
    PATIENCE * (1.0 + detector.wins).powi(3)
}

/// The mean of values from 0 to 1, drawn towards a half while they are few.
fn smoothed_mean(all: Sums) -> f64 {
    (all.sum + 1.0) / (all.count + 2.0)
}

fn weigh_rewards(scores: &mut [Score], arms: &[Contender], arrivals: &Arrivals, sharpness: f64) {
    let evidence = |contender @ Contender { arm, .. }: &Contender| {
        let patience = reward_patience(&arm.rewards.detector);
        let (sums, incident) =
            (arm.rewards.evidence.sums, Sums::of(arm.rewards.evidence.incident(), 0.0, 0.0));
        let rest = Sums { count: (sums.count - incident.count).max(sums.sum), ..sums };
        doubted(rest, &arm.rewards, arrivals, patience)
            + doubted(incident, &arm.rewards, arrivals, PATIENCE)
            + contender.loan(Kind::Reward)
    };
    let prior = Sums::of(1.0, smoothed_mean(arms.iter().map(evidence).sum()), 0.1);
    for (score, arm) in scores.iter_mut().zip(arms) {
        let Belief { mean, variance } = Belief::of(evidence(arm), prior, sharpness);
        score.multiply(mean, variance / (mean * mean));
    }
}

fn weigh_ratings(
    scores: &mut [Score],
    arms: &[Contender],
    stated: &[Option<StatedQuality>],
    weight: f64,
    sharpness: f64,
) {
    let own = |arm: &Arm| arm.ratings.evidence.sums_for_scoring(arm.ratings.ageing.doublings);
    let mut evidence: Vec<Sums> = arms.iter().map(|one| own(&one.arm) + one.loan(Kind::Rating)).collect();
    count_silence(&mut evidence, arms, stated);
    let error = proven_error(stated, &evidence);
    doubt_first_ratings(&mut evidence);
    for (ratings, stated) in evidence.iter_mut().zip(stated) {
        *ratings = stated.map_or(*ratings, |stated| *ratings + stated.beside(ratings.count, error));
    }
    let all: Sums = evidence.iter().copied().sum();
    if all.mean().is_none() {
        return;
    }
    // Ratings are scarce, so the prior is hopeful: one complaint must not end an arm's chance of a second rating.
    let prior = Sums::of(1.0, smoothed_mean(all).midpoint(1.0), 0.1);
    let weight = weight * all.count / (all.count + HALF_TRUSTED_RATINGS);
    for (score, evidence) in scores.iter_mut().zip(evidence) {
        let Belief { mean, variance } = Belief::of(evidence, prior, sharpness);
        let factor = 1.0 - weight + weight * mean;
        score.multiply(factor, variance * (weight / factor).powi(2));
    }
}

/// Discounts an arm's first few ratings while the key is young. They may be unlucky, or mostly one user's,
/// and the arm should get another try.
fn doubt_first_ratings(evidence: &mut [Sums]) {
    let all: f64 = evidence.iter().map(|ratings| ratings.count).sum();
    for ratings in evidence {
        let others = all - ratings.count;
        let doubt = DOUBT_OF_FIRST_RATINGS * others / (1.0 + (others / RATINGS_OF_A_YOUNG_KEY).powi(3));
        *ratings = *ratings * (1.0 + doubt / (1.0 + ratings.count).powi(3)).recip();
    }
}

/// Where users only complain, or only praise, counts some unrated answers as ratings of the opposite kind.
fn count_silence(evidence: &mut [Sums], arms: &[Contender], stated: &[Option<StatedQuality>]) {
    let all: Sums = evidence.iter().copied().sum();
    let served: f64 = arms.iter().map(Contender::served).sum();
    let Some(approval) = all.mean().filter(|_| served > 0.0) else { return };
    let one_sidedness = (1.0 - approval.min(1.0 - approval) / ONE_SIDED).max(0.0);
    // Stated quality tells how many judged answers drew no rating. Without it, half are assumed to have drawn
    // none.
    let above_half = |(arm, stated): (&Contender, &Option<StatedQuality>)| {
        stated.map_or(0.0, |stated| arm.served() / served * (stated.rating - 0.5))
    };
    let expected = 0.5 + arms.iter().zip(stated).map(above_half).sum::<f64>();
    let aloud_share = if approval < 0.5 { 1.0 - expected } else { expected };
    let judged_share = all.count / aloud_share.max(LEAST_ALOUD_SHARE) / served;
    for (ratings, arm) in evidence.iter_mut().zip(arms) {
        let silent = (judged_share * arm.served() - ratings.count).max(0.0);
        *ratings = *ratings + Sums::of(one_sidedness * silent, f64::from(approval < 0.5), 0.0);
    }
}

/// Beliefs about the logarithm of a measure; `None` if no arm has reported it.
fn measure_beliefs(
    arms: &[Contender],
    kind: Kind,
    track: impl Fn(&Arm) -> &Track<Measurements>,
    arrivals: &Arrivals,
    sharpness: f64,
) -> Option<Vec<Belief>> {
    let evidence = |contender @ Contender { arm, .. }: &Contender| {
        doubted(track(arm).allowing_for_lateness(arrivals), track(arm), arrivals, PATIENCE)
            + contender.loan(kind)
    };
    let prior = Sums::of(0.5, arms.iter().map(evidence).sum::<Sums>().mean()?, 1.0);
    Some(arms.iter().map(|arm| Belief::of(evidence(arm), prior, sharpness)).collect())
}

/// A cost of 0 has no logarithm, so free answers are priced at a fraction of the cheapest paid arm.
fn price_free_answers(costs: &mut [Belief], arms: &[Contender]) {
    let free_price = least(costs) - FREE_DISCOUNT.ln();
    for (cost, Contender { arm, .. }) in costs.iter_mut().zip(arms) {
        let paid_share = 1.0 - arm.free_share.unwrap_or(0.0);
        cost.mean = free_price + paid_share * (cost.mean - free_price);
        cost.variance *= paid_share * paid_share;
    }
}

fn weigh_measure(scores: &mut [Score], beliefs: &[Belief], weight: f64) {
    let (slope, least) = (slope(weight), least(beliefs));
    for (score, Belief { mean, variance }) in scores.iter_mut().zip(beliefs) {
        score.multiply((-slope * (mean - least)).exp(), slope * slope * variance);
    }
}

fn least(beliefs: &[Belief]) -> f64 {
    beliefs.iter().map(|belief| belief.mean).fold(f64::INFINITY, f64::min)
}
