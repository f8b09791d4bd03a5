use std::io::{Write, stdout};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::{Args, Parser};
use pointsman_http::Prometheus;
use pointsman_proxy::{ProxyApi, RouteTable, Timeouts};
use tokio::runtime::Runtime;

use crate::gateway_settings::{GatewaySettings, span};
use crate::serve::Serve;
use crate::settings::{self, BadSetting};
use crate::signals;

/// How long the first request is held back for the parameters and controls of a learner in this process.
const PARAMETERS_PATIENCE: Duration = Duration::from_secs(2);

/// Route any OpenAI client's chat requests among OpenAI-compatible upstreams
#[derive(Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "Unless --learner-url is given, a learner runs in this process. It reads the BANDIT_* variables of
`learner serve`, and has its dashboard at http://127.0.0.1:8090.

ROUTES holds one such table for each arm:
  [[routes.chat]]
  url = \"https://api.openai.com/v1\"
  model = \"gpt-4o-mini\"
  api_key_env = \"OPENAI_API_KEY\"
  usd_per_million = { input = 0.15, output = 0.60 }

Examples:
  learner proxy routes.toml
  learner proxy routes.toml --learner-url https://learner-a:8090,https://learner-b:8090
  GATEWAY_API_TOKEN=$(cat token) learner proxy routes.toml --listen 0.0.0.0:8080"
)]
pub struct Proxy {
    /// A TOML file of routes and their arms
    routes: PathBuf,
    /// The address to serve on; any but loopback needs an API token
    #[arg(long, env = "GATEWAY_LISTEN", default_value = "127.0.0.1:8080", value_name = "ADDRESS", value_parser = settings::address)]
    listen: SocketAddr,
    /// The learner, or several with commas between [default: one in this process]
    #[arg(long, env = "GATEWAY_LEARNER_URL", hide_env_values = true, value_name = "URLS")]
    learner_url: Option<String>,
    /// How long an arm has for its whole answer, or a stream's first token, unless it sets `timeout_s`
    #[arg(long, env = "GATEWAY_UPSTREAM_TIMEOUT_S", default_value = "300", value_name = "SECONDS", value_parser = span::<1>)]
    upstream_timeout_s: Duration,
    /// How long a stream may be silent after its first token
    #[arg(long, env = "GATEWAY_IDLE_TIMEOUT_S", default_value = "120", value_name = "SECONDS", value_parser = span::<1>)]
    idle_timeout_s: Duration,
    /// How long requests and streams under way may go on after SIGTERM
    #[arg(long, env = "GATEWAY_STOP_TIMEOUT_S", default_value = "20", value_name = "SECONDS", value_parser = span::<1>)]
    stop_timeout_s: Duration,
    #[command(flatten)]
    gateway: GatewaySettings,
}

/// The settings of a learner in this process. They come from variables alone, as its flags have other meanings here.
#[derive(Parser)]
struct OwnLearner {
    #[command(flatten)]
    serve: Serve,
}

impl Proxy {
    pub async fn run(self) -> Result<()> {
        let timeouts = Timeouts { answer: self.upstream_timeout_s, idle: self.idle_timeout_s };
        let table = RouteTable::read(&self.routes, timeouts, |name| std::env::var(name).ok())
            .map_err(|error| BadSetting(error.to_string()))?;
        let stop = signals::stop_requested()?;
        if let Some(urls) = self.learner_url.clone() {
            return self.serve_on_every_core(table, urls, stop).await;
        }
        let OwnLearner { serve } = settings::parse(vec!["learner proxy".into()]);
        let listen_setting = "BANDIT_LISTEN; or set GATEWAY_LEARNER_URL to use a learner that is running";
        serve
            .run_during(listen_setting, async |learner| {
                self.serve_on_every_core(table, local_url(learner), stop).await
            })
            .await
    }

    /// On threads of its own, so that no stream waits while a learner in this process takes a batch.
    async fn serve_on_every_core(
        self,
        table: RouteTable,
        learner_urls: String,
        stop: impl Future<Output = ()> + Send + 'static,
    ) -> Result<()> {
        let (finished, outcome) = tokio::sync::oneshot::channel();
        std::thread::Builder::new().name("proxy".into()).spawn(move || {
            let runtime =
                tokio::runtime::Builder::new_multi_thread().thread_name("proxy").enable_all().build();
            let serve = |runtime: Runtime| runtime.block_on(self.serve(table, &learner_urls, stop));
            finished.send(runtime.map_err(Into::into).and_then(serve))
        })?;
        outcome.await?
    }

    async fn serve(
        &self,
        table: RouteTable,
        learner_urls: &str,
        stop: impl Future<Output = ()>,
    ) -> Result<()> {
        // Hide the metrics of a learner in this process, since they are refreshed only when its own port is
        // scraped.
        let prometheus = Prometheus::install()?.narrowed_to("gateway_");
        let server = self.gateway.bind(self.listen)?;
        let gateway = self.gateway.start(learner_urls)?;
        let routes = ProxyApi::new(table, gateway.clone(), prometheus)?;
        let mut greeting = format!("listening on http://{}\n", server.address()?);
        if self.learner_url.is_none() {
            greeting += &format!("the learner and its dashboard are at {learner_urls}\n");
            let deadline = Instant::now() + PARAMETERS_PATIENCE;
            while gateway.check_ready().is_err() && Instant::now() < deadline {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        }
        let _ = stdout().write_all(greeting.as_bytes());
        server.serve(routes, stop, self.stop_timeout_s).await;
        self.gateway.stop(&gateway).await;
        Ok(())
    }
}

/// Where this machine reaches a server that is bound to `address`.
fn local_url(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    format!("http://{address}")
}
