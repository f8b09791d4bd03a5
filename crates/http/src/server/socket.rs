//! Keeps most connections' read buffers small.
//!
//! hyper doubles a connection's buffer whenever a read fills it, and never gives that memory back. So only a few
//! connections may fill theirs, and the others read just less than its first size at a time.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

use super::peers::Peer;

const SMALL_READ_BYTES: usize = 8 * 1024 - 1;

pub struct Socket<S> {
    pub stream: S,
    pub peer: Arc<Peer>,
}

impl<S: AsyncRead + Unpin> AsyncRead for Socket<S> {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let Self { stream, peer } = self.get_mut();
        // A body can be read in pieces, but a long head must be held whole.
        if !peer.has_large_buffer() && peer.buffered_bytes() > SMALL_READ_BYTES && !peer.seize_large_buffer()
        {
            return Poll::Ready(Err(io::ErrorKind::OutOfMemory.into()));
        }
        if peer.has_large_buffer() {
            return Pin::new(stream).poll_read(context, buffer);
        }
        let before = buffer.filled().len();
        ready!(pin!(stream.take(SMALL_READ_BYTES as u64)).poll_read(context, buffer))?;
        let bytes = buffer.filled().len() - before;
        peer.note_buffered(bytes);
        if bytes == SMALL_READ_BYTES {
            peer.claim_large_buffer();
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Socket<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    /// Otherwise hyper would copy replies into a buffer of its own.
    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
