//! Times a decision over 8 arms, through the library and through the sidecar, and a completion with and without
//! the state folder: `cargo bench --bench gateway`.

use std::hint::black_box;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use pointsman_gateway::{Client, Config, Gateway, Secrets};
use pointsman_protocol::{Prior, Reset};
use serde_json::{Value, json};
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
    let in_memory =
        Server::start(&folder, &["sidecar", "--learner-url", &learner.url, "--state-dir", "none"])?;
    let gateway = Gateway::start(Config::new(client, Secrets::random()))?;
    while gateway.parameters_age().is_none() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }

    // The warm-up fills the memo, so each timed decision also evicts one.
    time(["library"], 1_000_000, |_| timed(|| Ok(gateway.decide("chat", &ARMS)?)))?;

    let agent = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build());
    let post = |sidecar: &Server, call: &str, body: &str| {
        Ok(agent.post(format!("{}/v1/{call}", sidecar.url)).send(body)?.body_mut().read_to_vec()?)
    };
    let offer = json!({"key": "chat", "arms": ARMS}).to_string();
    time(["sidecar"], 50_000, |_| timed(|| post(&sidecar, "decide", &offer)))?;

    time(["completion, in memory", "completion, with the state folder"], 20_000, |place| {
        let sidecar = [&in_memory, &sidecar][place];
        let decided: Value = serde_json::from_slice(&post(sidecar, "decide", &offer)?)?;
        let completion =
            json!({"ticket": decided["ticket"], "latency_ms": 420, "cost_usd": 0.002}).to_string();
        timed(|| post(sidecar, "completion", &completion))
    })
}

/// The time includes reading the clock.
fn timed<T>(call: impl FnOnce() -> Result<T>) -> Result<Duration> {
    let start = Instant::now();
    drop(black_box(call()?));
    Ok(start.elapsed())
}

/// Takes `count` times for each name, after a warm-up of a quarter as many. The names take turns, so that they
/// meet the same noise.
fn time<const N: usize>(
    names: [&str; N],
    count: usize,
    measure: impl Fn(usize) -> Result<Duration>,
) -> Result<()> {
    let all = (0..(count + count / 4) * N).map(|turn| measure(turn % N)).collect::<Result<Vec<_>>>()?;
    for (place, name) in names.into_iter().enumerate() {
        let mut times: Vec<_> = all.iter().copied().skip(count / 4 * N + place).step_by(N).collect();
        times.sort();
        let mean = times.iter().sum::<Duration>() / count as u32;
        println!(
            "{name}: median {:.2?}, mean {mean:.2?}, p99 {:.2?}",
            times[count / 2],
            times[count * 99 / 100]
        );
    }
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
