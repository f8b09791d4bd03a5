//! The learner's other paths, each beside the plain one.

use std::time::Instant;

use pointsman_bench::{Decisions, Mix, get_request};
use pointsman_engine::wall_ms;
use pointsman_protocol::{Event, Kind, Reason, Signal};

use crate::MILLION;
use crate::drive::{CALL_MS, System, completions, rate, time};
use crate::followers::followed;
use crate::learner::Learner;
use crate::table::Table;

/// Each column's title, events, batch size and connections.
const SHAPES: [(&str, usize, usize, usize); 3] =
    [("Batches of 1000", 200_000, 1000, 4), ("64 clients", 50_000, 1, 64), ("1 client", 5_000, 1, 1)];

pub async fn measure(rounds: u64) {
    let (mut rates, mut times) = (Table::new("Events/s"), Table::new("Milliseconds"));
    for round in 100..100 + rounds {
        usual_keys(&mut rates, &mut times, round).await;
        for (row, keys, arms) in [("1 key of 256 arms", 1, 256), ("100,000 arms in 12,500 keys", 12_500, 8)] {
            let (learner, mut decisions) = (Learner::on_sqlite(&[]), Decisions::new(round, keys, arms));
            let names = decisions.keys().to_vec();
            let every_arm =
                completions(&mut decisions, keys * arms).into_iter().enumerate().map(|(n, event)| {
                    let signal = Signal::completion(format!("model-{}", n % arms), 1.0);
                    Event { key: names[n / arms].clone(), signal, ..event }
                });
            time(&learner, &every_arm.collect::<Vec<_>>(), 1000, 1).await;
            each_shape(&mut rates, row, &learner, |count| completions(&mut decisions, count)).await;
            reads(&mut times, row, &learner, &mut decisions).await;
            if keys > 1 {
                let writes = each_shape(&mut rates, "The same, 100 gateways following", &learner, |count| {
                    completions(&mut decisions, count)
                });
                followed(&learner, &names, writes).await;
            }
        }
    }
    rates.print();
    times.print();
}

pub async fn compaction(rounds: u64) {
    let (mut rates, mut times) = (Table::new("Events/s"), Table::new("Milliseconds"));
    for round in 100..100 + rounds {
        for (row, spread) in [
            ("Backlog of 1M spread over an hour", (3_600_000, CALL_MS)),
            ("Backlog of 1M from one burst", (CALL_MS, CALL_MS)),
            ("Backlog of 1M in one millisecond", (0, 0)),
        ] {
            backlog(&mut rates, &mut times, row, spread, round).await;
        }
    }
    rates.print();
    times.print();
}

async fn each_shape(
    table: &mut Table,
    row: &'static str,
    learner: &Learner,
    mut events: impl FnMut(usize) -> Vec<Event>,
) {
    for (column, count, batch, connections) in SHAPES {
        table.add(row, column, time(learner, &events(count), batch, connections).await);
    }
}

async fn usual_keys(rates: &mut Table, times: &mut Table, round: u64) {
    let (mut learner, mut decisions) = (Learner::on_sqlite(&[]), Decisions::new(round, 20, 8));
    let stored = completions(&mut decisions, MILLION);
    time(&learner, &stored, 1000, 2).await;
    // A stride that is coprime to the count visits the store at random, and nothing twice.
    let mut scattered = (0..MILLION).map(|step| &stored[step * 618_031 % MILLION]);

    each_shape(rates, "New completions", &learner, |count| completions(&mut decisions, count)).await;
    let mut mix = Mix::new(Decisions::new(round + 1000, 20, 8));
    let mut clock_ms = wall_ms() * 50;
    let mut next_mixed = || {
        clock_ms += 1;
        mix.next(clock_ms / 50).0
    };
    each_shape(rates, "The mix of `learner bench`", &learner, |count| {
        (0..count).map(|_| next_mixed()).collect()
    })
    .await;
    each_shape(rates, "All duplicates, from anywhere in the store", &learner, |count| {
        scattered.by_ref().take(count).cloned().collect()
    })
    .await;
    let ratings =
        |count| scattered.by_ref().take(count).map(|decision| decisions.rating(decision, 1)).collect();
    each_shape(rates, "All ratings, of decisions anywhere in the store", &learner, ratings).await;
    let keys = decisions.keys().to_vec();
    let writes = each_shape(rates, "New completions, 100 gateways following", &learner, |count| {
        completions(&mut decisions, count)
    });
    followed(&learner, &keys, writes).await;
    reads(times, "20 keys of 8 arms", &learner, &mut decisions).await;

    learner.restart(&["--history-max-events=1000000"]);
    each_shape(rates, "Refusals at a full budget", &learner, |count| completions(&mut decisions, count))
        .await;
    assert_eq!(learner.history().await.refused[&Kind::Completion][&Reason::HistoryFullWithinWindow], 255_000);
}

/// Each read comes after a commit, so that it is not served whole from the last.
async fn reads(times: &mut Table, row: &'static str, learner: &Learner, decisions: &mut Decisions) {
    for (column, path) in [("Parameters", "/policy/parameters"), ("Report", "/policy/report")] {
        rate(learner, decisions, 20_000, 1000, 1).await;
        let (mut connection, started) = (learner.connect().await, Instant::now());
        assert_eq!(connection.http(&get_request(path)).await.unwrap().0, 200);
        times.add(row, column, started.elapsed().as_secs_f64() * 1000.0);
    }
}

/// Narrows the window over a full store, and sends batches for as long as the first run takes. A 503 panics.
async fn backlog(
    rates: &mut Table,
    times: &mut Table,
    row: &'static str,
    (spread_ms, call_ms): (u64, u64),
    round: u64,
) {
    let (mut learner, mut decisions) = (Learner::on_sqlite(&[]), Decisions::new(round, 20, 8));
    let first_ms = wall_ms() - 7_000_000;
    let old: Vec<_> = (0..MILLION as u64)
        .map(|n| decisions.completion(first_ms + n * spread_ms / MILLION as u64, call_ms))
        .collect();
    time(&learner, &old, 1000, 2).await;
    let new: Vec<_> =
        completions(&mut decisions, 2 * MILLION).chunks(1000).map(|events| learner.prepare(events)).collect();
    learner.restart(&["--history-window-s=3000", "--history-max-events=100000000"]);
    let (mut connection, started, mut sent) = (learner.connect().await, Instant::now(), 0);
    for requests in new.chunks(20).cycle() {
        for request in requests {
            Learner::send(&mut connection, request).await;
        }
        sent += 20_000;
        if learner.history().await.maintenance.runs > 0 {
            break;
        }
    }
    let (elapsed, maintenance) = (started.elapsed().as_secs_f64(), learner.history().await.maintenance);
    assert!(maintenance.compacted_events == MILLION as u64 && sent <= 2 * MILLION);
    rates.add(row, SHAPES[0].0, sent as f64 / elapsed);
    times.add(row, "Whole run", elapsed * 1000.0);
    times.add(row, "Longest lock", maintenance.max_lock_ms as f64);
}
