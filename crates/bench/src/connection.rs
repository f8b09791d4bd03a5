use std::io;
use std::net::SocketAddr;

use pointsman_protocol::{Batch, Event, LearnerCall};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::BenchError;

/// A connection that sends ready-made requests. It shares its cores with what it measures, so it does little else.
#[derive(Debug)]
pub struct Connection {
    stream: TcpStream,
    received: Vec<u8>,
}

/// The whole HTTP request that posts these events: one alone, or several as a batch.
pub fn rewards_request(events: &[Event]) -> Vec<u8> {
    match events {
        [event] => post_request(LearnerCall::SendEvent.endpoint().path, event),
        _ => post_request(LearnerCall::SendBatch.endpoint().path, &Batch { events }),
    }
}

/// The whole HTTP request that gets `path`.
pub fn get_request(path: &str) -> Vec<u8> {
    format!("GET {path} HTTP/1.1\r\nhost: localhost\r\n\r\n").into_bytes()
}

/// The whole HTTP request that posts `body` as JSON.
pub fn post_request(path: &str, body: &impl Serialize) -> Vec<u8> {
    let body = serde_json::to_vec(body).expect("wire types serialise");
    let head = format!("POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n", body.len());
    [head.as_bytes(), &body].concat()
}

impl Connection {
    /// Connects, with Nagle's algorithm off so that it adds nothing to the timings.
    ///
    /// # Errors
    /// If nothing listens there.
    pub async fn open(address: SocketAddr) -> io::Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(Self { stream, received: Vec::with_capacity(4096) })
    }

    /// Sends a request of any protocol, and reads until `is_whole` says that the reply is complete.
    ///
    /// # Errors
    /// If the connection fails first.
    pub async fn exchange(
        &mut self,
        request: &[u8],
        mut is_whole: impl FnMut(&[u8]) -> bool,
    ) -> io::Result<&[u8]> {
        self.stream.write_all(request).await?;
        self.received.clear();
        loop {
            if self.stream.read_buf(&mut self.received).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            if is_whole(&self.received) {
                return Ok(&self.received);
            }
        }
    }

    /// Sends an HTTP request, and returns the status and body of the reply.
    ///
    /// # Errors
    /// If the connection fails first.
    pub async fn http(&mut self, request: &[u8]) -> io::Result<(u16, &[u8])> {
        let mut head = None;
        let is_whole = |received: &[u8]| {
            head = head.or_else(|| parse_head(received));
            head.is_some_and(|(_, start, length)| received.len() >= start + length)
        };
        let reply = self.exchange(request, is_whole).await?;
        let (status, start, _) = head.unwrap_or_default();
        Ok((status, &reply[start..]))
    }

    /// Gets and parses the JSON at `path`.
    ///
    /// # Errors
    /// If the answer is not a 200 with such JSON.
    pub async fn get<T: DeserializeOwned>(&mut self, path: &str) -> Result<T, BenchError> {
        match self.http(&get_request(path)).await? {
            (200, body) => Ok(serde_json::from_slice(body)?),
            (_, body) => Err(BenchError::Learner(String::from_utf8_lossy(body).into())),
        }
    }
}

/// The status, and where the body starts and how long it is.
fn parse_head(received: &[u8]) -> Option<(u16, usize, usize)> {
    let mut headers = [httparse::EMPTY_HEADER; 16];
    let mut response = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(start) = response.parse(received).ok()? else { return None };
    let length = response.headers.iter().find(|header| header.name == "content-length")?;
    Some((response.code?, start, str::from_utf8(length.value).ok()?.parse().ok()?))
}
