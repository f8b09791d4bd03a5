//! A reply that is sent as it comes. Only the time in which its client does not read counts as a stall.

use std::convert::Infallible;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Body, Frame};

use super::peers::Peer;

pub struct Pieces(Pin<Box<dyn Body<Data = Bytes, Error = Infallible> + Send>>);

impl Pieces {
    pub fn new(body: impl Body<Data = Bytes, Error = Infallible> + Send + 'static) -> Self {
        Self(Box::pin(body))
    }
}

impl fmt::Debug for Pieces {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Pieces")
    }
}

#[derive(Debug)]
pub struct StreamBody {
    pub pieces: Pieces,
    pub peer: Arc<Peer>,
}

impl Body for StreamBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let polled = self.pieces.0.as_mut().poll_frame(context);
        match polled {
            Poll::Pending => self.peer.start_work(),
            // hyper asks again at once, unless its buffer is full.
            Poll::Ready(Some(_)) => self.peer.start_transfer(),
            Poll::Ready(None) => self.peer.start_idling(),
        }
        polled
    }
}
