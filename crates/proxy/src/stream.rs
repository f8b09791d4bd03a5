//! A streamed answer: held until its first token, and then passed on as it comes.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body, Frame};
use hyper::{HeaderMap, StatusCode};
use tokio::time::{Instant, Sleep, sleep};

use crate::arm::Arm;
use crate::attempts::Attempts;
use crate::events::{EventReader, StreamError};
use crate::failure::Failure;
use crate::pool::PooledBody;
use crate::request::Expectation;

pub const EVENT_STREAM: &str = "text/event-stream; charset=utf-8";

/// Events that have already come are sent together, up to about this much.
const GATHERED_BYTES: usize = 16 << 10;
/// How long the body's end is awaited after `[DONE]`, so that the connection can be used again.
const END_PATIENCE: Duration = Duration::from_secs(1);

pub struct UpstreamStream {
    /// `None` once it has ended.
    body: Option<PooledBody>,
    pub events: EventReader,
    expectation: Expectation,
}

impl UpstreamStream {
    pub fn new(body: PooledBody, hides_usage: bool, expectation: Expectation) -> Self {
        Self { body: Some(body), events: EventReader::new(hides_usage), expectation }
    }

    /// Reads until there is output, or there will be none.
    pub async fn read_to_first_token(&mut self, arm: &Arm) -> Result<(), Box<Failure>> {
        while !(self.events.summary.has_output || self.events.is_done || self.body.is_none()) {
            poll_fn(|context| self.poll_piece(context, arm)).await?;
        }
        Ok(())
    }

    /// Whether all of the answer has come, though its usage may not have.
    fn is_whole(&self) -> bool {
        self.events.is_done || self.events.summary.finished_choices >= self.expectation.choices
    }

    fn poll_piece(&mut self, context: &mut Context, arm: &Arm) -> Poll<Result<(), Box<Failure>>> {
        let Some(body) = &mut self.body else { return Poll::Ready(Ok(())) };
        let read = match ready!(Pin::new(body).poll_frame(context)) {
            Some(Ok(frame)) => frame.data_ref().map_or(Ok(()), |piece| self.events.read(piece)),
            Some(Err(error)) => return Poll::Ready(Err(Failure::connection(&error))),
            None => {
                self.body = None;
                self.events.finish()
            }
        };
        Poll::Ready(read.map_err(|error| match error {
            StreamError::TooLarge => Failure::too_large(),
            StreamError::Reported(json) => {
                Failure::reported(StatusCode::OK, HeaderMap::new(), &json, arm.settings.api_key.as_ref())
            }
        }))
    }
}

/// The body that the client gets. Dropping it closes the upstream's connection.
pub struct RelayedStream {
    upstream: Box<UpstreamStream>,
    attempts: Attempts,
    silence: Pin<Box<Sleep>>,
}

impl RelayedStream {
    pub fn new(upstream: Box<UpstreamStream>, attempts: Attempts) -> Self {
        let silence = Box::pin(sleep(attempts.arm().settings.timeouts.idle));
        let mut stream = Self { upstream, attempts, silence };
        stream.note_progress();
        stream
    }

    /// Reports the completion before `[DONE]` is sent on, since clients hang up as soon as they have read
    /// that.
    fn note_progress(&mut self) {
        if self.upstream.body.is_none() {
            self.end(None);
        } else if self.upstream.events.is_done && self.attempts.is_under_way() {
            self.complete_if_whole();
            self.silence.as_mut().reset(Instant::now() + END_PATIENCE);
        }
    }

    fn complete_if_whole(&mut self) {
        if self.attempts.is_under_way() && self.upstream.is_whole() {
            self.attempts.complete(self.upstream.events.summary.usage);
        }
    }

    /// Ends the stream. The status has already been sent, so a failure is reported in an event, as OpenAI
    /// does.
    fn end(&mut self, failure: Option<Box<Failure>>) {
        self.upstream.body = None;
        self.complete_if_whole();
        if self.attempts.is_under_way() {
            let failure = failure.unwrap_or_else(|| {
                Failure::bad_gateway(
                    "upstream_connection",
                    "the upstream's stream ended before its answer did",
                )
            });
            self.attempts.give_up(&failure);
            self.upstream.events.append(failure.body().to_string().as_bytes());
        }
    }

    /// Reads what the upstream has sent. It is ready when the client should get what has gathered, or at the end.
    fn poll_upstream(&mut self, context: &mut Context) -> Poll<()> {
        let mut has_heard = false;
        while self.upstream.body.is_some() && self.upstream.events.outgoing_bytes() < GATHERED_BYTES {
            let idle = self.attempts.arm().settings.timeouts.idle;
            match self.upstream.poll_piece(context, self.attempts.arm()) {
                Poll::Ready(Ok(())) => {
                    if !std::mem::replace(&mut has_heard, true) && self.attempts.is_under_way() {
                        self.silence.as_mut().reset(Instant::now() + idle);
                    }
                    self.note_progress();
                }
                Poll::Ready(Err(failure)) => self.end(Some(failure)),
                Poll::Pending if self.upstream.events.outgoing_bytes() > 0 => break,
                Poll::Pending => {
                    ready!(self.silence.as_mut().poll(context));
                    self.end(Some(Failure::timeout(&format!(
                        "the upstream's stream was silent for {idle:?}"
                    ))));
                }
            }
        }
        Poll::Ready(())
    }
}

impl Body for RelayedStream {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        ready!(self.poll_upstream(context));
        let events = self.upstream.events.take_outgoing();
        Poll::Ready((!events.is_empty()).then(|| Ok(Frame::data(self.attempts.arm().without_key(events)))))
    }
}

/// A client may hang up at the last `finish_reason`, and has been served all the same.
impl Drop for RelayedStream {
    fn drop(&mut self) {
        self.complete_if_whole();
    }
}
