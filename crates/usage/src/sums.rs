use pointsman_protocol::{Choice, Measures, UsageFigures};

use crate::latencies::Latencies;
use crate::moments::Moments;

pub(crate) const UNITS_PER_USD: f64 = 1e12;
pub(crate) const UNITS_PER_MS: f64 = 1e3;
pub(crate) const UNITS_PER_RATING: f64 = 1e12;

/// Some events, added up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct UsageSums {
    pub completions: u64,
    pub failures: u64,
    pub costs: Moments,
    pub latencies: Latencies,
    pub ratings: Moments,
}

/// The sums of one arm and choice, within one key and step.
#[derive(Clone, Debug)]
pub(crate) struct Cell<Arm> {
    pub arm: Arm,
    pub choice: Choice,
    pub sums: UsageSums,
}

impl UsageSums {
    pub fn add_completion(&mut self, Measures { latency_ms, cost_usd }: Measures) {
        self.completions += 1;
        if let Some(usd) = cost_usd {
            self.costs.add(Moments::of(units(usd, UNITS_PER_USD)));
        }
        if let Some(ms) = latency_ms {
            self.latencies.add(&Latencies::of(units(ms, UNITS_PER_MS)));
        }
    }

    pub fn revise_rating(&mut self, from: Option<f64>, to: Option<f64>) {
        let [from, to] = [from, to].map(|rating| {
            rating.map_or_else(Moments::default, |rating| Moments::of(units(rating, UNITS_PER_RATING)))
        });
        self.ratings.add(from.negated());
        self.ratings.add(to);
    }

    pub fn add(&mut self, other: &Self) {
        self.completions += other.completions;
        self.failures += other.failures;
        self.costs.add(other.costs);
        self.latencies.add(&other.latencies);
        self.ratings.add(other.ratings);
    }

    /// A revision may outlive the page that held its rating, if that expired or was lost. It then counts for nothing.
    pub fn drop_impossible_ratings(&mut self) {
        let Moments { count, sum, .. } = self.ratings;
        if count <= 0 || !(0..=i128::from(count) * UNITS_PER_RATING as i128).contains(&sum) {
            self.ratings = Moments::default();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.completions + self.failures == 0 && self.ratings == Moments::default()
    }

    pub fn figures(&self) -> UsageFigures {
        let percentile_ms = |share| self.latencies.percentile(share).map(|micros| micros / UNITS_PER_MS);
        UsageFigures {
            completions: self.completions,
            failures: self.failures,
            cost_usd: self.costs.sum as f64 / UNITS_PER_USD,
            priced_completions: self.costs.count as u64,
            timed_completions: self.latencies.moments.count as u64,
            latency_p50_ms: percentile_ms(0.5),
            latency_p95_ms: percentile_ms(0.95),
            ratings: self.ratings.count as u64,
            mean_rating: self.ratings.mean().map(|mean| mean / UNITS_PER_RATING),
        }
    }
}

impl<Arm: AsRef<str>> Cell<Arm> {
    /// What a key's cells are sorted by.
    pub fn order(&self) -> (&str, u8) {
        (self.arm.as_ref(), self.choice as u8)
    }
}

fn units(value: f64, units_per_one: f64) -> u64 {
    (value * units_per_one).round() as u64
}
