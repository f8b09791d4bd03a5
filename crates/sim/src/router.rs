//! A gateway and its learner in miniature, with the delays between them. Time is counted in decisions.

use std::collections::BTreeMap;

use pointsman_posterior::{Bandit, Draw, Sampler, Weights};
use rand::RngExt;
use rand_distr::StandardNormal;
use serde::Serialize;

use crate::baseline::Baseline;
use crate::{Method, Random};

/// Delays are log-normal with this sigma, so that one in a hundred takes over four times the mean.
const DELAY_SPREAD: f64 = 0.75;

/// How long news takes, in decisions. All but `refresh` are means, so arrivals overtake one another.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Delays {
    /// Between fetches of the parameters.
    pub refresh: u32,
    /// Until a reward above zero arrives.
    pub reward: u32,
    /// Until a reward of zero arrives.
    pub failure: u32,
    /// From a reward's arrival until its rating's.
    pub rating: u32,
}

impl Default for Delays {
    fn default() -> Self {
        Self { refresh: 50, reward: 0, failure: 0, rating: 200 }
    }
}

/// How a call went.
#[derive(Clone, Copy)]
pub(crate) struct Outcome {
    pub reward: f64,
    pub rating: Option<f64>,
}

/// What the learner maximises.
pub(crate) fn score(reward: f64, rating: f64, rating_weight: f64) -> f64 {
    reward * (1.0 - rating_weight + rating_weight * rating)
}

enum Rule {
    Product(Bandit),
    Baseline(Baseline),
}

struct Key {
    rule: Rule,
    samplers: Vec<Sampler>,
    is_behind: bool,
}

enum News {
    Reward { outcome: Outcome, order: u64 },
    Rating { rating: f64, draw: Draw },
}

pub(crate) struct Router {
    method: Method,
    delays: Delays,
    rating_weight: f64,
    keys: Vec<Key>,
    /// Keys that have learned since the last refresh.
    behind: Vec<usize>,
    /// By time of arrival: the key, the arm and what is heard of it.
    on_the_way: BTreeMap<u64, Vec<(usize, usize, News)>>,
    now: u64,
    pub random: Random,
    /// Changes that the rule has detected.
    pub alarms: u64,
}

impl Router {
    pub fn new(
        method: Method,
        [keys, arms]: [usize; 2],
        delays: Delays,
        rating_weight: f64,
        mut random: Random,
    ) -> Self {
        let mut rule = || match method {
            Method::Pointsman | Method::Overwrite => {
                let mut bandit = Bandit::default();
                (0..arms).for_each(|_| _ = bandit.add_arm(random.random()));
                Rule::Product(bandit)
            }
            _ => Rule::Baseline(Baseline::new(method, arms)),
        };
        let keys = (0..keys)
            .map(|_| Key { rule: rule(), samplers: vec![Sampler::default(); arms], is_behind: false })
            .collect();
        Self {
            method,
            delays,
            rating_weight,
            keys,
            behind: Vec::new(),
            on_the_way: BTreeMap::new(),
            now: 0,
            random,
            alarms: 0,
        }
    }

    /// Starts the next decision, and returns the arm chosen.
    pub fn decide(&mut self, key: usize) -> usize {
        while let Some(due) = self.on_the_way.first_entry().filter(|due| *due.key() <= self.now) {
            due.remove().into_iter().for_each(|(key, arm, news)| self.learn(key, arm, news));
        }
        if self.now.is_multiple_of(self.delays.refresh.max(1).into()) {
            self.refresh();
        }
        self.now += 1;
        let mut highest = (0, f64::NEG_INFINITY);
        for (arm, sampler) in self.keys[key].samplers.iter().enumerate() {
            let draw = sampler.sample(&mut self.random);
            if draw > highest.1 {
                highest = (arm, draw);
            }
        }
        highest.0
    }

    /// Sends the outcome of the latest decision on its way.
    pub fn report(&mut self, key: usize, arm: usize, mut outcome: Outcome) {
        // The other methods have no place for a rating but the reward. They get it there without its delay.
        if let Some(rating) = outcome.rating.take_if(|_| self.method != Method::Pointsman) {
            outcome.reward = score(outcome.reward, rating, self.rating_weight);
        }
        let delay = if outcome.reward > 0.0 { self.delays.reward } else { self.delays.failure };
        self.send(delay, key, arm, News::Reward { outcome, order: self.now });
    }

    fn send(&mut self, mean_delay: u32, key: usize, arm: usize, news: News) {
        if mean_delay == 0 {
            return self.learn(key, arm, news);
        }
        let normal: f64 = self.random.sample(StandardNormal);
        let delay = f64::from(mean_delay) * (DELAY_SPREAD * (normal - DELAY_SPREAD / 2.0)).exp();
        self.on_the_way.entry(self.now + delay.round() as u64).or_default().push((key, arm, news));
    }

    fn learn(&mut self, key: usize, arm: usize, news: News) {
        if !std::mem::replace(&mut self.keys[key].is_behind, true) {
            self.behind.push(key);
        }
        match (&mut self.keys[key].rule, news) {
            (Rule::Product(bandit), News::Reward { outcome, order }) => {
                let observed = bandit.observe(arm, outcome.reward, order);
                self.alarms += u64::from(observed.reward_shift.is_some());
                if let Some(rating) = outcome.rating {
                    self.send(self.delays.rating, key, arm, News::Rating { rating, draw: observed.draw });
                }
            }
            (Rule::Product(bandit), News::Rating { rating, draw }) => {
                self.alarms += u64::from(bandit.rate(arm, draw, Some(rating)).shift.is_some());
            }
            (Rule::Baseline(baseline), News::Reward { outcome, .. }) => baseline.observe(arm, outcome.reward),
            (Rule::Baseline(_), News::Rating { .. }) => unreachable!("only the product's rule sends ratings"),
        }
    }

    fn refresh(&mut self) {
        for key in self.behind.drain(..) {
            let Key { rule, samplers, is_behind } = &mut self.keys[key];
            *is_behind = false;
            samplers.clear();
            match rule {
                Rule::Product(bandit) => {
                    let arms =
                        bandit.posteriors(Weights { rating: self.rating_weight, ..Weights::default() }).arms;
                    samplers.extend(arms.iter().map(|arm| Sampler::new(arm.shape.alpha, arm.shape.beta)))
                }
                Rule::Baseline(baseline) => {
                    samplers.extend(baseline.shapes().map(|[alpha, beta]| Sampler::new(alpha, beta)))
                }
            }
        }
    }
}
