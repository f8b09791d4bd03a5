//! Times a decision over 8 arms, through the library and through the sidecar: `cargo bench --bench gateway`.

use std::hint::black_box;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use pointsman_gateway::{Client, Config, Gateway, Secrets};
use pointsman_protocol::{Prior, Reset};
use serde_json::json;
use tempfile::TempDir;

const ARMS: [&str; 8] = [
    "openai/gpt-4o",
    "openai/gpt-4o-mini",
    "anthropic/claude-haiku",
    "anthropic/claude-sonnet",
    "google/gemini-flash",
    "mistral/large",
    "meta/llama-70b",
    "deepseek/chat",
];

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let folder = TempDir::new()?;
    let learner = Server::start(&folder, &["serve"])?;
    let client = Client::new(&learner.url, None)?;
    for (arm, alpha) in ARMS.into_iter().zip((800..).step_by(10)) {
        let prior = Some(Prior { alpha: alpha.into(), beta: 100.0 });
        client.reset(&Reset { key: "chat".into(), arm: Some(arm.into()), composition: None, prior }).await?;
    }
    let sidecar = Server::start(&folder, &["sidecar", "--learner-url", &learner.url])?;
    let gateway = Gateway::start(Config::new(client, Secrets::random()))?;
    while gateway.parameters_age().is_none() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }

    // The warm-up fills the memo, so each timed decision also evicts one.
    time("library", 1_000_000, || Ok(gateway.decide("chat", &ARMS)?))?;

    let agent = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build());
    let (url, offer) =
        (format!("{}/v1/decide", sidecar.url), json!({"key": "chat", "arms": ARMS}).to_string());
    time("sidecar", 50_000, || Ok(agent.post(&url).send(&offer)?.body_mut().read_to_vec()?))
}

/// Calls `decide` one at a time, after a warm-up of a quarter as many calls. The times include reading the clock.
fn time<T>(name: &str, count: usize, decide: impl Fn() -> Result<T>) -> Result<()> {
    let timed = |_| {
        let start = Instant::now();
        drop(black_box(decide()?));
        Ok(start.elapsed())
    };
    let mut times = (0..count + count / 4).map(timed).collect::<Result<Vec<_>>>()?.split_off(count / 4);
    times.sort();
    let mean = times.iter().sum::<Duration>() / count as u32;
    println!("{name}: median {:.2?}, mean {mean:.2?}, p99 {:.2?}", times[count / 2], times[count * 99 / 100]);
    Ok(())
}

struct Server {
    child: Child,
    url: String,
}

impl Server {
    fn start(folder: &TempDir, arguments: &[&str]) -> Result<Self> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_learner"));
        command.args(arguments).args(["--listen", "127.0.0.1:0", "--log-level", "warn"]);
        let mut child = command.env_clear().current_dir(folder).stdout(Stdio::piped()).spawn()?;
        let greeting = child.stdout.take().and_then(|output| BufReader::new(output).lines().next()?.ok());
        let url = greeting.context("it did not start")?.replace("listening on ", "");
        Ok(Self { child, url })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
