use std::time::Instant;

use parking_lot::Mutex;
use pointsman_protocol::{ClockStatus, History, Refusal};
use pointsman_store::SizeProbe;

use crate::clock::Clock;
use crate::published::Published;
use crate::queue::{Queue, unavailable};
use crate::{Settings, wall_ms};

/// What the writer and its handles both see.
pub(crate) struct Shared {
    pub settings: Settings,
    pub clock: Clock,
    pub queue: Queue,
    pub published: Published,
    pub status: Mutex<Status>,
    size: SizeProbe,
}

#[derive(Debug, Default)]
pub(crate) struct Status {
    /// Less the clock and the sizes, which are read when asked for.
    pub history: History,
    /// Why this learner is not the writer, if it is not.
    pub standing_by: Option<Refusal>,
    /// When another learner may have taken over, unless the store has been heard from again.
    pub lease_ends: Option<Instant>,
    /// Why the store cannot commit, as far as is known.
    pub failing: Option<Refusal>,
    pub last_commit: Option<Instant>,
}

impl Shared {
    pub fn new(settings: Settings, size: SizeProbe) -> Self {
        let floor = settings.window.floor();
        let history = History {
            window_ms: settings.window.length_ms(),
            skew_ms: floor.skew_ms,
            envelope_ttl_ms: floor.send_delay_ms,
            retry_horizon_ms: floor.retry_horizon_ms,
            ts2_limit: settings.ts2_limit,
            ts1_limit: settings.limits.ts1_events,
            ..History::default()
        };
        let standing_by = Some(unavailable("this learner is starting"));
        Self {
            settings,
            clock: Clock::new(settings.window),
            queue: Queue::default(),
            published: Published::new(settings.rating_weight),
            status: Mutex::new(Status { history, standing_by, ..Status::default() }),
            size,
        }
    }

    pub fn history(&self) -> History {
        let history = self.status.lock().history.clone();
        let clock = ClockStatus { now_ms: wall_ms(), uncertainty_ms: self.clock.now().uncertainty_ms() };
        History { clock, storage_bytes: (self.size)(), ..history }
    }

    pub fn check_not_standing_by(&self) -> Result<(), Refusal> {
        self.status.lock().standing_by.clone().map_or(Ok(()), Err)
    }

    /// Refuses unless what is published is known to be current.
    pub fn check_is_writer(&self) -> Result<(), Refusal> {
        self.check_not_standing_by()?;
        if self.status.lock().lease_ends.is_some_and(|end| end <= Instant::now()) {
            return Err(unavailable(
                "this learner has not heard from its database, and may have been replaced",
            ));
        }
        Ok(())
    }
}
