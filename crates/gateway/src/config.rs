use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use crate::{Client, Recipe, Secrets};

/// How a [`Gateway`](crate::Gateway) is set up.
///
/// ```
/// # use pointsman_gateway::{Client, Config, Recipe, Secrets};
/// let learners = Client::new("http://learner-a:8090,http://learner-b:8090", Some("api-token"))?;
/// let secrets = Secrets::new(["thirty-two bytes or more, and random"])?;
/// let thrifty = Recipe { cost_weight: 0.6, ..Recipe::default() };
/// let config = Config { recipe: thrifty, ..Config::new(learners, secrets) };
/// assert_eq!(config.decision_memory_ttl.as_secs(), 15 * 60);
/// # Ok::<(), pointsman_gateway::ConfigError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Config {
    /// Where parameters come from and rewards go.
    pub learner: Client,
    /// The secrets that sign tickets and envelopes. Gateways that share traffic need the same ones.
    pub secrets: Secrets,
    /// Turns quality, latency and cost into a reward.
    pub recipe: Recipe,
    /// How long an answer can be rated, by envelope or by decision id. Left at its default of 15 minutes, it
    /// follows the learner's rating window where that is longer.
    pub decision_memory_ttl: Duration,
    /// Keeps `decision_memory_ttl` from following the learner's even at its default. `false` by default.
    pub is_ttl_fixed: bool,
    /// The most decisions that can be rated by id without asking the learner; the oldest make room. 200,000 by default.
    pub memo_capacity: usize,
    /// The most keys in use that are kept current; the least recently used make room. 20,000 by default. Their
    /// ancestors are held beside them, and so are other keys of up to 10,000 arms in all.
    pub key_capacity: usize,
    /// The most rewards that wait for the learner. 250,000 by default.
    pub queue_capacity: usize,
    /// How long a reward is retried, unless the learner publishes a shorter horizon. 30 minutes by default.
    pub retry_horizon: Duration,
    /// The time between polls while no learner answers, or one that is too old to have a feed. 1 second by default.
    pub poll_interval: Duration,
    /// The folder that keeps waiting rewards and the last parameters across a kill or a restart. It is created, for
    /// its owner only, if it is missing. Gateways may share it. With `None`, the default, they are kept in memory.
    pub state_dir: Option<PathBuf>,
    /// The file that gets a JSON line for each decision and each report, or `-` for standard output. Only its owner
    /// may read it, and it can be rotated. No call waits for it. With `None`, the default, there is no log.
    pub decision_log: Option<PathBuf>,
}

impl Config {
    /// The default of `memo_capacity`, in decisions.
    pub const DEFAULT_MEMO_CAPACITY: usize = 200_000;
    /// The default of `key_capacity`, in keys.
    pub const DEFAULT_KEY_CAPACITY: usize = 20_000;
    /// The default of `queue_capacity`: a whole retry horizon, at the rate that a learner's default budget carries.
    pub const DEFAULT_QUEUE_CAPACITY: usize = 250_000;
    /// The default of `decision_memory_ttl`. It matches the envelope TTL that a learner allows for by
    /// default.
    pub const DEFAULT_DECISION_MEMORY_TTL: Duration = Duration::from_secs(15 * 60);
    /// The default of `poll_interval`. It matters only while there is no feed to wait on.
    pub const DEFAULT_POLL_INTERVAL: Duration = Duration::from_secs(1);
    /// The range that each of the durations must be in.
    pub const SPANS: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_secs(365 * 86_400);

    /// A configuration with every other field at its default. [`Gateway::start`](crate::Gateway::start)
    /// checks it.
    pub fn new(learner: Client, secrets: Secrets) -> Self {
        Self {
            learner,
            secrets,
            recipe: Recipe::default(),
            decision_memory_ttl: Self::DEFAULT_DECISION_MEMORY_TTL,
            is_ttl_fixed: false,
            memo_capacity: Self::DEFAULT_MEMO_CAPACITY,
            key_capacity: Self::DEFAULT_KEY_CAPACITY,
            queue_capacity: Self::DEFAULT_QUEUE_CAPACITY,
            retry_horizon: Duration::from_secs(30 * 60),
            poll_interval: Self::DEFAULT_POLL_INTERVAL,
            state_dir: None,
            decision_log: None,
        }
    }

    pub(crate) fn follows_learners_ttl(&self) -> bool {
        !self.is_ttl_fixed && self.decision_memory_ttl == Self::DEFAULT_DECISION_MEMORY_TTL
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        self.recipe.check()?;
        let is_count = |count| (1..=100_000_000).contains(&count);
        let is_span = |span| Self::SPANS.contains(&span);
        let (count, span) = ("from 1 to 100,000,000", "from a millisecond to a year");
        require(is_count(self.memo_capacity), "memo_capacity", count)?;
        require(is_count(self.key_capacity), "key_capacity", count)?;
        require(is_count(self.queue_capacity), "queue_capacity", count)?;
        require(is_span(self.decision_memory_ttl), "decision_memory_ttl", span)?;
        require(is_span(self.retry_horizon), "retry_horizon", span)?;
        require(is_span(self.poll_interval), "poll_interval", span)
    }
}

pub(crate) fn require(holds: bool, setting: &'static str, range: &'static str) -> Result<(), ConfigError> {
    if holds { Ok(()) } else { Err(ConfigError::OutOfRange { setting, range }) }
}

/// A setting that cannot be used. The message never repeats its value, which may be secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// One of the learners' addresses is not a usable URL.
    #[error(
        "address {position} must be an http:// or https:// URL with a host, and no user, password or query"
    )]
    Url {
        /// Its place in the list, from 1.
        position: usize,
    },
    /// The bearer token cannot be sent in an HTTP header.
    #[error("the token must not hold control characters")]
    Token,
    /// An address is `https`, and there is no authority to check its certificate against.
    #[error("no certificate authorities found; install the system's, or name a PEM file in SSL_CERT_FILE")]
    Roots(#[source] std::io::Error),
    /// A secret is too short, or there is none.
    #[error("secret {position} must be 32 bytes or longer")]
    Secret {
        /// Its place in the list, from 1.
        position: usize,
    },
    /// [`Config::state_dir`] cannot be created or written.
    #[error("the state folder cannot be written: {0}")]
    StateDir(std::io::Error),
    /// [`Config::decision_log`] cannot be opened, or kept from other users.
    #[error("the decision log cannot be opened for its owner only: {0}")]
    DecisionLog(std::io::Error),
    /// A field of [`Config`] or [`Recipe`] is outside its range.
    #[error("{setting} must be {range}")]
    OutOfRange {
        /// The field's name, as it is spelled in Rust.
        setting: &'static str,
        /// Its range in words, such as "from 0 to 1".
        range: &'static str,
    },
}
