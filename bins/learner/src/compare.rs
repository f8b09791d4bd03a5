//! The flags and output that `simulate` and `replay` share.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result};
use clap::{Args, value_parser};
use pointsman_sim::{Comparison, Delays, Estimate, Method, Plan, chart};
use serde::Serialize;

use crate::output::print;
use crate::progress::Progress;
use crate::settings::BadSetting;

#[derive(Args)]
pub struct Compare {
    /// Compare with these only, named as in the tables
    #[arg(long, value_delimiter = ',', value_name = "METHODS")]
    against: Vec<Method>,
    /// Runs of each method
    #[arg(long, default_value_t = Plan::default().runs, value_parser = value_parser!(u32).range(2..=100_000))]
    runs: u32,
    /// The same seed gives the same figures
    #[arg(long, default_value_t = Plan::default().seed)]
    seed: u64,
    /// Decisions between fetches of the parameters
    #[arg(long, default_value_t = Delays::default().refresh, value_name = "DECISIONS", value_parser = value_parser!(u32).range(1..))]
    refresh: u32,
    /// Mean delay of a reward; delays vary, so rewards arrive out of order
    #[arg(long, default_value_t = Delays::default().reward, value_name = "DECISIONS")]
    reward_delay: u32,
    /// Mean delay of a reward of zero [default: the reward delay]
    #[arg(long, value_name = "DECISIONS")]
    failure_delay: Option<u32>,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
    /// Also draw regret over time into this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

impl Compare {
    pub fn plan(&self) -> Plan {
        let is_wanted = |method: &Method| {
            *method == Method::Pointsman || self.against.is_empty() || self.against.contains(method)
        };
        let (refresh, reward) = (self.refresh, self.reward_delay);
        Plan {
            methods: Method::ALL.into_iter().filter(is_wanted).collect(),
            runs: self.runs,
            seed: self.seed,
            delays: Delays {
                refresh,
                reward,
                failure: self.failure_delay.unwrap_or(reward),
                ..Delays::default()
            },
        }
    }

    /// Refuses a chart that would overwrite `input`, under any of its names.
    pub fn check_spares(&self, input: &Path) -> Result<(), BadSetting> {
        let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        match self.svg.as_deref().and_then(identity) {
            Some(chart) if Some(chart) == identity(input) => Err(BadSetting(format!(
                "--svg would overwrite the input, {}; choose another name",
                input.display()
            ))),
            _ => Ok(()),
        }
    }

    /// Prints the findings and writes the chart, in that order, so that a failure to write the chart loses
    /// nothing else.
    pub fn show(&self, findings: &impl Serialize, text: String, comparisons: &[&Comparison]) -> Result<()> {
        print(if self.json { serde_json::to_string_pretty(findings)? } else { text })?;
        let Some(path) = &self.svg else { return Ok(()) };
        std::fs::write(path, chart(comparisons)).with_context(|| format!("cannot write {}", path.display()))
    }
}

/// A progress bar that any thread can move. Dropping it clears it.
pub fn progress(doing: &'static str) -> impl Fn(u64, u64) + Sync {
    let shown = Mutex::new((Progress::new(doing), 0));
    move |done, all| {
        let (progress, most) = &mut *shown.lock().expect("showing progress does not panic");
        // Threads report out of order, and the bar must not go back.
        *most = done.max(*most);
        progress.show(*most, all);
    }
}

pub fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("must be a number from 0 to 1")
}

pub fn with_error(Estimate { mean, standard_error }: Estimate, decimals: usize) -> String {
    format!("{mean:.decimals$} ±{standard_error:.decimals$}")
}
