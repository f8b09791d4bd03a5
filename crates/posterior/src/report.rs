//! What the evidence says, for people.

use crate::shape::Shape;
use crate::table::Table;

/// One arm in [`Bandit::report`](crate::Bandit::report).
///
/// The first three fields count each observation once; only routing uses sharpened evidence.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ArmReport {
    /// The expected score: the mean reward, scaled by the ratings.
    pub mean: f64,
    /// The central 95% credible interval of the score.
    pub interval: [f64; 2],
    /// The chance that no other arm has a higher score.
    pub probability_best: f64,
    /// The share of decisions that it wins under the published parameters, when all arms are offered.
    pub traffic_share: f64,
}

pub(crate) fn report(believed: &[Shape], published: &[Shape]) -> Vec<ArmReport> {
    let tabulate = |shapes: &[Shape]| shapes.iter().copied().map(Table::new).collect::<Vec<_>>();
    let tables = tabulate(believed);
    let (best, traffic) = (chances_of_highest(&tables), chances_of_highest(&tabulate(published)));
    (0..believed.len())
        .map(|arm| ArmReport {
            mean: believed[arm].mean(),
            interval: [0.025, 0.975].map(|chance| tables[arm].quantile(chance)),
            probability_best: best[arm],
            traffic_share: traffic[arm],
        })
        .collect()
}

/// Each arm's chance of giving the highest draw.
///
/// The highest draw's CDF is the product of the arms' CDFs. This walks up it in steps no wider than
/// the finest cell still in play, and splits each step's rise by how much each arm's factor grew.
fn chances_of_highest(tables: &[Table]) -> Vec<f64> {
    let mut chances = vec![0.0; tables.len()];
    let mut z = tables.iter().map(|table| table.start).fold(f64::NEG_INFINITY, f64::max);
    let mut in_play: Vec<Contender> = (tables.iter().enumerate())
        .map(|(arm, table)| Contender { arm, table, log_cdf: table.cdf(z).ln(), growth: 0.0 })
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

struct Contender<'a> {
    arm: usize,
    table: &'a Table,
    log_cdf: f64,
    growth: f64,
}
