use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, value_parser};
use pointsman_sim::{Earnings, Replayed, Table};

use crate::compare::{Compare, progress, share, with_error};
use crate::status::{plain, printable};

/// Compare the learning rule with other bandits, on your own evaluation results
#[derive(Args)]
#[command(after_help = "Examples:
  learner replay examples/results.csv
  learner replay examples/results.csv --passes 10 --svg regret.svg
  learner replay examples/results.csv --price small=0.2,medium=1,large=5 --cost-weight 0.2")]
pub struct Replay {
    /// CSV with a row for each prompt, a 0-to-1 column for each model, and optionally "context" and "item"
    table: PathBuf,
    /// Times through the table in a run, each in a new order
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=1_000_000))]
    passes: u32,
    /// The price of a call, in any one unit; for every model or for none
    #[arg(long, value_delimiter = ',', value_name = "MODEL=PRICE", value_parser = price)]
    price: Vec<(String, f64)>,
    /// The share of its reward that the dearest model loses; the others lose in proportion to their price
    #[arg(long, default_value_t = 0.1, value_name = "WEIGHT", value_parser = share, requires = "price")]
    cost_weight: f64,
    #[command(flatten)]
    compare: Compare,
}

impl Replay {
    pub fn run(self) -> Result<()> {
        self.compare.check_spares(&self.table)?;
        let read = || anyhow::Ok(Table::parse(&std::fs::read(&self.table)?)?);
        let table = read().with_context(|| format!("cannot read {}", self.table.display()))?;
        for column in table.skipped() {
            tracing::warn!("skipping the column {column:?}, which holds no numbers");
        }
        let replay = pointsman_sim::Replay {
            plan: self.compare.plan(),
            passes: self.passes,
            prices: self.price,
            cost_weight: self.cost_weight,
        };
        let findings = replay.run(&table, &progress("replaying"))?;
        self.compare.show(&findings, text(&findings), &[&findings.regret])
    }
}

fn price(text: &str) -> Result<(String, f64), &'static str> {
    let parsed =
        text.rsplit_once('=').and_then(|(model, price)| Some((model.into(), price.trim().parse().ok()?)));
    parsed.ok_or("write a model, = and a number with a decimal point, as in small=0.25")
}

fn text(findings: &Replayed) -> String {
    let Replayed { settings, prompts, contexts, methods, models, best_per_context, regret } = findings;
    let mut table = comfy_table::Table::new();
    let priced = if settings.prices.is_empty() { &[][..] } else { &["QUALITY", "PRICE"] };
    table.set_header(["ROUTING", "REWARD", "REGRET"].iter().chain(priced));
    let mut add = |label: String, earnings: &Earnings, reward: String, regret: String| {
        let priced = earnings.price.map(|price| [format!("{:.4}", earnings.quality), format!("{price:.6}")]);
        table.add_row([label, reward, regret].into_iter().chain(priced.into_iter().flatten()));
    };
    for (earnings, standing) in methods.iter().zip(&regret.methods) {
        add(earnings.name.clone(), earnings, with_error(earnings.reward, 4), with_error(standing.regret, 0));
    }
    let best_single = (format!("best single model ({})", printable(&models[0].name)), &models[0]);
    for (label, earnings) in [best_single, (best_per_context.name.clone(), best_per_context)] {
        let lost = (best_per_context.reward.mean - earnings.reward.mean) * regret.decisions as f64;
        add(label, earnings, format!("{:.4}", earnings.reward.mean), format!("{lost:.0}"));
    }
    format!(
        "Prompts: {prompts}. Models: {}. Contexts: {contexts}. Mean of {} runs of {} decisions ± standard error.\n\n{}\n\n\
         The last two are known only in hindsight.",
        models.len(),
        settings.plan.runs,
        regret.decisions,
        plain(table)
    )
}
