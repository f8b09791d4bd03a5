//! Short seeded runs that hold the rule to its claims. The bounds leave room for so few runs.

use pointsman_sim::{Delays, GroupSummary, Method, Plan, Scenario, Simulation};

fn simulate(names: &[&str], rivals: &[Method], runs: u32, delays: Delays) -> GroupSummary {
    let plan = Plan { methods: [&[Method::Pointsman], rivals].concat(), runs, seed: 77, delays };
    let scenarios = names.iter().flat_map(|name| Scenario::select(name).unwrap()).collect();
    Simulation { plan, scenarios, ..Simulation::default() }.run(&|_, _| {}).groups.remove(0)
}

#[test]
fn regret_is_under_half_of_every_baselines() {
    let summary = simulate(&["named"], &Method::ALL, 2, Delays::default());
    assert_eq!(summary.methods.len(), 7);
    assert!(summary.methods[1..].iter().all(|one| one.ratio < 0.5), "{:?}", summary.methods);
}

#[test]
fn a_quiet_world_costs_little_more_than_never_forgetting() {
    let summary = simulate(&["wide", "close"], &[Method::Plain], 12, Delays::default());
    assert!(summary.methods[1].ratio < 1.7, "{:?}", summary.methods);
}

#[test]
fn failures_that_come_first_raise_few_false_alarms() {
    let late = Delays { reward: 500, failure: 50, ..Delays::default() };
    for scenario in simulate(&["wide", "close"], &[], 10, late).scenarios {
        assert!(scenario.methods[0].alarms_per_million <= 3.0, "{}", scenario.name);
    }
}

#[test]
fn a_few_ratings_steer_far_better_than_when_they_overwrite_rewards() {
    let summary = simulate(&["ratings"], &[Method::Overwrite], 4, Delays::default());
    assert!(summary.methods[1].ratio < 0.25, "{:?}", summary.methods);
}

#[test]
fn a_family_learns_faster_than_separate_keys_and_costs_little_where_they_are_unrelated() {
    let bounds = [
        ("similar-keys", 0.5),
        ("unrelated-keys", 1.25),
        ("opposed-keys", 1.25),
        ("shared-outage", 0.2),
        ("one-key-fault", 0.3),
        ("tenants", 0.5),
    ];
    let scenarios = bounds.iter().flat_map(|(name, _)| Scenario::select(name).unwrap()).collect();
    let plan = Plan { runs: 4, seed: 77, ..Plan::default() };
    let simulated =
        Simulation { plan, scenarios, decisions: 30_000, ..Simulation::default() }.run(&|_, _| {});
    for (scenario, (name, most)) in simulated.groups[0].scenarios.iter().zip(bounds) {
        let ratio = scenario.methods[0].regret.mean / scenario.methods[1].regret.mean;
        assert!(ratio < most, "{name}: {ratio}");
    }
}

#[test]
fn a_few_keys_that_disagree_do_not_mislead_one_another() {
    let plan = Plan { runs: 40, seed: 77, ..Plan::default() };
    let scenarios = Scenario::select("few-opposed-keys").unwrap();
    let simulated = Simulation { plan, scenarios, decisions: 6_000, ..Simulation::default() }.run(&|_, _| {});
    assert!(simulated.groups[0].methods[1].ratio < 1.1, "{:?}", simulated.groups[0].methods);
}
