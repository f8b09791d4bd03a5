//! The event loop: requests arrive, attempts take time, and a failed one falls back to the next arm.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use pointsman_gateway::Served;
use rand::{RngExt, SeedableRng};
use rand_distr::{Exp1, StandardNormal};

use super::alternatives::{Alternative, Setting};
use super::pointsman::Pointsman;
use super::policy::{Call, Deployment, News, Policy};
use super::score::{Scores, penalty};
use super::trace::{FirstAttempt, Request, Trace};
use super::world::{Feedback, JITTER, Provider, World};
use crate::{Method, Random};

/// How long an error or a 429 takes to come.
const REFUSAL_S: f64 = 0.05;
/// How long a caller waits for a provider that has stalled.
const CALLERS_PATIENCE_S: f64 = 30.0;
/// The mean time from an answer to its rating.
const RATING_DELAY_S: f64 = 10.0;

struct Traffic<'a> {
    world: &'a World,
    deployment: Deployment,
    policy: Box<dyn Policy>,
    providers: Vec<Provider>,
    loads: Vec<Load>,
    scores: Scores,
    /// Each request's length in tokens, and its ranking.
    offers: Vec<(f64, Vec<usize>)>,
    requests: Vec<Request>,
    /// When each piece of news is due, in nanoseconds, and its place in `news`.
    due: BinaryHeap<Reverse<(u64, usize)>>,
    news: Vec<(Call, News)>,
    random: Random,
}

/// What a provider has taken on.
#[derive(Clone, Default)]
struct Load {
    /// When each busy slot is free again, in nanoseconds.
    slots: BinaryHeap<Reverse<u64>>,
    /// The calls taken out of its bucket and not yet put back, as of `spent_at_s`.
    spent: f64,
    spent_at_s: f64,
}

impl World {
    /// Routes this many requests by pointsman.
    pub fn route(&self, deployment: Deployment, requests: usize, seed: u64) -> Trace {
        self.route_by(Setting::only_of(Method::Pointsman), deployment, requests, Random::seed_from_u64(seed))
    }

    pub(crate) fn route_by(
        &self,
        setting: Setting,
        deployment: Deployment,
        requests: usize,
        mut random: Random,
    ) -> Trace {
        // Arrivals have randomness of their own, so that every method meets the same requests.
        let (mut arrivals, arms) = (random.fork(), self.providers.len());
        let mut traffic = Traffic {
            world: self,
            deployment,
            policy: match setting.method {
                Method::Pointsman => Box::new(Pointsman::new(&self.providers, deployment, &mut random)),
                _ => Box::new(Alternative::new(setting, arms, deployment)),
            },
            providers: self.providers.clone(),
            loads: vec![Load::default(); arms],
            scores: Scores::new(self, &self.providers, deployment.weights),
            offers: Vec::with_capacity(requests),
            requests: Vec::with_capacity(requests),
            due: BinaryHeap::new(),
            news: Vec::with_capacity(requests),
            random,
        };
        let (mut incidents, mut now_s) = (self.incidents.clone(), 0.0);
        incidents.sort_by(|one, other| other.at.total_cmp(&one.at));
        for request in 0..requests {
            now_s += arrivals.sample::<f64, _>(Exp1) / self.requests_per_s;
            traffic.deliver_until(now_s);
            while let Some(incident) =
                incidents.pop_if(|incident| incident.at * requests as f64 <= request as f64)
            {
                traffic.providers[incident.arm] = incident.provider;
                traffic.scores = Scores::new(self, &traffic.providers, deployment.weights);
            }
            traffic.arrive(
                self.lengths.draw(&mut arrivals),
                arrivals.random_range(0..deployment.gateways),
                now_s,
            );
        }
        traffic.deliver_until(f64::INFINITY);
        Trace { requests: traffic.requests, changes: traffic.policy.into_changes() }
    }
}

impl Traffic<'_> {
    fn arrive(&mut self, tokens: f64, gateway: usize, now_s: f64) {
        let ranking = self.policy.rank(gateway, &self.providers, now_s, &mut self.random);
        let call = Call { request: self.requests.len(), gateway, arm: ranking[0], attempt: 1 };
        self.offers.push((tokens, ranking));
        self.requests.push(Request {
            at_s: now_s,
            arm: call.arm,
            first_attempt: FirstAttempt::Served,
            regret: 0.0,
            latency_ms: None,
            cost_usd: 0.0,
            accuracy: 0.0,
        });
        let (first_attempt, load_factor) = self.attempt(call, now_s);
        let regret = self.scores.ideal - self.scores.of_arm[call.arm] * load_factor;
        self.requests[call.request] = Request { first_attempt, regret, ..self.requests[call.request] };
    }

    fn deliver_until(&mut self, now_s: f64) {
        while let Some(&Reverse((due_ns, place))) =
            self.due.peek().filter(|due| due.0.0 <= nanoseconds(now_s))
        {
            self.due.pop();
            let ((call, news), due_s) = (self.news[place], due_ns as f64 / 1e9);
            self.policy.hear(call, news, due_s);
            let next = self.offers[call.request].1.get(usize::from(call.attempt));
            if let (News::Failed | News::RateLimited(_), Some(&arm)) = (news, next) {
                self.attempt(Call { arm, attempt: call.attempt + 1, ..call }, due_s);
            }
        }
    }

    /// Starts a call. Also returns the factor on its expected score that is due to a queue or a quota.
    fn attempt(&mut self, call: Call, now_s: f64) -> (FirstAttempt, f64) {
        self.policy.hear(call, News::Began, now_s);
        let provider = self.providers[call.arm];
        let (news, after_s, outcome) = match self.loads[call.arm].admit(&provider, now_s) {
            Err(retry_after) => (News::RateLimited(retry_after), REFUSAL_S, (FirstAttempt::RateLimited, 0.0)),
            Ok(()) if provider.is_stalled => {
                (News::Abandoned, CALLERS_PATIENCE_S, (FirstAttempt::Stalled, 1.0))
            }
            Ok(()) if self.random.random_bool(provider.stray_rate_limits) => {
                (News::RateLimited(None), REFUSAL_S, (FirstAttempt::RateLimited, 1.0))
            }
            Ok(()) if self.random.random_bool(provider.failure_rate) => {
                (News::Failed, REFUSAL_S, (FirstAttempt::Failed, 1.0))
            }
            Ok(()) => return (FirstAttempt::Served, self.serve(call, &provider, now_s)),
        };
        self.send(call, news, now_s, after_s);
        outcome
    }

    /// Returns the factor that the queue puts on the score.
    fn serve(&mut self, call: Call, provider: &Provider, now_s: f64) -> f64 {
        let (tokens, pace) =
            (self.offers[call.request].0, (JITTER * self.random.sample::<f64, _>(StandardNormal)).exp());
        let duration_s = pace * provider.duration_s(tokens);
        let queued_s = self.loads[call.arm].occupy(provider, now_s, duration_s);
        let latency_s =
            queued_s + if self.world.is_streamed { pace * provider.duration_s(0.0) } else { duration_s };
        let cost_usd = provider.cost_usd(tokens);
        let request = &mut self.requests[call.request];
        let latency_ms = Some(1000.0 * (now_s - request.at_s + latency_s));
        *request = Request { latency_ms, cost_usd, accuracy: provider.accuracy, ..*request };

        if self.world.is_streamed {
            self.send(call, News::FirstToken, now_s, latency_s);
        }
        let served = Served { quality: None, latency_ms: Some(1000.0 * latency_s), cost_usd: Some(cost_usd) };
        self.send(call, News::Served(served), now_s, queued_s + duration_s);
        if self.random.random_bool(self.world.rated_share) {
            let is_right = self.random.random_bool(provider.accuracy);
            let unsent = if is_right { Feedback::Complaints } else { Feedback::Praise };
            let after_s = queued_s + duration_s + RATING_DELAY_S * self.random.sample::<f64, _>(Exp1);
            if self.world.feedback != unsent {
                self.send(call, News::Rated(is_right.into()), now_s, after_s);
            }
        }
        penalty(self.deployment.weights.latency, (latency_s / (latency_s - queued_s)).ln())
    }

    fn send(&mut self, call: Call, news: News, now_s: f64, after_s: f64) {
        let due_s = if self.world.is_instant { now_s } else { now_s + after_s };
        self.due.push(Reverse((nanoseconds(due_s) + 1, self.news.len())));
        self.news.push((call, news));
    }
}

impl Load {
    /// Takes a call out of the bucket, or else says when to retry, if the provider does.
    fn admit(&mut self, provider: &Provider, now_s: f64) -> Result<(), Option<Duration>> {
        let Some(quota) = provider.quota else { return Ok(()) };
        self.spent = (self.spent - (now_s - self.spent_at_s) * quota.calls_per_s).max(0.0);
        self.spent_at_s = now_s;
        let lacking = self.spent + 1.0 - quota.calls_per_s * quota.burst_s;
        if lacking > 0.0 {
            return Err(quota
                .sends_retry_after
                .then(|| Duration::from_secs_f64((lacking / quota.calls_per_s).ceil())));
        }
        self.spent += 1.0;
        Ok(())
    }

    /// Takes the first free slot, and returns the wait for it.
    fn occupy(&mut self, provider: &Provider, now_s: f64, duration_s: f64) -> f64 {
        let Some(slots) = provider.slots else { return 0.0 };
        let first_free = if self.slots.len() >= slots { self.slots.pop() } else { None };
        let starts_s = first_free.map_or(now_s, |Reverse(free_ns)| now_s.max(free_ns as f64 / 1e9));
        self.slots.push(Reverse(nanoseconds(starts_s + duration_s)));
        starts_s - now_s
    }
}

fn nanoseconds(seconds: f64) -> u64 {
    (seconds * 1e9) as u64
}
