//! The commands that work on a store directly.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::Args;
use pointsman_store::{Location, Summary};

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
    db: Db,
}

/// Verify every page, key and event of the store, which may be in use
#[derive(Args)]
#[command(after_help = "Example:\n  learner check --db learner.db")]
pub struct Check {
    #[command(flatten)]
    db: Db,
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
        let summary = pointsman_store::backup(&from, &to)
            .await
            .with_context(|| format!("cannot back up {}", from.display()))?;
        print(format_args!("wrote {}: {}", to.display(), describe(summary)))
    }
}

impl Restore {
    pub async fn run(self) -> Result<()> {
        let (from, to) =
            (file(location(&self.from, "FROM")?, "pg_restore")?, file(self.db.location()?, "pg_restore")?);
        let restored = pointsman_store::restore(&from, &to).await;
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
        let summary =
            pointsman_store::check(&location).await.with_context(|| format!("{location} did not pass"))?;
        print(format_args!("{location} is sound: {}", describe(summary)))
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

/// The store's file. PostgreSQL has tools of its own for what is done to files.
fn file(location: Location, tool: &str) -> Result<PathBuf> {
    match location {
        Location::File(path) => Ok(path),
        Location::Postgres(_) => {
            bail!("this store is in PostgreSQL; use {tool}, or `learner copy` to move it to or from a file")
        }
    }
}

fn describe(
    Summary { format, sequence, ts2_events, ts1_events, keys, arms, watermark_ms }: Summary,
) -> String {
    format!(
        "sequence {sequence}, ts2 events {ts2_events}, ts1 events {ts1_events}, keys {keys}, arms {arms}, \
         watermark {watermark_ms}, format {format}"
    )
}
