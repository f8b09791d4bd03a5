use std::io::{Write, stdout};
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use pointsman_http::{Prometheus, SidecarApi};

use crate::gateway_settings::GatewaySettings;
use crate::{settings, signals};

/// How long calls under way get at a stop. It is short: only a rating can wait for the learner, and that is
/// safe to retry.
const CALLS_DRAIN: Duration = Duration::from_secs(2);

/// Route and report for a gateway in any language, over HTTP
#[derive(Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "Examples:
  learner sidecar
  learner sidecar --learner-url https://learner-a:8090,https://learner-b:8090
  GATEWAY_ENVELOPE_SECRET=$(cat new),$(cat old) learner sidecar"
)]
pub struct Sidecar {
    /// The address to serve on; any but loopback needs an API token
    #[arg(long, env = "GATEWAY_LISTEN", default_value = "127.0.0.1:8091", value_name = "ADDRESS", value_parser = settings::address)]
    listen: SocketAddr,
    /// The learner, or several with commas between; the sidecar follows the one that writes
    #[arg(
        long,
        env = "GATEWAY_LEARNER_URL",
        default_value = "http://127.0.0.1:8090",
        hide_env_values = true,
        value_name = "URLS"
    )]
    learner_url: String,
    #[command(flatten)]
    gateway: GatewaySettings,
}

impl Sidecar {
    pub async fn run(self) -> Result<()> {
        let stop = signals::stop_requested()?;
        let prometheus = Prometheus::install()?;
        let server = self.gateway.bind(self.listen)?;
        let gateway = self.gateway.start(&self.learner_url)?;
        let _ = writeln!(stdout(), "listening on http://{}", server.address()?);
        server.serve(SidecarApi::new(gateway.clone(), prometheus), stop, CALLS_DRAIN).await;
        self.gateway.stop(&gateway).await;
        Ok(())
    }
}
