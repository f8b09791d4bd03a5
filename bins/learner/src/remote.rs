//! The commands that call a running learner.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use pointsman_gateway::{Client, ClientError};
use pointsman_protocol::{self as protocol, AdminDone, Name, Parameters, Prior, Reason};

use crate::known_names::check_learned;
use crate::output::print;
use crate::settings::{BadSetting, Tokens};
use crate::status::{Overview, busiest, controls_reaching, printable};

/// Enough for a busy learner to report on as many arms as it may hold.
const REPORT_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Args)]
#[command(next_help_heading = "Connection")]
pub struct Remote {
    /// The learner's address; of several, separated by commas, the writer is found
    #[arg(long, env = "BANDIT_URL", default_value = "http://127.0.0.1:8090", hide_env_values = true)]
    url: String,
    #[command(flatten)]
    tokens: Tokens,
}

/// Show a running learner's arms, controls and history
#[derive(Args)]
#[command(after_help = "Examples:
  learner status
  learner status chat code --url http://127.0.0.1:8090
  learner status --json | jq .history.utilization")]
pub struct Status {
    /// Only these keys
    #[arg(value_name = "KEY")]
    keys: Vec<String>,
    /// List every key, not just the 20 busiest
    #[arg(long)]
    all: bool,
    /// Print every figure of every key as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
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

/// Remove a key, or one of its arms, from a running learner
#[derive(Args)]
#[command(
    after_help = "An arm comes back with its next reward, so stop offering it first, or use `learner set --off`.

Examples:
  learner delete chat --arm retired-model
  learner delete old-chat"
)]
pub struct Delete {
    /// The key to remove, with all its arms
    key: Name,
    /// Remove only this arm
    #[arg(long)]
    arm: Option<Name>,
    #[command(flatten)]
    remote: Remote,
}

impl Status {
    pub async fn run(self) -> Result<()> {
        let learner = self.remote.client()?;
        let named: Vec<_> = self.keys.iter().map(String::as_str).collect();
        let parameters = learner.parameters(&named).await.map_err(advise)?;
        if let Some(key) = named.iter().find(|key| !parameters.keys.contains_key(**key)) {
            check_exists(&learner, key, None, "`learner status --all` lists the keys").await?;
        }
        let controls = controls_reaching(&parameters, &named);
        // A report costs the learner far more than parameters do, so ask only for what is shown.
        let shown = if self.all || self.json || !named.is_empty() { named } else { busiest(&parameters, 20) };
        let report = learner.with_timeout(REPORT_TIMEOUT).report(&shown).await.map_err(advise)?;
        let overview = Overview::new(Parameters { controls, ..parameters }, report);
        print(if self.json { serde_json::to_string_pretty(&overview)? } else { overview.text() })
    }
}

impl Reset {
    pub async fn run(self) -> Result<()> {
        let Self { key, arm, prior, composition, new, remote } = self;
        let learner = remote.client()?;
        if !new {
            let advice =
                if arm.is_some() { "Nothing was reset; add --new to create it" } else { "Nothing was reset" };
            check_exists(&learner, &key, arm.as_deref(), advice).await?;
        }
        tell("reset", learner.reset(&protocol::Reset { key, arm, composition, prior }).await)
    }
}

impl Delete {
    pub async fn run(self) -> Result<()> {
        let Self { key, arm, remote } = self;
        let learner = remote.client()?;
        check_exists(&learner, &key, arm.as_deref(), "Nothing was deleted").await?;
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

async fn check_exists(learner: &Client, key: &str, arm: Option<&str>, advice: &str) -> Result<()> {
    let mut parameters = learner.parameters(&[key]).await.map_err(advise)?;
    if parameters.keys.is_empty() {
        // Only the search for the nearest key needs them all.
        parameters = learner.parameters(&[]).await.map_err(advise)?;
    }
    check_learned(&parameters, key, arm, advice)
}

fn tell(verb: &str, done: Result<AdminDone, ClientError>) -> Result<()> {
    let AdminDone { key, arms } = done.map_err(advise)?;
    print(printable(&format!("{key}: {verb} {}", arms.join(", "))))
}

/// The learner's own advice is for HTTP callers; this is for someone at a terminal.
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
