use std::collections::VecDeque;

use pointsman_protocol::{Choice, DEFAULT_COMPOSITION, Event, Measures, Name, Signal};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

/// A seeded source of completed decisions with 32-character ids and both measures, spread evenly over the keys of one
/// family and their arms.
#[derive(Debug)]
pub struct Decisions {
    random: SmallRng,
    keys: Vec<Name>,
    arms: Vec<Name>,
}

impl Decisions {
    /// A source for `keys` keys of `arms` arms each.
    pub fn new(seed: u64, keys: usize, arms: usize) -> Self {
        let names = |prefix, count| (0..count).map(|number| format!("{prefix}-{number}").into()).collect();
        Self {
            random: SmallRng::seed_from_u64(seed),
            keys: names("bench/key", keys),
            arms: names("model", arms),
        }
    }

    /// The names of its keys, which are `bench/key-0` and so on.
    pub fn keys(&self) -> &[Name] {
        &self.keys
    }

    /// The completion of a new decision, which started up to `duration_ms` before `now_ms`.
    pub fn completion(&mut self, now_ms: u64, duration_ms: u64) -> Event {
        Event {
            id: format!("{:032x}", self.random.random::<u128>()).into(),
            decision_at_ms: Some(now_ms - self.random.random_range(0..=duration_ms)),
            key: self.keys[self.random.random_range(0..self.keys.len())].clone(),
            composition: Name::const_new(DEFAULT_COMPOSITION),
            signal: Signal::Completion {
                arm: self.arm(),
                reward: f64::from(self.random.random_range(500..=1000)) / 1000.0,
                measures: Measures {
                    latency_ms: Some(self.random.random_range(200..4_000).into()),
                    cost_usd: Some(f64::from(self.random.random_range(100..5_000)) / 1e6),
                },
                choice: Choice::Learned,
            },
        }
    }

    /// A rating of that decision.
    pub fn rating(&mut self, decision: &Event, revision: u64) -> Event {
        let rating = Some(self.random.random_bool(0.8).into());
        Event { signal: Signal::Rating { revision, rating }, ..decision.clone() }
    }

    fn arm(&mut self) -> Name {
        self.arms[self.random.random_range(0..self.arms.len())].clone()
    }
}

/// What a gateway sends: completions out of order, 5% of them after a failed attempt, 15% rated a second later
/// and 1% rated beforehand. 2% of all events are sent again.
#[derive(Debug)]
pub struct Mix {
    decisions: Decisions,
    ready: VecDeque<Event>,
    /// Ratings and retries, with when each is due and whether it is a retry.
    later: VecDeque<(u64, Event, bool)>,
}

impl Mix {
    /// The longest that a call takes.
    const DURATION_MS: u64 = 1_000;
    /// How much later ratings and retries come.
    const DELAY_MS: u64 = 1_000;

    /// A mix that draws its completions from `decisions`, and its randomness too.
    pub fn new(decisions: Decisions) -> Self {
        Self { decisions, ready: VecDeque::new(), later: VecDeque::new() }
    }

    /// The next event, and whether it has been given before.
    pub fn next(&mut self, now_ms: u64) -> (Event, bool) {
        let (event, is_retry) = match self.later.pop_front_if(|(due_ms, ..)| *due_ms <= now_ms) {
            Some((_, event, is_retry)) => (event, is_retry),
            None => (self.ready.pop_front().unwrap_or_else(|| self.decide(now_ms)), false),
        };
        if !is_retry && self.decisions.random.random_bool(0.02) {
            self.later.push_back((now_ms + Self::DELAY_MS, event.clone(), true));
        }
        (event, is_retry)
    }

    /// The first event of a new decision.
    fn decide(&mut self, now_ms: u64) -> Event {
        let completion = self.decisions.completion(now_ms, Self::DURATION_MS);
        if self.decisions.random.random_bool(0.15) {
            self.later.push_back((now_ms + Self::DELAY_MS, self.decisions.rating(&completion, 2), false));
        }
        let first = match self.decisions.random.random_range(0..100) {
            0 => self.decisions.rating(&completion, 1),
            1..=5 => Event { signal: Signal::failed_attempt(self.decisions.arm(), 1), ..completion.clone() },
            _ => return completion,
        };
        self.ready.push_back(completion);
        first
    }
}
