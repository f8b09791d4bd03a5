//! Allows for sessions, which the learner is not told of.
//!
//! A session is in one group as a whole, and its requests are alike, so they tell less than as many independent ones.
//! But sessions end. The range is cut into a few long blocks of time, which are nearly independent, and the scatter of
//! the blocks' differences shows how uncertain their mean is.

use super::interval::{Mean, critical_value};
use super::{CONTROL, LEARNED};

/// More would measure the scatter better, but be shorter, and split more sessions.
const MOST_BLOCKS: f64 = 16.0;
/// With fewer blocks of equal weight, the scatter says too little.
const LEAST_BLOCKS: f64 = 5.0;
/// The size that the sessions seem to have is itself an estimate, so the inflation may be this many times what it explains.
const SESSION_SIZE_MARGIN: f64 = 4.0;

/// The strata of some stretch of time, added up.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Stretch {
    pub weight: f64,
    /// Of each stratum's mean times its weight.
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

/// By how much to multiply the variance of independent requests, for an interval that reaches `critical` standard
/// errors; `None` if the steps are too few to show it. `factor` is that of a contrast.
pub(super) fn inflation<'a>(
    steps: impl Iterator<Item = &'a Stretch>,
    whole: &Stretch,
    [learned, control]: [Mean; 2],
    factor: f64,
    critical: f64,
) -> Option<f64> {
    let blocks = blocks(steps, whole.weight);
    let share_of = |block: &Stretch| block.weight / whole.weight;
    let effective_blocks = 1.0 / blocks.iter().map(|block| share_of(block).powi(2)).sum::<f64>();
    if effective_blocks < LEAST_BLOCKS {
        return None;
    }
    let contrast =
        |stretch: &Stretch| (stretch.sums[LEARNED] - factor * stretch.sums[CONTROL]) / whole.weight;
    let scatter =
        |block| (contrast(block) - share_of(block) * contrast(whole)).powi(2) / (1.0 - share_of(block));
    let between_blocks: f64 = blocks.iter().map(scatter).sum();
    let if_independent = learned.variance + factor * factor * control.variance;
    let measured =
        between_blocks / if_independent * (critical_value(effective_blocks - 1.0) / critical).powi(2);
    // Blocks also differ for real, as in an outage that only the control group suffers. That is no noise, and the
    // sessions cannot explain more scatter than their size.
    let most = 1.0 + SESSION_SIZE_MARGIN * (session_size(&blocks, whole) - 1.0);
    Some(if measured.is_finite() { measured.min(most).max(1.0) } else { 1.0 })
}

/// Neighbouring steps, put together into blocks of about equal weight.
fn blocks<'a>(steps: impl Iterator<Item = &'a Stretch>, total_weight: f64) -> Vec<Stretch> {
    let (mut blocks, mut weight_before) = (vec![Stretch::default(); MOST_BLOCKS as usize], 0.0);
    for step in steps {
        let place = (weight_before + step.weight / 2.0) / total_weight * MOST_BLOCKS;
        blocks[place.min(MOST_BLOCKS - 1.0) as usize].add(step);
        weight_before += step.weight;
    }
    blocks.retain(|block| block.weight > 0.0);
    blocks
}

/// How many times the control group's share varies more between blocks than if each request were drawn for by itself.
fn session_size(blocks: &[Stretch], whole: &Stretch) -> f64 {
    let share = whole.counts[CONTROL] / whole.count();
    let surprise = |block: &Stretch| (block.counts[CONTROL] - share * block.count()).powi(2) / block.count();
    blocks.iter().map(surprise).sum::<f64>() / (share * (1.0 - share) * (blocks.len() - 1) as f64)
}
