use std::io::stdout;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, value_parser};
use pointsman_demo::ENVELOPE_TTL;
use pointsman_engine::Settings;
use pointsman_fence::{Floor, Window};
use pointsman_http::Guard;
use pointsman_registry::Limits;
use pointsman_store::Location;

use crate::{serve, signals};

/// Watch a learner on a scratch store route simulated traffic through an outage and a slowdown
#[derive(Args)]
#[command(after_help = "Examples:
  learner demo
  learner demo --port 8099
  learner demo --seconds 60 --speed 10")]
pub struct Demo {
    /// The dashboard's port on 127.0.0.1; 0 takes a free one
    #[arg(long, default_value_t = 0)]
    port: u16,
    /// Stop after this many simulated seconds, not at Ctrl-C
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
        serve::learner(&location, self.settings()?, (listen, "--port"), Guard::default(), async |address| {
            let mut demo = pointsman_demo::Demo::start(&format!("http://{address}"), self.speed, stdout())?;
            tokio::select! {
                ran = demo.run(self.seconds) => ran?,
                () = stop => {}
            }
            Ok(demo.finish().await?)
        })
        .await
    }

    /// A window short enough for compaction to be seen at work.
    fn settings(&self) -> Result<Settings> {
        let floor = Floor {
            send_delay: ENVELOPE_TTL,
            retry_horizon: Duration::from_secs(50),
            skew: Duration::from_secs(10),
        };
        Ok(Settings {
            window: Window::new(Duration::from_secs(90), floor)?,
            ts2_limit: 100_000 * u64::from(self.speed),
            limits: Limits { ts1_events: 100_000, arms: 10_000 },
            weights: Default::default(),
            store_timeout: Duration::from_secs(5),
            maintenance_interval: Duration::from_secs(5),
        })
    }
}
