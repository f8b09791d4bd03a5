//! The worlds of the traffic group. Each run draws its own providers, rate and incidents.

use std::ops::Range;

use pointsman_posterior::Weights;
use rand::RngExt;

use super::score::Scores;
use super::world::{Feedback, Lengths, Provider, Quota, World};
use crate::Random;

/// A log-uniform random number in this range.
fn scale(random: &mut Random, Range { start, end }: Range<f64>) -> f64 {
    start * (end / start).powf(random.random())
}

fn usual_rate(random: &mut Random) -> f64 {
    scale(random, 3.0..50.0)
}

/// Two to eight providers, up to eight times apart in price and three in speed. The first is the best.
fn field(random: &mut Random, is_streamed: bool) -> World {
    let (price, speed, count) =
        (scale(random, 0.2..10.0), scale(random, 4.0..15.0), random.random_range(2..=8));
    let providers = (0..count).map(|_| Provider {
        first_token_ms: scale(random, 200.0..900.0),
        ms_per_token: speed * scale(random, 1.0..3.0),
        failure_rate: scale(random, 0.001..0.02),
        ..Provider::priced(price * scale(random, 1.0..8.0))
    });
    let providers: Vec<_> = providers.collect();
    let mut world = World { is_streamed, ..World::new(usual_rate(random), providers) };
    let scores = Scores::new(&world, &world.providers, Weights::default()).of_arm;
    let best = (0..count).max_by(|&one, &other| scores[one].total_cmp(&scores[other])).unwrap_or(0);
    world.providers.swap(0, best);
    world
}

/// From a tenth to a third of the run, somewhere in its middle.
fn spell(random: &mut Random) -> Range<f64> {
    let start = random.random_range(0.15..0.5);
    start..start + random.random_range(0.1..0.33)
}

/// One to four times, the best provider slows, goes down, gets flaky or doubles its price, or another improves.
fn with_incidents(mut world: World, random: &mut Random) -> World {
    let count = f64::from(random.random_range(1..=4));
    for turn in (0..count as u32).map(f64::from) {
        let start = (turn + random.random_range(0.0..0.6)) / count;
        let (during, rest_of_turn) =
            (start..start + random.random_range(0.02..0.39) / count, start..(turn + 0.999) / count);
        let (slower, flaky) = (scale(random, 1.5..5.0), random.random_range(0.05..0.2));
        let other = random.random_range(1..world.providers.len());
        world = match random.random_range(0..5) {
            0 => world.with(0, during, |usual| usual.slowed(slower)),
            1 => world.with(0, during, |usual| usual.failing(1.0)),
            2 => world.with(0, during, |usual| usual.failing(flaky)),
            3 => world.with(0, rest_of_turn, |usual| usual.repriced(2.0)),
            _ => world.with(other, start..1.0, |usual| usual.repriced(0.25).slowed(0.6)),
        };
    }
    world
}

/// Two providers of one model, of which one is two to ten times dearer.
pub fn twins(random: &mut Random) -> World {
    let cheap = Provider::priced(scale(random, 0.05..50.0)).failing(0.01);
    World::new(usual_rate(random), [cheap, cheap.repriced(scale(random, 2.0..10.0))])
}

/// Several providers, and nothing happens.
pub fn steady(random: &mut Random) -> World {
    field(random, false)
}

/// Several providers, and one to four incidents.
pub fn incidents(random: &mut Random) -> World {
    with_incidents(steady(random), random)
}

/// The same at 100 requests a second, so that hundreds of answers are on their way.
pub fn long_answers(random: &mut Random) -> World {
    World { requests_per_s: 100.0, ..incidents(random) }
}

/// The same incidents, with streamed answers.
pub fn streams(random: &mut Random) -> World {
    with_incidents(field(random, true), random)
}

/// The best provider is three to six times slower for a while.
pub fn slowdown(random: &mut Random) -> World {
    let slower = scale(random, 3.0..6.0);
    steady(random).with(0, spell(random), |usual| usual.slowed(slower))
}

/// A provider that is not in use cuts its price to a third of the best one's.
pub fn price_cut(random: &mut Random) -> World {
    let world = steady(random);
    let price = world.providers[0].repriced(1.0 / 3.0).usd_per_million;
    world.with(1, spell(random).start..1.0, |usual| Provider { usd_per_million: price, ..usual })
}

/// The best provider fails every call for a while.
pub fn down(random: &mut Random) -> World {
    steady(random).with(0, spell(random), |usual| usual.failing(1.0))
}

/// The best provider takes calls and answers none, for a while.
pub fn stall(random: &mut Random) -> World {
    steady(random).with(0, spell(random), |usual| Provider { is_stalled: true, ..usual })
}

/// The requests a second that fill a provider's slots, when lengths are even.
fn capacity(provider: &Provider) -> f64 {
    provider.slots.unwrap_or(0) as f64 / (1.1 * provider.duration_s(150.0))
}

/// Two to four self-hosted replicas of unequal size, 60% to 90% loaded.
pub fn replicas(random: &mut Random) -> World {
    let count = random.random_range(2..=4);
    let replicas =
        (0..count).map(|_| Provider { slots: Some(random.random_range(8..=24)), ..Provider::priced(1.0) });
    let replicas: Vec<_> = replicas.collect();
    let rate = replicas.iter().map(capacity).sum::<f64>() * random.random_range(0.6..0.9);
    World { lengths: Lengths::Even, ..World::new(rate, replicas) }
}

/// A cheap replica that can take half to four fifths of the traffic, and a hosted provider for the rest.
pub fn overflow(random: &mut Random) -> World {
    let own = Provider { slots: Some(random.random_range(8..=24)), ..Provider::priced(1.0) };
    let hosted = Provider::priced(scale(random, 2.0..8.0));
    World {
        lengths: Lengths::Even,
        ..World::new(capacity(&own) / random.random_range(0.5..0.8), [own, hosted])
    }
}

/// The best provider's quota covers three tenths to four fifths of the traffic.
pub fn rate_limit(random: &mut Random) -> World {
    let mut world = steady(random);
    let calls_per_s = world.requests_per_s * random.random_range(0.3..0.8);
    let quota = Quota { calls_per_s, burst_s: scale(random, 2.0..60.0), sends_retry_after: random.random() };
    world.providers[0].quota = Some(quota);
    world
}

/// Six models, with a tenth of the answers rated. Their accuracies are those published with MMLU-Pro (Wang and
/// others, 2024); prices and speeds are round figures for models of their sizes.
pub fn six_models(random: &mut Random) -> World {
    let model = |accuracy, usd_per_million, first_token_ms, tokens_per_s: f64| Provider {
        accuracy,
        usd_per_million,
        first_token_ms,
        ms_per_token: 1000.0 / tokens_per_s,
        ..Provider::priced(0.0).failing(0.0)
    };
    let models = [
        model(0.702, [1.25, 5.0], 600.0, 70.0),
        model(0.641, [0.075, 0.3], 350.0, 160.0),
        model(0.630, [0.88, 0.88], 400.0, 90.0),
        model(0.495, [2.0, 8.0], 600.0, 60.0),
        model(0.443, [0.05, 0.08], 200.0, 300.0),
        model(0.288, [0.03, 0.055], 150.0, 350.0),
    ];
    World { rated_share: 0.1, ..World::new(usual_rate(random), models) }
}

/// Models whose accuracy has nothing to do with their price, with 3% of the answers rated.
pub fn disliked(random: &mut Random) -> World {
    let (mut world, top, spread) =
        (steady(random), random.random_range(0.5..0.98), random.random_range(0.1..0.4));
    world
        .providers
        .iter_mut()
        .for_each(|provider| provider.accuracy = top - random.random_range(0.0..spread));
    World { rated_share: 0.03, ..world }
}

/// The same, but a tenth of the wrong answers draw a complaint, and nothing else is rated.
pub fn complaints(random: &mut Random) -> World {
    World { rated_share: 0.1, feedback: Feedback::Complaints, ..disliked(random) }
}
