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

use std::time::Instant;

use pointsman_bench::{Decisions, resident_bytes};

use self::cluster::Cluster;
use self::drive::{System, fill, rate};
use self::learner::Learner;
use self::postgres::Postgres;
use self::redis::{Redis, Script};
use self::spent::Spent;
use self::table::Table;

const MILLION: usize = 1_000_000;
/// The events that one figure of batches takes, half over each number of connections.
const BATCHED_EVENTS: usize = 600_000;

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

/// The systems take turns within each round, so that a slow spell of the machine falls on all of them.
async fn peers(rounds: u64, redis: bool, postgres: bool) {
    const SCRIPTS: [(&str, Script); 2] =
        [("Redis", Script::UpdateEach), ("Redis, sums in Lua", Script::SumFirst)];
    let mut table = Table::new("With 1M events stored");
    for round in 0..rounds {
        measure(&mut table, "learner", Learner::on_sqlite(&[]), round).await;
        if redis {
            for (name, script) in SCRIPTS {
                measure(&mut table, name, Redis::start(script).await, round).await;
            }
            measure_many_keys(&mut table, "learner", Learner::on_sqlite(&[]), round).await;
            for (name, script) in SCRIPTS {
                measure_many_keys(&mut table, name, Redis::start(script).await, round).await;
            }
        }
        if postgres {
            let cluster = Cluster::start("shared_buffers = 1GB\nmax_wal_size = 4GB");
            measure(&mut table, "learner on PostgreSQL", Learner::on(cluster.url("postgres"), &[]), round)
                .await;
            measure(&mut table, "PostgreSQL", Postgres::create(cluster.url("postgres")).await, round).await;
        }
    }
    table.add_ratios("learner ÷ the better Redis", "learner", &SCRIPTS.map(|(name, _)| name));
    table.add_ratios("learner on PostgreSQL ÷ PostgreSQL", "learner on PostgreSQL", &["PostgreSQL"]);
    table.print();
}

async fn measure(table: &mut Table, name: &'static str, mut system: impl System, round: u64) {
    let mut decisions = Decisions::new(round, 20, 8);
    fill(&system, &mut decisions, MILLION).await;
    measure_restart(table, ["Resident memory (MB)", "Start after a kill (ms)"], name, &mut system).await;
    let costs = ["Processor time an event (µs)", "SQLite's part of that (µs)", "Bytes written an event"];
    measure_batches(table, ("Batches over 20 keys (events/s)", costs), name, &system, &mut decisions).await;
    table.add(
        "64 clients, single posts (events/s)",
        name,
        rate(&system, &mut decisions, 100_000, 1, 64).await,
    );
    table.add("1 client, single posts (events/s)", name, rate(&system, &mut decisions, 10_000, 1, 1).await);
    assert_eq!(system.pulls().await, MILLION as u64 + 710_000);
}

/// Redis has no feed, so its figure with gateways following is one more without them.
async fn measure_many_keys(table: &mut Table, name: &'static str, mut system: impl System, round: u64) {
    let mut decisions = Decisions::new(round, 12_500, 8);
    let keys = decisions.keys().to_vec();
    fill(&system, &mut decisions, MILLION).await;
    let titles = ["Resident memory with 12,500 keys (MB)", "Start after a kill with 12,500 keys (ms)"];
    measure_restart(table, titles, name, &mut system).await;
    let costs = [
        "Processor time an event, 12,500 keys (µs)",
        "SQLite's part, 12,500 keys (µs)",
        "Bytes written an event, 12,500 keys",
    ];
    let titles = ("Batches over 12,500 keys of 8 arms (events/s)", costs);
    measure_batches(table, titles, name, &system, &mut decisions).await;
    let followed = system.followed(&keys, batches(&system, &mut decisions)).await;
    table.add("The same, with 100 gateways following (events/s)", name, followed);
    assert_eq!(system.pulls().await, MILLION as u64 + 1_200_000);
}

async fn measure_restart(
    table: &mut Table,
    [memory, start]: [&'static str; 2],
    name: &'static str,
    system: &mut impl System,
) {
    if let Some(id) = system.process_id() {
        table.add(memory, name, megabytes(id));
        let started = Instant::now();
        system.kill_and_restart().await;
        table.add(start, name, started.elapsed().as_secs_f64() * 1000.0);
    }
}

async fn measure_batches(
    table: &mut Table,
    (rate, costs): (&'static str, [&'static str; 3]),
    name: &'static str,
    system: &impl System,
    decisions: &mut Decisions,
) {
    let spent = || system.process_id().map(Spent::by);
    let before = spent();
    table.add(rate, name, batches(system, decisions).await);
    if let Some((before, after)) = before.zip(spent()) {
        after.report(&before, BATCHED_EVENTS, table, costs, name);
    }
}

/// Batches of 1000, over 1 or 4 connections, whichever is faster.
async fn batches(system: &impl System, decisions: &mut Decisions) -> f64 {
    let count = BATCHED_EVENTS / 2;
    rate(system, decisions, count, 1000, 1).await.max(rate(system, decisions, count, 1000, 4).await)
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

fn megabytes(process_id: u32) -> f64 {
    resident_bytes(process_id).unwrap() as f64 / 1e6
}
