//! The bandits that routers commonly use: Beta counts, and one way of forgetting.

use std::collections::VecDeque;

use crate::Method;

/// What alpha + beta = 200 leaves for evidence, after the uniform prior.
const CAP: f64 = 198.0;
const WINDOW: usize = 1_000;

pub(crate) struct Baseline {
    method: Method,
    /// Each arm's wins and losses. A reward between 0 and 1 is part of each, which adds no noise.
    counts: Vec<[f64; 2]>,
    window: VecDeque<(usize, f64)>,
}

impl Baseline {
    pub fn new(method: Method, arms: usize) -> Self {
        Self { method, counts: vec![[0.0; 2]; arms], window: VecDeque::new() }
    }

    pub fn observe(&mut self, arm: usize, reward: f64) {
        let mass: f64 = self.counts[arm].iter().sum();
        match self.method {
            Method::Frozen if mass >= CAP => return,
            Method::Rescaled if mass > CAP - 1.0 => scale(&mut self.counts[arm], (CAP - 1.0) / mass),
            Method::FastDiscount => scale(self.counts.as_flattened_mut(), 0.999),
            Method::SlowDiscount => scale(self.counts.as_flattened_mut(), 0.9999),
            Method::Window => {
                self.window.push_back((arm, reward));
                if self.window.len() > WINDOW
                    && let Some((arm, reward)) = self.window.pop_front()
                {
                    self.add(arm, reward, -1.0);
                }
            }
            _ => {}
        }
        self.add(arm, reward, 1.0);
    }

    pub fn shapes(&self) -> impl Iterator<Item = [f64; 2]> {
        self.counts.iter().map(|counts| counts.map(|count| 1.0 + count))
    }

    fn add(&mut self, arm: usize, reward: f64, times: f64) {
        let [wins, losses] = &mut self.counts[arm];
        *wins += times * reward;
        *losses += times * (1.0 - reward);
    }
}

fn scale(counts: &mut [f64], factor: f64) {
    counts.iter_mut().for_each(|count| *count *= factor);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_baseline_forgets_in_its_own_way() {
        let discounted = |factor: f64| (1.0 - factor.powi(1_000)) / (1.0 - factor);
        let kept_by_rescaling = CAP * (1.0 - 1.0 / CAP).powi(1_000);
        for (method, wins, losses) in [
            (Method::Plain, 1_000.0, 1_000.0),
            (Method::Frozen, CAP, 0.0),
            (Method::Rescaled, kept_by_rescaling, CAP - kept_by_rescaling),
            (Method::FastDiscount, discounted(0.999) * 0.999f64.powi(1_000), discounted(0.999)),
            (Method::SlowDiscount, discounted(0.9999) * 0.9999f64.powi(1_000), discounted(0.9999)),
            (Method::Window, 0.0, 1_000.0),
        ] {
            let mut baseline = Baseline::new(method, 1);
            (0..2_000).for_each(|pull| baseline.observe(0, f64::from(pull < 1_000)));
            let [alpha, beta] = baseline.shapes().next().unwrap();
            assert!(
                (alpha - 1.0 - wins).abs() + (beta - 1.0 - losses).abs() < 1e-6,
                "{method:?}: {alpha} {beta}"
            );
        }
    }
}
