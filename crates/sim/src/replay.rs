//! The methods against a table of real results.

use std::sync::atomic::{AtomicU64, Ordering};

use pointsman_posterior::Weights;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use serde::Serialize;

use crate::comparison::Run;
use crate::learner::Keys;
use crate::router::{Outcome, Router};
use crate::table::Prompt;
use crate::{Comparison, Estimate, Group, Method, Plan, Random, Standing, Table};

/// A comparison to be run on a [`Table`]. A run routes its prompts in a random order, under a family
/// with a key for each context, and sees only the result of the model that it chose.
#[derive(Clone, Debug, Serialize)]
pub struct Replay {
    /// Methods, runs and delays.
    #[serde(flatten)]
    pub plan: Plan,
    /// Times through the table in a run; at least one.
    pub passes: u32,
    /// The price of a call, in any one unit, for every model or for none.
    pub prices: Vec<(String, f64)>,
    /// From 0 to 1. The reward is `result × (1 − cost_weight × price / highest price)`.
    pub cost_weight: f64,
}

/// Prices that do not fit the table.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum PriceError {
    /// A price for a model that the table lacks.
    #[error("there is a price for {0:?}, but no such column; the models are {1:?}")]
    UnknownModel(String, Vec<String>),
    /// A model with no price or several, when others have one.
    #[error("{0:?} has {1} prices; give each model one, or give none at all")]
    NotOne(String, usize),
    /// A negative or endless price.
    #[error("the price of {0:?} must be a number from 0 up")]
    OutOfRange(String),
}

/// What a way of choosing models earned, on average for a prompt.
#[derive(Clone, Debug, Serialize)]
pub struct Earnings {
    /// The method or the model.
    pub name: String,
    /// The reward: the result, less any weight on the price.
    pub reward: Estimate,
    /// The result in the table.
    pub quality: f64,
    /// The price, if prices were given.
    pub price: Option<f64>,
}

/// What a [`Replay`] found.
#[derive(Clone, Debug, Serialize)]
pub struct Replayed {
    /// What was run.
    pub settings: Replay,
    /// The table's rows.
    pub prompts: usize,
    /// Its distinct contexts.
    pub contexts: usize,
    /// Each method, in the order of `regret`.
    pub methods: Vec<Earnings>,
    /// Each model used alone, the best first.
    pub models: Vec<Earnings>,
    /// Using each context's best model, known in hindsight.
    pub best_per_context: Earnings,
    /// The reward lost against `best_per_context`.
    pub regret: Comparison,
}

/// A table with its prices.
struct Market<'a> {
    table: &'a Table,
    prices: Option<Vec<f64>>,
    /// What each model's results are multiplied by.
    discounts: Vec<f64>,
}

/// Sums of reward, quality and price.
#[derive(Clone, Copy, Default)]
struct Takings {
    reward: f64,
    quality: f64,
    price: f64,
    calls: f64,
}

impl Market<'_> {
    fn reward(&self, prompt: &Prompt, model: usize) -> f64 {
        prompt.results[model] * self.discounts[model]
    }

    fn take(&self, takings: &mut Takings, prompt: &Prompt, model: usize) {
        takings.reward += self.reward(prompt, model);
        takings.quality += prompt.results[model];
        takings.price += self.prices.as_ref().map_or(0.0, |prices| prices[model]);
        takings.calls += 1.0;
    }

    fn earnings(&self, name: &str, runs: &[Takings]) -> Earnings {
        let per_call = |sum: fn(&Takings) -> f64| Estimate::of(runs.iter().map(|run| sum(run) / run.calls));
        let price = self.prices.is_some().then(|| per_call(|run| run.price).mean);
        Earnings {
            name: name.into(),
            reward: per_call(|run| run.reward),
            quality: per_call(|run| run.quality).mean,
            price,
        }
    }

    /// The earnings of a choice that involves no chance, so that any two runs are alike.
    fn fixed(&self, name: &str, model: impl Fn(&Prompt) -> usize) -> Earnings {
        let mut takings = Takings::default();
        self.table.prompts.iter().for_each(|prompt| self.take(&mut takings, prompt, model(prompt)));
        self.earnings(name, &[takings; 2])
    }

    fn best_per_context(&self) -> Vec<usize> {
        let models = 0..self.table.models.len();
        let mut sums = vec![vec![0.0; models.len()]; self.table.contexts];
        for prompt in &self.table.prompts {
            models.clone().for_each(|model| sums[prompt.context][model] += self.reward(prompt, model));
        }
        let best = |sums: &Vec<f64>| {
            models.clone().fold(0, |best, model| if sums[model] > sums[best] { model } else { best })
        };
        sums.iter().map(best).collect()
    }
}

impl Replay {
    /// Runs it, telling `progress` the runs done and the runs in all.
    ///
    /// # Errors
    ///
    /// If the prices do not fit the table.
    pub fn run(&self, table: &Table, progress: &(impl Fn(u64, u64) + Sync)) -> Result<Replayed, PriceError> {
        let market = self.market(table)?;
        let (best, done) = (market.best_per_context(), AtomicU64::new(0));
        let mut contenders = self.plan.methods(Group::Named);
        if table.contexts > 1 && self.plan.methods.contains(&Method::SeparateKeys) {
            contenders.push(Method::SeparateKeys);
        }
        let all = contenders.len() as u64 * u64::from(self.plan.runs);
        let (standings, methods) = (contenders.into_iter().map(|method| {
            let runs = self.plan.repeat(|random| {
                let run = self.run_once(&market, &best, method, random);
                progress(done.fetch_add(1, Ordering::Relaxed) + 1, all);
                run
            });
            let (runs, takings): (Vec<_>, Vec<_>) = runs.into_iter().unzip();
            (Standing::of(method, &runs), market.earnings(method.name(), &takings))
        }))
        .unzip();
        let mut models: Vec<_> =
            table.models.iter().enumerate().map(|(model, name)| market.fixed(name, |_| model)).collect();
        models.sort_by(|a, b| b.reward.mean.total_cmp(&a.reward.mean));
        Ok(Replayed {
            settings: self.clone(),
            prompts: table.prompts.len(),
            contexts: table.contexts,
            methods,
            models,
            best_per_context: market.fixed("best per context", |prompt| best[prompt.context]),
            regret: Comparison { name: "replay", decisions: self.decisions(table), methods: standings },
        })
    }

    fn decisions(&self, table: &Table) -> u64 {
        table.prompts.len() as u64 * u64::from(self.passes)
    }

    fn market<'a>(&self, table: &'a Table) -> Result<Market<'a>, PriceError> {
        if self.prices.is_empty() {
            return Ok(Market { table, prices: None, discounts: vec![1.0; table.models.len()] });
        }
        let mut offers = vec![Vec::new(); table.models.len()];
        for (name, price) in &self.prices {
            let model = table
                .model(name)
                .ok_or_else(|| PriceError::UnknownModel(name.clone(), table.models.clone()))?;
            offers[model].push(*price);
        }
        let prices = offers.iter().zip(&table.models).map(|(offers, name)| match offers[..] {
            [price] if (0.0..f64::INFINITY).contains(&price) => Ok(price),
            [_] => Err(PriceError::OutOfRange(name.clone())),
            _ => Err(PriceError::NotOne(name.clone(), offers.len())),
        });
        let prices = prices.collect::<Result<Vec<_>, _>>()?;
        let highest = prices.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        let discounts = prices.iter().map(|price| 1.0 - self.cost_weight * price / highest).collect();
        Ok(Market { table, prices: Some(prices), discounts })
    }

    fn run_once(
        &self,
        market: &Market,
        best: &[usize],
        method: Method,
        mut random: Random,
    ) -> (Run, Takings) {
        let table = market.table;
        let (keys, weights) = (Keys { count: table.contexts, groups: 0 }, Weights::default());
        let mut router =
            Router::new(method, keys, table.models.len(), self.plan.delays, weights, random.fork());
        let (mut run, mut takings) = (Run::new(self.decisions(table)), Takings::default());
        let mut prompts: Vec<_> = table.prompts.iter().collect();
        for _ in 0..self.passes {
            prompts.shuffle(&mut random);
            for prompt in &prompts {
                let model = router.decide(prompt.context);
                let reward = market.reward(prompt, model);
                router.report(prompt.context, model, Outcome { observation: reward.into(), rating: None });
                market.take(&mut takings, prompt, model);
                run.add(market.reward(prompt, best[prompt.context]) - reward);
            }
        }
        run.alarms = router.alarms();
        (run, takings)
    }
}
