//! Compares learned routing with the control group.
//!
//! A *stratum* is one key in one step. The groups are compared within each stratum that holds both, and each
//! stratum has the same weight in both groups. So a difference between keys or times is not mistaken for one
//! between the groups.
//!
//! Each hour of a key weighs as much as its requests, whatever its control share. Within that hour the strata have
//! Mantel and Haenszel's weights. By requests alone, a step with one short control session would weigh as much as one
//! with a long session, and groups that are treated alike would seem to differ.

mod estimate;
mod interval;
mod sessions;

use std::collections::BTreeMap;

use pointsman_protocol::{Choice, Comparison, Name};

use self::estimate::{StratifiedEstimate, Stratum};
use self::interval::Scale;
use crate::Step;
use crate::moments::Moments;
use crate::sums::{Cell, UNITS_PER_MS, UNITS_PER_RATING, UNITS_PER_USD, UsageSums};

/// Whatever comes in pairs here is of the learned group and then of the control group.
const LEARNED: usize = 0;
const CONTROL: usize = 1;

/// The scale and the units of each figure, in the order of [`values`].
const FIGURES: [(Scale, f64); 4] = [
    (Scale::Amount, UNITS_PER_USD),
    (Scale::Amount, UNITS_PER_MS),
    (Scale::Fraction, 1.0),
    (Scale::Fraction, UNITS_PER_RATING),
];

fn values(sums: &UsageSums) -> [Moments; 4] {
    [sums.costs, sums.latencies.moments, Moments::of_outcomes(sums.completions, sums.failures), sums.ratings]
}

#[derive(Debug, Default)]
pub(crate) struct Strata {
    hour_ms: u64,
    /// That hour's strata, by key and figure. The order keeps the sums of floats the same at every reading.
    of_hour: BTreeMap<Name, [Vec<Stratum>; 4]>,
    estimates: Option<[StratifiedEstimate; 4]>,
}

impl Strata {
    /// Adds one key's cells. Steps must come in order.
    pub fn add(&mut self, step: Step, key: &str, cells: &[Cell<&str>]) {
        if !cells.iter().any(|cell| cell.choice == Choice::Control) {
            return;
        }
        let hour_ms = Step::hour(step.at_ms).at_ms;
        if hour_ms != self.hour_ms {
            self.close_hour();
            self.hour_ms = hour_ms;
        }
        let mut figures = [[Moments::default(); 2]; 4];
        for cell in cells {
            let group = match cell.choice {
                Choice::Learned | Choice::Guarded => LEARNED,
                Choice::Control => CONTROL,
                Choice::Sole | Choice::Unknown => continue,
            };
            figures.iter_mut().zip(values(&cell.sums)).for_each(|(groups, more)| groups[group].add(more));
        }
        for (figure, (groups, (_, units))) in figures.into_iter().zip(FIGURES).enumerate() {
            if let Some(stratum) = Stratum::new(step.at_ms, groups, units) {
                self.of_hour.entry(key.into()).or_default()[figure].push(stratum);
            }
        }
    }

    pub fn compare(mut self) -> Option<Comparison> {
        self.close_hour();
        let estimates = self.estimates?;
        let [cost_usd, latency_ms, failure_rate, rating] =
            std::array::from_fn(|figure| estimates[figure].compare(FIGURES[figure].0));
        Some(Comparison { cost_usd, latency_ms, failure_rate, rating })
    }

    fn close_hour(&mut self) {
        for figures in std::mem::take(&mut self.of_hour).into_values() {
            let estimates = self.estimates.get_or_insert_default();
            estimates
                .iter_mut()
                .zip(figures)
                .for_each(|(estimate, strata)| estimate.add_hour_of_key(&strata));
        }
    }
}
