//! The real library and rule on seeded traffic. Each test prints its figures; the bounds leave room for so few runs.

use std::ops::RangeBounds;

use pointsman_posterior::Weights;
use pointsman_protocol::Track;
use pointsman_sim::Random;
use pointsman_sim::traffic::{
    Deployment, Feedback, FirstAttempt, Lengths, Provider, Quota, Trace, World, worlds,
};
use rand::SeedableRng;
use rayon::prelude::*;

type Draw = fn(&mut Random) -> World;

/// Asserts that a figure's mean over some runs is within bounds. `RUNS=100` takes it more exactly, on other seeds.
#[track_caller]
fn check(name: &str, bounds: impl RangeBounds<f64>, runs: u64, figure: impl Fn(u64) -> f64 + Sync + Send) {
    let seeds = std::env::var("RUNS").map_or(0..runs, |runs| 5_000..5_000 + runs.parse::<u64>().unwrap());
    let mean = seeds.clone().into_par_iter().map(figure).sum::<f64>() / seeds.count() as f64;
    println!("{name}: {mean:.4}");
    assert!(bounds.contains(&mean), "{name}: {mean}");
}

fn route(world: &World, requests: usize, seed: u64) -> Trace {
    world.route(Deployment::default(), requests, seed)
}

fn through(gateways: usize) -> Deployment {
    Deployment { gateways, ..Deployment::default() }
}

fn naming_models() -> Deployment {
    Deployment { names_models: true, ..Deployment::default() }
}

/// The first is the best. Answers are reported at once, and parameters are fetched every 50 requests.
fn four() -> World {
    let providers = [(0.6, 1.0), (1.0, 1.0), (5.0, 1.3), (0.6, 2.0)]
        .map(|(price, pace)| Provider::priced(price).slowed(pace));
    World { is_instant: true, ..World::new(50.0, providers) }
}

/// A provider whose answers all take about this long.
fn taking(ms: f64, price: f64) -> Provider {
    Provider { first_token_ms: ms, ms_per_token: 0.0, ..Provider::priced(price).failing(0.002) }
}

fn even(requests_per_s: f64, providers: impl Into<Vec<Provider>>) -> World {
    World { lengths: Lengths::Even, ..World::new(requests_per_s, providers) }
}

fn count(trace: &Trace, outcome: FirstAttempt) -> f64 {
    trace.requests.iter().filter(|request| request.first_attempt == outcome).count() as f64
}

#[test]
fn a_dearer_twin_gets_next_to_nothing_at_any_price() {
    for (price, factor) in [(0.1, 5.0), (500.0, 5.0), (1.0, 10.0)] {
        let cheap = Provider::priced(price).failing(0.01);
        let world = World { is_instant: true, ..World::new(50.0, [cheap, cheap.repriced(factor)]) };
        check("a dear twin's share", ..0.015, 20, |seed| route(&world, 1_500, seed).share(1, 200..1_500));
    }
}

#[test]
fn a_better_arm_leads_despite_early_failures() {
    let world = World { is_instant: true, ..even(50.0, [taking(400.0, 1.0), taking(900.0, 3.0)]) };
    for (name, failing) in
        [("first", 0.0..0.008), ("after a success or two", 0.003..0.012), ("after twenty", 0.04..0.048)]
    {
        let world = world.clone().with(0, failing, |usual| usual.failing(1.0));
        let leads = |seed| f64::from(route(&world, 1_000, seed).share(0, 950..1_000) > 0.5);
        check(&format!("runs led after failures {name}"), 0.7.., 40, leads);
    }
}

#[test]
fn a_dead_arm_is_left_alone_and_gets_its_traffic_back_on_recovery() {
    let dead = four().with(0, 0.0..1.0, |usual| usual.failing(1.0));
    check("calls to a dead arm", ..45.0, 4, |seed| 10_000.0 * route(&dead, 10_000, seed).share(0, 0..10_000));

    let down = four().with(0, 0.3..0.5, |usual| usual.failing(1.0));
    check("decisions until it is back", ..450.0, 8, |seed| {
        let trace = route(&down, 10_000, seed);
        (5_050..10_000).step_by(50).find(|&end| trace.share(0, end - 50..end) > 0.5).unwrap_or(10_000) as f64
            - 5_000.0
    });
}

#[test]
fn changes_are_noticed_soon_in_the_right_track() {
    let changes: [(_, fn(_) -> _, _); 3] = [
        (Track::Reward, |usual: Provider| usual.failing(1.0), 8.0),
        (Track::Latency, |usual| usual.slowed(3.0), 55.0),
        (Track::Cost, |usual| usual.repriced(2.0), 130.0),
    ];
    for (track, change, most) in changes {
        let world = World { requests_per_s: 1.0, ..four() }.with(0, 0.5..1.0, change);
        check(&format!("pulls to notice a change of {track:?}"), ..most, 6, |seed| {
            let trace = route(&world, 6_000, seed);
            let noticed = trace.changes.iter().find(|change| change.arm == "0" && change.track == track);
            let until_s = noticed.map_or(f64::INFINITY, |change| change.at_ms as f64 / 1000.0);
            trace.requests[3_000..]
                .iter()
                .filter(|request| request.arm == 0 && request.at_s < until_s)
                .count() as f64
        });
    }
}

#[test]
fn regret_stays_low_through_incidents_and_late_answers() {
    let worlds: [(_, Draw, _, _); 3] = [
        ("quiet", worlds::steady, true, 45.0),
        ("incidents", worlds::incidents, true, 200.0),
        ("late", worlds::long_answers, false, 330.0),
    ];
    for (name, world, is_instant, most) in worlds {
        check(&format!("regret, {name}"), ..most, 6, |seed| {
            let world = world(&mut Random::seed_from_u64(seed));
            let requests_per_s = if is_instant { 50.0 } else { world.requests_per_s };
            route(&World { is_instant, requests_per_s, ..world }, 20_000, seed).regret()
        });
    }
}

#[test]
fn ratings_of_both_kinds_or_of_one_find_an_accurate_cheap_model() {
    let six = World { requests_per_s: 20.0, ..worlds::six_models(&mut Random::seed_from_u64(0)) };
    // A shuffle gets 0.533 right, for $1.13 a thousand.
    for (feedback, rating, requests, accuracy, usd) in [
        (Feedback::Both, 0.75, 3_000, 0.56, 0.8),
        (Feedback::Both, 0.75, 30_000, 0.61, 0.45),
        (Feedback::Complaints, 0.5, 30_000, 0.58, 0.45),
        (Feedback::Praise, 0.5, 30_000, 0.54, 0.45),
    ] {
        let deployment = Deployment { weights: Weights { rating, ..Weights::default() }, ..naming_models() };
        let facts =
            |seed| World { feedback, ..six.clone() }.route(deployment, requests, seed).facts(0..requests);
        check(&format!("accuracy, {feedback:?}, {requests}"), accuracy.., 6, |seed| facts(seed).accuracy);
        check(&format!("dollars, {feedback:?}, {requests}"), ..usd, 6, |seed| facts(seed).usd_per_thousand);
    }
}

#[test]
fn without_ratings_no_quality_is_traded_and_the_rest_is_still_learned() {
    let mut six =
        World { requests_per_s: 20.0, rated_share: 0.0, ..worlds::six_models(&mut Random::seed_from_u64(0)) };
    let route = |world: &World, seed| world.route(naming_models(), 10_000, seed);
    check("accuracy, unrated", 0.523..0.543, 3, |seed| route(&six, seed).facts(0..10_000).accuracy);

    six.providers.push(six.providers[0].repriced(3.0));
    let troubled = six.with(1, 0.2..0.6, |usual| usual.failing(1.0));
    check("a dearer provider's share", ..0.025, 3, |seed| route(&troubled, seed).share(6, 1_000..10_000));
    check("a dead model's share", ..0.01, 3, |seed| route(&troubled, seed).share(1, 2_000..6_000));
    check("its share afterwards", 0.12..0.16, 3, |seed| route(&troubled, seed).share(1, 7_500..10_000));
}

#[test]
fn few_calls_are_lost_to_a_stall() {
    let world = even(100.0, [taking(1_000.0, 1.0), taking(1_000.0, 4.0)]);
    let world = world.with(0, 0.2..0.8, |usual| Provider { is_stalled: true, ..usual });
    for gateways in [1, 8] {
        let route = |seed| world.route(through(gateways), 20_000, seed);
        check("calls lost to a stall of 120 s", ..550.0, 2, |seed| {
            count(&route(seed), FirstAttempt::Stalled)
        });
        check("its share afterwards", 0.9.., 2, |seed| route(seed).share(0, 18_000..20_000));
    }
}

#[test]
fn equal_replicas_share_the_load_from_the_start() {
    let replicas = [Provider { slots: Some(10), ..taking(400.0, 1.0) }; 3];
    for gateways in [1, 8] {
        let p95_ms = |rate, requests: std::ops::Range<usize>, seed| {
            even(rate, replicas).route(through(gateways), requests.end, seed).facts(requests).latency_p95_ms
        };
        // A shuffle gives 1,040 and 680.
        check("p95 at 90% load", ..850.0, 2, |seed| p95_ms(64.5, 5_000..24_000, seed));
        check("p95 of the first half minute at 70% load", ..900.0, 10, |seed| p95_ms(50.0, 0..1_600, seed));
    }
}

#[test]
fn a_cheaper_arm_with_no_limit_keeps_the_traffic() {
    let cheap = taking(1_000.0, 1.0);
    for (name, world) in [
        ("half the price", even(500.0, [cheap, cheap.repriced(2.0)])),
        ("a fifth less", even(20.0, [cheap, cheap.repriced(1.25)])),
        ("long answers", World::new(100.0, [Provider::priced(1.0), Provider::priced(4.0)])),
        ("stray 429s", even(20.0, [Provider { stray_rate_limits: 0.02, ..cheap }, cheap.repriced(4.0)])),
        (
            "flaky",
            even(100.0, [cheap.failing(0.03).slowed(5.0), cheap.failing(0.03).slowed(5.0).repriced(4.0)]),
        ),
    ] {
        for gateways in [1, 8] {
            let share = |seed| world.route(through(gateways), 10_000, seed).share(0, 4_000..10_000);
            let least = if world.providers[0].stray_rate_limits > 0.0 { 0.75 } else { 0.95 };
            check(&format!("its share, {name}"), least.., 2, share);
        }
    }
}

#[test]
fn a_quota_is_used_up_with_few_refusals() {
    for (burst_s, sends_retry_after) in [(1.0, true), (60.0, true), (1.0, false), (60.0, false)] {
        let quota = Some(Quota { calls_per_s: 12.0, burst_s, sends_retry_after });
        let world = even(20.0, [Provider { quota, ..taking(1_000.0, 1.0) }, taking(1_000.0, 4.0)]);
        let name = format!("bucket of {burst_s} s, Retry-After {sends_retry_after}");
        check(&format!("refused, {name}"), ..0.012, 2, |seed| {
            count(&route(&world, 12_000, seed), FirstAttempt::RateLimited) / 12_000.0
        });
        check(&format!("used, {name}"), 0.7.., 2, |seed| {
            route(&world, 12_000, seed).share(0, 2_400..12_000) / 0.6
        });
    }
}
