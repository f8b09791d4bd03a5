//! Calls one arm, and reads its answer as far as is needed to know that it is one.

use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{HeaderMap, Method, Request, Response, StatusCode};
use pointsman_gateway::Fault;
use pointsman_http::Reply;

use crate::MAX_BODY_BYTES;
use crate::answer::{Emptiness, Object, Summary};
use crate::arm::Arm;
use crate::failure::Failure;
use crate::pool::PooledBody;
use crate::price::Usage;
use crate::request::{ChatRequest, EditedBody};
use crate::stream::{EVENT_STREAM, UpstreamStream};

pub const JSON: &str = "application/json";

const MAX_ERROR_BYTES: usize = 64 << 10;

/// The only headers of a client's that go upstream, so that no credential does, whatever it is called.
const FORWARDED: [&str; 7] =
    ["user-agent", "traceparent", "tracestate", "x-request-id", "openai-beta", "http-referer", "x-title"];
/// The only headers of an upstream's that reach the client. The others tell of the operator's account.
const RETURNED: [&str; 3] = ["x-request-id", "retry-after", "retry-after-ms"];

pub struct Answer {
    pub headers: HeaderMap,
    pub body: AnswerBody,
}

pub enum AnswerBody {
    Whole(Bytes, Option<Usage>),
    /// Its first token has come.
    Stream(Box<UpstreamStream>),
}

/// One attempt. Dropping it closes the upstream's connection, which cancels the call.
pub async fn attempt(arm: &Arm, request: &ChatRequest, headers: &HeaderMap) -> Result<Answer, Box<Failure>> {
    let attempt = async {
        if !(request.lacks_usage() && arm.wants_usage()) {
            return call(arm, request, headers, false).await;
        }
        match call(arm, request, headers, true).await {
            Err(failure) if arm.may_have_refused_usage(&failure) => {}
            outcome => return outcome.inspect(|_| arm.note_usage_taken()),
        }
        call(arm, request, headers, false).await.inspect(|_| arm.note_usage_refused())
    };
    let patience = arm.settings.timeouts.answer;
    let outcome = tokio::time::timeout(patience, attempt).await;
    outcome.unwrap_or_else(|_| {
        Err(Failure::timeout(&format!("the upstream gave no output within {patience:?}")))
    })
}

async fn call(
    arm: &Arm,
    request: &ChatRequest,
    client_headers: &HeaderMap,
    asks_for_usage: bool,
) -> Result<Answer, Box<Failure>> {
    let body = || request.for_model(arm.settings.model_json.clone(), asks_for_usage);
    let response = arm.pool.send(|| upstream_request(arm, body(), client_headers)).await;
    let response = response.map_err(|error| Failure::connection(&*error))?;
    let (status, headers, is_stream) =
        (response.status(), returned_headers(arm, &response), is_stream(request, &response));
    let (body, key) = (response.into_body(), arm.settings.api_key.as_ref());
    if !status.is_success() {
        let body = read_whole(body, MAX_ERROR_BYTES).await.unwrap_or_default();
        return Err(Failure::reported(status, headers, &body, key));
    }
    if is_stream {
        let mut stream = Box::new(UpstreamStream::new(body, asks_for_usage, request.expectation));
        stream.read_to_first_token(arm).await?;
        return match stream.events.summary.check_output(request.expectation) {
            Ok(()) => Ok(Answer { headers, body: AnswerBody::Stream(stream) }),
            Err(emptiness) => Err(empty(
                emptiness,
                Reply::new(EVENT_STREAM, arm.without_key(stream.events.take_outgoing())),
            )),
        };
    }
    let (body, mut summary) = (arm.without_key(read_whole(body, MAX_BODY_BYTES).await?), Summary::default());
    match summary.read(&body) {
        Some(Object::Error) => return Err(Failure::reported(status, headers, &body, key)),
        None => {
            return Err(Failure::bad_gateway(
                "upstream_malformed",
                "the upstream's answer is not a JSON object",
            ));
        }
        Some(_) => {}
    }
    match summary.check_output(request.expectation) {
        Ok(()) => Ok(Answer { headers, body: AnswerBody::Whole(body, summary.usage) }),
        Err(emptiness) => Err(empty(emptiness, Reply::new(JSON, body))),
    }
}

fn upstream_request(arm: &Arm, body: EditedBody, client_headers: &HeaderMap) -> Request<EditedBody> {
    let mut request = Request::new(body);
    (*request.method_mut(), *request.uri_mut()) = (Method::POST, arm.path.clone());
    let headers = request.headers_mut();
    headers.reserve(6);
    headers.insert(header::HOST, arm.host.clone());
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(JSON));
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    headers
        .extend(arm.settings.api_key.as_ref().map(|key| (header::AUTHORIZATION, key.authorization.clone())));
    headers.extend(named(client_headers, &FORWARDED));
    request
}

fn returned_headers(arm: &Arm, response: &Response<PooledBody>) -> HeaderMap {
    let shows_key = |value: &HeaderValue| {
        arm.settings.api_key.as_ref().is_some_and(|key| key.is_in(&String::from_utf8_lossy(value.as_bytes())))
    };
    named(response.headers(), &RETURNED).filter(|(_, value)| !shows_key(value)).collect()
}

fn named(headers: &HeaderMap, names: &[&str]) -> impl Iterator<Item = (HeaderName, HeaderValue)> {
    let wanted = headers.iter().filter(|(name, _)| names.contains(&name.as_str()));
    wanted.map(|(name, value)| (name.clone(), value.clone()))
}

/// An upstream may answer a stream's request with plain JSON, or give its stream a careless type.
fn is_stream(request: &ChatRequest, response: &Response<PooledBody>) -> bool {
    let content_type = response.headers().get(header::CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
    content_type.starts_with(b"text/event-stream")
        || (request.is_stream && !content_type.starts_with(JSON.as_bytes()))
}

async fn read_whole(body: PooledBody, limit_bytes: usize) -> Result<Bytes, Box<Failure>> {
    match Limited::new(body, limit_bytes).collect().await {
        Ok(pieces) => Ok(pieces.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(Failure::too_large()),
        Err(error) => Err(Failure::connection(&*error)),
    }
}

/// If every arm filters the answer, the client gets it as it came: programs look for its `finish_reason`.
fn empty(emptiness: Emptiness, answer: Reply) -> Box<Failure> {
    if emptiness == Emptiness::Unexplained {
        return Failure::bad_gateway("upstream_empty", "the upstream's answer has no output");
    }
    let mut failure =
        Failure::bad_gateway("content_filter", "the upstream's content filter emptied the answer");
    (failure.fault, failure.status, failure.answer) = (Fault::Rejection, StatusCode::OK, Some(answer));
    failure
}
