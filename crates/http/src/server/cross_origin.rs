//! The headers by which a browser lets a page of another site call.

use hyper::StatusCode;
use hyper::header::{self, HeaderMap};

use super::Reply;

/// The answer to a browser that asks whether it may make a call.
pub fn preflight(asked: &HeaderMap) -> Reply {
    let mut reply = Reply::new("text/plain", "")
        .with_status(StatusCode::NO_CONTENT)
        .with_header(header::ACCESS_CONTROL_ALLOW_ORIGIN, "*")
        .with_header(header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST")
        .with_header(header::ACCESS_CONTROL_MAX_AGE, "7200");
    // A `*` here would not cover `Authorization`.
    if let Some(names) = asked.get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        reply.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
    }
    reply
}

/// The same reply, which any page may read along with these headers.
pub fn readable(reply: Reply, exposed_headers: &'static str) -> Reply {
    reply
        .with_header(header::ACCESS_CONTROL_ALLOW_ORIGIN, "*")
        .with_header(header::ACCESS_CONTROL_EXPOSE_HEADERS, exposed_headers)
}
