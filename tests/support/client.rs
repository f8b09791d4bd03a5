use serde_json::{Value, json};
use ureq::Agent;
use ureq::http::{HeaderMap, Request};

use super::{PATIENCE, eventually};

/// An HTTP client for one server.
#[derive(Clone)]
pub struct Client {
    /// Such as `http://127.0.0.1:1234`.
    pub url: String,
    agent: Agent,
    headers: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// `null` unless the body is JSON.
    pub json: Value,
}

impl Reply {
    /// The body of a 2xx.
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!((200..300).contains(&self.status), "{} {}", self.status, self.text);
        self.json
    }

    /// Asserts a well-formed refusal, and returns its detail.
    #[track_caller]
    pub fn refused(&self, status: u16, reason: &str) -> String {
        assert_eq!((self.status, self.json["reason"].as_str()), (status, Some(reason)), "{}", self.text);
        assert_eq!(self.json["status"], status);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert_eq!(
            self.headers.contains_key("retry-after"),
            ["store_unavailable", "overloaded"].contains(&reason)
        );
        self.json["detail"].as_str().unwrap().into()
    }
}

impl Client {
    pub fn new(url: &str) -> Self {
        let config =
            Agent::config_builder().http_status_as_error(false).proxy(None).timeout_global(Some(PATIENCE));
        Self { url: url.into(), agent: config.build().into(), headers: Vec::new() }
    }

    /// Such as `127.0.0.1:1234`.
    pub fn address(&self) -> &str {
        self.url.trim_start_matches("http://")
    }

    pub fn with_header(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((name.into(), value.into()));
        client
    }

    pub fn with_token(&self, token: &str) -> Self {
        self.with_header("authorization", &format!("Bearer {token}"))
    }

    pub fn request(&self, method: &str, path: &str, body: &[u8]) -> Result<Reply, ureq::Error> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let mut response = if method == "POST" {
            self.agent.run(request.body(body)?)?
        } else {
            self.agent.run(request.body(())?)?
        };
        let text = response.body_mut().with_config().limit(u64::MAX).read_to_string()?;
        let json = serde_json::from_str(&text).unwrap_or_default();
        Ok(Reply { status: response.status().as_u16(), headers: response.headers().clone(), text, json })
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.request("GET", path, b"").unwrap()
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Reply {
        self.request("POST", path, body.to_string().as_bytes()).unwrap()
    }

    /// Posts one event.
    #[track_caller]
    pub fn send(&self, event: &Value) -> Reply {
        self.post("/policy/rewards", event)
    }

    /// Posts a batch, and returns its results unless the whole request failed.
    pub fn try_batch(&self, events: &[Value]) -> Option<Vec<Value>> {
        let body = format!(r#"{{"events":{}}}"#, serde_json::to_string(events).unwrap());
        let mut reply = self.request("POST", "/policy/rewards/batch", body.as_bytes()).ok()?;
        reply.json.get_mut("results")?.as_array_mut().map(std::mem::take)
    }

    /// Posts any number of events in batches, and returns their results.
    #[track_caller]
    pub fn batch(&self, events: &[Value]) -> Vec<Value> {
        events.chunks(2_000).flat_map(|chunk| self.try_batch(chunk).expect("the batch is answered")).collect()
    }

    #[track_caller]
    pub fn parameters(&self) -> Value {
        self.get("/policy/parameters").ok()
    }

    /// The `keys` of the parameters.
    #[track_caller]
    pub fn keys(&self) -> Value {
        self.parameters()["keys"].take()
    }

    #[track_caller]
    pub fn history(&self) -> Value {
        self.get("/policy/history").ok()
    }

    #[track_caller]
    pub fn await_writer(&self) {
        eventually("it is the writer", || self.metric("bandit_learner_writer") != Some(0.0));
    }

    /// The pulls of all arms together.
    #[track_caller]
    pub fn pulls(&self) -> u64 {
        let keys = self.keys();
        let arms =
            keys.as_object().unwrap().values().flat_map(|key| key["arms"].as_object().unwrap().values());
        arms.map(|arm| arm["pulls"].as_u64().unwrap()).sum()
    }

    /// The value of one series, written as Prometheus does: `name` or `name{label="value"}`.
    #[track_caller]
    pub fn metric(&self, series: &str) -> Option<f64> {
        let text = self.get("/metrics").text;
        text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }
}

/// The acknowledgement of an event's first arrival.
pub fn ack(outcome: &str, sequence: u64) -> Value {
    json!({"outcome": outcome, "sequence": sequence, "duplicate": false})
}

/// What a retry gets, given the first acknowledgement.
pub fn repeated(ack: &Value) -> Value {
    json!({"outcome": ack["outcome"], "sequence": ack["sequence"], "duplicate": true})
}
