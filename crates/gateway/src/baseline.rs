//! The baseline, which is what a gateway would do without a learner: draw by weight. It also chooses the
//! model while the learner knows too little about quality.

use rand::{Rng, RngExt};

use crate::offer::Candidate;

/// With this much evidence of quality, the learner chooses among models half of the time.
const HALF_TRUSTED_EVIDENCE: f64 = 10.0;
/// A failing model keeps this share of its weight, so that its recovery is noticed.
const WEIGHT_WHILE_FAILING: f64 = 0.05;

/// Puts the arms in the baseline's order.
pub(crate) fn shuffle(arms: &mut [Candidate], rng: &mut impl Rng) {
    arms.sort_by_cached_key(|arm| lot(arm.weight, rng));
}

/// The share of decisions among different models that the guard on quality leaves to the baseline.
pub fn guarded_share(quality_evidence: f64) -> f64 {
    (1.0 + (quality_evidence / HALF_TRUSTED_EVIDENCE).powi(2)).recip()
}

/// The guard on quality: if too little is known of the models' quality, orders them by the baseline and sets
/// each arm's `turn`. Returns whether it did.
///
/// Left to itself, the learner would send everything to the cheapest and fastest model, which is most often the worst.
pub(crate) fn guard(arms: &mut [Candidate], quality_evidence: f64, rng: &mut impl Rng) -> bool {
    let is_one_model = arms.iter().all(|arm| arm.model == arms[0].model);
    if is_one_model || rng.random::<f64>() >= guarded_share(quality_evidence) {
        return false;
    }
    // A model takes the best lot of any of its arms, so in effect its weight is the sum of theirs.
    let is_sound = |model: Option<&str>| arms.iter().any(|arm| arm.model == model && !arm.is_in_trouble);
    let weight = |arm: &Candidate| {
        if arm.is_in_trouble && !is_sound(arm.model) { arm.weight * WEIGHT_WHILE_FAILING } else { arm.weight }
    };
    let mut models: Vec<_> = arms.iter().map(|arm| (lot(weight(arm), rng), arm.model)).collect();
    models.sort_unstable();
    for arm in arms {
        arm.turn = models.iter().position(|&(_, model)| model == arm.model).unwrap_or_default() as u8;
    }
    true
}

/// A random sort key. The lowest wins, with a chance in proportion to its weight. Weights of 0 come last, in
/// random order.
fn lot(weight: f64, rng: &mut impl Rng) -> (u64, u32) {
    // The bits of positive floats sort as the floats do.
    ((rng.random::<f64>().ln() / weight).abs().to_bits(), rng.random())
}
