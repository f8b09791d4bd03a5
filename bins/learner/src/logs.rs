use std::io::{IsTerminal, Write, stderr};
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, ValueEnum};
use tracing::level_filters::LevelFilter;

use crate::log_queue::LogQueue;

/// How long an exit waits for the last lines to be read.
const EXIT_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Args)]
#[command(next_help_heading = "Logging")]
pub struct Logs {
    /// How log lines are written to standard error
    #[arg(long, env = "BANDIT_LOG_FORMAT", global = true, default_value = "text", value_name = "FORMAT")]
    log_format: Format,
    /// The least severe lines to write: error, warn, info or debug [default: info; in the demo, warn]
    #[arg(long, env = "BANDIT_LOG_LEVEL", global = true, value_name = "LEVEL")]
    log_level: Option<LevelFilter>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

/// The installed log. Dropping it waits briefly for the last lines to be written.
pub struct Log {
    format: Format,
    queue: Arc<LogQueue>,
}

impl Logs {
    pub fn install(&self, default_level: LevelFilter) -> Log {
        let queue = LogQueue::start(stderr(), |lines| {
            tracing::warn!(lines, "log lines were dropped, because standard error was not being read");
        });
        let logs = tracing_subscriber::fmt()
            .with_writer(queue.clone())
            .with_max_level(self.log_level.unwrap_or(default_level))
            .with_target(false);
        match self.log_format {
            Format::Text if stderr().is_terminal() => logs.init(),
            Format::Text => logs.with_ansi(false).init(),
            Format::Json => logs.json().flatten_event(true).init(),
        }
        Log { format: self.log_format, queue }
    }
}

impl Log {
    /// Tells why the command failed.
    pub fn report(&self, error: &anyhow::Error) {
        let error = pointsman_store::chain(error.as_ref());
        match self.format {
            Format::Text => _ = self.queue.as_ref().write_all(format!("error: {error}\n").as_bytes()),
            Format::Json => tracing::error!("{error}"),
        }
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        self.queue.drain(EXIT_PATIENCE);
    }
}
