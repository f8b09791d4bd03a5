//! Credible intervals and chances of being best, for reports.

use crate::shape::Shape;
use crate::table::CdfTable;

/// One arm's score, from [`Bandit::estimates`](crate::Bandit::estimates).
///
/// The first three fields count each observation once. Routing counts it several times, so as to explore
/// less.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// The expected score: the mean reward, scaled by ratings, latency and cost.
    pub mean: f64,
    /// The central 95% credible interval of the score.
    pub interval: [f64; 2],
    /// The chance that no other arm has a higher score.
    pub probability_best: f64,
    /// The share of decisions that it wins under the published parameters, when all arms are offered.
    pub traffic_share: f64,
}

pub(crate) fn estimates(believed: &[Shape], published: &[Shape]) -> Vec<Estimate> {
    let tabulate = |shapes: &[Shape]| shapes.iter().copied().map(CdfTable::new).collect::<Vec<_>>();
    let tables = tabulate(believed);
    let (best, traffic) = (chances_of_highest(&tables), chances_of_highest(&tabulate(published)));
    (0..believed.len())
        .map(|arm| Estimate {
            mean: believed[arm].mean(),
            interval: [0.025, 0.975].map(|chance| tables[arm].quantile(chance)),
            probability_best: best[arm],
            traffic_share: traffic[arm],
        })
        .collect()
}

/// Each arm's chance of giving the highest draw.
///
/// The highest draw's CDF is the product of the arms' CDFs. This integrates it in steps no wider than the
/// finest cell of any table that has not ended, and divides each step's rise among the arms by how much each
/// one's log CDF grew.
fn chances_of_highest(tables: &[CdfTable]) -> Vec<f64> {
    let mut chances = vec![0.0; tables.len()];
    let mut z = tables.iter().map(|table| table.start).fold(f64::NEG_INFINITY, f64::max);
    let mut in_play: Vec<ArmInPlay> = (tables.iter().enumerate())
        .map(|(arm, table)| ArmInPlay { arm, table, log_cdf: table.cdf(z).ln(), growth: 0.0 })
        .collect();
    let mut below = 0.0;
    loop {
        in_play.retain(|contender| contender.table.end() > z);
        let Some(step) = in_play.iter().map(|contender| contender.table.cell_width).reduce(f64::min) else {
            break;
        };
        z += step / 2.0;
        let (mut log_product, mut growth) = (0.0, f64::MIN_POSITIVE);
        for contender in &mut in_play {
            let log_cdf = contender.table.cdf(z).ln().max(contender.log_cdf);
            (contender.growth, contender.log_cdf) = (log_cdf - contender.log_cdf, log_cdf);
            log_product += log_cdf;
            growth += contender.growth;
        }
        let rise = (log_product.exp() - below).max(0.0);
        below += rise;
        for contender in &in_play {
            chances[contender.arm] += rise * (contender.growth / growth);
        }
    }
    let total: f64 = chances.iter().sum();
    chances.iter().map(|chance| chance / total).collect()
}

struct ArmInPlay<'a> {
    arm: usize,
    table: &'a CdfTable,
    log_cdf: f64,
    growth: f64,
}

/// Checked against an independent CDF and against sampling.
#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use statrs::distribution::{Beta, ContinuousCDF};

    use super::*;
    use crate::Sampler;

    fn of(shapes: &[(f64, f64)]) -> Vec<Estimate> {
        let shapes: Vec<_> = shapes.iter().map(|&(alpha, beta)| Shape { alpha, beta }).collect();
        estimates(&shapes, &shapes)
    }

    #[track_caller]
    fn assert_shares_match_routing(shapes: &[(f64, f64)]) {
        const DECISIONS: u32 = 10_000;
        let samplers: Vec<_> = shapes.iter().map(|&(alpha, beta)| Sampler::new(alpha, beta)).collect();
        let (mut rng, mut wins) = (rand::rngs::Xoshiro256PlusPlus::seed_from_u64(1), vec![0.0; shapes.len()]);
        for _ in 0..DECISIONS {
            let draws = samplers.iter().map(|sampler| sampler.sample(&mut rng)).enumerate();
            wins[draws.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap().0] += 1.0;
        }
        for (arm, wins) in of(shapes).iter().zip(wins) {
            let expected = arm.traffic_share * f64::from(DECISIONS);
            assert!((wins - expected).abs() < 4.0 * expected.sqrt() + 3.0, "{wins} against {expected}");
        }
    }

    #[test]
    fn intervals_hold_95_percent_at_every_level_of_evidence() {
        let levels = [1.0, 1.5, 7.0, 300.0, 10_000.0];
        for (alpha, beta) in levels.into_iter().flat_map(|alpha| levels.map(|beta| (alpha, beta))) {
            let exact = Beta::new(alpha, beta).unwrap();
            let [low, high] = of(&[(alpha, beta)])[0].interval.map(|edge| exact.cdf(edge));
            assert!(
                (low - 0.025).abs() < 1e-4 && (high - 0.975).abs() < 1e-4,
                "{alpha} {beta}: {low} {high}"
            );
        }
    }

    #[test]
    fn vast_shapes_have_the_intervals_of_a_normal_distribution() {
        for (size, mean) in [(1e9, 0.5), (1e10, 0.99), (1e12, 0.9), (1e12, 0.001)] {
            let deviation = f64::sqrt(mean * (1.0 - mean) / size);
            let edges =
                of(&[(size * mean, size * (1.0 - mean))])[0].interval.map(|edge| (edge - mean) / deviation);
            assert!(
                (edges[0] + 1.96).abs() < 0.01 && (edges[1] - 1.96).abs() < 0.01,
                "{size} {mean}: {edges:?}"
            );
        }
    }

    #[test]
    fn a_uniform_arm_beats_a_known_one_as_often_as_that_one_loses() {
        for known in [(2.0, 1.0), (9_000.0, 1_000.0), (1.0, 10_000.0), (10_000.0, 1.0), (9e11, 1e11)] {
            let found = of(&[known, (1.0, 1.0)]);
            assert!((found[1].probability_best - known.1 / (known.0 + known.1)).abs() < 1e-3, "{found:?}");
        }
    }

    #[test]
    fn traffic_shares_match_routing_over_256_arms_and_at_vast_shapes() {
        let shapes: Vec<_> =
            (0..256).map(|arm| (f64::from(1 + arm * arm / 8), f64::from(2 + arm * arm / 70))).collect();
        assert_shares_match_routing(&shapes);
        assert_shares_match_routing(&[(9e11, 1e11), (9e11 + 2e6, 1e11), (9e8, 1e8)]);
    }
}
