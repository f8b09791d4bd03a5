//! Systems that run side by side and take the load in short turns. A shared host's speed can halve from one minute to
//! the next, and this way a slow spell falls on all of them.

use std::time::Instant;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use pointsman_bench::{Decisions, resident_bytes};

use crate::drive::{System, fill, rate};
use crate::spent::Spent;
use crate::table::Table;

const TURNS: usize = 6;

/// What a system is sent in one turn.
#[derive(Clone, Copy)]
pub struct Load {
    pub events: usize,
    pub batch: usize,
    pub connections: usize,
    /// Whether gateways follow its keys meanwhile.
    pub is_followed: bool,
}

/// A system with its own source of events.
pub struct Entrant<S> {
    name: &'static str,
    system: S,
    decisions: Decisions,
    sent: usize,
}

/// An [`Entrant`] of any system.
pub trait AnyEntrant {
    fn name(&self) -> &'static str;

    fn process_id(&self) -> Option<u32>;

    /// The seconds that it takes.
    fn take(&mut self, load: Load) -> LocalBoxFuture<'_, f64>;

    /// The milliseconds until it answers again.
    fn kill_and_restart(&mut self) -> LocalBoxFuture<'_, f64>;

    fn check_that_every_event_counted(&self) -> LocalBoxFuture<'_, ()>;
}

impl<S: System + 'static> Entrant<S> {
    pub async fn holding(
        events: usize,
        name: &'static str,
        system: S,
        mut decisions: Decisions,
    ) -> Box<dyn AnyEntrant> {
        fill(&system, &mut decisions, events).await;
        Box::new(Self { name, system, decisions, sent: events })
    }
}

impl<S: System> AnyEntrant for Entrant<S> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn process_id(&self) -> Option<u32> {
        self.system.process_id()
    }

    fn take(&mut self, Load { events, batch, connections, is_followed }: Load) -> LocalBoxFuture<'_, f64> {
        self.sent += events;
        let turn = async move {
            let keys = self.decisions.keys().to_vec();
            let writes = rate(&self.system, &mut self.decisions, events, batch, connections);
            let rate = if is_followed { self.system.followed(&keys, writes).await } else { writes.await };
            self.system.settle().await;
            events as f64 / rate
        };
        turn.boxed_local()
    }

    fn kill_and_restart(&mut self) -> LocalBoxFuture<'_, f64> {
        let started = Instant::now();
        self.system.kill_and_restart().map(move |()| started.elapsed().as_secs_f64() * 1000.0).boxed_local()
    }

    fn check_that_every_event_counted(&self) -> LocalBoxFuture<'_, ()> {
        self.system.pulls().map(|pulls| assert_eq!(pulls, self.sent as u64)).boxed_local()
    }
}

/// Adds each entrant's rate under `load` to the table; and with `cost_titles`, what an event cost it.
pub async fn measure_rate(
    table: &mut Table,
    title: &'static str,
    cost_titles: Option<[&'static str; 3]>,
    entrants: &mut [Box<dyn AnyEntrant>],
    load: Load,
) {
    let before = Vec::from_iter(entrants.iter().map(|entrant| entrant.process_id().map(Spent::by)));
    let mut seconds = vec![0.0; entrants.len()];
    for _ in 0..TURNS {
        for (entrant, seconds) in entrants.iter_mut().zip(&mut seconds) {
            *seconds += entrant.take(load).await;
        }
    }
    for ((entrant, seconds), before) in entrants.iter().zip(seconds).zip(before) {
        table.add(title, entrant.name(), (TURNS * load.events) as f64 / seconds);
        if let (Some(titles), Some(before), Some(id)) = (cost_titles, before, entrant.process_id()) {
            Spent::by(id).report(&before, TURNS * load.events, table, titles, entrant.name());
        }
    }
}

/// Adds the memory of each entrant that is one process, and its time to start after a kill.
pub async fn measure_restart(
    table: &mut Table,
    [memory, start]: [&'static str; 2],
    entrants: &mut [Box<dyn AnyEntrant>],
) {
    for entrant in entrants {
        let Some(id) = entrant.process_id() else { continue };
        table.add(memory, entrant.name(), megabytes(id));
        table.add(start, entrant.name(), entrant.kill_and_restart().await);
    }
}

pub fn megabytes(process_id: u32) -> f64 {
    resident_bytes(process_id).unwrap() as f64 / 1e6
}
