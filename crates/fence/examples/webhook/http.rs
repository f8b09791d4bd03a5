//! `POST /payments`, and the status for each of the fence's answers.

use anyhow::Result;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, RETRY_AFTER};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::{TokioIo, TokioTimer};
use pointsman_fence::Refusal;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::receiver::{Payment, Receipt};

const MOST_BODY_BYTES: usize = 2_048;

pub async fn serve<Delivery>(
    listener: TcpListener,
    deliver: impl Fn(Payment) -> Delivery + Clone + Send + Sync + 'static,
) -> Result<()>
where
    Delivery: Future<Output = Result<Result<Receipt, Refusal>>> + Send + 'static,
{
    loop {
        let (socket, deliver) = (TokioIo::new(listener.accept().await?.0), deliver.clone());
        let service = service_fn(move |request| answer(request, deliver.clone()));
        tokio::spawn(http1::Builder::new().timer(TokioTimer::new()).serve_connection(socket, service));
    }
}

async fn answer<Delivery>(
    request: Request<Incoming>,
    deliver: impl Fn(Payment) -> Delivery,
) -> Result<Response<Full<Bytes>>>
where
    Delivery: Future<Output = Result<Result<Receipt, Refusal>>> + Send + 'static,
{
    if (request.method(), request.uri().path()) != (&Method::POST, "/payments") {
        return refuse(404, "send POST /payments", None);
    }
    let Ok(body) = Limited::new(request.into_body(), MOST_BODY_BYTES).collect().await else {
        return refuse(413, &format!("send a whole body of at most {MOST_BODY_BYTES} bytes"), None);
    };
    let payment: Payment = match serde_json::from_slice(&body.to_bytes()) {
        Ok(payment) => payment,
        Err(error) => return refuse(400, &error.to_string(), None),
    };
    if payment.id.contains('\0') || payment.account.contains('\0') {
        return refuse(400, "`id` and `account` must not contain NUL, which PostgreSQL cannot store", None);
    }
    // hyper drops this future when the sender hangs up. In a task of its own, the transaction still ends cleanly.
    match tokio::spawn(deliver(payment)).await? {
        Ok(Ok(receipt)) => reply(200, &json!(receipt), None),
        Ok(Err(refusal)) => {
            let (status, retry_after_s) = match refusal {
                Refusal::InFuture { .. } => (422, None),
                Refusal::TooOld { .. } => (410, None),
                Refusal::Restamped { .. } | Refusal::Conflict => (409, None),
                Refusal::Full { retry_after, .. } => (503, Some(retry_after.as_secs() + 1)),
            };
            refuse(status, &refusal.to_string(), retry_after_s)
        }
        Err(error) => {
            eprintln!("a delivery failed: {error:#}");
            refuse(503, "the database failed; retry", Some(1))
        }
    }
}

fn refuse(status: u16, cause: &str, retry_after_s: Option<u64>) -> Result<Response<Full<Bytes>>> {
    reply(status, &json!({"error": cause}), retry_after_s)
}

fn reply(status: u16, body: &Value, retry_after_s: Option<u64>) -> Result<Response<Full<Bytes>>> {
    let mut response = Response::builder().status(status).header(CONTENT_TYPE, "application/json");
    if let Some(seconds) = retry_after_s {
        response = response.header(RETRY_AFTER, seconds);
    }
    Ok(response.body(format!("{body}\n").into())?)
}
