//! The learner beside Redis and PostgreSQL, each syncing before it answers. Run it with `benches/run`.

#[path = "../../tests/support/cluster.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod cluster;
mod drive;
mod failover;
mod followers;
mod learner;
mod paths;
mod postgres;
mod redis;
mod spent;
mod table;
mod turns;

use futures_util::future::join_all;
use pointsman_bench::Decisions;

use self::cluster::Cluster;
use self::drive::{System, fill, rate};
use self::learner::Learner;
use self::postgres::Postgres;
use self::redis::{Redis, Script};
use self::table::Table;
use self::turns::{AnyEntrant, Entrant, Load, measure_rate, measure_restart, megabytes};

const MILLION: usize = 1_000_000;
const SCRIPTS: [(&str, Script); 2] =
    [("Redis", Script::UpdateEach), ("Redis, sums in Lua", Script::SumFirst)];
const BATCHES: Load = Load { events: 100_000, batch: 1000, connections: 4, is_followed: false };

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let rounds = words.iter().find_map(|word| word.parse().ok()).unwrap_or(3);
    let all = words.iter().all(|word| word.parse::<u64>().is_ok());
    let wanted = |part| all || words.iter().any(|word| word == part);
    if wanted("redis") || wanted("postgres") {
        peers(rounds, wanted("redis"), wanted("postgres")).await;
    }
    if wanted("large") {
        large(rounds).await;
    }
    if wanted("paths") {
        paths::measure(rounds).await;
    }
    if wanted("compaction") {
        paths::compaction(rounds).await;
    }
    if wanted("failover") {
        failover::measure(rounds).await;
    }
}

async fn peers(rounds: u64, redis: bool, postgres: bool) {
    let mut table = Table::new("With 1M events or more stored");
    for round in 0..rounds {
        if redis {
            measure(&mut table, beside_redis(round, 20).await).await;
            measure_many_keys(&mut table, beside_redis(round, 12_500).await).await;
        }
        if postgres {
            let clusters = [(); 2].map(|()| Cluster::start("shared_buffers = 1GB\nmax_wal_size = 4GB"));
            let [learners_url, plain_url] = clusters.each_ref().map(|cluster| cluster.url("postgres"));
            let decisions = || Decisions::new(round, 20, 8);
            let entrants = vec![
                Entrant::holding(
                    MILLION,
                    "learner on PostgreSQL",
                    Learner::on(learners_url, &[]),
                    decisions(),
                )
                .await,
                Entrant::holding(MILLION, "PostgreSQL", Postgres::create(plain_url).await, decisions()).await,
            ];
            measure(&mut table, entrants).await;
        }
    }
    table.add_ratios("learner ÷ the better Redis", "learner", &SCRIPTS.map(|(name, _)| name));
    table.add_ratios("learner on PostgreSQL ÷ PostgreSQL", "learner on PostgreSQL", &["PostgreSQL"]);
    table.print();
}

async fn beside_redis(round: u64, keys: usize) -> Vec<Box<dyn AnyEntrant>> {
    let decisions = || Decisions::new(round, keys, 8);
    let mut entrants = vec![Entrant::holding(MILLION, "learner", Learner::on_sqlite(&[]), decisions()).await];
    for (name, script) in SCRIPTS {
        entrants.push(Entrant::holding(MILLION, name, Redis::start(script).await, decisions()).await);
    }
    entrants
}

async fn measure(table: &mut Table, mut entrants: Vec<Box<dyn AnyEntrant>>) {
    measure_restart(table, ["Resident memory (MB)", "Start after a kill (ms)"], &mut entrants).await;
    let costs = ["Processor time an event (µs)", "SQLite's part of that (µs)", "Bytes written an event"];
    let singles = |events, connections| Load { events, batch: 1, connections, is_followed: false };
    for (title, costs, load) in [
        ("Batches over 20 keys (events/s)", Some(costs), BATCHES),
        ("The same from one client (events/s)", None, Load { events: 50_000, connections: 1, ..BATCHES }),
        ("64 clients, single posts (events/s)", None, singles(20_000, 64)),
        ("1 client, single posts (events/s)", None, singles(2_000, 1)),
    ] {
        measure_rate(table, title, costs, &mut entrants, load).await;
    }
    join_all(entrants.iter().map(|entrant| entrant.check_that_every_event_counted())).await;
}

/// Redis has no feed, so its figure with gateways following is one more without them.
async fn measure_many_keys(table: &mut Table, mut entrants: Vec<Box<dyn AnyEntrant>>) {
    let titles = ["Resident memory with 12,500 keys (MB)", "Start after a kill with 12,500 keys (ms)"];
    measure_restart(table, titles, &mut entrants).await;
    let costs = [
        "Processor time an event, 12,500 keys (µs)",
        "SQLite's part, 12,500 keys (µs)",
        "Bytes written an event, 12,500 keys",
    ];
    for (title, costs, is_followed) in [
        ("Batches over 12,500 keys of 8 arms (events/s)", Some(costs), false),
        ("The same, with 100 gateways following (events/s)", None, true),
    ] {
        measure_rate(table, title, costs, &mut entrants, Load { is_followed, ..BATCHES }).await;
    }
    join_all(entrants.iter().map(|entrant| entrant.check_that_every_event_counted())).await;
}

async fn batches(system: &impl System, decisions: &mut Decisions) -> f64 {
    rate(system, decisions, 600_000, BATCHES.batch, BATCHES.connections).await
}

async fn large(rounds: u64) {
    async fn grow(table: &mut Table, name: &'static str, system: impl System, round: u64) {
        let mut decisions = Decisions::new(round, 20, 8);
        fill(&system, &mut decisions, MILLION).await;
        table.add("Batches at 1M (events/s)", name, batches(&system, &mut decisions).await);
        fill(&system, &mut decisions, 9 * MILLION - 600_000).await;
        table.add("Resident memory at 10M (MB)", name, megabytes(system.process_id().unwrap()));
        table.add("Batches at 10M (events/s)", name, batches(&system, &mut decisions).await);
    }
    let mut table = Table::new("Growing to 10M events");
    for round in 0..rounds {
        grow(&mut table, "learner", Learner::on_sqlite(&[]), round).await;
        grow(&mut table, "Redis, sums in Lua", Redis::start(Script::SumFirst).await, round).await;
    }
    table.print();
}
