//! One upstream model of a route, and what the proxy remembers of it.

use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::Uri;
use hyper::header::HeaderValue;
use metrics::{Counter, counter, describe_counter};
use parking_lot::Mutex;
use pointsman_gateway::{Fault, OfferedArm};

use crate::Timeouts;
use crate::api_key::ApiKey;
use crate::failure::Failure;
use crate::pool::{Connector, Pool};
use crate::price::Price;

/// How long an upstream that refused `stream_options` is not sent them. It may be upgraded meanwhile.
const REFUSAL_MEMORY: Duration = Duration::from_secs(3600);
/// An arm's failures are logged this far apart at least.
const LOG_INTERVAL: Duration = Duration::from_secs(10);

const ATTEMPTS_METRIC: &str = "gateway.proxy.attempts.total";
/// By [`Outcome`].
const OUTCOME_LABELS: [&str; 6] = ["served", "abandoned", "provider", "rejection", "rate_limit", "caller"];

/// An arm as the routes file gives it.
#[derive(Debug)]
pub struct ArmSettings {
    pub offered: OfferedArm,
    pub name_header: HeaderValue,
    /// Where chat requests go.
    pub uri: Uri,
    /// The model that is sent upstream, as JSON.
    pub model_json: Bytes,
    pub api_key: Option<ApiKey>,
    pub price: Option<Price>,
    pub timeouts: Timeouts,
}

#[derive(Debug)]
pub struct Arm {
    pub settings: ArmSettings,
    pub pool: Pool,
    /// The authority and the path of its URI, ready for each request.
    pub host: HeaderValue,
    pub path: Uri,
    route: String,
    stream_options: Mutex<StreamOptions>,
    logged_at: Mutex<Option<Instant>>,
    attempts: [Counter; 6],
}

/// Whether the upstream accepts the `stream_options` by which we ask for a stream's usage.
#[derive(Clone, Copy, Debug, PartialEq)]
enum StreamOptions {
    Untried,
    Taken,
    RefusedAt(Instant),
}

#[derive(Clone, Copy, Debug)]
pub enum Outcome {
    Served,
    Abandoned,
    Provider,
    Rejection,
    RateLimit,
    Caller,
}

impl Arm {
    pub fn new(route: &str, settings: ArmSettings, connector: Connector) -> Self {
        describe_counter!(ATTEMPTS_METRIC, "Calls of upstreams, by how they ended or whose fault that was");
        let attempts = OUTCOME_LABELS.map(|outcome| {
            let (route, arm) = (route.to_owned(), settings.offered.name.to_string());
            counter!(ATTEMPTS_METRIC, "route" => route, "arm" => arm, "outcome" => outcome)
        });
        let parts = settings.uri.clone().into_parts();
        let host = parts.authority.and_then(|authority| authority.as_str().try_into().ok());
        Self {
            pool: Pool::new(connector, settings.uri.clone()),
            host: host.expect("the routes file has checked the URI"),
            path: parts.path_and_query.map(Uri::from).unwrap_or_default(),
            settings,
            route: route.into(),
            stream_options: Mutex::new(StreamOptions::Untried),
            logged_at: Mutex::new(None),
            attempts,
        }
    }

    pub fn name(&self) -> &str {
        &self.settings.offered.name
    }

    /// Removes the arm's API key from an answer, or from events of a stream, before the client gets them.
    pub fn without_key(&self, answer: Bytes) -> Bytes {
        match &self.settings.api_key {
            Some(key) => key.scrubbed(answer),
            None => answer,
        }
    }

    /// Whether a stream's usage is worth asking for.
    pub fn wants_usage(&self) -> bool {
        self.settings.price.is_some_and(|price| !price.is_free())
            && !matches!(*self.stream_options.lock(), StreamOptions::RefusedAt(at) if at.elapsed() < REFUSAL_MEMORY)
    }

    /// Whether the call may have failed because we asked for usage. Not every upstream names the field that
    /// it refuses.
    pub fn may_have_refused_usage(&self, failure: &Failure) -> bool {
        let is_bad_request =
            failure.fault == Fault::Rejection && matches!(failure.status.as_u16(), 400 | 422);
        failure.mentions(&["stream_options", "include_usage"])
            || (is_bad_request && *self.stream_options.lock() != StreamOptions::Taken)
    }

    pub fn note_usage_taken(&self) {
        *self.stream_options.lock() = StreamOptions::Taken;
    }

    pub fn note_usage_refused(&self) {
        *self.stream_options.lock() = StreamOptions::RefusedAt(Instant::now());
        tracing::warn!(
            route = self.route,
            arm = self.name(),
            "the upstream refuses `stream_options`, so its streams have a cost only if it tells their usage unasked"
        );
    }

    pub fn count(&self, outcome: Outcome) {
        self.attempts[outcome as usize].increment(1);
    }

    pub fn note_failure(&self, failure: &Failure) {
        self.count(match failure.fault {
            Fault::Provider => Outcome::Provider,
            Fault::Rejection => Outcome::Rejection,
            Fault::RateLimit { .. } => Outcome::RateLimit,
            Fault::Caller => return self.count(Outcome::Caller),
        });
        let mut logged_at = self.logged_at.lock();
        if logged_at.is_none_or(|at| at.elapsed() >= LOG_INTERVAL) {
            *logged_at = Some(Instant::now());
            let (status, cause) = (failure.status.as_u16(), failure.message_for_log());
            tracing::warn!(route = self.route, arm = self.name(), status, cause, "an attempt failed");
        }
    }
}
