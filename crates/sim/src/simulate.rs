//! The methods against simulated models.

use std::sync::atomic::{AtomicU64, Ordering};

use serde::Serialize;

use crate::comparison::Run;
use crate::router::Router;
use crate::world::{Model, World};
use crate::{Comparison, Estimate, Group, Method, Plan, Random, Scenario, Standing};

/// A comparison to be run on scenarios.
#[derive(Clone, Debug, Serialize)]
pub struct Simulation {
    /// Methods, runs and delays.
    #[serde(flatten)]
    pub plan: Plan,
    /// The scenarios.
    #[serde(skip)]
    pub scenarios: Vec<Scenario>,
    /// Decisions in a run; at least one. A scenario's changes keep their place in proportion.
    pub decisions: u32,
    /// The share of answers that get a rating, in the scenarios that have ratings.
    pub rated_share: f64,
    /// How much ratings count, from 0 to 1.
    pub rating_weight: f64,
}

impl Default for Simulation {
    fn default() -> Self {
        Self {
            plan: Plan::default(),
            scenarios: Scenario::ALL.into(),
            decisions: 100_000,
            rated_share: 0.05,
            rating_weight: 0.5,
        }
    }
}

/// What a [`Simulation`] found.
#[derive(Clone, Debug, Serialize)]
pub struct Simulated {
    /// What was run.
    pub settings: Simulation,
    /// The groups that had a scenario in it.
    pub groups: Vec<GroupSummary>,
}

/// The findings for one group of scenarios.
#[derive(Clone, Debug, Serialize)]
pub struct GroupSummary {
    /// The group.
    pub group: Group,
    /// Each scenario.
    pub scenarios: Vec<Comparison>,
    /// Each method, over those scenarios.
    pub methods: Vec<GroupStanding>,
}

/// How one method did over a group.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct GroupStanding {
    /// The method.
    pub method: Method,
    /// The geometric mean of the scenarios' mean regrets, each taken as at least 1.
    pub regret: Estimate,
    /// The first method's figure divided by this one's.
    pub ratio: f64,
}

impl Simulation {
    /// Runs it, telling `progress` the runs done and the runs in all.
    pub fn run(&self, progress: &(impl Fn(u64, u64) + Sync)) -> Simulated {
        let methods = |scenario: &Scenario| self.plan.methods(scenario.group == Group::Ratings);
        let all = self.scenarios.iter().map(|scenario| methods(scenario).len() as u64).sum::<u64>()
            * u64::from(self.plan.runs);
        let done = AtomicU64::new(0);
        let compare = |scenario: &Scenario| {
            let standing = |method| {
                let runs = self.plan.repeat(|random| {
                    let run = self.run_once(scenario, method, random);
                    progress(done.fetch_add(1, Ordering::Relaxed) + 1, all);
                    run
                });
                Standing::of(method, &runs)
            };
            let methods = methods(scenario).into_iter().map(standing).collect();
            Comparison { name: scenario.name, decisions: self.decisions.into(), methods }
        };
        let groups = Group::ALL.into_iter().filter_map(|group| {
            summarise(group, self.scenarios.iter().filter(|one| one.group == group).map(compare).collect())
        });
        Simulated { settings: self.clone(), groups: groups.collect() }
    }

    fn run_once(&self, scenario: &Scenario, method: Method, mut random: Random) -> Run {
        let World { mut models, mut changes } = (scenario.world)(&mut random);
        changes.sort_by(|a, b| b.at.total_cmp(&a.at));
        let rated_share = if scenario.group == Group::Ratings { self.rated_share } else { 0.0 };
        let score = |model: &Model| model.expected_score(self.rating_weight);
        let best_of = |models: &[Model]| models.iter().map(score).fold(0.0, f64::max);

        let mut router = Router::new(method, [1, models.len()], self.plan.delays, self.rating_weight, random);
        let (mut run, mut best) = (Run::new(self.decisions.into()), best_of(&models));
        for decision in 0..self.decisions {
            while let Some(change) =
                changes.pop_if(|change| change.at * f64::from(self.decisions) <= decision.into())
            {
                models[change.arm] = change.model;
                best = best_of(&models);
            }
            let arm = router.decide(0);
            let outcome = models[arm].call(rated_share, &mut router.random);
            router.report(0, arm, outcome);
            run.add(best - score(&models[arm]));
        }
        run.alarms = router.alarms;
        run
    }
}

fn summarise(group: Group, scenarios: Vec<Comparison>) -> Option<GroupSummary> {
    let geometric_mean = |column: usize| {
        let (mut logs, mut relative_variance) = (0.0, 0.0);
        for Estimate { mean, standard_error } in scenarios.iter().map(|one| one.methods[column].regret) {
            logs += mean.max(1.0).ln();
            relative_variance += (standard_error / mean.max(1.0)).powi(2);
        }
        let count = scenarios.len() as f64;
        let mean = (logs / count).exp();
        Estimate { mean, standard_error: mean * relative_variance.sqrt() / count }
    };
    let methods = scenarios.first()?.methods.iter().enumerate().map(|(column, standing)| {
        let regret = geometric_mean(column);
        GroupStanding { method: standing.method, regret, ratio: geometric_mean(0).mean / regret.mean }
    });
    Some(GroupSummary { group, methods: methods.collect(), scenarios })
}
