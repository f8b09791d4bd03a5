use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body_util::Either;
use hyper::body::{Body, Frame, SizeHint};
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{HeaderMap, Response, StatusCode};
use pointsman_protocol::{Reason, Refusal};
use serde::Serialize;

use super::budget::{Hold, Purpose};
use super::peers::Peer;
use super::stream::{Pieces, StreamBody};

const JSON: &str = "application/json";
/// A large reply is handed over in pieces, so that a client which stops reading is noticed.
const PIECE_BYTES: usize = 256 << 10;

pub type SentBody = Either<ReplyBody, StreamBody>;

/// An answer: whole and in memory, or else a stream.
#[derive(Debug)]
pub struct Reply(Response<[Bytes; 2]>, Option<Pieces>);

impl Reply {
    /// A 200 with this body.
    pub fn new(content_type: &'static str, body: impl Into<Bytes>) -> Self {
        Self(Response::new([body.into(), Bytes::new()]), None).with_header(header::CONTENT_TYPE, content_type)
    }

    /// A 200 with `value` as JSON.
    pub fn json(value: &impl Serialize) -> Self {
        // Boxed, so that it holds no more than the length that is counted.
        Self::new(JSON, serde_json::to_vec(value).expect("wire types serialise").into_boxed_slice())
    }

    /// A 200 with JSON that is already rendered. The first part may be shared with other replies, and the
    /// second must be small.
    pub fn rendered_json(parts: [Bytes; 2]) -> Self {
        Self(Response::new(parts), None).with_header(header::CONTENT_TYPE, JSON)
    }

    /// A 200 whose body is sent as it comes, for as long as the client keeps reading. Its memory is not counted.
    pub fn stream(
        content_type: &'static str,
        body: impl Body<Data = Bytes, Error = Infallible> + Send + 'static,
    ) -> Self {
        Self(Self::new(content_type, Bytes::new()).0, Some(Pieces::new(body)))
    }

    /// The headers that will be sent, for values that are not known at compile time.
    pub fn headers_mut(&mut self) -> &mut HeaderMap {
        self.0.headers_mut()
    }

    /// Replaces the status, which starts as 200.
    pub fn with_status(mut self, status: StatusCode) -> Self {
        *self.0.status_mut() = status;
        self
    }

    /// Sets a header, replacing any value that it had.
    pub fn with_header(mut self, name: HeaderName, value: &'static str) -> Self {
        self.0.headers_mut().insert(name, HeaderValue::from_static(value));
        self
    }

    pub(super) fn check_room(self, peer: &Peer) -> Result<Self, Refusal> {
        peer.check_room_for_buffer(Purpose::Read, &self.0.body()[0]).map(|()| self)
    }

    pub(super) fn send(self, peer: Arc<Peer>, purpose: Purpose) -> Response<SentBody> {
        if let Some(pieces) = self.1 {
            return self.0.map(|_| Either::Right(StreamBody { pieces, peer }));
        }
        let hold = peer.hold_buffer(purpose, &self.0.body()[0]);
        if hold.is_some() {
            peer.start_transfer();
        } else {
            peer.start_idling();
        }
        self.0.map(|parts| Either::Left(ReplyBody { parts, peer, hold }))
    }
}

impl From<Refusal> for Reply {
    fn from(refusal: Refusal) -> Self {
        let reply = Self::json(&refusal)
            .with_status(StatusCode::from_u16(refusal.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR))
            .with_header(header::CONTENT_TYPE, "application/problem+json");
        match refusal.reason {
            reason if reason.is_transient() => reply.with_header(header::RETRY_AFTER, "1"),
            Reason::Unauthorized => reply.with_header(header::WWW_AUTHENTICATE, "Bearer"),
            _ => reply,
        }
    }
}

#[derive(Debug)]
pub struct ReplyBody {
    parts: [Bytes; 2],
    peer: Arc<Peer>,
    hold: Option<Hold>,
}

impl Body for ReplyBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let Some(part) = self.parts.iter_mut().find(|part| !part.is_empty()) else {
            return Poll::Ready(None);
        };
        let piece = part.split_to(part.len().min(PIECE_BYTES));
        if self.hold.is_none() {
            return Poll::Ready(Some(Ok(Frame::data(piece))));
        }
        self.peer.note_progress();
        if !self.parts[0].is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(piece))));
        }
        // The last piece keeps the whole buffer alive until it is written, so the hold goes with it.
        let last = LastPiece { piece, peer: self.peer.clone(), _hold: self.hold.take() };
        Poll::Ready(Some(Ok(Frame::data(Bytes::from_owner(last)))))
    }

    fn is_end_stream(&self) -> bool {
        self.parts.iter().all(Bytes::is_empty)
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.parts.iter().map(|part| part.len() as u64).sum())
    }
}

struct LastPiece {
    piece: Bytes,
    peer: Arc<Peer>,
    _hold: Option<Hold>,
}

impl AsRef<[u8]> for LastPiece {
    fn as_ref(&self) -> &[u8] {
        &self.piece
    }
}

impl Drop for LastPiece {
    fn drop(&mut self) {
        self.peer.end_transfer();
    }
}
