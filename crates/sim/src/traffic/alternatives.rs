//! What teams use instead. Each is given a cooldown for failing arms, as real gateways have, and all that it learns
//! is shared between gateways at once.

use pointsman_posterior::Weights;
use rand::RngExt;
use rand_distr::StandardNormal;

use super::policy::{Call, Deployment, News, Policy};
use super::score::penalty;
use super::world::Provider;
use crate::{Method, Random};

/// This many failures, refusals or timeouts in a row start a cooldown.
const FAILURES_TO_COOL: u32 = 3;
const COOLDOWNS_S: [f64; 3] = [1.0, 5.0, 30.0];
/// The facts that an arm's averages are kept of, in this order.
const FACTS: usize = 4;
/// The variance assumed of each fact before it has been seen.
const ASSUMED_VARIANCES: [f64; FACTS] = [0.01, 0.25, 1.0, 1.0];

/// A method, and values for those knobs that it has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Setting {
    pub method: Method,
    cooldown_s: Option<f64>,
    /// The share of requests that go to a random arm.
    exploration: Option<f64>,
    /// The weight of a new value in a moving average.
    step: Option<f64>,
    /// What all evidence is multiplied by at each request.
    discount: Option<f64>,
}

impl Setting {
    pub fn only_of(method: Method) -> Self {
        Self { method, cooldown_s: None, exploration: None, step: None, discount: None }
    }

    /// The settings to try a method with.
    pub fn all_of(method: Method) -> Vec<Self> {
        let plain = Self::only_of(method);
        let averaging = |explorations: &[f64], steps: &[f64]| -> Vec<Self> {
            let pairs = explorations
                .iter()
                .flat_map(|&exploration| steps.iter().map(move |&step| (exploration, step)));
            pairs
                .map(|(exploration, step)| Self { exploration: Some(exploration), step: Some(step), ..plain })
                .collect()
        };
        let settings = match method {
            Method::Shuffle | Method::LeastOutstanding | Method::LowestPrice => vec![plain],
            Method::LowestLatency => averaging(&[0.01], &[0.02, 0.1]),
            Method::EpsilonGreedy => averaging(&[0.01, 0.04], &[0.005, 0.02, 0.1]),
            Method::Gaussian => {
                [0.998, 0.9995, 0.9999].map(|factor| Self { discount: Some(factor), ..plain }).into()
            }
            _ => return vec![plain],
        };
        let cooled = |setting| COOLDOWNS_S.map(|seconds| Self { cooldown_s: Some(seconds), ..setting });
        settings.into_iter().flat_map(cooled).collect()
    }

    pub fn describe(self) -> Option<String> {
        let knobs = [("exploration", self.exploration), ("step", self.step), ("discount", self.discount)];
        let knobs: String =
            knobs.iter().filter_map(|&(name, value)| Some(format!("{name} {}, ", value?))).collect();
        Some(format!("{knobs}cooldown {} s", self.cooldown_s?))
    }
}

pub(super) struct Alternative {
    setting: Setting,
    weights: Weights,
    arms: Vec<Arm>,
    /// By gateway, and then by arm.
    outstanding: Vec<Vec<u32>>,
}

#[derive(Clone, Copy, Default)]
struct Arm {
    failures_in_a_row: u32,
    cools_until_s: f64,
    /// Of success, rating, and the logarithms of latency and of cost.
    averages: [Average; FACTS],
}

#[derive(Clone, Copy, Default)]
struct Average {
    is_known: bool,
    /// The discounted count.
    weight: f64,
    mean: f64,
    variance: f64,
}

impl Average {
    fn add(&mut self, value: f64, least_step: f64) {
        self.weight += 1.0;
        let (step, deviation) = (least_step.max(1.0 / self.weight), value - self.mean);
        self.mean += step * deviation;
        self.variance = (1.0 - step) * (self.variance + step * deviation * deviation);
        self.is_known = true;
    }
}

impl Alternative {
    pub fn new(setting: Setting, arms: usize, Deployment { gateways, weights, .. }: Deployment) -> Self {
        Self {
            setting,
            weights,
            arms: vec![Arm::default(); arms],
            outstanding: vec![vec![0; arms]; gateways],
        }
    }

    /// An arm's score and its variance. A fact that it has not shown yet is taken to be as good as any arm's.
    fn score(&self, arm: &Arm, best: [Option<f64>; FACTS]) -> (f64, f64) {
        let [success, rating, latency, cost] = std::array::from_fn(|fact| {
            let (average, Some(best)) = (arm.averages[fact], best[fact]) else { return (1.0, 1.0, 0.0) };
            let spread =
                (average.weight * average.variance + ASSUMED_VARIANCES[fact]) / (average.weight + 1.0);
            (if average.is_known { average.mean } else { best }, best, spread / (average.weight + 0.01))
        });
        let Weights { rating: rating_weight, latency: latency_weight, cost: cost_weight } = self.weights;
        let score = success.0
            * (1.0 - rating_weight + rating_weight * rating.0)
            * penalty(latency_weight, latency.0 - latency.1)
            * penalty(cost_weight, cost.0 - cost.1);
        let slope = |weight: f64| weight * std::f64::consts::LOG2_E;
        let variances = [
            (1.0, success.2),
            (rating_weight, rating.2),
            (slope(latency_weight), latency.2),
            (slope(cost_weight), cost.2),
        ];
        (score, variances.iter().map(|(slope, variance)| slope * slope * variance).sum())
    }
}

impl Policy for Alternative {
    fn rank(
        &mut self,
        gateway: usize,
        providers: &[Provider],
        now_s: f64,
        random: &mut Random,
    ) -> Vec<usize> {
        if let Some(discount) = self.setting.discount {
            self.arms
                .iter_mut()
                .flat_map(|arm| &mut arm.averages)
                .for_each(|average| average.weight *= discount);
        }
        let best = std::array::from_fn(|fact| {
            let means = self
                .arms
                .iter()
                .map(|arm| arm.averages[fact])
                .filter(|average| average.is_known)
                .map(|average| average.mean);
            if fact < 2 { means.reduce(f64::max).map(|_| 1.0) } else { means.reduce(f64::min) }
        });
        let explores = self.setting.exploration.is_some_and(|share| random.random_bool(share));
        let mut merits: Vec<_> = (self.arms.iter().enumerate().map(|(index, arm)| {
            let merit = match if explores { Method::Shuffle } else { self.setting.method } {
                Method::LeastOutstanding => -f64::from(self.outstanding[gateway][index]),
                Method::LowestLatency => -arm.averages[2].mean,
                Method::LowestPrice => -providers[index].usd_per_million.iter().sum::<f64>(),
                Method::EpsilonGreedy => self.score(arm, best).0,
                Method::Gaussian => {
                    let (score, variance) = self.score(arm, best);
                    score + variance.sqrt() * random.sample::<f64, _>(StandardNormal)
                }
                _ => 0.0,
            };
            (now_s >= arm.cools_until_s, merit, random.random::<u32>(), index)
        }))
        .collect();
        merits.sort_unstable_by(|one, other| other.partial_cmp(one).expect("merits are numbers"));
        merits.into_iter().map(|(.., index)| index).collect()
    }

    fn hear(&mut self, call: Call, news: News, now_s: f64) {
        let (arm, outstanding) = (&mut self.arms[call.arm], &mut self.outstanding[call.gateway][call.arm]);
        let step = self.setting.step.unwrap_or(0.0);
        match news {
            News::Began => *outstanding += 1,
            News::FirstToken => {}
            News::Rated(rating) => arm.averages[1].add(rating, step),
            News::Served(served) => {
                *outstanding -= 1;
                arm.failures_in_a_row = 0;
                let values = [Some(1.0), None, served.latency_ms.map(f64::ln), served.cost_usd.map(f64::ln)];
                for (average, value) in arm.averages.iter_mut().zip(values) {
                    value.into_iter().for_each(|value| average.add(value, step));
                }
            }
            News::Failed | News::RateLimited(_) | News::Abandoned => {
                *outstanding -= 1;
                arm.failures_in_a_row += 1;
                arm.averages[0].add(0.0, step);
                let asked_s =
                    if let News::RateLimited(Some(pause)) = news { pause.as_secs_f64() } else { 0.0 };
                let cooldown_s =
                    self.setting.cooldown_s.filter(|_| arm.failures_in_a_row >= FAILURES_TO_COOL);
                arm.cools_until_s = arm.cools_until_s.max(now_s + asked_s.max(cooldown_s.unwrap_or(0.0)));
            }
        }
    }
}
