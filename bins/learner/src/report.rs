//! `learner report`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use comfy_table::{CellAlignment, Table};
use indicatif::HumanCount;
use pointsman_protocol::{Name, Track, USAGE_STEP_S, Usage, UsageFigures, UsageQuery, describe_key};

use crate::controls::seconds;
use crate::idle_keys::{counted, date};
use crate::known_names::check_controllable;
use crate::output::print;
use crate::remote::{Remote, advise};
use crate::report_csv;
use crate::status::{percent, plain, printable};

/// Enough to read all the usage that a learner keeps.
const TIMEOUT: Duration = Duration::from_secs(120);
const ARMS_LISTED: usize = 50;
const OTHER_ARMS: &str = "(other arms)";

/// Say what was served, what it cost, and what learned routing gained over the control group
#[derive(Args)]
#[command(after_help = "Examples:
  learner report
  learner report chat --since 7d
  learner report chat --since 30d --step 1d --csv > usage.csv
  learner report --json | jq .comparison.cost_usd")]
pub struct Report {
    /// Only this key and those under it
    key: Option<Name>,
    /// How far back to look, such as 90m or 7d
    #[arg(long, default_value = "1d", value_name = "DURATION", value_parser = seconds)]
    since: u64,
    /// Print the learner's whole answer as JSON
    #[arg(long, group = "format")]
    json: bool,
    /// Print a row for each step, arm and choice
    #[arg(long, group = "format")]
    csv: bool,
    /// With --json or --csv, the length of a row's step, such as 5m, 1h or 1d [default: the whole time]
    #[arg(long, value_name = "DURATION", value_parser = step_s, requires = "format")]
    step: Option<u64>,
    #[command(flatten)]
    remote: Remote,
}

impl Report {
    pub async fn run(self) -> Result<()> {
        let (learner, key) = (self.remote.client()?, self.key.as_deref());
        let now_ms = learner.history().await.map_err(advise)?.clock.now_ms;
        let from_ms = Some(now_ms.saturating_sub(self.since.saturating_mul(1000)));
        let query = UsageQuery { key: key.map(Into::into), from_ms, to_ms: None, step_s: self.step };
        let usage = learner.clone().with_timeout(TIMEOUT).usage(&query).await.map_err(advise)?;
        // A key that was deleted still has its usage.
        if key.is_some() && usage.rows.is_empty() {
            check_controllable(&learner, key, None, "`learner status --search TEXT` finds keys").await?;
        }
        print(if self.json {
            serde_json::to_string_pretty(&usage)?
        } else if self.csv {
            report_csv::text(&usage.rows, OTHER_ARMS)?
        } else {
            text(key, &usage)
        })
    }
}

fn text(key: Option<&str>, usage: &Usage) -> String {
    let UsageFigures { completions, failures, cost_usd, priced_completions, .. } = usage.total;
    let since = date(usage.from_ms.max(usage.kept_from_ms.unwrap_or(0)));
    let mut totals = format!(
        "Since {since}, {} had {} and {}",
        describe_key(key).replace("every key", "all keys"),
        counted(completions as usize, "completion"),
        counted(failures as usize, "failed attempt")
    );
    if priced_completions > 0 {
        totals += &format!(", which cost {}", dollars(cost_usd));
    }
    if (1..completions).contains(&priced_completions) {
        totals += &format!(" ({} gave no cost)", HumanCount(completions - priced_completions));
    }
    let answer = usage.summary.replace(". ", ".\n");
    if usage.arms.is_empty() { answer } else { format!("{answer}\n\n{totals}.\n\n{}", arms(usage)) }
}

fn arms(usage: &Usage) -> String {
    let mut table = Table::new();
    table.set_header(["ARM", "SHARE", "COMPLETIONS", "FAILED", "COST", "EACH", "P50", "P95", "RATING"]);
    for arm in usage.arms.iter().take(ARMS_LISTED) {
        let it = &arm.figures;
        let share = |part: u64, whole: u64| (whole > 0).then(|| percent(part as f64 / whole as f64));
        let cost_usd = (it.priced_completions > 0).then_some(it.cost_usd);
        let cells = [
            Some(arm.arm.as_deref().map_or(OTHER_ARMS.into(), printable)),
            share(it.completions, usage.total.completions),
            Some(HumanCount(it.completions).to_string()),
            share(it.failures, it.completions + it.failures),
            cost_usd.map(dollars),
            cost_usd.map(|usd| Track::Cost.with_unit(usd / it.priced_completions as f64)),
            it.latency_p50_ms.map(|ms| Track::Latency.with_unit(ms)),
            it.latency_p95_ms.map(|ms| Track::Latency.with_unit(ms)),
            it.mean_rating
                .map(|mean| format!("{} of {}", Track::Rating.with_unit(mean), HumanCount(it.ratings))),
        ];
        table.add_row(cells.map(|cell| cell.unwrap_or_else(|| "-".into())));
    }
    table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    match usage.arms.len().saturating_sub(ARMS_LISTED) {
        0 => plain(table),
        left_out => {
            format!("{}\n… and {} more; --csv lists them.", plain(table), HumanCount(left_out as u64))
        }
    }
}

/// An amount in dollars and cents, or with more digits if it is under ten cents.
fn dollars(usd: f64) -> String {
    let cents = (usd * 100.0).round() as u64;
    if cents < 10 {
        Track::Cost.with_unit(usd)
    } else {
        format!("${}.{:02}", HumanCount(cents / 100), cents % 100)
    }
}

fn step_s(text: &str) -> Result<u64, &'static str> {
    let whole_steps = seconds(text).ok().filter(|seconds| seconds.is_multiple_of(USAGE_STEP_S));
    whole_steps.ok_or("give a multiple of five minutes, with its unit, such as 5m, 1h or 1d")
}
