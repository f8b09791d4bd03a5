//! What each provider is truly worth, by the learner's own formula.

use pointsman_posterior::Weights;

use super::world::{JITTER, Provider, World};

/// The true scores of some providers.
pub(super) struct Scores {
    /// Of a call that meets no queue and no quota.
    pub of_arm: Vec<f64>,
    /// The mean of the best routing: arms in order of score, each filled up to its quota or its slots.
    pub ideal: f64,
}

/// The factor on a score of a measure whose logarithm is this much above the best.
pub(super) fn penalty(weight: f64, log_excess: f64) -> f64 {
    (1.0 - weight).powf(log_excess * std::f64::consts::LOG2_E)
}

impl Scores {
    pub fn new(world: &World, providers: &[Provider], weights: Weights) -> Self {
        let lengths = world.lengths.typical();
        let mean = |value: &dyn Fn(f64) -> f64| {
            lengths.iter().copied().map(value).sum::<f64>() / lengths.len() as f64
        };
        let penalties = |weight, measure: &dyn Fn(&Provider, f64) -> f64| -> Vec<f64> {
            let logs: Vec<_> =
                providers.iter().map(|provider| mean(&|tokens| measure(provider, tokens).ln())).collect();
            let least = logs.iter().copied().fold(f64::INFINITY, f64::min);
            logs.iter().map(|log| penalty(weight, log - least)).collect()
        };
        let awaited = |tokens: f64| if world.is_streamed { 0.0 } else { tokens };
        let latency = penalties(weights.latency, &|provider, tokens| provider.duration_s(awaited(tokens)));
        let cost = penalties(weights.cost, &Provider::cost_usd);
        let of_arm: Vec<f64> = (providers.iter().enumerate().map(|(arm, provider)| {
            let success = f64::from(!provider.is_stalled)
                * (1.0 - provider.failure_rate)
                * (1.0 - provider.stray_rate_limits);
            success * (1.0 - weights.rating + weights.rating * provider.accuracy) * latency[arm] * cost[arm]
        }))
        .collect();

        let mut best_first: Vec<_> = of_arm.iter().zip(providers).collect();
        best_first.sort_by(|one, other| other.0.total_cmp(one.0));
        let (mut ideal, mut unplaced) = (0.0, 1.0_f64);
        for (score, provider) in best_first {
            let duration_s = mean(&|tokens| provider.duration_s(tokens)) * (JITTER * JITTER / 2.0).exp();
            let limits = [
                provider.slots.map(|slots| slots as f64 / duration_s),
                provider.quota.map(|quota| quota.calls_per_s),
            ];
            let share = limits
                .into_iter()
                .flatten()
                .map(|per_s| per_s / world.requests_per_s)
                .fold(unplaced, f64::min);
            ideal += share * score;
            unplaced -= share;
        }
        Self { of_arm, ideal }
    }
}
