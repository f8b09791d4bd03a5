use std::io::{IsTerminal, stderr};

use clap::{Args, ValueEnum};
use tracing::level_filters::LevelFilter;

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

impl Logs {
    pub fn install(&self, default_level: LevelFilter) {
        // Otherwise a closed or full standard error would make logging panic.
        let logs = tracing_subscriber::fmt().log_internal_errors(false);
        let logs = logs
            .with_writer(stderr)
            .with_max_level(self.log_level.unwrap_or(default_level))
            .with_target(false);
        match self.log_format {
            Format::Text if stderr().is_terminal() => logs.init(),
            Format::Text => logs.with_ansi(false).init(),
            Format::Json => logs.json().flatten_event(true).init(),
        }
    }

    /// Tells why the command failed.
    pub fn report(&self, error: &anyhow::Error) {
        let error = pointsman_store::chain(error.as_ref());
        match self.log_format {
            Format::Text => eprintln!("error: {error}"),
            Format::Json => tracing::error!("{error}"),
        }
    }
}
