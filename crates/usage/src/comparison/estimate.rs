//! One figure's mean in each group, and what may be said of the difference.

use std::collections::BTreeMap;

use pointsman_protocol::{ComparedFigure, Verdict};

use super::interval::{self, Mean, Scale, critical_value};
use super::sessions::{self, Stretch};
use super::{CONTROL, LEARNED};
use crate::moments::Moments;

/// A verdict needs at least this many values in each group.
const LEAST_COUNT: f64 = 30.0;
/// There is no interval while most of a group's sum comes from fewer values than this, and from under half of them.
const LEAST_TELLING_COUNT: f64 = 10.0;
/// While sessions cannot be measured, a verdict must hold even if they make the variance this many times as large.
const UNMEASURED_INFLATION: f64 = 10.0;
/// A floor on the standard error, so that rounding cannot make two groups of equal values differ.
const LEAST_RELATIVE_ERROR: f64 = 1e-9;

/// One key in one step, where both groups have values.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stratum {
    at_ms: u64,
    counts: [f64; 2],
    means: [f64; 2],
    /// `None` if a group has a single value.
    variances: Option<[f64; 2]>,
}

impl Stratum {
    pub fn new(at_ms: u64, groups: [Moments; 2], units: f64) -> Option<Self> {
        let means = [groups[LEARNED].mean()?, groups[CONTROL].mean()?];
        let variances = groups[LEARNED].variance().zip(groups[CONTROL].variance());
        Some(Self {
            at_ms,
            counts: groups.map(|group| group.count as f64),
            means: means.map(|mean| mean / units),
            variances: variances.map(|(learned, control)| [learned, control].map(|it| it / (units * units))),
        })
    }

    fn count(&self) -> f64 {
        self.counts[LEARNED] + self.counts[CONTROL]
    }

    /// Mantel and Haenszel's weight.
    fn precision(&self) -> f64 {
        self.counts[LEARNED] * self.counts[CONTROL] / self.count()
    }
}

#[derive(Debug, Default)]
pub(super) struct StratifiedEstimate {
    steps: BTreeMap<u64, Stretch>,
    /// Over every value, the sum of its squared weight.
    squared_weights: [f64; 2],
    /// The variance of each group's weighted sum, if requests are independent.
    variances: [f64; 2],
    /// A group with a single value has no sample variance, so such a stratum uses its squared contrast
    /// instead (see `contrast_factor`). That needs the final means, so these keep the weighted sums of
    /// learned², learned × control and control² until then.
    products: [[f64; 3]; 2],
    /// Over every value, its weight times its stratum's mean; and for each group, the sum of the squares of that.
    size: f64,
    squared_sizes: [f64; 2],
}

impl StratifiedEstimate {
    pub fn add_hour_of_key(&mut self, strata: &[Stratum]) {
        let scale = strata.iter().map(Stratum::count).sum::<f64>()
            / strata.iter().map(Stratum::precision).sum::<f64>();
        for stratum in strata {
            let (weight, counts) = (scale * stratum.precision(), stratum.counts);
            let sums = stratum.means.map(|mean| weight * mean);
            self.steps.entry(stratum.at_ms).or_default().add(&Stretch { weight, sums, counts });
            let size = (sums[LEARNED] * counts[LEARNED] + sums[CONTROL] * counts[CONTROL]) / stratum.count();
            self.size += size;
            for group in [LEARNED, CONTROL] {
                let squared_weights = weight * weight / counts[group];
                self.squared_sizes[group] += size * size / counts[group];
                self.squared_weights[group] += squared_weights;
                if let Some(variances) = stratum.variances {
                    self.variances[group] += squared_weights * variances[group];
                } else {
                    let [learned, control] = stratum.means;
                    let products = [learned * learned, learned * control, control * control];
                    for (sum, product) in self.products[group].iter_mut().zip(products) {
                        *sum += squared_weights * stratum.precision() * product;
                    }
                }
            }
        }
    }

    pub fn compare(&self, scale: Scale) -> ComparedFigure {
        let mut whole = Stretch::default();
        self.steps.values().for_each(|step| whole.add(step));
        let least_count = whole.counts[LEARNED].min(whole.counts[CONTROL]);
        if least_count == 0.0 {
            return ComparedFigure::default();
        }
        let factor = contrast_factor(&whole, scale);
        let means = [LEARNED, CONTROL].map(|group| self.mean(&whole, group, factor));
        let [learned, control] = means.map(|mean| mean.value);
        let figure = ComparedFigure {
            learned: Some(learned),
            control: Some(control),
            relative: (control > 0.0).then(|| learned / control - 1.0),
            learned_count: whole.counts[LEARNED] as u64,
            control_count: whole.counts[CONTROL] as u64,
            ..ComparedFigure::default()
        };
        // A few requests of a dear key can make up most of a group's sum, which then rests on those few alone.
        let most_squares = self.squared_sizes[LEARNED].max(self.squared_sizes[CONTROL]);
        let is_sized = scale == Scale::Amount && most_squares > 0.0;
        let telling_count = if is_sized {
            least_count.min((self.size * self.size / most_squares).round())
        } else {
            least_count
        };
        if telling_count < LEAST_TELLING_COUNT.min(least_count / 2.0).max(2.0) {
            return figure;
        }
        let critical = critical_value(telling_count - 1.0);
        let inflation = sessions::inflation(&self.steps, &whole, means, factor, critical);
        let limits = |inflation| means.map(|mean| mean.limits(scale, inflation, critical));
        let shown = limits(inflation);
        let difference = interval::difference(shown);
        let allows_for_sessions = sessions::can_be_measured(&self.steps, &whole);
        let least_inflation = if allows_for_sessions { 1.0 } else { UNMEASURED_INFLATION };
        let cautious = interval::difference(limits(inflation.max(least_inflation)));
        let is_sure = least_count >= LEAST_COUNT && verdict(cautious) == verdict(difference);
        ComparedFigure {
            difference: Some(difference),
            relative_interval: interval::ratio(shown).map(|ratios| ratios.map(|ratio| ratio - 1.0)),
            verdict: if is_sure { verdict(difference) } else { Verdict::TooFewToTell },
            allows_for_sessions,
            ..figure
        }
    }

    fn mean(&self, whole: &Stretch, group: usize, factor: f64) -> Mean {
        let [learned_squares, mixed, control_squares] = self.products[group];
        let contrasts = (learned_squares - 2.0 * factor * mixed + factor * factor * control_squares).max(0.0);
        let variance =
            self.variances[group] + if group == LEARNED { contrasts } else { contrasts / (factor * factor) };
        let (value, squared_weight) = (whole.sums[group] / whole.weight, whole.weight * whole.weight);
        Mean {
            value,
            variance: (variance / squared_weight).max((LEAST_RELATIVE_ERROR * value).powi(2)),
            effective_count: squared_weight / self.squared_weights[group],
        }
    }
}

/// A *contrast* is the learned group's mean minus this factor times the control group's. For amounts the
/// factor is the overall ratio, so that a key or a time at which both groups cost more does not count as
/// variance.
fn contrast_factor(whole: &Stretch, scale: Scale) -> f64 {
    let [learned, control] = whole.sums;
    if scale == Scale::Amount && learned.min(control) > 0.0 { learned / control } else { 1.0 }
}

fn verdict([low, high]: [f64; 2]) -> Verdict {
    if high < 0.0 {
        Verdict::Lower
    } else if low > 0.0 {
        Verdict::Higher
    } else {
        Verdict::NoClearDifference
    }
}
