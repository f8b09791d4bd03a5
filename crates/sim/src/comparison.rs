//! Runs every method many times, and sums the runs up.

use rand::{RngExt, SeedableRng};
use rayon::prelude::*;
use serde::Serialize;

use crate::traffic::Facts;
use crate::{Delays, Group, Method, Random};

/// The points on a curve of regret.
const CURVE_POINTS: usize = 100;

/// What simulations and replays have in common.
#[derive(Clone, Debug, Serialize)]
pub struct Plan {
    /// The methods to compare.
    pub methods: Vec<Method>,
    /// Runs of each; at least two, for a standard error.
    pub runs: u32,
    /// The seed of all randomness. The same seed gives the same figures.
    pub seed: u64,
    /// How long rewards, ratings and parameters take to arrive.
    pub delays: Delays,
}

impl Default for Plan {
    fn default() -> Self {
        Self { methods: Method::ALL.into(), runs: 10, seed: 1, delays: Delays::default() }
    }
}

impl Plan {
    pub(crate) fn methods(&self, group: Group) -> Vec<Method> {
        Method::ALL
            .into_iter()
            .filter(|method| self.methods.contains(method) && method.runs_in(group))
            .collect()
    }

    /// Makes the runs in parallel. Each gets the same randomness whatever the method, so all meet the same worlds.
    pub(crate) fn repeat<T: Send>(&self, run: impl Fn(Random) -> T + Send + Sync) -> Vec<T> {
        let first: u64 = Random::seed_from_u64(self.seed).random();
        (0..self.runs)
            .into_par_iter()
            .map(|index| run(Random::seed_from_u64(first ^ u64::from(index))))
            .collect()
    }
}

/// A mean over runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    /// The arithmetic mean of the runs' values.
    pub mean: f64,
    /// The standard error of that mean, from the spread between runs.
    pub standard_error: f64,
}

impl Estimate {
    pub(crate) fn of(values: impl ExactSizeIterator<Item = f64> + Clone) -> Self {
        let count = values.len() as f64;
        let mean = values.clone().sum::<f64>() / count;
        let variance = values.map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
        Self { mean, standard_error: (variance / count).sqrt() }
    }
}

/// The cumulative regret of one run.
pub(crate) struct Run {
    decisions: u64,
    made: u64,
    regret: f64,
    curve: Vec<f64>,
    pub alarms: u64,
    pub facts: Option<Facts>,
}

impl Run {
    pub fn new(decisions: u64) -> Self {
        Self {
            decisions,
            made: 0,
            regret: 0.0,
            curve: Vec::with_capacity(CURVE_POINTS),
            alarms: 0,
            facts: None,
        }
    }

    pub fn add(&mut self, regret: f64) {
        self.regret += regret;
        self.made += 1;
        while (self.curve.len() as u64 + 1) * self.decisions <= self.made * CURVE_POINTS as u64 {
            self.curve.push(self.regret);
        }
    }
}

/// How one method did.
#[derive(Clone, Debug, Serialize)]
pub struct Standing {
    /// The method that these figures are of.
    pub method: Method,
    /// The score lost in a run, against always choosing the best arm.
    pub regret: Estimate,
    /// Detected changes per million decisions. Where nothing changes, these are false alarms.
    pub alarms_per_million: f64,
    /// Its mean cost, latency, failures and accuracy; only on realistic traffic.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub facts: Option<Facts>,
    /// The mean regret after each hundredth of a run.
    pub curve: Vec<f64>,
}

impl Standing {
    pub(crate) fn of(method: Method, runs: &[Run]) -> Self {
        let over_runs = |value: &dyn Fn(&Run) -> f64| Estimate::of(runs.iter().map(value));
        Self {
            method,
            regret: over_runs(&|run| run.regret),
            alarms_per_million: over_runs(&|run| run.alarms as f64 * 1e6 / run.decisions as f64).mean,
            facts: Facts::mean(runs.iter().filter_map(|run| run.facts)),
            curve: (0..CURVE_POINTS).map(|point| over_runs(&|run| run.curve[point]).mean).collect(),
        }
    }
}

/// How every method did in one scenario, or on one table.
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    /// The scenario's name, or `replay`.
    pub name: &'static str,
    /// The decisions in a run.
    pub decisions: u64,
    /// One for each method.
    pub methods: Vec<Standing>,
}
