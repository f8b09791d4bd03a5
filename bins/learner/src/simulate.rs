use std::iter::once;

use anyhow::Result;
use clap::{Args, value_parser};
use comfy_table::Table;
use pointsman_sim::{Delays, GroupSummary, Scenario, Simulation, UnknownName};

use crate::compare::{Compare, progress, share, with_error};
use crate::status::plain;

/// Compare the learning rule with other bandits, on simulated models
#[derive(Args)]
#[command(after_help = "Examples:
  learner simulate
  learner simulate outage improve --svg regret.svg
  learner simulate random --reward-delay 500 --failure-delay 50 --json
  learner simulate ratings --rated 0.01 --against overwrite")]
pub struct Simulate {
    /// Scenarios, or the groups named, random and ratings [default: all]
    #[arg(value_parser = known_name)]
    scenarios: Vec<String>,
    /// Decisions in a run
    #[arg(long, default_value_t = Simulation::default().decisions, value_parser = value_parser!(u32).range(1..))]
    decisions: u32,
    /// The share of answers that get a rating, in the ratings group
    #[arg(long, default_value_t = Simulation::default().rated_share, value_name = "SHARE", value_parser = share)]
    rated: f64,
    /// Mean delay of a rating, after its reward
    #[arg(long, default_value_t = Delays::default().rating, value_name = "DECISIONS")]
    rating_delay: u32,
    /// How much ratings count, from 0 to 1
    #[arg(long, default_value_t = Simulation::default().rating_weight, value_name = "WEIGHT", value_parser = share)]
    rating_weight: f64,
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
            rated_share: self.rated,
            rating_weight: self.rating_weight,
        };
        let findings = simulation.run(&progress("simulating"));
        let heading = format!(
            "Regret in {} decisions: mean of {} runs ± standard error. Lower is better.",
            self.decisions, simulation.plan.runs
        );
        let text: Vec<_> = once(heading).chain(findings.groups.iter().map(table)).collect();
        let comparisons: Vec<_> = findings.groups.iter().flat_map(|group| &group.scenarios).collect();
        self.compare.show(&findings, text.join("\n\n"), &comparisons)
    }
}

fn known_name(name: &str) -> Result<String, UnknownName> {
    Scenario::select(name).map(|_| name.into())
}

fn table(GroupSummary { group, scenarios, methods }: &GroupSummary) -> String {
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
    plain(table)
}
