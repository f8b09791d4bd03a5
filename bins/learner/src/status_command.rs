//! `learner status`: which keys it shows, and how it gets them.

use std::cmp::Reverse;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use pointsman_gateway::Client;
use pointsman_protocol::{MAX_OVERVIEW_KEYS, Overview, Parameters, Report};

use crate::known_names::check_learned;
use crate::output::print;
use crate::remote::{Remote, advise};
use crate::status::{StatusView, controls_reaching};

/// Enough for a busy learner to report on as many arms as it may hold.
const REPORT_TIMEOUT: Duration = Duration::from_secs(120);
/// Unless told otherwise, `status` lists this many keys, and fewer if they have more arms than that in all.
const KEYS_LISTED: usize = 20;
const ARMS_LISTED: usize = 512;
/// With the longest names, a call for this many keys still fits a request's head.
const KEYS_PER_CALL: usize = 64;

/// Show a running learner's arms, controls and history
#[derive(Args)]
#[command(after_help = "Examples:
  learner status
  learner status chat code --url http://127.0.0.1:8090
  learner status --search tenant-7 --limit 50
  learner status --json --limit 0 | jq .history.utilization")]
pub struct Status {
    /// Only these keys
    #[arg(value_name = "KEY")]
    keys: Vec<String>,
    /// Only the keys whose names contain this, in any case
    #[arg(long, value_name = "TEXT", conflicts_with_all = ["keys", "all"])]
    search: Option<String>,
    /// List this many of the busiest keys, up to 1000 [default: 20, or fewer if they have many arms]
    #[arg(long, value_name = "KEYS", conflicts_with_all = ["keys", "all"], value_parser = clap::value_parser!(u16).range(..=MAX_OVERVIEW_KEYS as i64))]
    limit: Option<u16>,
    /// List every key, which takes seconds at 100,000 arms
    #[arg(long)]
    all: bool,
    /// Print every figure as one JSON object; of every key, unless some are named, sought or limited
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Status {
    pub async fn run(self) -> Result<()> {
        let learner = self.remote.client()?;
        let is_whole = self.all || self.json && self.search.is_none() && self.limit.is_none();
        let view = if is_whole || !self.keys.is_empty() {
            self.named(&learner).await?
        } else {
            self.busiest(&learner).await?
        };
        print(if self.json { serde_json::to_string_pretty(&view)? } else { view.text() })
    }

    /// The keys named, or all if none is.
    async fn named(&self, learner: &Client) -> Result<StatusView> {
        let named: Vec<_> = self.keys.iter().map(String::as_str).collect();
        let (parameters, report) = read(learner, &named).await?;
        let awaits_its_first_event = |key: &str| {
            !parameters.families.contains_key(key)
                && parameters.controls.iter().any(|control| control.key.as_deref() == Some(key))
        };
        let is_unknown = |key: &str| !parameters.keys.contains_key(key) && !awaits_its_first_event(key);
        if let Some(key) = named.iter().find(|key| is_unknown(key)) {
            check_learned(learner, key, None, "`learner status --search TEXT` finds keys").await?;
        }
        let controls = controls_reaching(&parameters, &named);
        Ok(StatusView::new(Parameters { controls, ..parameters }, report))
    }

    async fn busiest(&self, learner: &Client) -> Result<StatusView> {
        let (search, limit) = (self.search.as_deref().unwrap_or_default(), self.limit.map(usize::from));
        let Overview { sequence, total_keys, matching_keys, keys, controls, history, .. } =
            learner.overview(search, limit.unwrap_or(KEYS_LISTED)).await.map_err(advise)?;
        let mut arms = 0;
        let listed = keys.iter().take_while(|key| {
            arms += key.arms;
            limit.is_some() || arms <= ARMS_LISTED
        });
        let listed = Vec::from_iter(listed.map(|key| &*key.key));

        let mut parameters = Parameters { sequence, controls, history, ..Parameters::default() };
        let mut report = Report { sequence, keys: Default::default(), changes: Vec::new() };
        for keys in listed.chunks(KEYS_PER_CALL) {
            let (more_parameters, more_report) = read(learner, keys).await?;
            parameters.keys.extend(more_parameters.keys);
            report.keys.extend(more_report.keys);
            report.changes.extend(more_report.changes);
        }
        report.changes.sort_by_key(|change| Reverse(change.sequence));
        let controls = controls_reaching(&parameters, &[]);
        let view = StatusView::new(Parameters { controls, ..parameters }, report);
        Ok(view.part_of(total_keys, matching_keys - listed.len()))
    }
}

async fn read(learner: &Client, keys: &[&str]) -> Result<(Parameters, Report)> {
    let patient = learner.clone().with_timeout(REPORT_TIMEOUT);
    tokio::try_join!(learner.parameters(keys), patient.report(keys)).map_err(advise)
}
