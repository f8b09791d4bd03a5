//! One key's arms, and what passes between them.

use serde::{Deserialize, Serialize};

use crate::ageing::Clock;
use crate::detector::Disorder;
use crate::draw::Draw;
use crate::evidence::{Counts, Share, Stale};
use crate::lateness::{Lateness, Stragglers};
use crate::prior::Prior;
use crate::report::{ArmReport, report};
use crate::shape::Shape;
use crate::track::Track;

/// Routing counts each observation this many times. Plain Thompson sampling explores more than pays,
/// and ageing already brings neglected arms back.
const SHARPNESS: f64 = 4.0;
/// With this much rating mass on a key, ratings have half of their configured weight.
const HALF_TRUSTED_RATINGS: f64 = 10.0;

/// One choice between arms, which are known by their index.
///
/// Every method that takes an arm panics if there is none at that index. Serialising and
/// deserialising gives back the same state, bit for bit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bandit {
    clock: Clock,
    observations: u64,
    lateness: Lateness,
    arms: Vec<Arm>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Arm {
    next_draw: Draw,
    pulls: u64,
    epoch: u64,
    /// The key's count of observations just after this arm's latest.
    last_observation: u64,
    stragglers: Stragglers,
    rewards: Track,
    ratings: Track,
}

/// What [`Bandit::observe`] did.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Observed {
    /// The threshold that the reward met. The decision's ratings meet the same one.
    pub draw: Draw,
    /// What the observation weighs.
    pub share: Share,
    /// Whether it revealed a change in the arm's rewards, which were then started afresh.
    pub changed: bool,
}

/// What [`Bandit::rate`] did.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rated {
    /// What the rating, and any revision of it, weighs.
    pub share: Share,
    /// Whether it revealed a change in the arm's ratings, which were then started afresh.
    pub changed: bool,
}

/// One arm, as routers see it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Published {
    /// The first shape of the Beta to draw from; finite and positive.
    pub alpha: f64,
    /// The second shape; finite and positive.
    pub beta: f64,
    /// Every observation that the arm has had.
    pub pulls: u64,
    /// The rewards still held, counted in fresh observations.
    pub evidence_mass: f64,
    /// The ratings still held, counted in fresh ratings.
    pub rating_mass: f64,
    /// Detected changes and resets so far.
    pub epoch: u64,
}

impl Bandit {
    /// The number of arms.
    pub fn len(&self) -> usize {
        self.arms.len()
    }

    /// Whether there are no arms.
    pub fn is_empty(&self) -> bool {
        self.arms.is_empty()
    }

    /// Adds an arm with no evidence and returns its index. `seed` fixes its [draws](Draw).
    ///
    /// ```
    /// let mut bandit = pointsman_posterior::Bandit::default();
    /// assert_eq!(bandit.add_arm([7; 32]), 0);
    /// let arm = bandit.published(0.5).next().unwrap();
    /// assert_eq!((arm.alpha, arm.beta), (1.0, 1.0));
    /// ```
    pub fn add_arm(&mut self, seed: [u8; 32]) -> usize {
        let track = Track::new(self.clock);
        self.arms.push(Arm {
            next_draw: Draw::first(seed),
            pulls: 0,
            epoch: 0,
            last_observation: self.observations,
            stragglers: Stragglers::default(),
            rewards: track,
            ratings: track,
        });
        self.arms.len() - 1
    }

    /// Removes an arm. Those after it move down by one.
    ///
    /// ```
    /// # let mut bandit = pointsman_posterior::Bandit::default();
    /// let (first, second) = (bandit.add_arm([1; 32]), bandit.add_arm([2; 32]));
    /// bandit.observe(second, 1.0, 0);
    /// bandit.remove_arm(first);
    /// assert_eq!(bandit.published(0.5).map(|arm| arm.pulls).collect::<Vec<_>>(), [1]);
    /// ```
    pub fn remove_arm(&mut self, arm: usize) {
        self.arms.remove(arm);
    }

    /// Starts a new epoch for an arm, from nothing or from `prior`. Only its count of pulls is kept.
    ///
    /// ```
    /// # use pointsman_posterior::{Bandit, Prior};
    /// # let mut bandit = Bandit::default();
    /// # let arm = bandit.add_arm([7; 32]);
    /// bandit.reset_arm(arm, Some(Prior::new(12.0, 3.0)?));
    /// let arm = bandit.published(0.5).next().unwrap();
    /// assert_eq!((arm.alpha, arm.beta, arm.evidence_mass, arm.epoch), (45.0, 9.0, 13.0, 1));
    /// # Ok::<(), pointsman_posterior::InvalidPrior>(())
    /// ```
    pub fn reset_arm(&mut self, arm: usize, prior: Option<Prior>) {
        let arm = &mut self.arms[arm];
        arm.epoch += 1;
        arm.stragglers = Stragglers::default();
        arm.rewards.restart(self.clock, false);
        arm.ratings.restart(self.clock, false);
        if let Some(prior) = prior {
            arm.rewards.warm(self.clock, prior);
        }
    }

    /// Learns from one pull that earned `reward`, from 0 to 1, and ages the evidence of every arm.
    ///
    /// `order` says when the decision was made, on any scale that rises with time. It keeps failures that
    /// overtake slower answers from passing for a change. Ties are fine, and a jump does no lasting harm.
    ///
    /// ```
    /// # let mut bandit = pointsman_posterior::Bandit::default();
    /// # let arm = bandit.add_arm([7; 32]);
    /// for order in 0..1_000 {
    ///     assert!(!bandit.observe(arm, 0.9, order).changed);
    /// }
    /// // An outage is noticed within a few calls.
    /// assert!((1_000..1_010).any(|order| bandit.observe(arm, 0.0, order).changed));
    /// ```
    pub fn observe(&mut self, arm: usize, reward: f64, order: u64) -> Observed {
        self.clock.advance(reward, self.arms.len());
        let pulled = &mut self.arms[arm];
        let others = u32::try_from(self.observations - pulled.last_observation).unwrap_or(u32::MAX);
        self.observations += 1;
        pulled.last_observation = self.observations;
        pulled.pulls += 1;
        let draw = pulled.next_draw;
        pulled.next_draw = draw.following();

        let win = draw.wins(reward);
        let in_flight = self.lateness.note(order, win);
        if pulled.stragglers.claim(order) {
            return Observed {
                draw,
                share: Share { mass: 0, ..pulled.rewards.share(self.clock) },
                changed: false,
            };
        }
        let (share, changed) = self.record(arm, |arm| &mut arm.rewards, win, Disorder { in_flight, others });
        if changed {
            self.arms[arm].stragglers = Stragglers::of_change(order, in_flight);
        }
        Observed { draw, share, changed }
    }

    /// Learns from a decision's first rating, from 0 to 1, given the `draw` of its completion.
    ///
    /// `None` is a withdrawal that came first: it adds nothing, but fixes the share for later revisions.
    ///
    /// ```
    /// # let mut bandit = pointsman_posterior::Bandit::default();
    /// # let arm = bandit.add_arm([7; 32]);
    /// let draw = bandit.observe(arm, 1.0, 0).draw;
    /// bandit.rate(arm, draw, Some(0.0));
    /// let arm = bandit.published(0.5).next().unwrap();
    /// assert_eq!((arm.pulls, arm.rating_mass), (1, 1.0));
    /// ```
    pub fn rate(&mut self, arm: usize, draw: Draw, rating: Option<f64>) -> Rated {
        let (share, changed) = match rating {
            Some(rating) => self.record(arm, |arm| &mut arm.ratings, draw.wins(rating), Disorder::default()),
            None => (self.arms[arm].ratings.open(self.clock), false),
        };
        Rated { share, changed }
    }

    /// Replaces the rating `from` with `to`, as if `to` had been given in the first place.
    ///
    /// # Errors
    ///
    /// [`Stale`], with nothing changed, if the arm no longer holds `share`.
    ///
    /// ```
    /// # let mut bandit = pointsman_posterior::Bandit::default();
    /// # let arm = bandit.add_arm([7; 32]);
    /// let draw = bandit.observe(arm, 1.0, 0).draw;
    /// let share = bandit.rate(arm, draw, Some(0.0)).share;
    /// bandit.revise(arm, draw, share, Some(0.0), None)?;
    /// assert_eq!(bandit.published(0.5).next().unwrap().rating_mass, 0.0);
    ///
    /// bandit.reset_arm(arm, None);
    /// assert!(bandit.revise(arm, draw, share, None, Some(1.0)).is_err());
    /// # Ok::<(), pointsman_posterior::Stale>(())
    /// ```
    pub fn revise(
        &mut self,
        arm: usize,
        draw: Draw,
        share: Share,
        from: Option<f64>,
        to: Option<f64>,
    ) -> Result<(), Stale> {
        let outcome = |rating: Option<f64>| rating.map(|rating| draw.wins(rating));
        self.arms[arm].ratings.revise(self.clock, share, outcome(from), outcome(to))
    }

    /// What routers draw from, in the order of the arms.
    ///
    /// An arm's score is `mean reward × (1 − w + w × mean rating)`, where w is `rating_weight`, from 0 to 1.
    pub fn published(&self, rating_weight: f64) -> impl Iterator<Item = Published> {
        let weight = self.earned_weight(rating_weight);
        self.arms.iter().map(move |arm| {
            let (rewards, ratings) = (arm.rewards.counts(self.clock), arm.ratings.counts(self.clock));
            let Shape { alpha, beta } = score(rewards, ratings, weight, SHARPNESS);
            let (evidence_mass, rating_mass) = (rewards.mass(), ratings.mass());
            Published { alpha, beta, pulls: arm.pulls, evidence_mass, rating_mass, epoch: arm.epoch }
        })
    }

    /// Intervals and chances, in the order of the arms. Computed, not sampled, so always the same.
    ///
    /// ```
    /// # let mut bandit = pointsman_posterior::Bandit::default();
    /// let (worse, better) = (bandit.add_arm([1; 32]), bandit.add_arm([2; 32]));
    /// for order in 0..50 {
    ///     bandit.observe(worse, 0.6, order);
    ///     bandit.observe(better, 0.9, order);
    /// }
    /// let report = bandit.report(0.5)[better];
    /// assert!(report.interval[0] < 0.9 && 0.9 < report.interval[1]);
    /// assert!(report.probability_best > 0.99);
    /// ```
    pub fn report(&self, rating_weight: f64) -> Vec<ArmReport> {
        let weight = self.earned_weight(rating_weight);
        let shapes = |sharpness| -> Vec<Shape> {
            let counts =
                self.arms.iter().map(|arm| (arm.rewards.counts(self.clock), arm.ratings.counts(self.clock)));
            counts.map(|(rewards, ratings)| score(rewards, ratings, weight, sharpness)).collect()
        };
        report(&shapes(1.0), &shapes(SHARPNESS))
    }

    /// Phases the ratings in, so that a key's first click does not make every arm uncertain.
    fn earned_weight(&self, rating_weight: f64) -> f64 {
        let mass: f64 = self.arms.iter().map(|arm| arm.ratings.counts(self.clock).mass()).sum();
        rating_weight * mass / (mass + HALF_TRUSTED_RATINGS)
    }

    fn record(
        &mut self,
        arm: usize,
        track: impl Fn(&mut Arm) -> &mut Track,
        win: bool,
        disorder: Disorder,
    ) -> (Share, bool) {
        let (share, changed) = track(&mut self.arms[arm]).record(self.clock, win, disorder);
        if changed {
            self.arms[arm].epoch += 1;
            for (_, rival) in self.arms.iter_mut().enumerate().filter(|&(index, _)| index != arm) {
                track(rival).stir(self.clock);
            }
        }
        (share, changed)
    }
}

fn score(rewards: Counts, ratings: Counts, weight: f64, sharpness: f64) -> Shape {
    Shape::of(rewards, sharpness).rated(Shape::of(ratings, sharpness), weight)
}
