use std::io::{Write, stdout};
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, value_parser};
use pointsman_engine::{Clock, Engine, Settings, SystemClock};
use pointsman_fence::{Floor, Window};
use pointsman_http::{Guard, LearnerRoutes, Prometheus, Server};
use pointsman_registry::{Limits, Weights};
use pointsman_store::{Location, Store, StoreError, UsageRetention, chain};

use crate::settings::{self, BadSetting, Db, Tokens};
use crate::signals;

pub const DEFAULT_SKEW_S: u64 = 300;
pub const DEFAULT_METRICS_ARMS: u16 = 200;
/// Ten years: far beyond any use, and far within the range of the arithmetic.
const LONGEST_S: u64 = 10 * 365 * 86_400;
const DAY_S: u64 = 86_400;
const MOST_EVENTS: u64 = 1_000_000_000;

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
    #[arg(long, env = "BANDIT_DB_TIMEOUT_SECS", default_value_t = 5, value_name = "SECONDS", value_parser = value_parser!(u64).range(1..=3600))]
    db_timeout_secs: u64,
    /// How far back events are remembered; at least the next three added up
    #[arg(long, env = "BANDIT_HISTORY_WINDOW_S", default_value_t = 7200, value_name = "SECONDS", value_parser = value_parser!(u64).range(1..=LONGEST_S))]
    history_window_s: u64,
    /// How long gateways honour a decision envelope
    #[arg(long, env = "BANDIT_HISTORY_ENVELOPE_TTL_S", default_value_t = 900, value_name = "SECONDS", value_parser = value_parser!(u64).range(..=LONGEST_S))]
    history_envelope_ttl_s: u64,
    /// How long an answer can be rated, such as 24h; replaces the envelope TTL, and widens the window to fit
    #[arg(long, env = "BANDIT_RATING_WINDOW", value_name = "DURATION", value_parser = rating_window_s)]
    rating_window: Option<u64>,
    /// The longest that a gateway holds a reward
    #[arg(long, env = "BANDIT_HISTORY_RETRY_HORIZON_S", default_value_t = 1800, value_name = "SECONDS", value_parser = value_parser!(u64).range(..=LONGEST_S))]
    history_retry_horizon_s: u64,
    /// The allowed difference between a gateway's clock and the learner's
    #[arg(long, env = "BANDIT_HISTORY_SKEW_S", default_value_t = DEFAULT_SKEW_S, value_name = "SECONDS", value_parser = value_parser!(u64).range(..=LONGEST_S))]
    history_skew_s: u64,
    /// The budget of retained ts2 events
    #[arg(long, env = "BANDIT_HISTORY_MAX_EVENTS", default_value_t = 1_000_000, value_name = "EVENTS", value_parser = value_parser!(u64).range(1..=MOST_EVENTS))]
    history_max_events: u64,
    /// The time between maintenance runs
    #[arg(long, env = "BANDIT_HISTORY_MAINTENANCE_INTERVAL_S", default_value_t = 60, value_name = "SECONDS", value_parser = value_parser!(u64).range(1..=LONGEST_S))]
    history_maintenance_interval_s: u64,
    /// The cap on ts1 events, which are kept for good
    #[arg(long, env = "BANDIT_REWARD_EVENT_LIMIT", default_value_t = 1_000_000, value_name = "EVENTS", value_parser = value_parser!(u64).range(..=MOST_EVENTS))]
    reward_event_limit: u64,
    /// How much ratings count, from 0 to 1
    #[arg(long, env = "BANDIT_RATING_WEIGHT", default_value_t = Weights::default().rating, value_name = "WEIGHT", value_parser = settings::fraction)]
    rating_weight: f64,
    /// The share of its score that an arm loses for each doubling of latency
    #[arg(long, env = "BANDIT_LATENCY_WEIGHT", default_value_t = Weights::default().latency, value_name = "WEIGHT", value_parser = settings::fraction)]
    latency_weight: f64,
    /// The share of its score that an arm loses for each doubling of cost
    #[arg(long, env = "BANDIT_COST_WEIGHT", default_value_t = Weights::default().cost, value_name = "WEIGHT", value_parser = settings::fraction)]
    cost_weight: f64,
    /// The most arms over all keys
    #[arg(long, env = "BANDIT_MAX_ARMS", default_value_t = 100_000, value_name = "ARMS", value_parser = value_parser!(u64).range(1..))]
    max_arms: u64,
    /// How many of the busiest arms have metrics of their own
    #[arg(long, env = "BANDIT_METRICS_ARMS", default_value_t = DEFAULT_METRICS_ARMS, value_name = "ARMS", value_parser = value_parser!(u16).range(..=2_000))]
    metrics_arms: u16,
    /// How long the sums of usage are kept
    #[arg(long, env = "BANDIT_USAGE_DAYS", default_value_t = UsageRetention::default().span.as_secs() / DAY_S, value_name = "DAYS", value_parser = value_parser!(u64).range(1..=LONGEST_S / DAY_S))]
    usage_days: u64,
    /// The most of the store that they may take; beyond it, they lose detail and then their oldest hours
    #[arg(long, env = "BANDIT_USAGE_MAX_MB", default_value_t = UsageRetention::default().max_bytes >> 20, value_name = "MEGABYTES", value_parser = value_parser!(u64).range(1..=1 << 20))]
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
        learner(&location, (settings, SystemClock), (self.listen, listen_setting), guard, work).await
    }

    fn settings(&self) -> Result<Settings, BadSetting> {
        let (ttl_s, horizon_s, skew_s) = (
            self.rating_window.unwrap_or(self.history_envelope_ttl_s),
            self.history_retry_horizon_s,
            self.history_skew_s,
        );
        let [send_delay, retry_horizon, skew] = [ttl_s, horizon_s, skew_s].map(Duration::from_secs);
        let floor = Floor { send_delay, retry_horizon, skew };
        let least_window_s = self.rating_window.map_or(0, |_| ttl_s + horizon_s + skew_s);
        let length = Duration::from_secs(self.history_window_s.max(least_window_s));
        let window = Window::new(length, floor).map_err(|_| {
            BadSetting(format!(
                "BANDIT_HISTORY_WINDOW_S is {}, below its floor: envelope TTL {ttl_s} + retry horizon {horizon_s} + \
                 skew {skew_s} = {} s; a shorter window would refuse feedback that gateways were promised",
                self.history_window_s,
                floor.sum().as_secs()
            ))
        })?;
        Ok(Settings {
            window,
            ts2_limit: self.history_max_events,
            limits: Limits { ts1_events: self.reward_event_limit, arms: self.max_arms },
            weights: Weights {
                rating: self.rating_weight,
                latency: self.latency_weight,
                cost: self.cost_weight,
            },
            store_timeout: Duration::from_secs(self.db_timeout_secs),
            maintenance_interval: Duration::from_secs(self.history_maintenance_interval_s),
            metrics_arms: self.metrics_arms.into(),
            usage: UsageRetention {
                span: Duration::from_secs(self.usage_days * DAY_S),
                max_bytes: self.usage_max_mb << 20,
            },
        })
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

fn rating_window_s(text: &str) -> Result<u64, &'static str> {
    let seconds = humantime::parse_duration(text).ok().map(|span| span.as_secs());
    seconds
        .filter(|seconds| (1..=LONGEST_S).contains(seconds))
        .ok_or("give a time with its unit, such as 90m, 24h or 7d, from a second to ten years")
}

/// Runs a learner for as long as `work` does, which is told the address bound.
pub async fn learner(
    location: &Location,
    (settings, clock): (Settings, impl Clock),
    (listen, listen_setting): (SocketAddr, &str),
    guard: Guard,
    work: impl AsyncFnOnce(SocketAddr) -> Result<()>,
) -> Result<()> {
    let prometheus = Prometheus::install()?;
    let started = async { Engine::start(Store::open(location).await?, clock, settings).await };
    let (engine, mut writer) = started.await.map_err(|error| match error {
        StoreError::File { .. } => BadSetting(format!("--db (BANDIT_DB): {}", chain(&error))).into(),
        _ => anyhow::Error::new(error).context(format!("cannot open {location}")),
    })?;
    let serving = async {
        let server = Server::bind(listen, guard)
            .with_context(|| format!("cannot listen on {listen} ({listen_setting})"))?;
        let (address, mut outcome) = (server.address()?, Ok(()));
        let stop = async { outcome = work(address).await };
        let drain = settings.store_timeout + Duration::from_secs(2);
        server.serve(LearnerRoutes::new(engine.clone(), prometheus), stop, drain).await;
        outcome
    };
    let (served, written) = tokio::select! {
        served = serving => {
            engine.stop();
            (served, writer.await)
        }
        written = &mut writer => (Ok(()), written),
    };
    written.context("the writer died")?.context("the writer stopped")?;
    served
}
