//! The methods against simulated models.

use std::sync::atomic::{AtomicU64, Ordering};

use pointsman_posterior::Weights;
use serde::Serialize;

use crate::comparison::Run;
use crate::learner::Keys;
use crate::router::Router;
use crate::scenario::Maker;
use crate::traffic::{Deployment, Facts, Setting};
use crate::world::{Model, World};
use crate::{Comparison, Estimate, Group, Method, Plan, Random, Scenario, Standing};

/// Ratings count this much where there are only rewards and ratings, unless the simulation says otherwise.
const RATING_WEIGHT_WITHOUT_MEASURES: f64 = 0.5;

/// A comparison to be run on scenarios.
#[derive(Clone, Debug, Serialize)]
pub struct Simulation {
    /// Methods, runs and delays.
    #[serde(flatten)]
    pub plan: Plan,
    /// The scenarios to run; by default, all.
    #[serde(skip)]
    pub scenarios: Vec<Scenario>,
    /// Decisions in a run; at least one. A scenario's changes keep their place in proportion.
    pub decisions: u32,
    /// The same for the traffic group.
    pub requests: u32,
    /// The traffic group is run once behind each of these numbers of gateways.
    pub gateways: Vec<u32>,
    /// The share of answers that get a rating, in the ratings group.
    pub rated_share: f64,
    /// How much ratings count, from 0 to 1. By default, as in the learner for traffic and families, and 0.5 elsewhere.
    pub rating_weight: Option<f64>,
}

impl Default for Simulation {
    fn default() -> Self {
        Self {
            plan: Plan::default(),
            scenarios: Scenario::ALL.into(),
            decisions: 100_000,
            requests: 20_000,
            gateways: vec![1, 8],
            rated_share: 0.05,
            rating_weight: None,
        }
    }
}

/// What a [`Simulation`] found.
#[derive(Clone, Debug, Serialize)]
pub struct Simulated {
    /// The settings that gave these figures.
    pub settings: Simulation,
    /// The groups that had a scenario in it.
    pub groups: Vec<GroupSummary>,
}

/// The findings for one group of scenarios.
#[derive(Clone, Debug, Serialize)]
pub struct GroupSummary {
    /// The group that these findings are of.
    pub group: Group,
    /// The gateways that shared the traffic; only for the traffic group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gateways: Option<u32>,
    /// The comparison in each of the group's scenarios that was run.
    pub scenarios: Vec<Comparison>,
    /// Each method, over those scenarios.
    pub methods: Vec<GroupStanding>,
}

/// How one method did over a group.
#[derive(Clone, Debug, Serialize)]
pub struct GroupStanding {
    /// The method that these figures are of.
    pub method: Method,
    /// The geometric mean of the scenarios' mean regrets, each taken as at least 1.
    pub regret: Estimate,
    /// The first method's figure divided by this one's.
    pub ratio: f64,
    /// Its best setting, with which it was run; only for the traffic group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setting: Option<String>,
    /// The scenarios' facts together: geometric means of dollars and latencies, and plain means of the rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub facts: Option<Facts>,
}

/// One table of findings.
struct Round {
    group: Group,
    gateways: Option<u32>,
    scenarios: Vec<Scenario>,
}

impl Simulation {
    /// Runs it, telling `progress` the methods done and the methods in all, counted once for each scenario.
    pub fn run(&self, progress: &(impl Fn(u64, u64) + Sync)) -> Simulated {
        let rounds = self.rounds();
        let all = rounds
            .iter()
            .map(|round| round.scenarios.len() * self.plan.methods(round.group).len())
            .sum::<usize>();
        let done = AtomicU64::new(0);
        let advance = || progress(done.fetch_add(1, Ordering::Relaxed) + 1, all as u64);
        Simulated {
            settings: self.clone(),
            groups: rounds.iter().map(|round| self.run_round(round, &advance)).collect(),
        }
    }

    fn rounds(&self) -> Vec<Round> {
        let traffic = self.gateways.iter().map(|&gateways| (Group::Traffic, Some(gateways)));
        let others =
            Group::ALL.into_iter().filter(|&group| group != Group::Traffic).map(|group| (group, None));
        let rounds = traffic.chain(others).map(|(group, gateways)| Round {
            group,
            gateways,
            scenarios: self.scenarios.iter().filter(|one| one.group == group).copied().collect(),
        });
        rounds.filter(|round| !round.scenarios.is_empty()).collect()
    }

    fn run_round(&self, round: &Round, advance: &impl Fn()) -> GroupSummary {
        let settings: Vec<_> = self
            .plan
            .methods(round.group)
            .into_iter()
            .map(|method| self.best_setting(round, method))
            .collect();
        let compare = |scenario: &Scenario| {
            let standings =
                settings.iter().map(|&setting| self.standing(&self.plan, round, scenario, setting));
            let decisions = if round.gateways.is_some() { self.requests } else { self.decisions }.into();
            Comparison { name: scenario.name, decisions, methods: standings.inspect(|_| advance()).collect() }
        };
        let scenarios: Vec<_> = round.scenarios.iter().map(compare).collect();
        let column = |column: usize| scenarios.iter().map(move |scenario| &scenario.methods[column]);
        let methods = settings.iter().enumerate().map(|(place, setting)| {
            let regret = geometric_mean(column(place));
            GroupStanding {
                method: setting.method,
                regret,
                ratio: geometric_mean(column(0)).mean / regret.mean,
                setting: setting.describe(),
                facts: Facts::typical(column(place).filter_map(|standing| standing.facts)),
            }
        });
        GroupSummary { group: round.group, gateways: round.gateways, methods: methods.collect(), scenarios }
    }

    /// The method's best setting, chosen in hindsight on the first quarter of the runs that it is then judged
    /// by.
    fn best_setting(&self, round: &Round, method: Method) -> Setting {
        let (settings, trial) =
            (Setting::all_of(method), Plan { runs: (self.plan.runs / 4).max(2), ..self.plan.clone() });
        if let [only] = settings[..] {
            return only;
        }
        let tried = settings.into_iter().map(|setting| {
            let standings: Vec<_> =
                round.scenarios.iter().map(|one| self.standing(&trial, round, one, setting)).collect();
            (geometric_mean(standings.iter()).mean, setting)
        });
        tried.min_by(|one, other| one.0.total_cmp(&other.0)).expect("every method has a setting").1
    }

    fn standing(&self, plan: &Plan, round: &Round, scenario: &Scenario, setting: Setting) -> Standing {
        let weights =
            Weights { rating: self.rating_weight.unwrap_or(Weights::default().rating), ..Weights::default() };
        let runs = plan.repeat(|mut random| match scenario.world {
            Maker::Rewards(world) => {
                self.run_on_rewards(world(&mut random), scenario.group, setting.method, random)
            }
            Maker::Family(world) => {
                world(&mut random).run(setting.method, self.decisions, plan.delays, weights, random)
            }
            Maker::Traffic(world) => {
                let deployment = Deployment {
                    gateways: round.gateways.unwrap_or(1) as usize,
                    weights,
                    names_models: false,
                };
                world(&mut random).route_by(setting, deployment, self.requests as usize, random).summarise()
            }
        });
        Standing::of(setting.method, &runs)
    }

    fn run_on_rewards(
        &self,
        World { mut models, mut changes }: World,
        group: Group,
        method: Method,
        random: Random,
    ) -> Run {
        let rating_weight = self.rating_weight.unwrap_or(RATING_WEIGHT_WITHOUT_MEASURES);
        changes.sort_by(|a, b| b.at.total_cmp(&a.at));
        let rated_share = if group == Group::Ratings { self.rated_share } else { 0.0 };
        let score = |model: &Model| model.expected_score(rating_weight);
        let best_of = |models: &[Model]| models.iter().map(score).fold(0.0, f64::max);

        let weights = Weights { rating: rating_weight, ..Weights::default() };
        let mut router = Router::new(method, Keys::ONE, models.len(), self.plan.delays, weights, random);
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
        run.alarms = router.alarms();
        run
    }
}

fn geometric_mean<'a>(standings: impl ExactSizeIterator<Item = &'a Standing>) -> Estimate {
    let (count, mut logs, mut relative_variance) = (standings.len() as f64, 0.0, 0.0);
    for Estimate { mean, standard_error } in standings.map(|standing| standing.regret) {
        logs += mean.max(1.0).ln();
        relative_variance += (standard_error / mean.max(1.0)).powi(2);
    }
    let mean = (logs / count).exp();
    Estimate { mean, standard_error: mean * relative_variance.sqrt() / count }
}
