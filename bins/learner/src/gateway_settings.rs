//! What the sidecar and the proxy have in common: a gateway's settings, its start and its stop.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use pointsman_gateway::{Client, Config, ConfigError, Gateway, Recipe, Secrets};
use pointsman_http::{Guard, Server};

use crate::secret_file;
use crate::settings::{self, BadSetting};

const DEFAULT_STATE_DIR: &str = "gateway.state";

const RECIPE: &str = "A recipe of your own (at these defaults, the learner weighs latency and cost instead)";

#[derive(Args)]
pub struct GatewaySettings {
    /// The bearer token that callers must send
    #[arg(
        long,
        env = "GATEWAY_API_TOKEN",
        hide_env_values = true,
        allow_hyphen_values = true,
        value_name = "TOKEN"
    )]
    api_token: Option<String>,
    /// The bearer token to send to the learner
    #[arg(
        long,
        env = "BANDIT_API_TOKEN",
        hide_env_values = true,
        allow_hyphen_values = true,
        value_name = "TOKEN"
    )]
    learner_token: Option<String>,
    /// How long each learner has to answer, before the next is tried
    #[arg(long, env = "GATEWAY_LEARNER_TIMEOUT_S", default_value = "10", value_name = "SECONDS", value_parser = span::<1>)]
    learner_timeout_s: Duration,
    /// Secrets of 32 bytes or more, with commas between; the first signs, and any opens
    #[arg(
        long,
        env = "GATEWAY_ENVELOPE_SECRET",
        hide_env_values = true,
        allow_hyphen_values = true,
        value_name = "SECRETS"
    )]
    envelope_secret: Option<String>,
    /// Holds the secrets if none are given; created with a new one when missing
    #[arg(long, env = "GATEWAY_ENVELOPE_SECRET_FILE", default_value = "gateway.secret", value_name = "FILE")]
    envelope_secret_file: PathBuf,
    /// Keeps waiting rewards and the last parameters across restarts; `none` keeps them in memory [default: gateway.state]
    #[arg(long, env = "GATEWAY_STATE_DIR", value_name = "FOLDER")]
    state_dir: Option<PathBuf>,
    /// Gets a JSON line for each decision and each report; `-` is standard output
    #[arg(long, env = "GATEWAY_DECISION_LOG", value_name = "FILE")]
    decision_log: Option<PathBuf>,
    /// How long an answer can be rated [default: 15, or the learner's rating window if that is longer]
    #[arg(long, env = "GATEWAY_DECISION_MEMORY_TTL_MIN", value_name = "MINUTES", value_parser = span::<60>)]
    decision_memory_ttl_min: Option<Duration>,
    /// The most decisions that can be rated by id without asking the learner
    #[arg(long, env = "GATEWAY_MEMO_CAPACITY", default_value_t = Config::DEFAULT_MEMO_CAPACITY, value_name = "DECISIONS")]
    memo_capacity: usize,
    /// The most keys in use that are kept current; the least recently used make room
    #[arg(long, env = "GATEWAY_KEY_CAPACITY", default_value_t = Config::DEFAULT_KEY_CAPACITY, value_name = "KEYS")]
    key_capacity: usize,
    /// The most rewards that wait for the learner
    #[arg(long, env = "GATEWAY_QUEUE_CAPACITY", default_value_t = Config::DEFAULT_QUEUE_CAPACITY, value_name = "REWARDS")]
    queue_capacity: usize,
    /// How long a reward is retried, unless the learner allows for less
    #[arg(long, env = "GATEWAY_RETRY_HORIZON_S", default_value = "1800", value_name = "SECONDS", value_parser = span::<1>)]
    retry_horizon_s: Duration,
    /// How long waiting rewards are still sent after SIGTERM
    #[arg(long, env = "GATEWAY_DRAIN_S", default_value = "5", value_name = "SECONDS", value_parser = span::<1>)]
    drain_s: Duration,
    /// The most that slowness takes off a reward of 1
    #[arg(long, help_heading = RECIPE, env = "GATEWAY_LATENCY_WEIGHT", default_value_t = Recipe::default().latency_weight, value_name = "WEIGHT")]
    latency_weight: f64,
    /// The latency that counts as middling
    #[arg(long, help_heading = RECIPE, env = "GATEWAY_LATENCY_SCALE_MS", default_value_t = Recipe::default().latency_scale_ms, value_name = "MILLISECONDS")]
    latency_scale_ms: f64,
    /// The most that cost takes off a reward of 1
    #[arg(long, help_heading = RECIPE, env = "GATEWAY_COST_WEIGHT", default_value_t = Recipe::default().cost_weight, value_name = "WEIGHT")]
    cost_weight: f64,
    /// The cost that counts as middling
    #[arg(long, help_heading = RECIPE, env = "GATEWAY_COST_SCALE_USD", default_value_t = Recipe::default().cost_scale_usd, value_name = "DOLLARS")]
    cost_scale_usd: f64,
}

impl GatewaySettings {
    /// Binds the address that callers use.
    pub fn bind(&self, listen: SocketAddr) -> Result<Server> {
        let api_token = settings::token(self.api_token.as_deref(), "GATEWAY_API_TOKEN")?;
        settings::check_exposure(listen, api_token.as_ref(), ["GATEWAY_LISTEN", "GATEWAY_API_TOKEN"])?;
        Server::bind(listen, Guard { api_token, admin_token: None })
            .with_context(|| format!("cannot listen on {listen} (GATEWAY_LISTEN)"))
    }

    /// Starts a gateway that reports to the learners at `learner_urls`.
    pub fn start(&self, learner_urls: &str) -> Result<Gateway, BadSetting> {
        let config = self.config(learner_urls)?;
        let composition = config.recipe.name();
        let gateway = self.start_with_state(config)?;
        tracing::info!(learners = learner_urls, %composition, "routing");
        Ok(gateway)
    }

    /// Delivers the rewards that wait, until the deadline.
    pub async fn stop(&self, gateway: &Gateway) {
        let totals = gateway.shutdown(self.drain_s).await;
        tracing::info!(
            delivered = totals.delivered,
            kept = totals.waiting,
            dropped = totals.dropped.values().sum::<u64>(),
            "stopped"
        );
    }

    /// Falls back to memory only if the default folder cannot be written. Whoever names a folder relies on
    /// it.
    fn start_with_state(&self, config: Config) -> Result<Gateway, BadSetting> {
        let state_dir = self.state_dir.clone().unwrap_or_else(|| DEFAULT_STATE_DIR.into());
        let setting = format!("GATEWAY_STATE_DIR ({})", state_dir.display());
        let state_dir = Some(state_dir).filter(|path| path.as_os_str() != "none");
        match Gateway::start(Config { state_dir, ..config.clone() }) {
            Err(error @ ConfigError::StateDir(_)) if self.state_dir.is_none() => {
                tracing::warn!("{setting}: {error}; rewards wait in memory, and a restart loses them");
                Gateway::start(config)
            }
            started => started,
        }
        .map_err(|error| match (&error, &self.decision_log) {
            (ConfigError::DecisionLog(_), Some(path)) => {
                blame(&format!("GATEWAY_DECISION_LOG ({})", path.display()), &error)
            }
            _ => blame(&setting, &error),
        })
    }

    fn config(&self, learner_urls: &str) -> Result<Config, BadSetting> {
        settings::token(self.learner_token.as_deref(), "BANDIT_API_TOKEN")?;
        let learner = Client::new(learner_urls, self.learner_token.as_deref())
            .map_err(|error| blame("GATEWAY_LEARNER_URL", &error))?;
        let Self { latency_weight, latency_scale_ms, cost_weight, cost_scale_usd, .. } = *self;
        Ok(Config {
            recipe: Recipe { latency_weight, latency_scale_ms, cost_weight, cost_scale_usd },
            decision_memory_ttl: self.decision_memory_ttl_min.unwrap_or(Config::DEFAULT_DECISION_MEMORY_TTL),
            is_ttl_fixed: self.decision_memory_ttl_min.is_some(),
            memo_capacity: self.memo_capacity,
            key_capacity: self.key_capacity,
            queue_capacity: self.queue_capacity,
            retry_horizon: self.retry_horizon_s,
            decision_log: self.decision_log.clone(),
            ..Config::new(learner.with_timeout(self.learner_timeout_s), self.secrets()?)
        })
    }

    fn secrets(&self) -> Result<Secrets, BadSetting> {
        let parse = |list: &str, setting| {
            Secrets::new(list.split(',').map(str::trim)).map_err(|error| blame(setting, &error))
        };
        if let Some(list) = &self.envelope_secret {
            return parse(list, "GATEWAY_ENVELOPE_SECRET");
        }
        let file = format!("GATEWAY_ENVELOPE_SECRET_FILE ({})", self.envelope_secret_file.display());
        let list = secret_file::read_or_create(&self.envelope_secret_file).map_err(|error| {
            BadSetting(format!("{file}: {error}; name another file, or set GATEWAY_ENVELOPE_SECRET"))
        })?;
        parse(&list, &file)
    }
}

/// Rewords the library's error in terms of environment variables. A field's variable is `GATEWAY_` and its
/// name.
fn blame(variable: &str, error: &ConfigError) -> BadSetting {
    BadSetting(match error {
        ConfigError::OutOfRange { setting, range } => {
            format!("GATEWAY_{} must be {range}", setting.to_uppercase())
        }
        _ => format!("{variable}: {error}"),
    })
}

pub fn span<const UNIT_S: u32>(text: &str) -> Result<Duration, &'static str> {
    let span =
        text.parse().ok().and_then(|units: f64| Duration::try_from_secs_f64(units * f64::from(UNIT_S)).ok());
    span.filter(|span| Config::SPANS.contains(span))
        .ok_or("give a number that comes to between a millisecond and a year")
}
