//! Why an attempt failed: whose fault it was, and what the client is told if no arm is left.

use std::error::Error;
use std::time::{Duration, UNIX_EPOCH};

use hyper::header::RETRY_AFTER;
use hyper::{HeaderMap, StatusCode};
use pointsman_gateway::{Fault, Moment};
use pointsman_http::Reply;
use serde_json::{Map, Value, json};

use crate::api_key::ApiKey;

/// How upstreams say, with a plain 400, that a prompt is too long for the model.
const OVERSIZED_PROMPT: [&str; 8] = [
    "context_length",
    "context length",
    "context window",
    "context size",
    "prompt is too long",
    "input is too long",
    "maximum prompt length",
    "exceeds the maximum number of tokens",
];
/// A 5xx must also say one of these, since a server that is out of memory speaks of its context size too.
const EXCESS: [&str; 2] = ["exceed", "too long"];
/// How much of a body that is not JSON goes into a message.
const QUOTED_CHARACTERS: usize = 500;

#[derive(Debug)]
pub struct Failure {
    pub fault: Fault,
    pub status: StatusCode,
    /// OpenAI's error object, with no key in it.
    error: Value,
    /// Whether the message is safe to log. It is if it is ours or is about the account, and so quotes no
    /// prompt.
    is_fit_for_log: bool,
    /// The upstream's headers that the client may see.
    pub headers: HeaderMap,
    /// An answer to send in place of the error if no arm is left, such as one that a content filter emptied.
    pub answer: Option<Reply>,
}

/// OpenAI's error object.
pub fn error_object(kind: &str, code: Option<&str>, message: &str) -> Value {
    json!({"message": message, "type": kind, "param": null, "code": code})
}

impl Failure {
    /// A 502 for a failure that the proxy detected, and that is the provider's fault.
    pub fn bad_gateway(code: &str, message: &str) -> Box<Self> {
        Box::new(Self {
            fault: Fault::Provider,
            status: StatusCode::BAD_GATEWAY,
            error: error_object("upstream_error", Some(code), message),
            is_fit_for_log: true,
            headers: HeaderMap::new(),
            answer: None,
        })
    }

    pub fn timeout(message: &str) -> Box<Self> {
        Box::new(Self {
            status: StatusCode::GATEWAY_TIMEOUT,
            ..*Self::bad_gateway("upstream_timeout", message)
        })
    }

    pub fn too_large() -> Box<Self> {
        Self::bad_gateway("upstream_malformed", "the upstream's answer is over the limit on a body")
    }

    /// A failed connection. It reports the innermost cause, which is the most specific and names no address.
    pub fn connection(mut error: &dyn Error) -> Box<Self> {
        while let Some(source) = error.source() {
            error = source;
        }
        Self::bad_gateway("upstream_connection", &format!("the connection to the upstream failed: {error}"))
    }

    /// A failure that the upstream reported, by its status or in the body of a 200.
    pub fn reported(status: StatusCode, headers: HeaderMap, body: &[u8], key: Option<&ApiKey>) -> Box<Self> {
        let mut error = Value::Object(error_in(body));
        key.inspect(|key| key.redact(&mut error));
        let stated =
            |member| u16::try_from(error[member].as_u64()?).ok().and_then(|code| code.try_into().ok());
        let status = [Some(status), stated("code"), stated("status")]
            .into_iter()
            .flatten()
            .find(|status| status.is_client_error() || status.is_server_error())
            .unwrap_or(StatusCode::BAD_GATEWAY);
        let message = error["message"].as_str().unwrap_or_default();
        if message.is_empty() {
            error["message"] = format!("the upstream failed with status {}", status.as_u16()).into();
        }
        if !error["type"].is_string() {
            error["type"] = "upstream_error".into();
        }
        // Indexing adds those that are missing, as null.
        for member in ["param", "code"] {
            error[member] = error[member].take();
        }
        let is_fit_for_log = (401..=404).contains(&status.as_u16());
        let mut failure = Self {
            fault: Fault::of_status(status.as_u16()),
            status,
            error,
            is_fit_for_log,
            headers,
            answer: None,
        };
        if let Fault::RateLimit { retry_after } = &mut failure.fault {
            *retry_after = pause_asked(&failure.headers);
        } else if failure.mentions(&OVERSIZED_PROMPT)
            && (status.is_client_error() || failure.mentions(&EXCESS))
        {
            failure.fault = Fault::Caller;
        }
        Box::new(failure)
    }

    /// Whether the error holds any of these phrases, which are in lower case.
    pub fn mentions(&self, phrases: &[&str]) -> bool {
        let text = self.error.to_string().to_lowercase();
        phrases.iter().any(|phrase| text.contains(phrase))
    }

    pub fn message_for_log(&self) -> Option<&str> {
        self.error["message"].as_str().filter(|_| self.is_fit_for_log)
    }

    pub fn body(&self) -> Value {
        json!({"error": self.error})
    }
}

/// Upstreams put their error under `error` or `detail`, in a list, at the top, or in plain text.
fn error_in(body: &[u8]) -> Map<String, Value> {
    let mut found: Value = serde_json::from_slice(body).unwrap_or_else(|_| {
        let text = String::from_utf8_lossy(body);
        let text = text.trim();
        // Cut between words, so that no part of a key is left that is too short to be recognised.
        let cut =
            text.char_indices().nth(QUOTED_CHARACTERS).map(|(end, _)| text[..end].rfind(' ').unwrap_or(0));
        text[..cut.unwrap_or(text.len())].into()
    });
    for place in ["/0", "/choices/0/error", "/error", "/detail"] {
        if found["message"].is_string() && !found["error"].is_object() {
            break;
        }
        if let Some(inner) = found.pointer_mut(place).filter(|inner| !inner.is_null()) {
            found = inner.take();
        }
    }
    match found {
        Value::Object(error) if error.get("message").is_some_and(Value::is_string) => error,
        Value::Object(mut error) => {
            error.insert("message".into(), Value::Object(error.clone()).to_string().into());
            error
        }
        Value::String(message) => Map::from_iter([("message".into(), message.into())]),
        other => Map::from_iter([("message".into(), other.to_string().into())]),
    }
}

fn pause_asked(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let seconds = |text: &str, unit: f64| Duration::try_from_secs_f64(text.parse::<f64>().ok()? * unit).ok();
    text("retry-after-ms").and_then(|text| seconds(text, 0.001)).or_else(|| {
        let text = text(RETRY_AFTER.as_str())?;
        let now = UNIX_EPOCH + Duration::from_millis(Moment::now().unix_ms);
        seconds(text, 1.0).or_else(|| httpdate::parse_http_date(text).ok()?.duration_since(now).ok())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reported(status: u16, body: &str) -> Box<Failure> {
        Failure::reported(status.try_into().unwrap(), HeaderMap::new(), body.as_bytes(), None)
    }

    #[test]
    fn every_dialect_of_error_gets_one_shape() {
        for (body, message) in [
            (r#"{"error":{"message":"no","type":"t","code":"c","param":"p"}}"#, "no"),
            (r#"{"error":"no"}"#, "no"),
            (r#"{"choices":[{"delta":{},"error":{"message":"no"}}]}"#, "no"),
            (r#"[{"error":{"message":"no","status":"INVALID"}}]"#, "no"),
            (r#"{"object":"error","message":"no"}"#, "no"),
            (r#"{"error":"Bad Request","message":"no"}"#, "no"),
            (r#"{"detail":"no"}"#, "no"),
            (r#"{"detail":[{"msg":"no"}]}"#, r#"[{"msg":"no"}]"#),
            (r#"{"fault":1}"#, r#"{"fault":1}"#),
            ("<h1>no</h1>\n", "<h1>no</h1>"),
            ("", "the upstream failed with status 500"),
        ] {
            let error = reported(500, body).error;
            assert_eq!(error["message"], message);
            assert!(error["type"].is_string() && error.get("code").is_some() && error.get("param").is_some());
        }
    }

    #[test]
    fn faults_are_sorted() {
        for (status, body, expected) in [
            (400, r#"{"error":{"message":"no","code":"context_length_exceeded"}}"#, (400, Fault::Caller)),
            (500, "the request exceeds the available Context Size", (500, Fault::Caller)),
            (500, "cannot allocate context size 4096, out of memory", (500, Fault::Provider)),
            (400, "no", (400, Fault::Rejection)),
            (302, "", (502, Fault::Provider)),
            (200, r#"{"error":{"message":"no"}}"#, (502, Fault::Provider)),
            (200, r#"{"error":{"message":"no","code":429}}"#, (429, Fault::RateLimit { retry_after: None })),
        ] {
            let failure = reported(status, body);
            assert_eq!((failure.status.as_u16(), failure.fault), expected, "{body}");
        }
    }

    #[test]
    fn a_pause_is_read_in_each_form() {
        let pause = |name: &str, value: &str| {
            pause_asked(&HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]))
        };
        assert_eq!(pause("retry-after", "7"), Some(Duration::from_secs(7)));
        assert_eq!(pause("retry-after-ms", "2000"), Some(Duration::from_secs(2)));
        assert!(pause("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT") > Some(Duration::from_secs(60)));
        assert_eq!([pause("retry-after", "-1"), pause("retry-after", "soon")], [None, None]);
    }
}
