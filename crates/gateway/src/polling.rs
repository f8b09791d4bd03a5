//! Keeps what the learner last published.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use metrics::{Counter, Gauge};
use parking_lot::Mutex;
use pointsman_protocol::{History, Parameters};
use tokio::sync::Notify;
use tokio::time::MissedTickBehavior;

use crate::tally::{described_counter, described_gauge};
use crate::trouble::Trouble;
use crate::{Client, Router};

const AGE_REFRESH: Duration = Duration::from_millis(250);

pub(crate) struct Published {
    router: Arc<Router>,
    /// Wakes deliveries out of a pause.
    pub learner_is_back: Notify,
    fetched: Mutex<Option<Fetched>>,
    ttl: Duration,
    is_window_short: AtomicBool,
    is_beyond_window: AtomicBool,
    utilization: Gauge,
    events: Gauge,
    window_short: Gauge,
    beyond_window: Counter,
    age: Gauge,
}

#[derive(Clone, Copy)]
struct Fetched {
    at: Instant,
    window: Duration,
    retry_horizon: Duration,
}

impl Published {
    pub fn new(ttl: Duration, router: Arc<Router>) -> Self {
        Self {
            router,
            learner_is_back: Notify::new(),
            fetched: Mutex::default(),
            ttl,
            is_window_short: AtomicBool::default(),
            is_beyond_window: AtomicBool::default(),
            utilization: described_gauge(
                "gateway.bandit.learner.history.utilization",
                "Share of the learner's budget in use; -1 until it has said",
                -1.0,
            ),
            events: described_gauge(
                "gateway.bandit.learner.history.events",
                "The learner's retained ts2 events",
                0.0,
            ),
            window_short: described_gauge(
                "gateway.bandit.learner.history.window_short",
                "1 while this gateway honours envelopes for longer than the learner allows for",
                0.0,
            ),
            beyond_window: described_counter(
                "gateway.bandit.feedback.horizon_beyond_window",
                "Completed decisions that can be rated after they have left the learner's window",
            ),
            age: described_gauge(
                "gateway.bandit.params.age.seconds",
                "Time since the parameters were fetched, or since the start if they never were",
                0.0,
            ),
        }
    }

    pub fn age(&self) -> Option<Duration> {
        self.fetched.lock().map(|fetched| fetched.at.elapsed())
    }

    pub fn retry_horizon(&self) -> Option<Duration> {
        self.fetched.lock().map(|fetched| fetched.retry_horizon)
    }

    /// Notes whether a call that took this long can still be rated once the learner has forgotten it.
    pub fn completed_after(&self, duration: Duration) {
        let Some(Fetched { window, .. }) = *self.fetched.lock() else { return };
        let ttl = self.ttl;
        let is_beyond = duration + ttl > window;
        self.beyond_window.increment(is_beyond.into());
        match (self.is_beyond_window.swap(is_beyond, Relaxed), is_beyond) {
            (false, true) => tracing::warn!(
                ?duration,
                ?ttl,
                ?window,
                "a call's duration and feedback time reach beyond the learner's window, so late ratings will be \
                 refused; raise BANDIT_HISTORY_WINDOW_S"
            ),
            (true, false) => {
                tracing::warn!(?window, "calls and their feedback fit the learner's window again")
            }
            _ => {}
        }
    }

    /// Takes any sequence: after a restore, the lower one is the truth.
    fn adopt(&self, Parameters { keys, history, .. }: Parameters) {
        self.router.adopt(keys);
        *self.fetched.lock() = Some(Fetched {
            at: Instant::now(),
            window: Duration::from_millis(history.window_ms),
            retry_horizon: Duration::from_millis(history.retry_horizon_ms),
        });
        self.age.set(0);
        self.watch(&history);
    }

    fn watch(&self, history: &History) {
        self.utilization.set(history.utilization);
        self.events.set(history.ts2_events as f64);
        let (ttl, allowed) = (self.ttl, Duration::from_millis(history.envelope_ttl_ms));
        let is_short = ttl > allowed;
        match (self.is_window_short.swap(is_short, Relaxed), is_short) {
            (false, true) => tracing::warn!(
                ?ttl,
                ?allowed,
                "this gateway honours envelopes for longer than the learner allows for; raise \
                 BANDIT_HISTORY_ENVELOPE_TTL_S or lower GATEWAY_DECISION_MEMORY_TTL_MIN"
            ),
            (true, false) => {
                tracing::info!(?ttl, ?allowed, "the learner allows for this gateway's envelopes again")
            }
            _ => {}
        }
        self.window_short.set(u8::from(is_short));
    }
}

pub(crate) async fn poll(published: Arc<Published>, learner: Client, interval: Duration) {
    let mut trouble = Trouble::new("parameters");
    let mut ticks = tokio::time::interval(interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        match learner.parameters(&[]).await {
            Ok(parameters) => {
                if trouble.succeeded() {
                    published.learner_is_back.notify_one();
                }
                let published = published.clone();
                // It fails only when the runtime is shutting down.
                let _ = tokio::task::spawn_blocking(move || published.adopt(parameters)).await;
            }
            Err(error) => trouble.failed(&error),
        }
    }
}

/// Runs apart from the polls, so that the age keeps rising while one of them hangs.
pub(crate) async fn publish_age(published: Arc<Published>) {
    let started = Instant::now();
    loop {
        tokio::time::sleep(AGE_REFRESH).await;
        published.age.set(published.age().unwrap_or_else(|| started.elapsed()));
    }
}
