//! Keeps what the learner last published.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use metrics::{Counter, Gauge};
use parking_lot::Mutex;
use pointsman_protocol::{ClockStatus, FeedUpdate, History};
use tokio::sync::Notify;

use crate::following::Following;
use crate::instruments::{described_counter, described_gauge};
use crate::state::{ParametersFile, SavedParameters};
use crate::{Config, Moment, Router};

pub(crate) struct LearnerState {
    router: Arc<Router>,
    /// Wakes the delivery task from its pause when a poll succeeds again.
    pub learner_is_back: Notify,
    pub poll_ended: Notify,
    pub following: Arc<Following>,
    fetched: Mutex<Option<Fetched>>,
    last_poll: Mutex<Option<LastPoll>>,
    pub file: Option<Arc<ParametersFile>>,
    own_ttl: Duration,
    follows_learners_ttl: bool,
    is_window_short: AtomicBool,
    is_beyond_window: AtomicBool,
    utilization: Gauge,
    events: Gauge,
    window_short: Gauge,
    beyond_window: Counter,
    pub age: Gauge,
}

#[derive(Clone, Copy)]
struct Fetched {
    at: Instant,
    /// How old the parameters were by then, if they came from the state folder.
    age_then: Duration,
    window: Duration,
    envelope_ttl: Duration,
    retry_horizon: Duration,
}

/// What the latest poll showed of the learner itself.
#[derive(Clone, Copy)]
pub(crate) struct LastPoll {
    pub asked_at: Instant,
    pub answered_at: Moment,
    pub clock: ClockStatus,
    pub skew_ms: u64,
}

impl LastPoll {
    /// The latest decision time that the learner accepts now, by its wall clock. The estimate errs on the
    /// early side.
    pub fn latest_decision_ms(&self, now: Instant) -> u64 {
        // An older learner publishes no clock, so no reward is held back for it.
        if self.clock.now_ms == 0 {
            return u64::MAX;
        }
        let since_ms = now.saturating_duration_since(self.answered_at.instant).as_millis() as u64;
        self.clock.now_ms.saturating_add(self.skew_ms).saturating_add(since_ms)
    }

    /// How far this gateway's clock is ahead of the learner's, if that is more than the learner allows.
    pub fn lead_beyond_skew(&self) -> Option<Duration> {
        let Moment { instant, unix_ms } = self.answered_at;
        (unix_ms > self.latest_decision_ms(instant))
            .then(|| Duration::from_millis(unix_ms - self.clock.now_ms))
    }
}

impl LearnerState {
    /// Starts from the parameters in `file`, if it holds any.
    pub fn new(
        config: &Config,
        router: Arc<Router>,
        following: Arc<Following>,
        file: Option<ParametersFile>,
    ) -> Self {
        let saved = file.as_ref().and_then(ParametersFile::load);
        let state = Self {
            file: file.map(Arc::new),
            poll_ended: Notify::new(),
            following,
            last_poll: Mutex::default(),
            router,
            learner_is_back: Notify::new(),
            fetched: Mutex::default(),
            own_ttl: config.decision_memory_ttl,
            follows_learners_ttl: config.follows_learners_ttl(),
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
        };
        if let Some((SavedParameters { keys, controls, history, used }, age)) = saved {
            tracing::info!(?age, "routing by the saved parameters until a learner answers");
            let keys = keys.into_iter().map(|(name, key)| (name, Arc::unwrap_or_clone(key)));
            state.router.adopt(keys.collect(), controls);
            used.iter().for_each(|key| state.following.note(key));
            state.note_fetched(&history, age);
        }
        state
    }

    /// The latest poll; `None` if it failed or there has been none.
    pub fn last_poll(&self) -> Option<LastPoll> {
        *self.last_poll.lock()
    }

    /// Notes the end of a poll, with the history if it was answered.
    pub fn note_poll(&self, asked_at: Instant, history: Option<&History>) {
        *self.last_poll.lock() = history.map(|&History { clock, skew_ms, .. }| LastPoll {
            asked_at,
            answered_at: Moment::now(),
            clock,
            skew_ms,
        });
        self.poll_ended.notify_one();
    }

    pub fn keys_held(&self) -> Vec<String> {
        self.router.keys_held()
    }

    pub fn adopt(&self, update: FeedUpdate) {
        if let Some(file) = &self.file {
            file.offer(&update);
        }
        let FeedUpdate { keys, removed, controls, history, .. } = update;
        self.router.amend(keys, &removed, controls);
        self.note_fetched(&history, Duration::ZERO);
        self.watch(&history);
    }

    /// Saves any parameters that have not been written to the state folder yet.
    pub async fn save(&self) {
        if let Some(file) = self.file.clone() {
            file.save().await;
        }
    }

    pub fn age(&self) -> Option<Duration> {
        self.fetched.lock().map(|fetched| fetched.age_then + fetched.at.elapsed())
    }

    /// How long an answer can be rated.
    pub fn ttl(&self) -> Duration {
        let followed = self.fetched.lock().filter(|_| self.follows_learners_ttl);
        followed.map_or(self.own_ttl, |fetched| fetched.envelope_ttl.max(self.own_ttl))
    }

    pub fn retry_horizon(&self) -> Option<Duration> {
        self.fetched.lock().map(|fetched| fetched.retry_horizon)
    }

    /// Counts and warns if a call that took this long could still be rated after it has left the learner's
    /// window.
    pub fn completed_after(&self, duration: Duration) {
        let Some(Fetched { window, .. }) = *self.fetched.lock() else { return };
        let ttl = self.ttl();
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

    fn note_fetched(&self, history: &History, age: Duration) {
        *self.fetched.lock() = Some(Fetched {
            at: Instant::now(),
            age_then: age,
            window: Duration::from_millis(history.window_ms),
            envelope_ttl: Duration::from_millis(history.envelope_ttl_ms),
            retry_horizon: Duration::from_millis(history.retry_horizon_ms),
        });
        self.age.set(age);
    }

    fn watch(&self, history: &History) {
        self.utilization.set(history.utilization);
        self.events.set(history.ts2_events as f64);
        let (ttl, allowed) = (self.ttl(), Duration::from_millis(history.envelope_ttl_ms));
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
