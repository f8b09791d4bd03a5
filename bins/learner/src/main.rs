//! The `learner` command: flags and wiring.

mod bench;
mod logs;
mod progress;
mod serve;
mod settings;
mod signals;
mod storage;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Takes an LLM gateway's rewards exactly once, and publishes posteriors for Thompson sampling.
#[derive(Parser)]
#[command(name = "learner", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logs: logs::Logs,
}

#[derive(Subcommand)]
enum Command {
    Serve(serve::Serve),
    Backup(storage::Backup),
    Restore(storage::Restore),
    Check(storage::Check),
    Copy(storage::Copy),
    Bench(bench::Bench),
}

// On two cores, one thread beside the database's own takes more requests than a pool does.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let cli: Cli = settings::parse();
    cli.logs.install();
    let result = match cli.command {
        Command::Serve(command) => command.run().await,
        Command::Backup(command) => command.run().await,
        Command::Restore(command) => command.run().await,
        Command::Check(command) => command.run().await,
        Command::Copy(command) => command.run().await,
        Command::Bench(command) => command.run().await,
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            cli.logs.report(&error);
            ExitCode::from(if error.is::<settings::BadSetting>() { 2 } else { 1 })
        }
    }
}
