//! Allows for sessions, which the learner is not told of.
//!
//! All requests of a session are in the same group and resemble each other, so they carry less information
//! than independent ones. Sessions are detected by the control group's share varying from step to step more
//! than chance would explain. The range is then cut into a few blocks of time. Long blocks are nearly
//! independent, so the variance of their contrasts measures the uncertainty of the mean.

use std::collections::BTreeMap;

use statrs::distribution::{ChiSquared, ContinuousCDF};

use super::interval::{Mean, critical_value};
use super::{CONTROL, LEARNED};
use crate::HOUR_MS;

/// With fewer steps of equal weight, sessions are not looked for.
const LEAST_STEPS: f64 = 8.0;
/// With fewer steps than this, sessions may go undetected, or last longer than a block.
const ENOUGH_STEPS: f64 = 24.0;
/// Shorter blocks would measure the scatter better, but split more sessions.
const BLOCK_MS: u64 = 2 * HOUR_MS;
const FEWEST_BLOCKS: u64 = 3;
const MOST_BLOCKS: u64 = 12;
/// The inflation is capped at about this many times the apparent session size. The margin is wide because one
/// step holds only part of a long session.
const SESSION_SIZE_MARGIN: f64 = 100.0;
/// The cap on the squared z-score of one change in the share, since an operator may have changed
/// `control_share`.
const MOST_SURPRISE: f64 = 9.0;

/// The strata of some stretch of time, added up.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Stretch {
    pub weight: f64,
    /// For each group, the sum of each stratum's mean times its weight.
    pub sums: [f64; 2],
    pub counts: [f64; 2],
}

impl Stretch {
    pub fn add(&mut self, other: &Self) {
        self.weight += other.weight;
        for group in [LEARNED, CONTROL] {
            self.sums[group] += other.sums[group];
            self.counts[group] += other.counts[group];
        }
    }

    fn count(&self) -> f64 {
        self.counts[LEARNED] + self.counts[CONTROL]
    }
}

/// Whether the steps are enough for [`inflation`] to be relied on.
pub(super) fn can_be_measured(steps_by_time: &BTreeMap<u64, Stretch>, whole: &Stretch) -> bool {
    effective_count(steps_by_time.values(), whole) >= ENOUGH_STEPS
}

/// By how much to multiply the variance of independent requests, for an interval that reaches `critical` standard
/// errors. `factor` is that of a contrast.
pub(super) fn inflation(
    steps_by_time: &BTreeMap<u64, Stretch>,
    whole: &Stretch,
    [learned, control]: [Mean; 2],
    factor: f64,
    critical: f64,
) -> f64 {
    let steps = Vec::from_iter(steps_by_time.values().copied());
    if effective_count(&steps, whole) < LEAST_STEPS {
        return 1.0;
    }
    // Without sessions, differences between blocks are real, such as an outage that hits only the control
    // group. They must not widen the interval.
    let Some(session_size) = session_size(&steps) else { return 1.0 };
    let span_ms = steps_by_time
        .keys()
        .next_back()
        .zip(steps_by_time.keys().next())
        .map_or(0, |(last, first)| last - first);
    let blocks = blocks(&steps, span_ms.div_ceil(BLOCK_MS).clamp(FEWEST_BLOCKS, MOST_BLOCKS) as usize, whole);
    let contrast =
        |stretch: &Stretch| (stretch.sums[LEARNED] - factor * stretch.sums[CONTROL]) / whole.weight;
    let scatter = |block: &Stretch| {
        let share = block.weight / whole.weight;
        (contrast(block) - share * contrast(whole)).powi(2) / (1.0 - share)
    };
    let between_blocks: f64 = blocks.iter().map(scatter).sum();
    let if_independent = learned.variance + factor * factor * control.variance;
    let for_few_blocks = (critical_value(effective_count(&blocks, whole) - 1.0) / critical).powi(2);
    let measured = between_blocks / if_independent * for_few_blocks;
    let most = 1.0 + SESSION_SIZE_MARGIN * (session_size - 1.0);
    if measured.is_finite() { measured.min(most).max(1.0) } else { 1.0 }
}

/// How many parts of equal weight these are worth.
fn effective_count<'a>(parts: impl IntoIterator<Item = &'a Stretch>, whole: &Stretch) -> f64 {
    whole.weight.powi(2) / parts.into_iter().map(|part| part.weight.powi(2)).sum::<f64>()
}

/// Neighbouring steps, put together into blocks of about equal weight.
fn blocks(steps: &[Stretch], count: usize, whole: &Stretch) -> Vec<Stretch> {
    let (mut blocks, mut weight_before) = (vec![Stretch::default(); count], 0.0);
    for step in steps {
        let place = (weight_before + step.weight / 2.0) / whole.weight * count as f64;
        blocks[(place as usize).min(count - 1)].add(step);
        weight_before += step.weight;
    }
    blocks
}

/// The apparent size of a session: the variance of the control group's share between steps, divided by what
/// independent requests would give. `None` if chance explains it.
fn session_size(steps: &[Stretch]) -> Option<f64> {
    let surprise = |pair: &[Stretch]| {
        let (one, next) = (&pair[0], &pair[1]);
        let share = (one.counts[CONTROL] + next.counts[CONTROL]) / (one.count() + next.count());
        let change = one.counts[CONTROL] / one.count() - next.counts[CONTROL] / next.count();
        change * change / (share * (1.0 - share) * (1.0 / one.count() + 1.0 / next.count()))
    };
    let pairs = (steps.len() - 1) as f64;
    let mean_up_to = |most: f64| steps.windows(2).map(|pair| surprise(pair).min(most)).sum::<f64>() / pairs;
    // The pairs overlap, which costs a third of their degrees of freedom.
    let degrees = pairs * 2.0 / 3.0;
    let by_chance = ChiSquared::new(degrees).expect("there are several steps");
    (by_chance.cdf(degrees * mean_up_to(MOST_SURPRISE)) > 0.9).then(|| mean_up_to(f64::INFINITY))
}
