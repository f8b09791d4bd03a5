//! Sends `POST /policy/admin/set` to the writer.

use std::time::Duration;

use anyhow::Result;
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE};
use hyper::{Request, StatusCode};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use pointsman_gateway::ClientError;
use pointsman_protocol::{Set, SetDone};

/// Outlasts the learner's wait for a locked store.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Tries each of the comma-separated `urls`, until one gives a final answer.
pub async fn send(urls: &str, token: Option<&str>, set: &Set) -> Result<SetDone, ClientError> {
    let mut errors = Vec::new();
    for url in urls.split(',') {
        match send_to(url.trim().trim_end_matches('/'), token, set).await {
            Err(error) if error.is_retryable() => errors.push(error),
            settled => return settled,
        }
    }
    // A refusal says more than silence does.
    Err(errors.swap_remove(errors.iter().position(|error| error.reason().is_some()).unwrap_or(0)))
}

async fn send_to(url: &str, token: Option<&str>, set: &Set) -> Result<SetDone, ClientError> {
    let answer = async { tokio::time::timeout(TIMEOUT, exchange(url, token, set)).await? }.await;
    let (status, body) =
        answer.map_err(|cause| ClientError::Unreachable { url: url.into(), cause: cause.into() })?;
    let untyped = |_| ClientError::Untyped { url: url.into(), status: status.as_u16() };
    if status == StatusCode::OK {
        return serde_json::from_slice(&body).map_err(untyped);
    }
    Err(ClientError::Refused { url: url.into(), refusal: serde_json::from_slice(&body).map_err(untyped)? })
}

async fn exchange(url: &str, token: Option<&str>, set: &Set) -> Result<(StatusCode, Bytes)> {
    let mut request =
        Request::post(format!("{url}/policy/admin/set")).header(CONTENT_TYPE, "application/json");
    if let Some(token) = token {
        request = request.header(AUTHORIZATION, format!("Bearer {token}"));
    }
    let request = request.body(Full::new(Bytes::from(serde_json::to_vec(set)?)))?;
    let client = Client::builder(TokioExecutor::new());
    // Plain HTTP must work in an image that has no certificates.
    let response = if request.uri().scheme_str() == Some("https") {
        #[expect(
            deprecated,
            reason = "ring has no post-quantum key exchange, but it is already built for HMAC"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let connector = HttpsConnectorBuilder::new()
            .with_provider_and_native_roots(provider)?
            .https_only()
            .enable_http1()
            .build();
        client.build(connector).request(request).await?
    } else {
        client.build_http().request(request).await?
    };
    Ok((response.status(), response.into_body().collect().await?.to_bytes()))
}
