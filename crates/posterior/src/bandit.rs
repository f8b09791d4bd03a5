//! The arms of one key, and the updates that involve more than one of them.

use std::sync::Arc;

use crate::ageing::AgeingClock;
use crate::arm::Arm;
use crate::detector::{Disorder, FamilyAdjustment};
use crate::draw::Draw;
use crate::family::{Level, Ties};
use crate::observation::{Observation, Observed, Rated};
use crate::prior::Prior;
use crate::ratings::{Share, Stale};
use crate::sums::Sums;
use crate::track::{Arrivals, Evidence, Shift, Track};

/// A decision this much older than the newest is taken to mean that the newest came from a wrong clock.
const CLOCK_SETBACK_MS: u64 = 6 * 3_600_000;

/// One choice between arms, which are known by their index.
///
/// Every method that takes an arm panics if there is none at that index. The fields are public so that a store
/// can save and restore them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bandit {
    /// The time by which all of its tracks age.
    pub clock: AgeingClock,
    /// The time of its newest decision, in Unix milliseconds.
    pub newest_ms: u64,
    /// How many rewards have arrived over all arms, and how far out of order.
    pub rewards: Arrivals,
    /// The same for latencies.
    pub latencies: Arrivals,
    /// The same for costs.
    pub costs: Arrivals,
    /// How its rewards, ratings, latencies and costs differ from those of its family.
    pub levels: [Level; 4],
    /// Oldest first. A clone shares each arm until one of the two changes it.
    pub arms: Vec<Arc<Arm>>,
}

impl Bandit {
    /// Adds an arm with no evidence and returns its index. `seed` fixes its [draws](Draw).
    pub fn add_arm(&mut self, seed: [u8; 32]) -> usize {
        self.arms.push(Arc::new(self.untried_arm(Draw::first(seed))));
        self.arms.len() - 1
    }

    /// Removes an arm. Those after it move down by one.
    pub fn remove_arm(&mut self, arm: usize) {
        self.arms.remove(arm);
    }

    /// Starts a new epoch for an arm, from nothing or from `prior`. Only its count of pulls is kept.
    ///
    /// ```
    /// # use pointsman_posterior::{Bandit, Prior, Weights};
    /// # let mut bandit = Bandit::default();
    /// # let arm = bandit.add_arm([7; 32]);
    /// bandit.reset_arm(arm, Some(Prior::new(10.0, 2.0)?));
    /// let facts = bandit.posteriors(Weights::default()).arms[arm].facts;
    /// assert_eq!((facts.reward, facts.evidence_mass, facts.epoch), (Some(0.9), 10.0, 1));
    /// # Ok::<(), pointsman_posterior::InvalidPrior>(())
    /// ```
    pub fn reset_arm(&mut self, arm: usize, prior: Option<Prior>) {
        let Arm { next_draw, pulls, epoch, last_seen_ms, mut rewards, mut ratings, ties, .. } =
            *self.arms[arm];
        rewards.restart(self.clock, false);
        rewards.last_heard = self.rewards.count;
        ratings.restart(self.clock, false);
        if let Some(prior) = prior {
            rewards.warm(prior);
        }
        let untried = self.untried_arm(next_draw);
        self.arms[arm] =
            Arc::new(Arm { pulls, epoch: epoch + 1, last_seen_ms, rewards, ratings, ties, ..untried });
    }

    /// Forgets every arm's rewards, and nothing else. It counts as neither a change nor a reset.
    pub fn forget_rewards(&mut self) {
        self.arms.iter_mut().for_each(|arm| Arc::make_mut(arm).rewards.restart(self.clock, false));
    }

    /// Learns from one pull, and ages the evidence of every arm.
    ///
    /// Failures and short answers arrive before slow answers. `decided_at_ms` tells the change detector the
    /// true order, so that it does not take this for a change. Times may repeat, and a clock jump does no
    /// lasting harm.
    ///
    /// ```
    /// # use pointsman_posterior::{Bandit, Observation};
    /// # let mut bandit = Bandit::default();
    /// # let arm = bandit.add_arm([7; 32]);
    /// let taking = |ms| Observation { reward: 1.0, latency_ms: Some(ms), ..Observation::default() };
    /// for at_ms in 0..1_000 {
    ///     bandit.observe(arm, taking(400.0), at_ms);
    /// }
    /// let slowdown = (1_000..1_100).find_map(|at_ms| bandit.observe(arm, taking(1_200.0), at_ms).latency_shift);
    /// assert_eq!(slowdown.map(|shift| shift.to.round()), Some(1_200.0));
    /// ```
    pub fn observe(
        &mut self,
        arm: usize,
        observation: impl Into<Observation>,
        decided_at_ms: u64,
    ) -> Observed {
        self.observe_with_loan(arm, observation.into(), decided_at_ms, Sums::default())
    }

    /// The same, where the arm's family has `lent` it rewards.
    pub(crate) fn observe_with_loan(
        &mut self,
        arm: usize,
        observation: Observation,
        decided_at_ms: u64,
        lent: Sums,
    ) -> Observed {
        self.clock.advance(observation.reward, self.arms.len());
        self.newest_ms = newer(self.newest_ms, decided_at_ms);
        let (now, pulled) = (self.clock, Arc::make_mut(&mut self.arms[arm]));
        pulled.pulls += 1;
        pulled.last_seen_ms = Some(newer(pulled.last_seen_ms.unwrap_or(0), decided_at_ms));
        let draw = pulled.next_draw;
        pulled.next_draw = draw.following();

        let recorded =
            pulled.rewards.record((now, &mut self.rewards), &observation, draw, decided_at_ms, lent);
        let share = pulled.rewards.share();
        let share = if recorded.is_ok() { share } else { Share { mass: 0, ..share } };
        let reward_shift = self.announce(arm, |arm| &mut arm.rewards, recorded.unwrap_or(None));
        let [latency_shift, cost_shift] = self.observe_answer(arm, &observation, decided_at_ms);
        Observed { draw, share, reward_shift, latency_shift, cost_shift }
    }

    /// Learns from a decision's first rating, from 0 to 1, given the `draw` of its completion.
    ///
    /// `None` is a withdrawal that came first: it adds nothing, but fixes the share for later revisions.
    pub fn rate(&mut self, arm: usize, draw: Draw, rating: Option<f64>) -> Rated {
        self.rate_with_loan(arm, draw, rating, Sums::default())
    }

    /// The same, where the arm's family has `lent` it ratings.
    pub(crate) fn rate_with_loan(
        &mut self,
        arm: usize,
        draw: Draw,
        rating: Option<f64>,
        lent: Sums,
    ) -> Rated {
        let track = &mut Arc::make_mut(&mut self.arms[arm]).ratings;
        track.advance(self.clock);
        let shift = rating.and_then(|rating| {
            track.watch([draw.wins(rating).into(), rating], Disorder::default(), FamilyAdjustment::lent(lent))
        });
        let share = track.evidence.add(track.ageing.doublings, rating);
        Rated {
            share,
            shift: self.announce(arm, |arm| &mut arm.ratings, shift.map(Shift::within_unit_range)),
        }
    }

    /// Replaces the rating `from` with `to`, as if `to` had been given in the first place.
    ///
    /// # Errors
    ///
    /// [`Stale`], with nothing changed, if the arm no longer holds `share`.
    ///
    /// ```
    /// # use pointsman_posterior::{Bandit, Weights};
    /// # let mut bandit = Bandit::default();
    /// # let arm = bandit.add_arm([7; 32]);
    /// let draw = bandit.observe(arm, 1.0, 0).draw;
    /// let share = bandit.rate(arm, draw, Some(0.3)).share;
    /// bandit.revise(arm, share, Some(0.3), None)?;
    /// assert_eq!(bandit.posteriors(Weights::default()).arms[arm].facts.rating_mass, 0.0);
    ///
    /// bandit.reset_arm(arm, None);
    /// assert!(bandit.revise(arm, share, None, Some(1.0)).is_err());
    /// # Ok::<(), pointsman_posterior::Stale>(())
    /// ```
    pub fn revise(
        &mut self,
        arm: usize,
        share: Share,
        from: Option<f64>,
        to: Option<f64>,
    ) -> Result<(), Stale> {
        let track = &mut Arc::make_mut(&mut self.arms[arm]).ratings;
        if track.at(self.clock).share().generation.saturating_sub(share.generation) > 1 {
            return Err(Stale);
        }
        track.evidence.replace(share, from, to)
    }

    /// Clears its links to a family that no longer exists. Nothing is withdrawn from that family.
    pub fn forget_parent(&mut self) {
        self.levels = Default::default();
        (0..self.arms.len()).for_each(|arm| self.arm_mut(arm).ties = Ties::default());
    }

    pub(crate) fn arm_mut(&mut self, arm: usize) -> &mut Arm {
        Arc::make_mut(&mut self.arms[arm])
    }

    pub(crate) fn untried_arm(&self, next_draw: Draw) -> Arm {
        Arm {
            next_draw,
            pulls: 0,
            epoch: 0,
            last_seen_ms: None,
            rewards: Track::new(self.clock, self.rewards.count),
            ratings: Track::new(self.clock, 0),
            latency: Track::new(self.clock, self.latencies.count),
            cost: Track::new(self.clock, self.costs.count),
            free_share: None,
            best_latency: None,
            unweighed_latency: None,
            unweighed_cost: None,
            ties: Ties::default(),
        }
    }

    /// Takes in all of an observation but its reward, and returns the changes in latency and in cost.
    fn observe_answer(&mut self, arm: usize, observation: &Observation, order: u64) -> [Option<Shift>; 2] {
        let (now, pulled) = (self.clock, Arc::make_mut(&mut self.arms[arm]));
        if observation.reward > 0.0 {
            pulled.ratings.advance(now);
            pulled.ratings.evidence.served += 1.0;
        }
        let Some((latency_ms, cost_usd)) = observation.weighed_measures() else {
            pulled.note_unweighed(observation);
            return [None; 2];
        };
        let (mut latency_shift, mut cost_shift) = (None, None);
        if let Some(ms) = latency_ms.filter(|&ms| ms > 0.0) {
            latency_shift = pulled.latency.record((now, &mut self.latencies), ms, order);
            pulled.note_best_latency(self.newest_ms);
        }
        if let Some(usd) = cost_usd {
            pulled.note_whether_free(usd);
            if usd > 0.0 {
                cost_shift = pulled.cost.record((now, &mut self.costs), usd, order);
            } else {
                pulled.cost.note_heard(&mut self.costs);
            }
        }
        [
            self.announce(arm, |arm| &mut arm.latency, latency_shift),
            self.announce(arm, |arm| &mut arm.cost, cost_shift),
        ]
    }

    /// If there was a change, starts the arm's next epoch, and makes the same track of every other arm age
    /// faster.
    fn announce<E: Evidence>(
        &mut self,
        arm: usize,
        track: impl Fn(&mut Arm) -> &mut Track<E>,
        shift: Option<Shift>,
    ) -> Option<Shift> {
        shift?;
        Arc::make_mut(&mut self.arms[arm]).epoch += 1;
        for (_, rival) in self.arms.iter_mut().enumerate().filter(|&(index, _)| index != arm) {
            track(Arc::make_mut(rival)).rejuvenate(self.clock);
        }
        shift
    }
}

fn newer(held_ms: u64, decided_at_ms: u64) -> u64 {
    if held_ms.saturating_sub(decided_at_ms) > CLOCK_SETBACK_MS {
        decided_at_ms
    } else {
        held_ms.max(decided_at_ms)
    }
}
