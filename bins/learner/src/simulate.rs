use std::iter::once;

use anyhow::Result;
use clap::{Args, value_parser};
use comfy_table::Table;
use pointsman_sim::traffic::Facts;
use pointsman_sim::{Delays, GroupSummary, Scenario, Simulation, UnknownName};

use crate::compare::{Compare, progress, share, with_error};
use crate::status::plain;

/// Compare the learning rule with other routers, on simulated traffic
#[derive(Args)]
#[command(after_help = "Examples:
  learner simulate traffic
  learner simulate stall replicas --gateways 8
  learner simulate outage improve --svg regret.svg
  learner simulate random --reward-delay 500 --failure-delay 50 --json
  learner simulate ratings --rated 0.01 --against overwrite")]
pub struct Simulate {
    /// Scenarios, or the groups traffic, named, random, ratings and families [default: all]
    #[arg(value_parser = known_name)]
    scenarios: Vec<String>,
    /// Requests in a run, in the traffic group
    #[arg(long, default_value_t = Simulation::default().requests, value_parser = value_parser!(u32).range(1..=1_000_000))]
    requests: u32,
    /// How many gateways share the requests, in the traffic group; each number gets its own tables
    #[arg(long, default_values_t = Simulation::default().gateways, value_delimiter = ',', value_name = "COUNTS", value_parser = value_parser!(u32).range(1..=1_000))]
    gateways: Vec<u32>,
    /// Decisions in a run, in the other groups
    #[arg(long, default_value_t = Simulation::default().decisions, value_parser = value_parser!(u32).range(1..))]
    decisions: u32,
    /// The share of answers that get a rating, in the ratings group
    #[arg(long, default_value_t = Simulation::default().rated_share, value_name = "SHARE", value_parser = share)]
    rated: f64,
    /// Mean delay of a rating, after its reward
    #[arg(long, default_value_t = Delays::default().rating, value_name = "DECISIONS")]
    rating_delay: u32,
    /// How much ratings count, from 0 to 1 [default: 0.75 for traffic and families, and 0.5 in the others]
    #[arg(long, value_name = "WEIGHT", value_parser = share)]
    rating_weight: Option<f64>,
    #[command(flatten)]
    compare: Compare,
}

impl Simulate {
    pub fn run(self) -> Result<()> {
        let is_wanted = |one: &Scenario| {
            self.scenarios.is_empty() || self.scenarios.iter().any(|name| one.answers_to(name))
        };
        let mut plan = self.compare.plan();
        plan.delays.rating = self.rating_delay;
        let simulation = Simulation {
            plan,
            scenarios: Scenario::ALL.into_iter().filter(is_wanted).collect(),
            decisions: self.decisions,
            requests: self.requests,
            gateways: self.gateways,
            rated_share: self.rated,
            rating_weight: self.rating_weight,
        };
        let findings = simulation.run(&progress("simulating"));
        let heading =
            format!("Regret: mean of {} runs ± standard error. Lower is better.", simulation.plan.runs);
        let tables = findings.groups.iter().flat_map(|group| once(regrets(group)).chain(facts(group)));
        let text: Vec<_> = once(heading).chain(tables).collect();
        let comparisons: Vec<_> = findings.groups.iter().flat_map(|group| &group.scenarios).collect();
        self.compare.show(&findings, text.join("\n\n"), &comparisons)
    }
}

fn known_name(name: &str) -> Result<String, UnknownName> {
    Scenario::select(name).map(|_| name.into())
}

fn regrets(GroupSummary { group, gateways, scenarios, methods }: &GroupSummary) -> String {
    let mut table = Table::new();
    let names = methods.iter().map(|one| one.method.name());
    table.set_header(once(group.name()).chain(names).chain(["alarms/M"]).map(str::to_uppercase));
    for scenario in scenarios {
        let regrets = scenario.methods.iter().map(|one| with_error(one.regret, 0));
        let alarms = format!("{:.1}", scenario.methods[0].alarms_per_million);
        table.add_row(once(scenario.name.into()).chain(regrets).chain([alarms]));
    }
    table.add_row(once("geometric mean".into()).chain(methods.iter().map(|one| with_error(one.regret, 0))));
    table.add_row(
        once("pointsman ÷ this".into()).chain(methods.iter().map(|one| format!("{:.2}", one.ratio))),
    );
    let behind =
        gateways.map(|count| format!(" through {count} gateway{}", if count == 1 { "" } else { "s" }));
    format!("In {} decisions{}:\n{}", scenarios[0].decisions, behind.unwrap_or_default(), plain(table))
}

/// The table of each method's cost, latency, failures and accuracy, if the group has such figures.
fn facts(summary: &GroupSummary) -> Option<String> {
    let mut table = Table::new();
    table.set_header([
        "METHOD",
        "REGRET",
        "$ PER 1,000",
        "P50 MS",
        "P95 MS",
        "FAILURES",
        "ACCURACY",
        "BEST SETTING",
    ]);
    for standing in &summary.methods {
        let Facts { usd_per_thousand, latency_p50_ms, latency_p95_ms, failure_rate, accuracy } =
            standing.facts?;
        table.add_row([
            standing.method.name().into(),
            format!("{:.0}", standing.regret.mean),
            format!("{usd_per_thousand:.3}"),
            format!("{latency_p50_ms:.0}"),
            format!("{latency_p95_ms:.0}"),
            format!("{:.2}%", 100.0 * failure_rate),
            format!("{accuracy:.3}"),
            standing.setting.clone().unwrap_or_default(),
        ]);
    }
    Some(plain(table))
}
