use std::io::{Write, stdout};
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use pointsman_engine::{Clock, Options, Settings, SystemClock};
use pointsman_http::{Guard, Learner, Prometheus, RunError};
use pointsman_store::{StoreError, chain};

use crate::settings::{self, BadSetting, Db, Tokens};
use crate::signals;

/// Run the learner
#[derive(Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "Examples:
  learner serve
  learner serve --rating-window 24h
  learner serve --db /var/lib/learner/learner.db --history-max-events 5000000
  BANDIT_API_TOKEN=$(cat token) learner serve --listen 0.0.0.0:8090"
)]
pub struct Serve {
    /// The address to serve on; any but loopback needs an API token
    #[arg(long, env = "BANDIT_LISTEN", default_value = "127.0.0.1:8090", value_name = "ADDRESS", value_parser = settings::address)]
    listen: SocketAddr,
    #[command(flatten)]
    db: Db,
    /// How long an event waits for a locked store
    #[arg(long, env = "BANDIT_DB_TIMEOUT_SECS", default_value_t = Options::default().db_timeout_secs, value_name = "SECONDS")]
    db_timeout_secs: u64,
    /// How far back events are remembered; at least the next three added up
    #[arg(long, env = "BANDIT_HISTORY_WINDOW_S", default_value_t = Options::default().history_window_s, value_name = "SECONDS")]
    history_window_s: u64,
    /// How long gateways honour a decision envelope
    #[arg(long, env = "BANDIT_HISTORY_ENVELOPE_TTL_S", default_value_t = Options::default().history_envelope_ttl_s, value_name = "SECONDS")]
    history_envelope_ttl_s: u64,
    /// How long an answer can be rated, such as 24h; replaces the envelope TTL, and widens the window to fit
    #[arg(long, env = "BANDIT_RATING_WINDOW", value_name = "DURATION", value_parser = span)]
    rating_window: Option<Duration>,
    /// The longest that a gateway holds a reward
    #[arg(long, env = "BANDIT_HISTORY_RETRY_HORIZON_S", default_value_t = Options::default().history_retry_horizon_s, value_name = "SECONDS")]
    history_retry_horizon_s: u64,
    /// The allowed difference between a gateway's clock and the learner's
    #[arg(long, env = "BANDIT_HISTORY_SKEW_S", default_value_t = Options::default().history_skew_s, value_name = "SECONDS")]
    history_skew_s: u64,
    /// The budget of retained ts2 events
    #[arg(long, env = "BANDIT_HISTORY_MAX_EVENTS", default_value_t = Options::default().history_max_events, value_name = "EVENTS")]
    history_max_events: u64,
    /// The time between maintenance runs
    #[arg(long, env = "BANDIT_HISTORY_MAINTENANCE_INTERVAL_S", default_value_t = Options::default().history_maintenance_interval_s, value_name = "SECONDS")]
    history_maintenance_interval_s: u64,
    /// The cap on ts1 events, which are kept for good
    #[arg(long, env = "BANDIT_REWARD_EVENT_LIMIT", default_value_t = Options::default().reward_event_limit, value_name = "EVENTS")]
    reward_event_limit: u64,
    /// How much ratings count, from 0 to 1
    #[arg(long, env = "BANDIT_RATING_WEIGHT", default_value_t = Options::default().rating_weight, value_name = "WEIGHT")]
    rating_weight: f64,
    /// The share of its score that an arm loses for each doubling of latency
    #[arg(long, env = "BANDIT_LATENCY_WEIGHT", default_value_t = Options::default().latency_weight, value_name = "WEIGHT")]
    latency_weight: f64,
    /// The share of its score that an arm loses for each doubling of cost
    #[arg(long, env = "BANDIT_COST_WEIGHT", default_value_t = Options::default().cost_weight, value_name = "WEIGHT")]
    cost_weight: f64,
    /// The most arms over all keys
    #[arg(long, env = "BANDIT_MAX_ARMS", default_value_t = Options::default().max_arms, value_name = "ARMS")]
    max_arms: u64,
    /// How many of the busiest arms have metrics of their own
    #[arg(long, env = "BANDIT_METRICS_ARMS", default_value_t = Options::default().metrics_arms, value_name = "ARMS")]
    metrics_arms: usize,
    /// How long the sums of usage are kept
    #[arg(long, env = "BANDIT_USAGE_DAYS", default_value_t = Options::default().usage_days, value_name = "DAYS")]
    usage_days: u64,
    /// The most of the store that they may take; beyond it, they lose detail and then their oldest hours
    #[arg(long, env = "BANDIT_USAGE_MAX_MB", default_value_t = Options::default().usage_max_mb, value_name = "MEGABYTES")]
    usage_max_mb: u64,
    #[command(flatten)]
    tokens: Tokens,
}

impl Serve {
    pub async fn run(self) -> Result<()> {
        let stop = signals::stop_requested()?;
        self.run_during("BANDIT_LISTEN", async |address| {
            let _ = writeln!(stdout(), "listening on http://{address}");
            stop.await;
            Ok(())
        })
        .await
    }

    /// Runs the learner for as long as `work` does. `listen_setting` is named if the address cannot be bound.
    pub async fn run_during(
        self,
        listen_setting: &str,
        work: impl AsyncFnOnce(SocketAddr) -> Result<()>,
    ) -> Result<()> {
        let (settings, guard, location) = (self.settings()?, self.guard()?, self.db.location()?);
        let learner = Learner { location, settings, clock: SystemClock, listen: self.listen, guard };
        run_during(learner, listen_setting, work).await
    }

    fn settings(&self) -> Result<Settings, BadSetting> {
        let options = Options {
            db_timeout_secs: self.db_timeout_secs,
            history_window_s: self.history_window_s,
            history_envelope_ttl_s: self.history_envelope_ttl_s,
            rating_window: self.rating_window,
            history_retry_horizon_s: self.history_retry_horizon_s,
            history_skew_s: self.history_skew_s,
            history_max_events: self.history_max_events,
            history_maintenance_interval_s: self.history_maintenance_interval_s,
            reward_event_limit: self.reward_event_limit,
            rating_weight: self.rating_weight,
            latency_weight: self.latency_weight,
            cost_weight: self.cost_weight,
            max_arms: self.max_arms,
            metrics_arms: self.metrics_arms,
            usage_days: self.usage_days,
            usage_max_mb: self.usage_max_mb,
        };
        Settings::try_from(options).map_err(|error| BadSetting(error.to_string()))
    }

    fn guard(&self) -> Result<Guard, BadSetting> {
        let guard = self.tokens.guard()?;
        settings::check_exposure(
            self.listen,
            guard.api_token.as_ref(),
            ["BANDIT_LISTEN", "BANDIT_API_TOKEN"],
        )?;
        Ok(guard)
    }
}

fn span(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text).map_err(|_| "give a time with its unit, such as 90m, 24h or 7d")
}

/// Runs a learner for as long as `work` does, and puts a failure in terms of the settings.
pub async fn run_during(
    learner: Learner<impl Clock>,
    listen_setting: &str,
    work: impl AsyncFnOnce(SocketAddr) -> Result<()>,
) -> Result<()> {
    let (location, listen) = (learner.location.to_string(), learner.listen);
    learner.run_during(Prometheus::install()?, work).await.map_err(|error| match error {
        RunError::Open(error @ StoreError::File { .. }) => {
            BadSetting(format!("--db (BANDIT_DB): {}", chain(&error))).into()
        }
        RunError::Open(error) => anyhow::Error::new(error).context(format!("cannot open {location}")),
        RunError::Listen(error) => {
            anyhow::Error::new(error).context(format!("cannot listen on {listen} ({listen_setting})"))
        }
        stopped => stopped.into(),
    })?
}
