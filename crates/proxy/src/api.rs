//! The proxy's paths, and the handling of a chat request from the client to an arm and back.

use bytes::Bytes;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{HeaderMap, StatusCode};
use pointsman_gateway::{ConfigError, Gateway, Moment, Reason, Refusal};
use pointsman_http::{Api, Call, Entry, Prometheus, Relay, Reply, SidecarApi};
use pointsman_protocol::fields::{NAME_RULE, is_name};
use pointsman_protocol::{Access, CommonCall, Method, Name, SidecarCall};
use serde_json::json;

use crate::attempts::Attempts;
use crate::failure::error_object;
use crate::request::ChatRequest;
use crate::stream::{EVENT_STREAM, RelayedStream};
use crate::table::LiveRoutes;
use crate::upstream::{self, Answer, AnswerBody, JSON};
use crate::{MAX_BODY_BYTES, RouteTable};

const ARM: HeaderName = HeaderName::from_static("x-pointsman-arm");
const DECISION_ID: HeaderName = HeaderName::from_static("x-pointsman-decision-id");
const ENVELOPE: HeaderName = HeaderName::from_static("x-pointsman-envelope");
const SESSION: HeaderName = HeaderName::from_static("x-pointsman-session");
/// Tells an nginx in front not to hold a stream back.
const BUFFERING: HeaderName = HeaderName::from_static("x-accel-buffering");

const CHAT: &str = "/v1/chat/completions";
const MODELS: &str = "/v1/models";

/// Whether a path is answered, and refused, just as the sidecar does it.
fn is_sidecars(path: &str) -> bool {
    SidecarCall::at(path) == Some(SidecarCall::Feedback)
        || CommonCall::at(path).is_some_and(|call| call != CommonCall::Description)
}

/// The proxy's HTTP routes, to pass to [`pointsman_http::Server::serve`].
pub struct ProxyApi {
    routes: LiveRoutes,
    gateway: Gateway,
    sidecar: SidecarApi,
    models: Bytes,
}

impl ProxyApi {
    /// Serves `table` through this gateway.
    ///
    /// # Errors
    /// If an upstream is `https`, and there is no authority to check its certificate against.
    ///
    /// # Panics
    /// Outside a tokio runtime.
    pub fn new(table: RouteTable, gateway: Gateway, prometheus: Prometheus) -> Result<Self, ConfigError> {
        let (routes, created) =
            (LiveRoutes::new(table).map_err(ConfigError::Roots)?, Moment::now().unix_ms / 1000);
        let model = |id| json!({"id": id, "object": "model", "created": created, "owned_by": "pointsman"});
        let models = json!({"object": "list", "data": routes.names().map(model).collect::<Vec<_>>()});
        let sidecar = SidecarApi::new(gateway.clone(), prometheus);
        Ok(Self { routes, gateway, sidecar, models: models.to_string().into() })
    }

    async fn chat(&self, call: &mut Call) -> Result<Reply, Refusal> {
        let request = ChatRequest::parse(call.post_body(MAX_BODY_BYTES).await?)?;
        if !is_name(&request.key) {
            return Err(Refusal::invalid("model", &format!("must be {NAME_RULE}")));
        }
        let Some(arms) = self.routes.arms_for(&request.key) else {
            let detail = format!(
                "{:?} is no route, nor a key under one; GET /v1/models lists the routes",
                request.key
            );
            return Ok(refused(Refusal::new(Reason::NotFound, detail), "model_not_found"));
        };
        let mut attempts =
            Attempts::begin(&self.gateway, arms, request.key.clone(), session(call.headers())?)?;
        loop {
            match upstream::attempt(attempts.arm(), &request, call.headers()).await {
                Ok(answer) => return Ok(served(answer, attempts)),
                Err(failure) if attempts.fall_back(&failure) => {}
                Err(mut failure) => {
                    let answer = failure.answer.take();
                    let reply =
                        answer.unwrap_or_else(|| Reply::json(&failure.body()).with_status(failure.status));
                    return Ok(labelled(reply, labels(failure.headers, &attempts, None)));
                }
            }
        }
    }
}

fn session(headers: &HeaderMap) -> Result<Option<Name>, Refusal> {
    let Some(value) = headers.get(SESSION).filter(|value| !value.is_empty()) else { return Ok(None) };
    let name = str::from_utf8(value.as_bytes()).ok().filter(|name| is_name(name));
    name.map(|name| Some(name.into()))
        .ok_or_else(|| Refusal::invalid(SESSION.as_str(), &format!("must be {NAME_RULE}")))
}

fn served(Answer { headers, body }: Answer, mut attempts: Attempts) -> Reply {
    match body {
        AnswerBody::Whole(body, usage) => {
            let envelope = attempts.complete(usage);
            labelled(Reply::new(JSON, body), labels(headers, &attempts, envelope))
        }
        AnswerBody::Stream(stream) => {
            let envelope = attempts.note_first_token();
            let labels = labels(headers, &attempts, envelope);
            labelled(Reply::stream(EVENT_STREAM, RelayedStream::new(stream, attempts)), labels)
                .with_header(header::CACHE_CONTROL, "no-cache")
                .with_header(BUFFERING, "no")
        }
    }
}

/// The upstream's headers, and ours.
fn labels(
    upstream: HeaderMap,
    attempts: &Attempts,
    envelope: Option<String>,
) -> impl Iterator<Item = (Option<HeaderName>, HeaderValue)> + use<> {
    let ours = [
        (ARM, Some(attempts.arm().settings.name_header.clone())),
        (DECISION_ID, attempts.decision_id().try_into().ok()),
        (ENVELOPE, envelope.and_then(|envelope| envelope.try_into().ok())),
    ];
    upstream.into_iter().chain(ours.into_iter().filter_map(|(name, value)| Some((Some(name), value?))))
}

fn labelled(mut reply: Reply, labels: impl Iterator<Item = (Option<HeaderName>, HeaderValue)>) -> Reply {
    reply.headers_mut().extend(labels);
    reply
}

/// A refusal of our own, in OpenAI's shape and with the status that its clients expect.
fn refused(refusal: Refusal, code: &str) -> Reply {
    let status = match refusal.reason {
        Reason::Invalid => StatusCode::BAD_REQUEST,
        Reason::NoArms => StatusCode::SERVICE_UNAVAILABLE,
        _ => refusal.status.try_into().unwrap_or(StatusCode::INTERNAL_SERVER_ERROR),
    };
    let kind = if status.is_server_error() { "server_error" } else { "invalid_request_error" };
    let mut reply = Reply::json(&json!({"error": error_object(kind, Some(code), &refusal.detail)}));
    // `Retry-After` and `WWW-Authenticate` are as they would be anywhere.
    *reply.headers_mut() = std::mem::take(Reply::from(refusal).headers_mut());
    reply.with_status(status).with_header(header::CONTENT_TYPE, JSON)
}

impl Api for ProxyApi {
    const RELAY: Option<Relay> = Some(Relay {
        exposed_headers: "x-pointsman-arm, x-pointsman-decision-id, x-pointsman-envelope, x-request-id, \
                          retry-after, retry-after-ms",
    });

    fn entry(&self, path: &str) -> Entry {
        match path {
            CHAT => Entry { access: Access::Api, method: Some(Method::Post) },
            MODELS => Entry { access: Access::Api, method: Some(Method::Get) },
            _ if is_sidecars(path) => self.sidecar.entry(path),
            _ => Entry::UNKNOWN,
        }
    }

    async fn answer(&self, mut call: Call) -> Result<Reply, Refusal> {
        let answer = match call.path() {
            CHAT => self.chat(&mut call).await,
            MODELS => Ok(Reply::new(JSON, self.models.clone())),
            // Boxed, or every connection's future would be large enough to hold it.
            path if is_sidecars(path) => return Box::pin(self.sidecar.answer(call)).await,
            _ => {
                let detail = "there is no such path; this proxy serves /v1/chat/completions, /v1/models and \
                              /v1/feedback, so a client's base URL ends in /v1";
                Err(Refusal::new(Reason::NotFound, detail))
            }
        };
        Ok(answer.unwrap_or_else(|refusal| self.word_refusal(call.path(), refusal)))
    }

    fn word_refusal(&self, path: &str, refusal: Refusal) -> Reply {
        let code = refusal.reason.as_str();
        if is_sidecars(path) { refusal.into() } else { refused(refusal, code) }
    }
}
