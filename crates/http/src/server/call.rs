use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::http::request::Parts;
use hyper::{Method, Request, header};
use pointsman_protocol::{Reason, Refusal};

use super::peers::{Hold, Peer, Purpose, SMALL_BYTES};

/// How long the rest of a refused body is read and thrown away.
const LINGER: Duration = Duration::from_secs(2);

const READ_PATIENCE: Duration = Duration::from_secs(5);
/// Just long enough for stalled connections to be closed.
const WRITE_PATIENCE: Duration = Duration::from_millis(1);

/// A request that the guard has let in.
#[derive(Debug)]
pub struct Call {
    head: Parts,
    body: Option<Incoming>,
    peer: Arc<Peer>,
    /// Kept until the answer, so that they also stand for what the body was parsed into.
    holds: Vec<Hold>,
}

impl Call {
    pub(super) fn new(request: Request<Incoming>, peer: Arc<Peer>) -> Self {
        let (head, body) = request.into_parts();
        Self { head, body: Some(body), peer, holds: Vec::new() }
    }

    /// The path, still percent-encoded.
    pub fn path(&self) -> &str {
        self.head.uri.path()
    }

    /// The decoded values of the query parameter `name`, the only one that the path takes.
    ///
    /// # Errors
    /// If there is another.
    pub fn query(&self, name: &str) -> Result<Vec<String>, Refusal> {
        let pairs = form_urlencoded::parse(self.head.uri.query().unwrap_or_default().as_bytes());
        let unknown = || Refusal::new(Reason::Invalid, format!("the only query parameter here is `{name}`"));
        pairs
            .map(|(found, value)| if found == name { Ok(value.into_owned()) } else { Err(unknown()) })
            .collect()
    }

    /// Checks the method. `GET` takes in `HEAD`.
    ///
    /// # Errors
    /// If it is another.
    pub fn expect(&self, method: Method) -> Result<(), Refusal> {
        if self.head.method == method || (method == Method::GET && self.head.method == Method::HEAD) {
            return Ok(());
        }
        Err(Refusal::new(Reason::MethodNotAllowed, format!("use {method}")))
    }

    /// The body of a `POST`.
    ///
    /// # Errors
    /// If the method is another, the body is over `limit_bytes` or cut short, or there is no memory for it now.
    pub async fn post_body(&mut self, limit_bytes: usize) -> Result<Bytes, Refusal> {
        self.expect(Method::POST)?;
        self.peer.start_transfer();
        let body = self.read(limit_bytes).await;
        self.peer.start_work();
        body
    }

    /// Waits, before anything is changed or rendered, until there is memory for a large reply.
    ///
    /// # Errors
    /// If there is none now.
    pub async fn expect_large_reply(&self) -> Result<(), Refusal> {
        let purpose = Purpose::of(&self.head.method);
        // A read holds nothing while it waits.
        self.peer
            .make_room(purpose, if purpose == Purpose::Read { READ_PATIENCE } else { WRITE_PATIENCE })
            .await
    }

    async fn read(&mut self, limit_bytes: usize) -> Result<Bytes, Refusal> {
        let Some(body) = &mut self.body else { return Ok(Bytes::new()) };
        let declared = body.size_hint().lower();
        if declared > limit_bytes as u64 {
            return Err(Refusal::too_large(limit_bytes));
        }
        let mut whole = Vec::new();
        while let Some(frame) = body.frame().await {
            let Ok(data) = frame.map_err(Refusal::not_json)?.into_data() else { continue };
            if whole.len() + data.len() > limit_bytes {
                return Err(Refusal::too_large(limit_bytes));
            }
            if whole.is_empty() && body.is_end_stream() {
                return Ok(data);
            }
            self.peer.note_progress();
            // Memory is taken as bytes come, not as they are announced.
            if whole.len() + data.len() > whole.capacity() {
                let ceiling = if declared > 0 { declared as usize } else { limit_bytes };
                let capacity = (4 * (whole.len() + data.len())).min(ceiling);
                if capacity > SMALL_BYTES {
                    self.peer.make_room(Purpose::Write, WRITE_PATIENCE).await?;
                    self.holds.push(self.peer.hold(capacity - whole.capacity()));
                }
                whole.reserve_exact(capacity - whole.len());
            }
            whole.extend_from_slice(&data);
        }
        Ok(whole.into())
    }
}

/// Closing a socket with unread bytes resets it, and a client still sending would never see its refusal.
impl Drop for Call {
    fn drop(&mut self) {
        let Some(mut body) = self.body.take().filter(|body| !body.is_end_stream()) else { return };
        // Such a client sends nothing unless the body is read.
        if self.holds.is_empty() && self.head.headers.contains_key(header::EXPECT) {
            return;
        }
        let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async { tokio::time::timeout(LINGER, discard).await });
        }
    }
}
