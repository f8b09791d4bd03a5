use std::fmt::Display;
use std::sync::OnceLock;
use std::time::Duration;

use metrics_exporter_prometheus::{BuildError, Matcher, PrometheusBuilder, PrometheusHandle};

use crate::Reply;

const SECONDS: [f64; 14] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0];
const COUNTS: [f64; 8] = [1.0, 4.0, 16.0, 64.0, 256.0, 1024.0, 4096.0, 16384.0];

/// Renders the process's metrics in Prometheus's text format.
#[derive(Clone, Debug)]
pub struct Prometheus {
    handle: PrometheusHandle,
    prefix: Option<&'static str>,
}

impl Prometheus {
    /// Installs the global recorder, unless an earlier call has. Call it inside the runtime, before anything records.
    ///
    /// # Errors
    /// If another recorder is already installed.
    pub fn install() -> Result<Self, BuildError> {
        static INSTALLED: OnceLock<Prometheus> = OnceLock::new();
        if let Some(installed) = INSTALLED.get() {
            return Ok(installed.clone());
        }
        let handle = PrometheusBuilder::new()
            .set_buckets(&COUNTS)?
            .set_buckets_for_metric(Matcher::Suffix("seconds".into()), &SECONDS)?
            .install_recorder()?;
        let upkeep = handle.clone();
        // Histograms keep every sample until this runs, whether or not anyone scrapes.
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(Duration::from_secs(1)).await;
                upkeep.run_upkeep();
            }
        });
        Ok(INSTALLED.get_or_init(|| Self { handle, prefix: None }).clone())
    }

    /// The same, showing only the metrics whose names start with `prefix`.
    pub fn narrowed_to(self, prefix: &'static str) -> Self {
        Self { prefix: Some(prefix), ..self }
    }

    /// The answer to `GET /metrics`.
    pub fn reply(&self) -> Reply {
        self.reply_with("")
    }

    /// The same, with `more` metrics that are already in the text format.
    pub(crate) fn reply_with(&self, more: impl Display) -> Reply {
        let mut text = format!("{}{more}", self.handle.render());
        if let Some(prefix) = self.prefix {
            let is_wanted = |line: &&str| {
                line.trim_start_matches("# HELP ").trim_start_matches("# TYPE ").starts_with(prefix)
            };
            text = text.split_inclusive('\n').filter(is_wanted).collect();
        }
        Reply::new("text/plain; version=0.0.4; charset=utf-8", text)
    }
}
