use std::io::stdout;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, value_parser};
use pointsman_demo::StoryClock;
use pointsman_engine::{Clock, Settings};
use pointsman_fence::{Floor, Window};
use pointsman_http::{Guard, Learner};
use pointsman_registry::Limits;
use pointsman_store::Location;

use crate::{serve, signals};

/// Watch a learner on a scratch store save money on simulated traffic, through an outage and a slowdown
#[derive(Args)]
#[command(after_help = "Examples:
  learner demo
  learner demo --port 8099
  learner demo --past-hours 1 --seconds 60 --speed 10")]
pub struct Demo {
    /// The dashboard's port on 127.0.0.1; 0 takes a free one
    #[arg(long, default_value_t = 0)]
    port: u16,
    /// The hours before now to play first, as fast as the machine can; from 0 to 840
    #[arg(long, default_value_t = 24, value_name = "HOURS", value_parser = value_parser!(u64).range(..=840))]
    past_hours: u64,
    /// Stop after this many simulated seconds of the live part, not at Ctrl-C
    #[arg(long)]
    seconds: Option<u64>,
    /// Simulated seconds to the real second, from 1 to 20
    #[arg(long, default_value_t = 1, value_name = "FACTOR", value_parser = value_parser!(u32).range(1..=20))]
    speed: u32,
}

impl Demo {
    pub async fn run(self) -> Result<()> {
        let stop = signals::stop_requested()?;
        let scratch = tempfile::tempdir().context("cannot make a scratch folder")?;
        let location = Location::File(scratch.path().join("demo.db"));
        let listen = SocketAddr::from((Ipv4Addr::LOCALHOST, self.port));
        let clock = StoryClock::starting_before_now(Duration::from_secs(3_600 * self.past_hours));
        let learner = Learner {
            location,
            settings: settings()?,
            clock: LearnersClock(clock.clone()),
            listen,
            guard: Guard::default(),
        };
        serve::run_during(learner, "--port", async |address| {
            let mut demo = pointsman_demo::Demo::start(&format!("http://{address}"), clock, stdout())?;
            tokio::select! {
                ran = demo.run(self.seconds, self.speed) => ran?,
                () = stop => {}
            }
            Ok(demo.finish().await?)
        })
        .await
    }
}

/// Gives the learner the demo's clock, so that changes in the simulated past are dated in that past.
struct LearnersClock(StoryClock);

impl Clock for LearnersClock {
    fn wall_ms(&self) -> u64 {
        self.0.now_ms()
    }

    fn monotonic_ms(&self) -> u64 {
        self.0.now_ms()
    }
}

/// A window short enough for compaction to be seen at work.
fn settings() -> Result<Settings> {
    let minutes = Duration::from_mins;
    let floor = Floor { send_delay: minutes(2), retry_horizon: minutes(2), skew: minutes(1) };
    Ok(Settings {
        window: Window::new(minutes(10), floor)?,
        ts2_limit: 1_000_000,
        limits: Limits { ts1_events: 100_000, arms: 10_000 },
        weights: Default::default(),
        store_timeout: Duration::from_secs(60),
        maintenance_interval: Duration::from_secs(2),
        metrics_arms: pointsman_engine::Options::default().metrics_arms,
        usage: Default::default(),
    })
}
