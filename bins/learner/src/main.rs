//! The `learner` command: flags and wiring.

// These macros panic when their reader has gone; `output::print` and the log do not.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod allocator;
mod bench;
mod compare;
mod controls;
mod demo;
mod gateway_settings;
mod idle_keys;
mod known_names;
mod log_queue;
mod logs;
mod output;
mod progress;
mod proxy;
mod remote;
mod replay;
mod report;
mod report_csv;
mod secret_file;
mod seed;
mod serve;
mod settings;
mod sidecar;
mod signals;
mod simulate;
mod status;
mod status_command;
mod storage;
mod table_file;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing::level_filters::LevelFilter;

/// Takes an LLM gateway's rewards exactly once, and publishes posteriors for Thompson sampling.
#[derive(Parser)]
#[command(
    name = "learner",
    version,
    after_help = "Examples:
  learner demo           watch it learn, with nothing to set up
  learner serve          run it on learner.db, with a dashboard at http://127.0.0.1:8090
  learner proxy FILE     route an OpenAI client among the upstreams in FILE
  learner status         see what it has learned
  learner report         see what it served, and what that saved
  learner help COMMAND   a command's settings and examples"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logs: logs::Logs,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Demo),
    Serve(serve::Serve),
    Status(status_command::Status),
    Report(report::Report),
    Set(controls::Set),
    Unset(controls::Unset),
    Seed(seed::Seed),
    Reset(remote::Reset),
    Delete(remote::Delete),
    Proxy(proxy::Proxy),
    Sidecar(sidecar::Sidecar),
    Backup(storage::Backup),
    Restore(storage::Restore),
    Check(storage::Check),
    Repair(storage::Repair),
    Copy(storage::Copy),
    Bench(bench::Bench),
    Simulate(simulate::Simulate),
    Replay(replay::Replay),
}

// On two cores, one thread beside the database's own takes more requests than a pool does.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    allocator::configure();
    let cli: Cli = settings::parse(std::env::args_os().collect());
    // Routine log lines would break up the demo's commentary.
    let log = cli.logs.install(if matches!(cli.command, Command::Demo(_)) {
        LevelFilter::WARN
    } else {
        LevelFilter::INFO
    });
    let result = match cli.command {
        Command::Demo(command) => command.run().await,
        Command::Serve(command) => command.run().await,
        Command::Status(command) => command.run().await,
        Command::Report(command) => command.run().await,
        Command::Set(command) => command.run().await,
        Command::Unset(command) => command.run().await,
        Command::Seed(command) => command.run().await,
        Command::Reset(command) => command.run().await,
        Command::Delete(command) => command.run().await,
        Command::Proxy(command) => command.run().await,
        Command::Sidecar(command) => command.run().await,
        Command::Backup(command) => command.run().await,
        Command::Restore(command) => command.run().await,
        Command::Check(command) => command.run().await,
        Command::Repair(command) => command.run().await,
        Command::Copy(command) => command.run().await,
        Command::Bench(command) => command.run().await,
        Command::Simulate(command) => command.run(),
        Command::Replay(command) => command.run(),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log.report(&error);
            ExitCode::from(if error.is::<settings::BadSetting>() { 2 } else { 1 })
        }
    }
}
