//! The commands that call a running learner.

use anyhow::Result;
use clap::Args;
use pointsman_gateway::{Client, ClientError};
use pointsman_protocol::{self as protocol, AdminDone, Name, Prior, Reason};

use crate::controls::seconds;
use crate::idle_keys;
use crate::known_names::check_learned;
use crate::output::print;
use crate::settings::{BadSetting, Tokens};
use crate::status::printable;

#[derive(Args)]
#[command(next_help_heading = "Connection")]
pub struct Remote {
    /// The learner's address; of several, separated by commas, the writer is found
    #[arg(long, env = "BANDIT_URL", default_value = "http://127.0.0.1:8090", hide_env_values = true)]
    url: String,
    #[command(flatten)]
    tokens: Tokens,
}

/// Make a running learner forget what it knows of a key's arms, or of one
#[derive(Args)]
#[command(after_help = "Examples:
  learner reset chat
  learner reset chat --arm new-model --new --prior 9,2
  learner reset chat --composition v2")]
pub struct Reset {
    /// The key to start afresh
    key: Name,
    /// Only this arm
    #[arg(long)]
    arm: Option<Name>,
    /// Create the arm, and its key, if the learner has not seen them
    #[arg(long, requires = "arm")]
    new: bool,
    /// Start as if ALPHA-1 successes and BETA-1 failures had been seen; each from 1 to 10000
    #[arg(long, value_name = "ALPHA,BETA", value_parser = prior)]
    prior: Option<Prior>,
    /// From now on, take rewards of this composition
    #[arg(long, value_name = "NAME")]
    composition: Option<Name>,
    #[command(flatten)]
    remote: Remote,
}

/// Remove a key, one of its arms, or all idle keys from a running learner
#[derive(Args)]
#[command(
    after_help = "An arm comes back with its next reward, so stop offering it first, or use `learner set --off`.

Examples:
  learner delete chat --arm retired-model
  learner delete old-chat
  learner delete --idle 30d --dry-run"
)]
pub struct Delete {
    /// The key to remove, with all its arms
    #[arg(required_unless_present = "idle")]
    key: Option<Name>,
    /// Remove only this arm
    #[arg(long)]
    arm: Option<Name>,
    /// Remove every key that has had no decision for this long, such as 12h or 30d
    #[arg(long, value_name = "DURATION", value_parser = seconds, conflicts_with_all = ["key", "arm"])]
    idle: Option<u64>,
    /// Only list the idle keys
    #[arg(long, requires = "idle", conflicts_with_all = ["key", "arm"])]
    dry_run: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Reset {
    pub async fn run(self) -> Result<()> {
        let Self { key, arm, prior, composition, new, remote } = self;
        let learner = remote.client()?;
        if !new {
            let advice =
                if arm.is_some() { "Nothing was reset; add --new to create it" } else { "Nothing was reset" };
            check_learned(&learner, &key, arm.as_deref(), advice).await?;
        }
        tell("reset", learner.reset(&protocol::Reset { key, arm, composition, prior }).await)
    }
}

impl Delete {
    pub async fn run(self) -> Result<()> {
        let Self { key, arm, idle, dry_run, remote } = self;
        let learner = remote.client()?;
        let Some(key) = key else {
            return idle_keys::delete(&learner, idle.expect("it is required without a key"), dry_run).await;
        };
        check_learned(&learner, &key, arm.as_deref(), "Nothing was deleted").await?;
        tell("deleted", learner.delete(&protocol::Delete { key, arm }).await)
    }
}

impl Remote {
    pub async fn set(&self, set: &protocol::Set) -> Result<protocol::SetDone> {
        self.client()?.set(set).await.map_err(advise)
    }

    pub fn client(&self) -> Result<Client, BadSetting> {
        Client::new(&self.url, self.tokens.strongest()?)
            .map_err(|error| BadSetting(format!("--url (BANDIT_URL): {error}")))
    }
}

fn tell(verb: &str, done: Result<AdminDone, ClientError>) -> Result<()> {
    let AdminDone { key, arms } = done.map_err(advise)?;
    print(printable(&format!("{key}: {verb} {}", arms.join(", "))))
}

/// Adds advice for someone at a terminal. The learner's own advice is meant for HTTP callers.
pub fn advise(error: ClientError) -> anyhow::Error {
    if error.reason() == Some(Reason::Unauthorized) {
        return anyhow::anyhow!(
            "the learner wants a valid token: set BANDIT_API_TOKEN to read, or BANDIT_ADMIN_TOKEN"
        );
    }
    let is_refusal = error.reason().is_some();
    let error = anyhow::Error::new(error);
    if is_refusal {
        error
    } else {
        error.context("cannot reach a learner (--url or BANDIT_URL says where it is)")
    }
}

fn prior(text: &str) -> Result<Prior, &'static str> {
    let number = |text: &str| text.trim().parse().ok();
    text.split_once(',')
        .and_then(|(alpha, beta)| Some(Prior { alpha: number(alpha)?, beta: number(beta)? }))
        .ok_or("give two numbers and a comma, such as 9,2")
}
