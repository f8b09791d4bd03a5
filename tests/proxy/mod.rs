//! `learner proxy`, between made-up upstreams and real learners.

mod access;
mod fallback;
#[cfg(target_os = "linux")]
mod memory;
mod passing;
mod running;
mod settings;
mod streams;
mod upstream;

use std::process::Command;

use serde_json::{Value, json};

use self::upstream::Upstream;
use crate::gateway::await_delivery;
use crate::support::*;

const CHAT: &str = "/v1/chat/completions";
const UPSTREAM_KEY: &str = "sk-upstream/0123456789abcdefWXYZ";
/// What [`upstream::usage`] comes to at the prices of [`routes`].
const COST_USD: f64 = (600.0 * 2.0 + 400.0 * 1.0 + 100.0 * 10.0) / 1e6;

type Behaviour = fn(&mut upstream::Exchange);

/// The route `chat`, whose second arm has no weight, price or key.
fn routes(first: &Upstream, second: &Upstream) -> String {
    format!(
        r#"[[routes.chat]]
        name = "first"
        url = "{}"
        model = "first-model"
        api_key_env = "UPSTREAM_KEY"
        usd_per_million = {{ input = 2, cached_input = 1, output = 10 }}

        [[routes.chat]]
        url = "{}"
        model = "second"
        weight = 0"#,
        first.url, second.url
    )
}

fn proxy_command(sandbox: &Sandbox, routes: &str) -> Command {
    std::fs::write(sandbox.path("routes.toml"), routes).unwrap();
    let mut command = sandbox.command(&["proxy", "routes.toml"]);
    command.env("GATEWAY_LISTEN", "127.0.0.1:0").env("UPSTREAM_KEY", UPSTREAM_KEY);
    command
}

/// A proxy with two arms, and a learner that outlives it.
struct Rig {
    proxy: Process,
    learner: Process,
    first: Upstream,
    second: Upstream,
    _site: Sandbox,
}

impl Rig {
    /// The first arm is pinned, so it is tried first however it has fared.
    fn start(flags: &[&str]) -> Self {
        Self::start_with(&json!({"key": "chat", "arm": "first", "min_share": 1}), flags)
    }

    fn start_with(control: &Value, flags: &[&str]) -> Self {
        let (sandbox, first, second) = (Sandbox::new(), Upstream::start(), Upstream::start());
        let learner = sandbox.serve();
        learner.post("/policy/admin/set", control).ok();
        let mut command = proxy_command(&sandbox, &routes(&first, &second));
        let proxy = Process::start(command.args(["--learner-url", &learner.url]).args(flags));
        eventually("the proxy is ready", || proxy.get("/readyz").status == 200);
        Self { proxy, learner, first, second, _site: sandbox }
    }

    /// What the learner holds of a decision, once all has been delivered.
    #[track_caller]
    fn events(&self, decision_id: &str) -> Vec<Value> {
        await_delivery(&self.proxy);
        let history = self.learner.get(&format!("/policy/decisions/{decision_id}"));
        history.json["events"].as_array().cloned().unwrap_or_default()
    }

    /// The same for an answer, as each event's kind and arm.
    #[track_caller]
    fn learned(&self, reply: &Reply) -> Vec<String> {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let events = self.events(label(reply, "decision-id"));
        events.iter().map(|event| text(&event["kind"]) + " " + &text(&event["arm"])).collect()
    }

    #[track_caller]
    fn attempts(&self, arm: &str, outcome: &str) -> u64 {
        let series =
            format!(r#"gateway_proxy_attempts_total{{route="chat",arm="{arm}",outcome="{outcome}"}}"#);
        self.proxy.metric(&series).unwrap() as u64
    }
}

fn question(is_stream: bool) -> Value {
    json!({"model": "chat", "messages": [{"role": "user", "content": "hi"}], "stream": is_stream})
}

fn question_with(is_stream: bool, member: &str, value: Value) -> Value {
    let mut question = question(is_stream);
    question[member] = value;
    question
}

#[track_caller]
fn label<'a>(reply: &'a Reply, name: &str) -> &'a str {
    let value = reply.headers.get(format!("x-pointsman-{name}"));
    value.unwrap_or_else(|| panic!("no {name} in {reply:?}")).to_str().unwrap()
}

/// Asserts an error in OpenAI's shape, and returns its message.
#[track_caller]
fn error<'a>(reply: &'a Reply, status: u16, code: &str) -> &'a str {
    let error = &reply.json["error"];
    assert_eq!((reply.status, error["code"].as_str().unwrap_or_default()), (status, code), "{}", reply.text);
    assert!(error["type"].is_string() && reply.headers["content-type"] == "application/json");
    error["message"].as_str().unwrap()
}
