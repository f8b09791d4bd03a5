//! The one generator and the one clock that every system is driven by.

use std::cell::RefCell;
use std::time::Instant;

use futures_util::future::join_all;
use pointsman_bench::Decisions;
use pointsman_engine::wall_ms;
use pointsman_protocol::{Event, Name};

/// Calls take up to this long, so completions arrive out of order.
pub const CALL_MS: u64 = 10_000;

/// Something that takes rewards once each, durably.
pub trait System {
    type Request;
    type Client;

    /// Encodes a request, before the clock starts.
    fn prepare(&self, events: &[Event]) -> Self::Request;

    async fn connect(&self) -> Self::Client;

    /// Sends a request and waits for its answer.
    async fn send(client: &mut Self::Client, request: &Self::Request);

    /// The pulls of all arms, to show that each event counted.
    async fn pulls(&self) -> u64;

    /// The one process that holds its state, if there is one.
    fn process_id(&self) -> Option<u32> {
        None
    }

    /// Waits for work in the background to end.
    async fn settle(&self) {}

    /// Runs `writes` while gateways follow these keys, if the system can tell them of changes.
    async fn followed<T>(&self, _keys: &[Name], writes: impl Future<Output = T>) -> T {
        writes.await
    }

    /// Returns once it answers again.
    async fn kill_and_restart(&mut self) {}
}

pub fn completions(decisions: &mut Decisions, count: usize) -> Vec<Event> {
    let now_ms = wall_ms();
    (0..count).map(|_| decisions.completion(now_ms, CALL_MS)).collect()
}

/// Events a second, for these events in requests of `batch` over `connections`.
pub async fn time<S: System>(system: &S, events: &[Event], batch: usize, connections: usize) -> f64 {
    let requests: Vec<_> = events.chunks(batch).map(|events| system.prepare(events)).collect();
    let queue = RefCell::new(requests.iter());
    let mut clients = join_all((0..connections).map(|_| system.connect())).await;
    let started = Instant::now();
    let senders = clients.iter_mut().map(async |client| {
        for request in std::iter::from_fn(|| queue.borrow_mut().next()) {
            S::send(client, request).await;
        }
    });
    join_all(senders).await;
    events.len() as f64 / started.elapsed().as_secs_f64()
}

/// The same for new completions.
pub async fn rate(
    system: &impl System,
    decisions: &mut Decisions,
    count: usize,
    batch: usize,
    connections: usize,
) -> f64 {
    time(system, &completions(decisions, count), batch, connections).await
}

pub async fn fill(system: &impl System, decisions: &mut Decisions, count: usize) {
    for _ in 0..count / 200_000 {
        rate(system, decisions, 200_000, 1000, 2).await;
    }
    system.settle().await;
}
