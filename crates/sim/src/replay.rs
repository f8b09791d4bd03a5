//! The methods against a table of real results.

use std::sync::atomic::{AtomicU64, Ordering};

use pointsman_posterior::Weights;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use serde::Serialize;

use crate::comparison::Run;
use crate::learner::Keys;
use crate::market::{Market, Takings};
use crate::router::Router;
use crate::{
    Comparison, Earnings, Group, LEAST_PROMPTS_OF_A_CONTEXT, Method, Plan, Random, Seeds, Standing, Table,
};

/// A comparison to be run on a [`Table`]. A run routes its prompts in a random order, under a family
/// with a key for each context, and hears only of the model that it chose.
#[derive(Clone, Debug, Serialize)]
pub struct Replay {
    /// Methods, runs and delays.
    #[serde(flatten)]
    pub plan: Plan,
    /// Times through the table in a run; at least one.
    pub passes: u32,
    /// The price of a call, in any one unit, for every model or for none. They stand in place of the table's costs.
    pub prices: Vec<(String, f64)>,
    /// From 0 to 1: the learner's weight on the table's costs. With prices, the reward is instead
    /// `result × (1 − cost_weight × price / highest price)`.
    pub cost_weight: f64,
    /// From 0 to 1: the learner's weight on the table's latencies.
    pub latency_weight: f64,
    /// The share of answers whose result is reported, as a rating, with the guard on quality in force. With
    /// `None`, every result is reported as the reward.
    pub rated: Option<f64>,
    /// How many prompts each run sets aside, to compare a cold start with one that is seeded from them.
    pub seed_from: Option<usize>,
}

impl Default for Replay {
    fn default() -> Self {
        let Weights { cost: cost_weight, latency: latency_weight, .. } = Weights::default();
        let plan = Plan::default();
        Self {
            plan,
            passes: 1,
            prices: Vec::new(),
            cost_weight,
            latency_weight,
            rated: None,
            seed_from: None,
        }
    }
}

/// Settings that do not fit the table.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ReplayError {
    /// A price for a model that the table lacks.
    #[error("there is a price for {0:?}, but no such column; the models are {1:?}")]
    UnknownModel(String, Vec<String>),
    /// A model with no price or several, when others have one.
    #[error("{0:?} has {1} prices; give each model one, or give none at all")]
    NotOne(String, usize),
    /// A negative or infinite price.
    #[error("the price of {0:?} must be a number from 0 up")]
    OutOfRange(String),
    /// Seeds from no prompts, or from so many that none are left.
    #[error("--seed-from must take some of the table's {0} prompts, and leave some to route")]
    SeedFrom(usize),
}

/// What a [`Replay`] found.
#[derive(Clone, Debug, Serialize)]
pub struct Replayed {
    /// The settings that gave these figures.
    pub settings: Replay,
    /// How many prompts the table has, including any set aside for seeding.
    pub prompts: usize,
    /// How many distinct contexts it has.
    pub contexts: usize,
    /// Each method, in the order of `regret`.
    pub methods: Vec<Earnings>,
    /// Choosing a model at random.
    pub shuffle: Earnings,
    /// Each model used alone, the best first.
    pub models: Vec<Earnings>,
    /// Using each context's best model, known in hindsight.
    pub best_per_context: Earnings,
    /// The reward lost against `best_per_context`.
    pub regret: Comparison,
    /// With `seed_from`: the learner's rule started cold, seeded, and seeded with the models' ranks reversed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub starts: Vec<Started>,
}

/// How the learner's rule did from one start.
#[derive(Clone, Debug, Serialize)]
pub struct Started {
    /// Over a whole run.
    #[serde(flatten)]
    pub earnings: Earnings,
    /// The mean result in a run's first tenth.
    pub first_tenth: f64,
    /// The same in its last.
    pub last_tenth: f64,
}

#[derive(Clone, Copy)]
enum Start {
    Cold,
    Seeded,
    WronglySeeded,
}

/// The takings of a whole run, of its first tenth and of its last.
type Stretches = [Takings; 3];

impl Replay {
    /// Runs it, telling `progress` the runs done and the runs in all.
    ///
    /// # Errors
    ///
    /// If the prices or `seed_from` do not fit the table.
    pub fn run(&self, table: &Table, progress: &(impl Fn(u64, u64) + Sync)) -> Result<Replayed, ReplayError> {
        if self.seed_from.is_some_and(|prompts| !(1..table.prompts.len()).contains(&prompts)) {
            return Err(ReplayError::SeedFrom(table.prompts.len()));
        }
        let market = Market::new(table, self)?;
        let (best, done) = (market.best_per_context(), AtomicU64::new(0));
        let mut contenders = self.plan.methods(Group::Named);
        if table.contexts.len() > 1 && self.plan.methods.contains(&Method::SeparateKeys) {
            contenders.push(Method::SeparateKeys);
        }
        let starts =
            [("cold", Start::Cold), ("seeded", Start::Seeded), ("wrongly seeded", Start::WronglySeeded)];
        let starts = if self.seed_from.is_some() { &starts[..] } else { &[] };
        let all = (contenders.len() + starts.len()) as u64 * u64::from(self.plan.runs);
        let repeat = |method, start| -> (Vec<Run>, Vec<Stretches>) {
            let runs = self.plan.repeat(|random| {
                let run = self.run_once(&market, &best, method, start, random);
                progress(done.fetch_add(1, Ordering::Relaxed) + 1, all);
                run
            });
            runs.into_iter().unzip()
        };
        let earnings = |name: &str, runs: &[Stretches]| {
            [0, 1, 2]
                .map(|stretch| market.earnings(name, &Vec::from_iter(runs.iter().map(|run| run[stretch]))))
        };
        let (standings, methods) = (contenders.into_iter().map(|method| {
            let (runs, takings) = repeat(method, Start::Cold);
            let [whole, ..] = earnings(method.name(), &takings);
            (Standing::of(method, &runs), whole)
        }))
        .unzip();
        let starts = starts.iter().map(|&(name, start)| {
            let [earnings, first, last] = earnings(name, &repeat(Method::Pointsman, start).1);
            Started { earnings, first_tenth: first.quality, last_tenth: last.quality }
        });
        let mut models: Vec<_> =
            table.models.iter().enumerate().map(|(model, name)| market.fixed(name, |_| [model])).collect();
        models.sort_by(|a, b| b.reward.mean.total_cmp(&a.reward.mean));
        Ok(Replayed {
            settings: self.clone(),
            prompts: table.prompts.len(),
            contexts: table.contexts.len(),
            methods,
            shuffle: market.fixed(Method::Shuffle.name(), |_| 0..table.models.len()),
            models,
            best_per_context: market.fixed("best per context", |prompt| [best[prompt.context]]),
            regret: Comparison { name: "replay", decisions: self.decisions(table), methods: standings },
            starts: starts.collect(),
        })
    }

    fn decisions(&self, table: &Table) -> u64 {
        (table.prompts.len() - self.seed_from.unwrap_or(0)) as u64 * u64::from(self.passes)
    }

    fn run_once(
        &self,
        market: &Market,
        best: &[usize],
        method: Method,
        start: Start,
        mut random: Random,
    ) -> (Run, Stretches) {
        let (table, decisions) = (market.table, self.decisions(market.table));
        let keys = Keys { count: table.contexts.len(), groups: 0 };
        let mut router =
            Router::new(method, keys, table.models.len(), self.plan.delays, market.weights, random.fork());
        router.guards_quality = self.rated.is_some();
        let mut prompts: Vec<_> = table.prompts.iter().collect();
        if let Some(count) = self.seed_from {
            prompts.shuffle(&mut random);
            let seeds = Seeds::from_prompts(
                table,
                &prompts.split_off(prompts.len() - count),
                LEAST_PROMPTS_OF_A_CONTEXT,
            );
            match start {
                Start::Cold => {}
                Start::Seeded => router.state_qualities(seeds.stated()),
                Start::WronglySeeded => router.state_qualities(seeds.reversed().stated()),
            }
        }
        let (mut run, mut stretches, tenth) =
            (Run::new(decisions), Stretches::default(), decisions.div_ceil(10));
        let mut made = 0;
        for _ in 0..self.passes {
            prompts.shuffle(&mut random);
            for prompt in &prompts {
                let model = router.decide(prompt.context);
                let gets_rating = self.rated.is_some_and(|share| random.random::<f64>() < share);
                router.report(
                    prompt.context,
                    model,
                    market.outcome(prompt, model, gets_rating, method.takes_facts()),
                );
                let is_within = [true, made < tenth, made >= decisions - tenth];
                for (takings, _) in stretches.iter_mut().zip(is_within).filter(|&(_, is_within)| is_within) {
                    market.take(takings, prompt, model);
                }
                run.add(market.reward(prompt, best[prompt.context]) - market.reward(prompt, model));
                made += 1;
            }
        }
        run.alarms = router.alarms();
        (run, stretches)
    }
}
