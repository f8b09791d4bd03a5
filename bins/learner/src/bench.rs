use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::{Args, value_parser};
use pointsman_bench::{Plan, check_host};

use crate::output::print;
use crate::progress::Progress;
use crate::signals;

/// Measure this host with a scratch learner, before raising the budget
#[derive(Args)]
#[command(after_help = "Examples:
  learner bench /var/lib/learner --rate 2000
  learner bench . --batch 1 --connections 64 --json")]
pub struct Bench {
    /// A folder on the disk to measure; the scratch store is made in a new folder inside it, and removed
    folder: PathBuf,
    /// How long to send for; compaction starts after about 4
    #[arg(long, default_value_t = 15, value_parser = value_parser!(u64).range(1..=3600))]
    seconds: u64,
    /// Events in a request; 1 posts them singly
    #[arg(long, default_value_t = 1000, value_name = "EVENTS", value_parser = value_parser!(u16).range(1..=10_000))]
    batch: u16,
    /// Requests in flight
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u16).range(1..=1000))]
    connections: u16,
    /// The events a second to size a budget for
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    rate: u32,
    /// The window plus the skew to size for
    #[arg(long, default_value_t = 7500, value_name = "SECONDS", value_parser = value_parser!(u32).range(1..=1 << 30))]
    retention_s: u32,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

impl Bench {
    pub async fn run(self) -> Result<()> {
        let plan = Plan {
            duration: Duration::from_secs(self.seconds),
            batch: self.batch.into(),
            connections: self.connections.into(),
            rate: self.rate.into(),
            retention_s: self.retention_s.into(),
        };
        let (binary, stop, mut progress) =
            (std::env::current_exe()?, signals::stop_requested()?, Progress::new("measuring"));
        let check = check_host(&binary, &self.folder, plan, |elapsed| {
            progress.show(elapsed.as_millis() as u64, self.seconds * 1000)
        });
        // Dropping the check ends its learner and removes its store.
        let findings = tokio::select! {
            biased;
            () = stop => bail!("interrupted"),
            findings = check => findings.with_context(|| format!("cannot measure in {}", self.folder.display()))?,
        };
        drop(progress);
        print(if self.json { serde_json::to_string_pretty(&findings)? } else { findings.to_string() })
    }
}
