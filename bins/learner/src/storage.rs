//! The commands that work on a store directly.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use clap::Args;
use pointsman_store::{Findings, Location, StoreError, Summary, Tolerance};

use crate::output::print;
use crate::progress::Progress;
use crate::settings::{Db, location};

/// Write a checked copy of the store, which may be in use
#[derive(Args)]
#[command(after_help = "Example:\n  learner backup --db learner.db learner-$(date +%F).db")]
pub struct Backup {
    /// The file to create
    to: String,
    #[command(flatten)]
    allow: Allow,
    #[command(flatten)]
    db: Db,
}

/// Replace the store with a backup, keeping the old one aside
#[derive(Args)]
#[command(
    after_help = "Example, with the learner stopped:\n  learner restore --db learner.db learner-2027-01-01.db"
)]
pub struct Restore {
    /// The backup
    from: String,
    #[command(flatten)]
    allow: Allow,
    #[command(flatten)]
    db: Db,
}

/// Verify every page, key and event of the store, which may be in use
#[derive(Args)]
#[command(after_help = "Example:\n  learner check --db learner.db")]
pub struct Check {
    #[command(flatten)]
    db: Db,
}

/// Replace a damaged store with all that is sound in it, keeping the old one aside
#[derive(Args)]
#[command(after_help = "Example, with the learner stopped:\n  learner repair --db learner.db")]
pub struct Repair {
    /// The skew that the learner runs with
    #[arg(long, env = "BANDIT_HISTORY_SKEW_S", default_value_t = pointsman_engine::Options::default().history_skew_s, value_name = "SECONDS")]
    history_skew_s: u64,
    #[command(flatten)]
    db: Db,
}

#[derive(Args)]
struct Allow {
    /// Go on in spite of damaged events, which cost only their own decisions
    #[arg(long)]
    allow_damaged_events: bool,
}

/// Move a whole store between SQLite and PostgreSQL, with no learner running on either
#[derive(Args)]
#[command(after_help = "Examples:
  learner copy learner.db postgres://learner@localhost/learner
  learner copy postgres://learner@localhost/learner learner.db")]
pub struct Copy {
    /// The store to read: a SQLite file or a postgres:// URL
    from: String,
    /// The new or empty store to fill
    to: String,
}

impl Backup {
    pub async fn run(self) -> Result<()> {
        let tool = "pg_dump or pg_basebackup";
        let (from, to) = (file(self.db.location()?, tool)?, file(location(&self.to, "TO")?, tool)?);
        let summary = pointsman_store::backup(&from, &to, self.allow.tolerance())
            .await
            .map_err(suggest_allowing)
            .with_context(|| format!("cannot back up {}", from.display()))?;
        print(format_args!("wrote {}: {}", to.display(), describe(summary)))
    }
}

impl Restore {
    pub async fn run(self) -> Result<()> {
        let (from, to) =
            (file(location(&self.from, "FROM")?, "pg_restore")?, file(self.db.location()?, "pg_restore")?);
        let restored =
            pointsman_store::restore(&from, &to, self.allow.tolerance()).await.map_err(suggest_allowing);
        let (summary, aside) =
            restored.with_context(|| format!("cannot restore {} from {}", to.display(), from.display()))?;
        print(format_args!("restored {}: {}", to.display(), describe(summary)))?;
        if let Some(aside) = aside {
            print(format_args!("the old store is kept as {}", aside.display()))?;
        }
        Ok(())
    }
}

impl Check {
    pub async fn run(self) -> Result<()> {
        let location = self.db.location()?;
        let checked = pointsman_store::check(&location, Tolerance::Nothing).await;
        if let Err(StoreError::Unsound(findings)) = &checked {
            list(findings)?;
        }
        let summary = checked.with_context(|| format!("{location} did not pass"))?;
        print(format_args!("{location} is sound: {}", describe(summary)))
    }
}

impl Repair {
    pub async fn run(self) -> Result<()> {
        let location = self.db.location()?;
        let latest_ms = pointsman_engine::wall_ms().saturating_add(self.history_skew_s.saturating_mul(1000));
        let repaired = pointsman_store::repair(&location, latest_ms).await.map_err(|error| match error {
            StoreError::Damaged(fault) => anyhow!("too little of it can be read: {fault}; restore a backup"),
            error => error.into(),
        });
        let Some(repaired) = repaired.with_context(|| format!("cannot repair {location}"))? else {
            return print(format_args!("{location} is sound, and was left as it is"));
        };
        list(&repaired.findings)?;
        print(format_args!("repaired {location}: {}", describe(repaired.summary)))?;
        if repaired.dropped_events > 0 {
            print(format_args!(
                "damaged events dropped: {}; their decisions stay refused",
                repaired.dropped_events
            ))?;
        }
        if let Some(until_ms) = repaired.ts2_refused_until_ms {
            print(format_args!(
                "ts2 events were lost, so new ones with `decision_at_ms` up to {until_ms} are refused"
            ))?;
        }
        if repaired.ts1_refused {
            print(format_args!(
                "ts1 events were lost, so all new ones are refused; move to ts2, or restore a backup"
            ))?;
        }
        print(format_args!("the old store is kept as {}", repaired.aside))
    }
}

impl Allow {
    fn tolerance(&self) -> Tolerance {
        if self.allow_damaged_events { Tolerance::DamagedEvents } else { Tolerance::Nothing }
    }
}

fn suggest_allowing(error: StoreError) -> anyhow::Error {
    match error {
        StoreError::Unsound(findings) if findings.are_contained() => anyhow!(
            "the store is damaged: {findings}; pass --allow-damaged-events to take it as it is, or run `learner repair`"
        ),
        error => error.into(),
    }
}

fn list(findings: &Findings) -> Result<()> {
    findings.listed.iter().try_for_each(|fault| print(format_args!("damaged: {fault}")))?;
    match findings.count - findings.listed.len() as u64 {
        0 => Ok(()),
        unlisted => print(format_args!("and {unlisted} more")),
    }
}

impl Copy {
    pub async fn run(self) -> Result<()> {
        let (from, to) = (location(&self.from, "FROM")?, location(&self.to, "TO")?);
        let mut progress = Progress::new("copying");
        let copied = pointsman_store::copy(&from, &to, move |done, all| progress.show(done, all));
        let summary = copied.await.with_context(|| format!("cannot copy {from} to {to}"))?;
        print(format_args!("copied to {to}: {}", describe(summary)))
    }
}

/// The store's file. For PostgreSQL it is an error that points to that database's own `tool`.
fn file(location: Location, tool: &str) -> Result<PathBuf> {
    match location {
        Location::File(path) => Ok(path),
        Location::Postgres(_) => {
            bail!("this store is in PostgreSQL; use {tool}, or `learner copy` to move it to or from a file")
        }
    }
}

fn describe(summary: Summary) -> String {
    let Summary { format, sequence, ts2_events, ts1_events, keys, arms, watermark_ms, damaged_events } =
        summary;
    let damaged =
        if damaged_events > 0 { format!("damaged events {damaged_events}, ") } else { String::new() };
    format!(
        "sequence {sequence}, ts2 events {ts2_events}, ts1 events {ts1_events}, {damaged}keys {keys}, arms {arms}, \
         watermark {watermark_ms}, format {format}"
    )
}
