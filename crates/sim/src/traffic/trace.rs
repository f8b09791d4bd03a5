//! What happened in one run.

use std::ops::Range;

use pointsman_protocol::Change;
use serde::Serialize;

use crate::comparison::Run;

/// One run, request by request.
#[derive(Clone, Debug)]
pub struct Trace {
    /// In the order of their arrival.
    pub requests: Vec<Request>,
    /// What the learner detected. An arm's name is its index, and times count from the start of the run.
    pub changes: Vec<Change>,
}

/// The outcome of one simulated request.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    /// When it arrived, in seconds from the start of the run.
    pub at_s: f64,
    /// The arm that was tried first.
    pub arm: usize,
    /// How that went.
    pub first_attempt: FirstAttempt,
    /// The score of the best routing, less the expected score of that attempt.
    pub regret: f64,
    /// The caller's wait for an answer or its first token, over all attempts; `None` if none came.
    pub latency_ms: Option<f64>,
    /// What the answer cost, in dollars; 0 if none came.
    pub cost_usd: f64,
    /// The chance that the answer was right.
    pub accuracy: f64,
}

/// How a request's first attempt went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FirstAttempt {
    /// It was answered.
    Served,
    /// It got an error.
    Failed,
    /// It got a 429.
    RateLimited,
    /// It got nothing, and the caller gave up.
    Stalled,
}

/// The cost, latency, failures and accuracy of some traffic.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Facts {
    /// The bill for a thousand answers.
    pub usd_per_thousand: f64,
    /// The median wait for an answer.
    pub latency_p50_ms: f64,
    /// The 95th percentile of that wait.
    pub latency_p95_ms: f64,
    /// The share of first attempts that failed, were refused or went unanswered.
    pub failure_rate: f64,
    /// The share of answers that are right.
    pub accuracy: f64,
}

impl Trace {
    /// The share of these requests that went to `arm` first.
    pub fn share(&self, arm: usize, requests: Range<usize>) -> f64 {
        self.requests[requests.clone()].iter().filter(|request| request.arm == arm).count() as f64
            / requests.len() as f64
    }

    /// The regret of all requests.
    pub fn regret(&self) -> f64 {
        self.requests.iter().map(|request| request.regret).sum()
    }

    /// The facts of these requests.
    pub fn facts(&self, requests: Range<usize>) -> Facts {
        let requests = &self.requests[requests];
        let mut latencies: Vec<f64> = requests.iter().filter_map(|request| request.latency_ms).collect();
        let answers = latencies.len().max(1) as f64;
        let mut quantile = |share: f64| match latencies.len() {
            0 => 0.0,
            count => *latencies.select_nth_unstable_by((share * count as f64) as usize, f64::total_cmp).1,
        };
        let failures =
            requests.iter().filter(|request| request.first_attempt != FirstAttempt::Served).count();
        Facts {
            usd_per_thousand: 1000.0 * requests.iter().map(|request| request.cost_usd).sum::<f64>() / answers,
            latency_p50_ms: quantile(0.5),
            latency_p95_ms: quantile(0.95),
            failure_rate: failures as f64 / requests.len() as f64,
            accuracy: requests.iter().map(|request| request.accuracy).sum::<f64>() / answers,
        }
    }

    pub(crate) fn summarise(self) -> Run {
        let mut run = Run::new(self.requests.len() as u64);
        self.requests.iter().for_each(|request| run.add(request.regret));
        (run.alarms, run.facts) = (self.changes.len() as u64, Some(self.facts(0..self.requests.len())));
        run
    }
}

impl Facts {
    /// The plain mean, for runs of one scenario.
    pub(crate) fn mean(all: impl Iterator<Item = Self>) -> Option<Self> {
        Self::combine(all, |value| value, |value| value)
    }

    /// For scenarios whose prices and speeds differ in scale.
    pub(crate) fn typical(all: impl Iterator<Item = Self>) -> Option<Self> {
        Self::combine(all, f64::ln, f64::exp)
    }

    /// Averages dollars and latencies on the scale that `to` leads to, and shares as they are.
    fn combine(all: impl Iterator<Item = Self>, to: fn(f64) -> f64, back: fn(f64) -> f64) -> Option<Self> {
        let all: Vec<_> = all.collect();
        let mean = |value: &dyn Fn(&Self) -> f64| all.iter().map(value).sum::<f64>() / all.len() as f64;
        (!all.is_empty()).then(|| Self {
            usd_per_thousand: back(mean(&|facts| to(facts.usd_per_thousand))),
            latency_p50_ms: back(mean(&|facts| to(facts.latency_p50_ms))),
            latency_p95_ms: back(mean(&|facts| to(facts.latency_p95_ms))),
            failure_rate: mean(&|facts| facts.failure_rate),
            accuracy: mean(&|facts| facts.accuracy),
        })
    }
}
