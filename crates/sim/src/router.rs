//! A gateway and its learner in miniature, with the delays between them. Time is counted in decisions.

use std::collections::BTreeMap;

use pointsman_gateway::guarded_share;
use pointsman_posterior::{Draw, Observation, Sampler, StatedQuality, Weights};
use rand::RngExt;
use rand_distr::StandardNormal;
use serde::Serialize;

use crate::learner::{Keys, Learner};
use crate::{Method, Random};

/// Delays are log-normal with this sigma, so that one in a hundred takes over four times the mean.
const DELAY_SPREAD: f64 = 0.75;

/// How long rewards, ratings and parameters take to arrive, counted in decisions. All but `refresh` are
/// means, so arrivals overtake one another.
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
    pub observation: Observation,
    pub rating: Option<f64>,
}

/// What the learner maximises.
pub(crate) fn score(reward: f64, rating: f64, rating_weight: f64) -> f64 {
    reward * (1.0 - rating_weight + rating_weight * rating)
}

struct Key {
    samplers: Vec<Sampler>,
    /// `None` for a rule that has no guard.
    quality_evidence: Option<f64>,
    /// The number of the refresh that the samplers are from.
    refresh: Option<u64>,
}

enum News {
    Reward { outcome: Outcome, order: u64 },
    Rating { rating: f64, draw: Draw },
}

pub(crate) struct Router {
    method: Method,
    delays: Delays,
    rating_weight: f64,
    learner: Learner,
    keys: Vec<Key>,
    /// By time of arrival: the key and the arm, and what is heard of it.
    on_the_way: BTreeMap<u64, Vec<([usize; 2], News)>>,
    now: u64,
    pub random: Random,
    /// Whether the arms name different models, so that the guard on quality applies.
    pub guards_quality: bool,
}

impl Router {
    pub fn new(
        method: Method,
        keys: Keys,
        arms: usize,
        delays: Delays,
        weights: Weights,
        mut random: Random,
    ) -> Self {
        Self {
            method,
            delays: Delays { refresh: delays.refresh.max(1), ..delays },
            rating_weight: weights.rating,
            learner: Learner::new(method, keys, arms, weights, &mut random),
            keys: (0..keys.count)
                .map(|_| Key {
                    samplers: vec![Sampler::default(); arms],
                    quality_evidence: None,
                    refresh: None,
                })
                .collect(),
            on_the_way: BTreeMap::new(),
            now: 0,
            random,
            guards_quality: false,
        }
    }

    /// States the quality of each arm of each key.
    pub fn state_qualities(&mut self, stated: Vec<Vec<StatedQuality>>) {
        self.learner.state_qualities(stated);
    }

    /// Starts the next decision, and returns the arm chosen.
    pub fn decide(&mut self, key: usize) -> usize {
        self.decide_among(key, |_| true)
    }

    pub fn decide_among(&mut self, key: usize, is_offered: impl Fn(usize) -> bool) -> usize {
        while let Some(due) = self.on_the_way.first_entry().filter(|due| *due.key() <= self.now) {
            due.remove().into_iter().for_each(|(place, news)| self.learn(place, news));
        }
        let (Key { samplers, quality_evidence, refresh }, latest) =
            (&mut self.keys[key], self.now / u64::from(self.delays.refresh));
        if refresh.replace(latest) != Some(latest) {
            *quality_evidence = self.learner.publish(key, samplers);
        }
        self.now += 1;
        let is_guarded = self.guards_quality
            && quality_evidence.is_some_and(|evidence| self.random.random::<f64>() < guarded_share(evidence));
        let mut highest = (0, f64::NEG_INFINITY);
        for (arm, sampler) in samplers.iter().enumerate().filter(|&(arm, _)| is_offered(arm)) {
            let draw = if is_guarded { self.random.random() } else { sampler.sample(&mut self.random) };
            if draw > highest.1 {
                highest = (arm, draw);
            }
        }
        highest.0
    }

    /// Sends the outcome of the latest decision on its way.
    pub fn report(&mut self, key: usize, arm: usize, mut outcome: Outcome) {
        let reward = &mut outcome.observation.reward;
        // Other methods can take a rating only as part of the reward, so they get it there, without its
        // delay.
        if let Some(rating) = outcome.rating.take_if(|_| !self.method.takes_facts()) {
            *reward = score(*reward, rating, self.rating_weight);
        }
        let delay = if *reward > 0.0 { self.delays.reward } else { self.delays.failure };
        self.send(delay, [key, arm], News::Reward { outcome, order: self.now });
    }

    /// Changes that the rule has detected.
    pub fn alarms(&self) -> u64 {
        self.learner.alarms()
    }

    fn send(&mut self, mean_delay: u32, place: [usize; 2], news: News) {
        let mut due = self.now;
        if mean_delay > 0 {
            let normal: f64 = self.random.sample(StandardNormal);
            due +=
                (f64::from(mean_delay) * (DELAY_SPREAD * (normal - DELAY_SPREAD / 2.0)).exp()).round() as u64;
        } else if self.keys.len() == 1 {
            return self.learn(place, news);
        }
        // A key is published at its first decision after a refresh, and must not see what has arrived since.
        if self.keys.len() > 1 {
            due = due.next_multiple_of(self.delays.refresh.into());
        }
        self.on_the_way.entry(due).or_default().push((place, news));
    }

    fn learn(&mut self, place: [usize; 2], news: News) {
        match news {
            News::Reward { outcome, order } => {
                let draw = self.learner.observe(place, outcome.observation, order, &mut self.random);
                if let Some((rating, draw)) = outcome.rating.zip(draw) {
                    self.send(self.delays.rating, place, News::Rating { rating, draw });
                }
            }
            News::Rating { rating, draw } => self.learner.rate(place, draw, rating, &mut self.random),
        }
    }
}
