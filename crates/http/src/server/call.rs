use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Request, header};
use pointsman_protocol::{Reason, Refusal};
use tokio::time::Instant;

use super::budget::{Hold, LARGE_BYTES, MEDIUM_BYTES, Purpose};
use super::peers::Peer;

/// How long the rest of a refused body is read and thrown away.
const LINGER: Duration = Duration::from_secs(2);

/// How long a read waits for memory, from its arrival.
const READ_PATIENCE: Duration = Duration::from_secs(5);
/// How long a body waits for memory: just long enough for stalled connections to be closed.
const BODY_PATIENCE: Duration = Duration::from_millis(1);
/// The most memory that a parsed query takes per byte of its text, which is when every value is one byte
/// long.
const QUERY_EXPANSION: usize = 16;

/// A request that the guard has let in.
#[derive(Debug)]
pub struct Call {
    head: Parts,
    body: Option<Incoming>,
    peer: Arc<Peer>,
    arrived: Instant,
    has_started_body: bool,
    /// The body's share of the budget. It is kept until the answer, to cover what the body is parsed into.
    body_hold: Option<Hold>,
    reservations: Vec<Hold>,
}

impl Call {
    pub(super) fn new(request: Request<Incoming>, peer: Arc<Peer>) -> Self {
        let (head, body) = request.into_parts();
        Self {
            head,
            body: Some(body),
            peer,
            arrived: Instant::now(),
            has_started_body: false,
            body_hold: None,
            reservations: Vec::new(),
        }
    }

    /// The path, still percent-encoded.
    pub fn path(&self) -> &str {
        self.head.uri.path()
    }

    /// The request's headers as they came, `Authorization` included.
    pub fn headers(&self) -> &HeaderMap {
        &self.head.headers
    }

    /// The decoded values of the query parameter `name`, the only one that the path takes.
    ///
    /// # Errors
    /// If there is another, or no memory for the values now.
    pub fn query(&mut self, name: &str) -> Result<Vec<String>, Refusal> {
        self.queries([name]).map(|[values]| values)
    }

    /// The same for a path that takes several.
    ///
    /// # Errors
    /// As [`query`](Self::query).
    pub fn queries<const N: usize>(&mut self, names: [&str; N]) -> Result<[Vec<String>; N], Refusal> {
        self.reserve(self.head.uri.query().map_or(0, str::len) * QUERY_EXPANSION)?;
        let unknown =
            || Refusal::new(Reason::Invalid, format!("the query may have only `{}`", names.join("` and `")));
        let mut values = [const { Vec::new() }; N];
        for (found, value) in form_urlencoded::parse(self.head.uri.query().unwrap_or_default().as_bytes()) {
            values[names.iter().position(|name| *name == found).ok_or_else(unknown)?]
                .push(value.into_owned());
        }
        Ok(values)
    }

    /// The body of a `POST`.
    ///
    /// # Errors
    /// If the body is over `limit_bytes` or cut short, or there is no memory for it now.
    pub async fn post_body(&mut self, limit_bytes: usize) -> Result<Bytes, Refusal> {
        self.peer.start_transfer();
        let body = self.read(limit_bytes).await;
        self.peer.start_work();
        body
    }

    /// Reserves memory until the answer. Call it before waiting for anything that makes a reply of about this
    /// size, since many calls may be waiting at once.
    ///
    /// # Errors
    /// `overloaded`, if the budget has no room now.
    pub fn reserve(&mut self, bytes: usize) -> Result<(), Refusal> {
        let purpose = Purpose::of(&self.head.method);
        self.peer.check_room(purpose, bytes)?;
        self.reservations.extend(self.peer.hold(purpose, bytes));
        Ok(())
    }

    /// Waits until a read may have a large reply. It sets nothing aside, so make such replies one at a time.
    ///
    /// # Errors
    /// If there has been no memory for it in the seconds since the request came.
    pub async fn wait_for_large_reply(&self) -> Result<(), Refusal> {
        self.peer.wait_for_room(Purpose::Read, LARGE_BYTES, self.arrived + READ_PATIENCE).await
    }

    async fn read(&mut self, limit_bytes: usize) -> Result<Bytes, Refusal> {
        let Some(body) = &mut self.body else { return Ok(Bytes::new()) };
        let declared = body.size_hint().lower();
        if declared > limit_bytes as u64 {
            return Err(Refusal::too_large(limit_bytes));
        }
        self.has_started_body = true;
        let mut whole = Vec::new();
        while let Some(frame) = body.frame().await {
            self.peer.note_consumed();
            let Ok(data) = frame.map_err(Refusal::not_json)?.into_data() else { continue };
            if whole.len() + data.len() > limit_bytes {
                return Err(Refusal::too_large(limit_bytes));
            }
            if whole.is_empty() && body.is_end_stream() {
                return Ok(data);
            }
            self.peer.note_progress();
            // Memory grows with the bytes that arrive, not with the declared length, which a client could
            // inflate.
            if whole.len() + data.len() > whole.capacity() {
                let ceiling = if declared > 0 { declared as usize } else { limit_bytes };
                // Growing thousands of medium bodies in steps would leave the heap full of holes.
                let floor = (declared as usize).min(MEDIUM_BYTES);
                let capacity = (4 * (whole.len() + data.len())).clamp(floor, ceiling);
                self.peer.wait_for_room(Purpose::Write, capacity, Instant::now() + BODY_PATIENCE).await?;
                self.body_hold = self.peer.hold(Purpose::Write, capacity);
                whole.reserve_exact(capacity - whole.len());
            }
            whole.extend_from_slice(&data);
        }
        Ok(whole.into())
    }
}

/// Drains an unread body. Closing a socket with unread bytes resets it, and a client that is still sending
/// would never see its refusal.
impl Drop for Call {
    fn drop(&mut self) {
        let Some(mut body) = self.body.take().filter(|body| !body.is_end_stream()) else { return };
        // A client that sent `Expect: 100-continue` sends no body until one is read, so there is nothing to
        // drain.
        if !self.has_started_body && self.head.headers.contains_key(header::EXPECT) {
            return;
        }
        let peer = self.peer.clone();
        let discard = async move {
            while let Some(Ok(_)) = body.frame().await {
                peer.note_consumed();
            }
        };
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async { tokio::time::timeout(LINGER, discard).await });
        }
    }
}
