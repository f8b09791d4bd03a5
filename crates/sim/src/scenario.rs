//! The catalogue of scenarios.

use rand::RngExt;
use serde::Serialize;

use crate::traffic::{self, worlds};
use crate::world::World;
use crate::{Random, UnknownName, families};

/// Scenarios that are summarised together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Group {
    /// Providers with prices, queues and rate limits, whose answers take time.
    Traffic,
    /// Fixed arms, with rewards of 0 or 1.
    Named,
    /// Each run draws its own 2 to 20 arms, and what happens to them.
    Random,
    /// Rewards and users' ratings, often at odds.
    Ratings,
    /// A hundred keys under one parent.
    Families,
}

impl Group {
    /// Every group, in the order of the output.
    pub const ALL: [Self; 5] = [Self::Traffic, Self::Named, Self::Random, Self::Ratings, Self::Families];

    /// Its name in flags and output.
    pub fn name(self) -> &'static str {
        ["traffic", "named", "random", "ratings", "families"][self as usize]
    }
}

/// A set of models, and how they change during a run.
#[derive(Clone, Copy, Debug)]
pub struct Scenario {
    /// Its name in flags and output.
    pub name: &'static str,
    /// The group whose table and summary it appears in.
    pub group: Group,
    pub(crate) world: Maker,
}

/// Draws the world of one run.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Maker {
    Rewards(fn(&mut Random) -> World),
    Traffic(fn(&mut Random) -> traffic::World),
    Family(fn(&mut Random) -> families::World),
}

const LADDER: [f64; 4] = [0.9, 0.8, 0.7, 0.6];

impl Scenario {
    /// Every scenario, group by group.
    pub const ALL: [Self; 48] = {
        use Group::{Named, Random, Ratings};
        [
            traffic("twins", worlds::twins),
            traffic("steady", worlds::steady),
            traffic("incidents", worlds::incidents),
            traffic("long-answers", worlds::long_answers),
            traffic("streams", worlds::streams),
            traffic("slowdown", worlds::slowdown),
            traffic("price-cut", worlds::price_cut),
            traffic("down", worlds::down),
            traffic("stall", worlds::stall),
            traffic("replicas", worlds::replicas),
            traffic("overflow", worlds::overflow),
            traffic("rate-limit", worlds::rate_limit),
            traffic("six-models", worlds::six_models),
            traffic("disliked", worlds::disliked),
            traffic("complaints", worlds::complaints),
            Named.of("wide", |_| World::bernoulli(&[0.9, 0.7, 0.5, 0.3])),
            Named.of("close", |_| World::bernoulli(&[0.95, 0.94, 0.93, 0.9])),
            Named.of("many", |_| {
                World::bernoulli(&std::array::from_fn::<_, 20, _>(|arm| 0.9 - 0.02 * arm as f64))
            }),
            Named.of("degrade", |_| World::bernoulli(&LADDER).jump(0.5, 0, 0.6)),
            Named.of("outage", |_| World::bernoulli(&LADDER).outage(0.4, 0.45)),
            Named.of("improve", |_| World::bernoulli(&[0.8, 0.7, 0.6, 0.5]).jump(0.5, 2, 0.9)),
            Named.of("drift", |_| World::bernoulli(&[0.9, 0.7, 0.6]).drift(0, 0.7).drift(1, 0.9)),
            Named.of("switch", |_| rotation()),
            Random.of("random-quiet", |random| Field::draw(random).world()),
            Random.of("random-jumps", jumps),
            Random.of("random-outages", outages),
            Random.of("random-improve", improvement),
            Random.of("random-drift", drifts),
            Ratings.of("cheap-disliked", |_| World::rated(&[0.97, 0.9, 0.85], &[0.6, 0.9, 0.92])),
            Ratings.of("cheap-liked", |_| World::rated(&[0.97, 0.9, 0.85], &[0.88, 0.9, 0.92])),
            Ratings.of("ratings-only", |_| World::rated(&[0.95; 4], &[0.7, 0.8, 0.9, 0.6])),
            Ratings.of("approval-falls", |_| {
                World::rated(&[0.95, 0.93, 0.9], &[0.9, 0.85, 0.8]).swing(0.5, 0, 0.5)
            }),
            Ratings.of("approval-rises", |_| World::rated(&[0.9, 0.95], &[0.85, 0.6]).swing(0.5, 1, 0.9)),
            Ratings
                .of("rated-outage", |_| World::rated(&[0.9, 0.97, 0.85], &[0.9, 0.6, 0.8]).outage(0.4, 0.45)),
            family("similar-keys", families::World::similar),
            family("unrelated-keys", families::World::unrelated),
            family("opposed-keys", families::World::opposed),
            family("few-opposed-keys", families::World::few_opposed),
            family("nested-keys", families::World::nested),
            family("different-arms", families::World::different_arms),
            family("rated-keys", families::World::rated),
            family("bursts", families::World::bursts),
            family("shared-outage", families::World::shared_outage),
            family("one-key-fault", families::World::one_key_fault),
            family("partial-outage", families::World::partial_outage),
            family("tenants", families::World::tenants),
            family("shared-slowdown", families::World::shared_slowdown),
            family("shared-price-cut", families::World::shared_price_cut),
        ]
    };

    /// Whether `name` is its own or its group's.
    pub fn answers_to(&self, name: &str) -> bool {
        [self.name, self.group.name()].contains(&name)
    }

    /// The scenario of this name, or all those of the group.
    ///
    /// # Errors
    ///
    /// If it names neither.
    pub fn select(name: &str) -> Result<Vec<Self>, UnknownName> {
        let found: Vec<_> = Self::ALL.into_iter().filter(|one| one.answers_to(name)).collect();
        if found.is_empty() {
            let groups = Group::ALL.map(Group::name).into_iter();
            return Err(UnknownName { choices: groups.chain(Self::ALL.map(|one| one.name)).collect() });
        }
        Ok(found)
    }
}

impl Group {
    const fn of(self, name: &'static str, world: fn(&mut Random) -> World) -> Scenario {
        Scenario { name, group: self, world: Maker::Rewards(world) }
    }
}

const fn traffic(name: &'static str, world: fn(&mut Random) -> traffic::World) -> Scenario {
    Scenario { name, group: Group::Traffic, world: Maker::Traffic(world) }
}

const fn family(name: &'static str, world: fn(&mut Random) -> families::World) -> Scenario {
    Scenario { name, group: Group::Families, world: Maker::Family(world) }
}

/// The arms rotate their means, fifty times in a run.
fn rotation() -> World {
    let moves = (1..50).flat_map(|turn| (0..LADDER.len()).map(move |arm| (turn, arm)));
    moves.fold(World::bernoulli(&LADDER), |world, (turn, arm)| {
        world.jump(turn as f64 / 50.0, arm, LADDER[(arm + turn) % LADDER.len()])
    })
}

/// Random arms, of which the first is best.
struct Field {
    means: Vec<f64>,
    top: f64,
    spread: f64,
}

impl Field {
    fn draw(random: &mut Random) -> Self {
        let (top, spread) = (random.random_range(0.55..0.95), random.random_range(0.05..0.5));
        let mut means = vec![top; random.random_range(2..=20)];
        means[1..].fill_with(|| top - 0.01 - random.random_range(0.0..spread));
        Self { means, top, spread }
    }

    fn world(&self) -> World {
        World::bernoulli(&self.means)
    }
}

/// One to five times an arm, the best one half of the time, gets a new mean.
fn jumps(random: &mut Random) -> World {
    let mut field = Field::draw(random);
    let (count, arms) = (random.random_range(1..=5), field.means.len());
    (0..count).fold(field.world(), |world, jump| {
        let best = (0..arms).max_by(|&a, &b| field.means[a].total_cmp(&field.means[b]));
        let arm = best.filter(|_| random.random()).unwrap_or_else(|| random.random_range(0..arms));
        field.means[arm] = field.top + random.random_range(-0.01 - field.spread..0.04);
        world.jump((f64::from(jump) + random.random::<f64>()) / f64::from(count), arm, field.means[arm])
    })
}

/// One to three times the best arm is down, for 0.5% to 10% of the run.
fn outages(random: &mut Random) -> World {
    let count = random.random_range(1..=3);
    (0..count).fold(Field::draw(random).world(), |world, outage| {
        let from = (f64::from(outage) + random.random_range(0.0..0.7)) / f64::from(count);
        world.outage(from, from + random.random_range(0.005..0.1))
    })
}

/// One of the worse arms becomes the best.
fn improvement(random: &mut Random) -> World {
    let field = Field::draw(random);
    let mean = (field.top + random.random_range(0.02..0.15)).min(0.99);
    field.world().jump(random.random_range(0.2..0.8), random.random_range(1..field.means.len()), mean)
}

/// Every arm slides to a new mean.
fn drifts(random: &mut Random) -> World {
    let field = Field::draw(random);
    (0..field.means.len()).fold(field.world(), |world, arm| {
        world.drift(arm, field.top - random.random_range(0.0..field.spread))
    })
}
