//! Providers, the requests that they get, and the incidents that change them.

use rand::RngExt;
use rand_distr::StandardNormal;

use crate::Random;

/// Every prompt has this many tokens.
const PROMPT_TOKENS: f64 = 300.0;
/// The standard deviation, in logarithms, of the length under `Lengths::Even` and of a provider's speed from
/// call to call.
pub(super) const JITTER: f64 = 0.3;

/// One deployment of one model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Provider {
    /// The wait for the first token, once the call has a slot.
    pub first_token_ms: f64,
    /// The time for each token after it.
    pub ms_per_token: f64,
    /// The price of a million tokens in, and of a million out.
    pub usd_per_million: [f64; 2],
    /// The share of calls that fail at once.
    pub failure_rate: f64,
    /// The share of answers that are right, and get a thumbs-up if they are rated.
    pub accuracy: f64,
    /// How many calls it serves at a time; the rest queue.
    pub slots: Option<usize>,
    /// What it admits before it answers 429.
    pub quota: Option<Quota>,
    /// The share of calls that get a 429 for no reason.
    pub stray_rate_limits: f64,
    /// Whether it takes calls and never answers.
    pub is_stalled: bool,
}

/// A token bucket of calls.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quota {
    /// The rate at which it fills.
    pub calls_per_s: f64,
    /// It holds this many seconds' worth.
    pub burst_s: f64,
    /// Whether its refusals say when to retry.
    pub sends_retry_after: bool,
}

/// How long answers are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lengths {
    /// From 10 to 2,000 tokens, log-uniformly.
    Varied,
    /// About 150 tokens.
    Even,
}

/// Which ratings users bother to send.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Feedback {
    /// Thumbs up and down alike.
    Both,
    /// Only thumbs down.
    Complaints,
    /// Only thumbs up.
    Praise,
}

/// A change in one provider's behaviour during a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Incident {
    /// When it happens, as the share of the run's requests that have arrived.
    pub at: f64,
    /// The provider's index in [`World::providers`].
    pub arm: usize,
    /// What it is from then on.
    pub provider: Provider,
}

/// One key's traffic.
#[derive(Clone, Debug, PartialEq)]
pub struct World {
    /// The mean rate of requests, which arrive at random.
    pub requests_per_s: f64,
    /// The arms, as they start.
    pub providers: Vec<Provider>,
    /// The changes to providers during a run, in any order.
    pub incidents: Vec<Incident>,
    /// How long answers are.
    pub lengths: Lengths,
    /// Whether answers are streamed, so that their latency ends at the first token.
    pub is_streamed: bool,
    /// The share of answers that a user judges.
    pub rated_share: f64,
    /// Which of those judgements are sent.
    pub feedback: Feedback,
    /// Whether outcomes are reported at once, as if answers took no time. It shows the rule apart from delays.
    pub is_instant: bool,
}

impl Provider {
    /// A sound provider of middling speed, at this many dollars for a million tokens out and a quarter of that in.
    pub fn priced(usd_per_million: f64) -> Self {
        Self {
            first_token_ms: 300.0,
            ms_per_token: 8.0,
            usd_per_million: [usd_per_million / 4.0, usd_per_million],
            failure_rate: 0.005,
            accuracy: 1.0,
            slots: None,
            quota: None,
            stray_rate_limits: 0.0,
            is_stalled: false,
        }
    }

    /// The same, taking `factor` times as long.
    #[must_use]
    pub fn slowed(self, factor: f64) -> Self {
        Self {
            first_token_ms: self.first_token_ms * factor,
            ms_per_token: self.ms_per_token * factor,
            ..self
        }
    }

    /// The same, at `factor` times the price.
    #[must_use]
    pub fn repriced(self, factor: f64) -> Self {
        Self { usd_per_million: self.usd_per_million.map(|price| price * factor), ..self }
    }

    /// The same, failing this share of its calls.
    #[must_use]
    pub fn failing(self, failure_rate: f64) -> Self {
        Self { failure_rate, ..self }
    }

    pub(super) fn cost_usd(&self, tokens: f64) -> f64 {
        (PROMPT_TOKENS * self.usd_per_million[0] + tokens * self.usd_per_million[1]) / 1e6
    }

    /// The time to the last token, with no queue.
    pub(super) fn duration_s(&self, tokens: f64) -> f64 {
        (self.first_token_ms + tokens * self.ms_per_token) / 1000.0
    }
}

impl Lengths {
    pub(super) fn draw(self, random: &mut Random) -> f64 {
        match self {
            Self::Varied => varied(random.random()),
            Self::Even => even(random.sample(StandardNormal)),
        }
    }

    /// Equally likely lengths, for taking means over.
    pub(super) fn typical(self) -> Vec<f64> {
        match self {
            Self::Varied => (0..32).map(|part| varied((f64::from(part) + 0.5) / 32.0)).collect(),
            Self::Even => [-1.0, 1.0].map(even).into(),
        }
    }
}

fn varied(quantile: f64) -> f64 {
    10.0 * 200f64.powf(quantile)
}

fn even(deviations: f64) -> f64 {
    150.0 * (JITTER * deviations).exp()
}

impl World {
    /// Answers of varied length, whole and unrated, with no incident.
    pub fn new(requests_per_s: f64, providers: impl Into<Vec<Provider>>) -> Self {
        Self {
            requests_per_s,
            providers: providers.into(),
            incidents: Vec::new(),
            lengths: Lengths::Varied,
            is_streamed: false,
            rated_share: 0.0,
            feedback: Feedback::Both,
            is_instant: false,
        }
    }

    /// Applies `change` to an arm during this part of the run, given as shares from 0 to 1. An end of 1 or
    /// more is never reached.
    #[must_use]
    pub fn with(
        mut self,
        arm: usize,
        during: std::ops::Range<f64>,
        change: impl Fn(Provider) -> Provider,
    ) -> Self {
        let usual = self.providers[arm];
        self.incidents.push(Incident { at: during.start, arm, provider: change(usual) });
        self.incidents.push(Incident { at: during.end, arm, provider: usual });
        self
    }
}
