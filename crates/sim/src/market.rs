//! What each of a table's answers is worth, and what a way of choosing among them earns.

use pointsman_posterior::{FREE_DISCOUNT, Observation, Weights};
use serde::Serialize;

use crate::router::{Outcome, score};
use crate::seeds::mean;
use crate::table::{Answer, Prompt};
use crate::{Estimate, Replay, ReplayError, Table};

/// What a way of choosing models earned, as a mean per prompt.
#[derive(Clone, Debug, Serialize)]
pub struct Earnings {
    /// The name of the method, or of the single model used.
    pub name: String,
    /// The score: the result, less any weight on price, cost and latency.
    pub reward: Estimate,
    /// The mean result, from 0 to 1.
    pub quality: f64,
    /// Its standard error over the runs.
    pub quality_error: f64,
    /// The mean price, in the unit given; `None` without prices.
    pub price: Option<f64>,
    /// The mean cost in dollars, if the table has costs and no prices were given.
    pub cost_usd: Option<f64>,
    /// The mean latency in milliseconds, if the table has latencies.
    pub latency_ms: Option<f64>,
}

/// A table with its prices and weights.
pub(crate) struct Market<'a> {
    pub table: &'a Table,
    pub weights: Weights,
    is_rated: bool,
    prices: Option<Vec<f64>>,
    /// What each model's rewards are multiplied by for its price.
    price_discounts: Vec<f64>,
    /// The same for its measures, which the learner weighs by itself.
    measure_discounts: Vec<f64>,
}

/// Sums over the calls of a run.
#[derive(Clone, Copy, Default)]
pub(crate) struct Takings {
    reward: f64,
    quality: f64,
    price: f64,
    cost_usd: f64,
    latency_ms: f64,
    calls: f64,
}

impl<'a> Market<'a> {
    pub fn new(table: &'a Table, replay: &Replay) -> Result<Self, ReplayError> {
        let prices = (!replay.prices.is_empty()).then(|| prices(table, &replay.prices)).transpose()?;
        let weights =
            Weights { cost: replay.cost_weight, latency: replay.latency_weight, ..Weights::default() };
        let highest = prices.iter().flatten().copied().fold(f64::MIN_POSITIVE, f64::max);
        let price_discount = |model: usize| {
            prices.as_ref().map_or(1.0, |prices| 1.0 - replay.cost_weight * prices[model] / highest)
        };
        let for_cost = discounts(table, weights.cost, |answer| answer.cost_usd.filter(|_| prices.is_none()));
        let for_latency = discounts(table, weights.latency, |answer| answer.latency_ms);
        Ok(Self {
            table,
            weights,
            is_rated: replay.rated.is_some(),
            price_discounts: (0..table.models.len()).map(price_discount).collect(),
            measure_discounts: for_cost
                .iter()
                .zip(for_latency)
                .map(|(cost, latency)| cost * latency)
                .collect(),
            prices,
        })
    }

    pub fn reward(&self, prompt: &Prompt, model: usize) -> f64 {
        let (result, discount) =
            (prompt.answers[model].result, self.price_discounts[model] * self.measure_discounts[model]);
        score(discount, result, if self.is_rated { self.weights.rating } else { 1.0 })
    }

    /// What a router is told of a call. For one that takes no measures, they are weighed into the reward.
    pub fn outcome(&self, prompt: &Prompt, model: usize, gets_rating: bool, takes_measures: bool) -> Outcome {
        let Answer { result, cost_usd, latency_ms } = self.answer(prompt, model);
        let reward = self.price_discounts[model] * if self.is_rated { 1.0 } else { result };
        let observation = if takes_measures {
            Observation { reward, cost_usd, latency_ms, ..Observation::default() }
        } else {
            (reward * self.measure_discounts[model]).into()
        };
        Outcome { observation, rating: gets_rating.then_some(result) }
    }

    /// Prices stand in place of the table's costs.
    fn answer(&self, prompt: &Prompt, model: usize) -> Answer {
        let answer = prompt.answers[model];
        Answer { cost_usd: answer.cost_usd.filter(|_| self.prices.is_none()), ..answer }
    }

    pub fn take(&self, takings: &mut Takings, prompt: &Prompt, model: usize) {
        let Answer { result, cost_usd, latency_ms } = self.answer(prompt, model);
        takings.reward += self.reward(prompt, model);
        takings.quality += result;
        takings.price += self.prices.as_ref().map_or(0.0, |prices| prices[model]);
        takings.cost_usd += cost_usd.unwrap_or(0.0);
        takings.latency_ms += latency_ms.unwrap_or(0.0);
        takings.calls += 1.0;
    }

    pub fn earnings(&self, name: &str, runs: &[Takings]) -> Earnings {
        let per_call = |sum: fn(&Takings) -> f64| Estimate::of(runs.iter().map(|run| sum(run) / run.calls));
        let (any, quality) = (self.answer(&self.table.prompts[0], 0), per_call(|run| run.quality));
        Earnings {
            name: name.into(),
            reward: per_call(|run| run.reward),
            quality: quality.mean,
            quality_error: quality.standard_error,
            price: self.prices.as_ref().map(|_| per_call(|run| run.price).mean),
            cost_usd: any.cost_usd.map(|_| per_call(|run| run.cost_usd).mean),
            latency_ms: any.latency_ms.map(|_| per_call(|run| run.latency_ms).mean),
        }
    }

    /// The earnings of a choice that learns nothing, where each of a prompt's `models` is as likely.
    pub fn fixed<I: IntoIterator<Item = usize>>(
        &self,
        name: &str,
        models: impl Fn(&Prompt) -> I,
    ) -> Earnings {
        let mut takings = Takings::default();
        for prompt in &self.table.prompts {
            models(prompt).into_iter().for_each(|model| self.take(&mut takings, prompt, model));
        }
        self.earnings(name, &[takings; 2])
    }

    pub fn best_per_context(&self) -> Vec<usize> {
        let models = 0..self.table.models.len();
        let mut sums = vec![vec![0.0; models.len()]; self.table.contexts.len()];
        for prompt in &self.table.prompts {
            models.clone().for_each(|model| sums[prompt.context][model] += self.reward(prompt, model));
        }
        let best = |sums: &Vec<f64>| {
            models.clone().fold(0, |best, model| if sums[model] > sums[best] { model } else { best })
        };
        sums.iter().map(best).collect()
    }
}

/// The factor that one measure puts on each model's score, going by the measure's geometric mean over the
/// table.
fn discounts(table: &Table, weight: f64, measure: impl Fn(Answer) -> Option<f64>) -> Vec<f64> {
    let values =
        |model: usize| table.prompts.iter().map(move |prompt| prompt.answers[model]).filter_map(&measure);
    let models = 0..table.models.len();
    // The mean of no values is NaN, which `min` ignores.
    let paid = models.clone().map(|model| mean(values(model).filter(|&value| value > 0.0).map(f64::log2)));
    let free = paid.fold(f64::INFINITY, f64::min) - FREE_DISCOUNT.log2();
    if free.is_infinite() {
        return vec![1.0; models.len()];
    }
    let typical =
        models.map(|model| mean(values(model).map(|value| if value > 0.0 { value.log2() } else { free })));
    let typical = Vec::from_iter(typical);
    let least = typical.iter().copied().fold(f64::INFINITY, f64::min);
    typical.iter().map(|doublings| (1.0 - weight).powf(doublings - least)).collect()
}

fn prices(table: &Table, given: &[(String, f64)]) -> Result<Vec<f64>, ReplayError> {
    let mut offers = vec![Vec::new(); table.models.len()];
    for (name, price) in given {
        let model =
            table.model(name).ok_or_else(|| ReplayError::UnknownModel(name.clone(), table.models.clone()))?;
        offers[model].push(*price);
    }
    let prices = offers.iter().zip(&table.models).map(|(offers, name)| match offers[..] {
        [price] if (0.0..f64::INFINITY).contains(&price) => Ok(price),
        [_] => Err(ReplayError::OutOfRange(name.clone())),
        _ => Err(ReplayError::NotOne(name.clone(), offers.len())),
    });
    prices.collect()
}
