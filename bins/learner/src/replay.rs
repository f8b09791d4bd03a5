//! `learner replay`.

use anyhow::Result;
use clap::{Args, ValueEnum, value_parser};
use pointsman_sim::{Earnings, Estimate, Layout, Reading, Replayed};
use serde::Serialize;

use crate::compare::{Compare, progress, share, with_error};
use crate::status::{plain, printable};
use crate::table_file::{TableFile, describe};

const COST_WEIGHT_OF_PRICES: f64 = 0.1;

/// See what routing would earn on your own evaluation results, beside a shuffle and each model
#[derive(Args)]
#[command(after_help = "Examples:
  learner replay examples/results.csv
  learner replay examples/results.csv --rated 0.1 --passes 10 --svg regret.svg
  learner replay examples/results.csv --rated 0.1 --passes 10 --seed-from 200
  learner replay judgments.jsonl --scale 1..10 --price small=0.2,medium=1,large=5")]
pub struct Replay {
    /// Times through the table in a run, each in a new order
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=1_000_000))]
    passes: u32,
    /// The share of answers that would be rated in service; if left out, every result is heard as the reward
    #[arg(long, value_name = "SHARE", value_parser = share)]
    rated: Option<f64>,
    /// Set this many prompts aside, and compare a cold start with `learner seed` on them
    #[arg(long, value_name = "PROMPTS", requires = "rated")]
    seed_from: Option<usize>,
    /// The price of a call, in any one unit, in place of the table's costs; for every model or for none
    #[arg(long, value_delimiter = ',', value_name = "MODEL=PRICE", value_parser = price)]
    price: Vec<(String, f64)>,
    /// The share of its score that a model loses for each doubling of cost [default: 0.035]; with --price, the share that the dearest loses [default: 0.1]
    #[arg(long, value_name = "WEIGHT", value_parser = share)]
    cost_weight: Option<f64>,
    /// The share that it loses for each doubling of latency
    #[arg(long, default_value_t = pointsman_sim::Replay::default().latency_weight, value_name = "WEIGHT", value_parser = share)]
    latency_weight: f64,
    #[command(flatten)]
    compare: Compare,
    #[command(flatten)]
    file: TableFile,
    /// The column of costs in dollars, or none; where a row has every model, what follows a model's name
    #[arg(long, value_name = "COLUMN")]
    cost: Option<String>,
    /// The same for latencies
    #[arg(long, value_name = "COLUMN")]
    latency: Option<String>,
    /// The unit of latencies whose column does not name one
    #[arg(long, value_name = "UNIT")]
    latency_unit: Option<LatencyUnit>,
}

#[derive(Clone, Copy, ValueEnum)]
enum LatencyUnit {
    Ms = 1,
    S = 1_000,
}

#[derive(Serialize)]
struct Findings {
    reading: Reading,
    #[serde(flatten)]
    replayed: Replayed,
}

impl Replay {
    pub fn run(self) -> Result<()> {
        self.compare.check_spares(&self.file.path)?;
        let latency_unit_ms = self.latency_unit.map(|unit| f64::from(unit as u16));
        let measures =
            Layout { cost: self.cost, latency: self.latency, latency_unit_ms, ..Layout::default() };
        let (table, reading) = self.file.read(measures)?;
        let usual_cost_weight = if self.price.is_empty() {
            pointsman_sim::Replay::default().cost_weight
        } else {
            COST_WEIGHT_OF_PRICES
        };
        let replay = pointsman_sim::Replay {
            plan: self.compare.plan(),
            passes: self.passes,
            prices: self.price,
            cost_weight: self.cost_weight.unwrap_or(usual_cost_weight),
            latency_weight: self.latency_weight,
            rated: self.rated,
            seed_from: self.seed_from,
        };
        let replayed = replay.run(&table, &progress("replaying"))?;
        let text = format!("{}\n\n{}{}", describe(&table, &reading), routings(&replayed), starts(&replayed));
        let findings = Findings { reading, replayed };
        self.compare.show(&findings, text, &[&findings.replayed.regret])
    }
}

fn price(text: &str) -> Result<(String, f64), &'static str> {
    let parsed =
        text.rsplit_once('=').and_then(|(model, price)| Some((model.into(), price.trim().parse().ok()?)));
    parsed.ok_or("write a model, = and a number with a decimal point, as in small=0.25")
}

/// The headings and cells for accuracy, price, cost and latency, leaving out those that are unknown.
fn facts(earnings: &Earnings) -> (Vec<&'static str>, Vec<String>) {
    let Earnings { quality, quality_error, price, cost_usd, latency_ms, .. } = *earnings;
    let facts = [
        ("ACCURACY", Some(estimate(Estimate { mean: quality, standard_error: quality_error }))),
        ("PRICE", price.map(|price| format!("{price:.6}"))),
        ("$ PER 1,000", cost_usd.map(|usd| format!("{:.3}", 1_000.0 * usd))),
        ("LATENCY", latency_ms.map(|ms| format!("{ms:.0} ms"))),
    ];
    facts.into_iter().filter_map(|(heading, cell)| Some((heading, cell?))).unzip()
}

fn estimate(estimate: Estimate) -> String {
    if estimate.standard_error > 0.0 { with_error(estimate, 4) } else { format!("{:.4}", estimate.mean) }
}

fn routings(findings: &Replayed) -> String {
    let Replayed { settings, methods, shuffle, models, best_per_context, regret, .. } = findings;
    let mut table = comfy_table::Table::new();
    table.set_header([vec!["ROUTING"], facts(shuffle).0, vec!["REWARD", "REGRET"]].concat());
    let mut add = |label: String, earnings: &Earnings, regret: String| {
        table.add_row([vec![label], facts(earnings).1, vec![estimate(earnings.reward), regret]].concat());
    };
    for (earnings, standing) in methods.iter().zip(&regret.methods) {
        add(earnings.name.clone(), earnings, with_error(standing.regret, 0));
    }
    let singles = models.iter().enumerate().map(|(rank, model)| {
        let name = printable(&model.name);
        (if rank == 0 { format!("best single model ({name})") } else { format!("only {name}") }, model)
    });
    let [first, last] = [shuffle, best_per_context].map(|earnings| (earnings.name.clone(), earnings));
    for (label, earnings) in [first].into_iter().chain(singles).chain([last]) {
        let lost = (best_per_context.reward.mean - earnings.reward.mean) * regret.decisions as f64;
        add(label, earnings, format!("{lost:.0}"));
    }
    let heard = settings.rated.map_or(
        "Every result is heard at once, and the guard on quality is left out; --rated 0.1 is nearer to most services.".into(),
        |share| format!("A share of {share} of the answers is rated, and pointsman keeps to the guard on quality."),
    );
    format!(
        "Mean of {} runs of {} decisions ± standard error.\n{heard}\n\n{}\n\n\
         The best single model and the best per context are known only in hindsight.",
        settings.plan.runs,
        regret.decisions,
        plain(table)
    )
}

fn starts(findings: &Replayed) -> String {
    let Some(prompts) = findings.settings.seed_from else { return String::new() };
    let mut table = comfy_table::Table::new();
    table.set_header([vec!["START"], facts(&findings.shuffle).0, vec!["FIRST TENTH", "LAST TENTH"]].concat());
    for start in &findings.starts {
        let tenths = [start.first_tenth, start.last_tenth].map(|quality| format!("{quality:.4}"));
        table.add_row([vec![start.earnings.name.clone()], facts(&start.earnings).1, tenths.into()].concat());
    }
    format!(
        "\n\nSeeded from {prompts} prompts that are not routed. Wrong seeds rank the models in reverse.\n\n{}",
        plain(table)
    )
}
