//! Replays and seeds, on generated tables.

use pointsman_sim::{Layout, Method, Plan, Random, Replay, Replayed, Seeds, Table};
use rand::{RngExt, SeedableRng};

/// Each context has its number of prompts, and each model's chance of a right answer there.
fn generated<const MODELS: usize>(contexts: &[(usize, [f64; MODELS])]) -> Table {
    let mut random = Random::seed_from_u64(1);
    let mut text = format!("context{}\n", String::from_iter((0..MODELS).map(|model| format!(",m{model}"))));
    for (context, (prompts, chances)) in contexts.iter().enumerate() {
        for _ in 0..*prompts {
            let results = chances.map(|chance| format!(",{}", random.random_bool(chance)));
            text += &format!("c{context}{}\n", results.concat());
        }
    }
    read(&text)
}

fn read(text: &str) -> Table {
    Table::read(text.as_bytes(), &Layout::default()).unwrap().0
}

fn run(table: &Table, replay: Replay) -> Replayed {
    let plan = Plan { methods: vec![Method::Pointsman], ..Plan::default() };
    Replay { plan, ..replay }.run(table, &|_, _| {}).unwrap()
}

#[test]
fn seeds_beat_a_cold_start_and_wrong_ones_are_outgrown() {
    let table = generated(
        &[0.0, 0.05, -0.05, 0.1].map(|ease| (2_000, [0.3, 0.4, 0.5, 0.6, 0.75].map(|chance| chance + ease))),
    );
    let found =
        run(&table, Replay { rated: Some(0.1), seed_from: Some(500), passes: 2, ..Replay::default() });
    let [cold, seeded, wrong] = &found.starts[..] else { panic!("there are three starts") };
    let best = found.models[0].quality;
    assert!(seeded.first_tenth > cold.first_tenth + 0.04, "{:?}", found.starts);
    assert!(seeded.earnings.quality > cold.earnings.quality.max(best - 0.01), "{:?}", found.starts);
    assert!(wrong.first_tenth < cold.first_tenth && wrong.last_tenth > best - 0.03, "{:?}", found.starts);
}

#[test]
fn measures_settle_a_tie_unless_the_guard_waits_for_ratings() {
    let table = read(&format!("a,b,a_cost,b_cost,a_ms,b_ms\n{}", "1,1,0.016,0.001,900,300\n".repeat(4_000)));
    let cost = |rated| run(&table, Replay { rated, ..Replay::default() }).methods[0].cost_usd.unwrap();
    assert!(cost(None) < 0.002 && cost(Some(0.1)) < 0.003);
    assert!((cost(Some(0.0)) - 0.0085).abs() < 0.0002);

    let found = run(&table, Replay::default());
    assert_eq!((found.shuffle.latency_ms, found.models[0].latency_ms), (Some(600.0), Some(300.0)));
    assert!((found.models[1].reward.mean - 0.965f64.powf(48f64.log2())).abs() < 1e-9);
}

#[test]
fn a_seeded_model_at_sixteen_times_the_price_gets_the_traffic_only_if_it_is_far_better() {
    let dear_share = |cheap_quality: f64| {
        let table =
            read(&format!("a,b,a_cost,b_cost\n{}", format!("{cheap_quality},0.8,1,16\n").repeat(4_000)));
        let found = run(&table, Replay { rated: Some(0.1), seed_from: Some(1_000), ..Replay::default() });
        (found.starts[1].earnings.cost_usd.unwrap() - 1.0) / 15.0
    };
    let shares = [0.78, 0.72, 0.5].map(dear_share);
    assert!(shares[0] < 0.1 && shares[1] < 0.1 && shares[2] > 0.9, "{shares:?}");
}

#[test]
fn a_context_borrows_from_the_table_as_far_as_contexts_are_alike() {
    let alike =
        Seeds::of(&generated(&[(400, [0.4, 0.8]), (400, [0.4, 0.8]), (6, [1.0, 0.0]), (2, [0.4, 0.8])]), 5);
    let (whole, lucky) = (&alike.whole, alike.contexts[2].as_ref().unwrap());
    assert_eq!((whole.count, &alike.contexts[3]), (808.0, &None));
    assert!(lucky.qualities[0] > whole.qualities[0] && lucky.qualities[0] < 0.7, "{lucky:?}");
    assert!(lucky.count > 6.0 && lucky.count <= 206.0, "{lucky:?}");

    let unlike = Seeds::of(&generated(&[(60, [0.1, 0.9]), (60, [0.9, 0.1])]), 5);
    let first = unlike.contexts[0].as_ref().unwrap();
    assert!(first.qualities[0] < 0.2 && first.qualities[1] > 0.8 && first.count < 65.0, "{first:?}");

    let only = Seeds::of(&generated(&[(50, [0.2, 0.7])]), 5);
    assert_eq!(only.contexts[0].as_ref(), Some(&only.whole));
}
