//! Connections to one upstream, kept for the next call.
//!
//! A connection has no task of its own, as it would in hyper's pooling client: the request that uses it drives it.
//! That client hands over a stream one chunk at a time between tasks, which costs a write to the socket for each.

use std::collections::VecDeque;
use std::error::Error;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming};
use hyper::client::conn::http1;
use hyper::{Request, Response, Uri};
use hyper_rustls::{ConfigBuilderExt, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use parking_lot::Mutex;
use rustls::{ClientConfig, RootCertStore};
use tower_service::Service;

use crate::request::EditedBody;

/// A dead host should not use up the time that a slow answer is allowed. This takes in the name's lookup and TLS.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Providers keep an idle connection for a minute or more.
const IDLE_TIMEOUT: Duration = Duration::from_secs(45);
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);
/// A kept connection that fails this soon, with no answer begun, is taken to have been closed for idleness.
const STALE_WITHIN: Duration = Duration::from_secs(1);
/// Bounds an answer's head, and what hyper buffers for a connection.
const BUFFER_BYTES: usize = 64 << 10;

pub type Connector = HttpsConnector<HttpConnector>;
pub type ConnectionError = Box<dyn Error + Send + Sync>;
type Driver = http1::Connection<<Connector as Service<Uri>>::Response, EditedBody>;
/// Each with the end of its last use, oldest first.
type Idle = Mutex<VecDeque<(Instant, Box<Connection>)>>;

/// Plain HTTP must work in an image that has no certificates.
pub fn connector(needs_tls: bool) -> io::Result<Connector> {
    #[expect(deprecated, reason = "ring is the one provider that is built")]
    let tls = ClientConfig::builder();
    let tls =
        if needs_tls { tls.with_native_roots()? } else { tls.with_root_certificates(RootCertStore::empty()) };
    let mut tcp = HttpConnector::new();
    // It is shared among a host's addresses, so that a dead one leaves time for the next.
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT / 2));
    // Or a NAT on the way may forget a call whose model thinks for minutes.
    tcp.set_keepalive(Some(Duration::from_secs(30)));
    tcp.set_nodelay(true);
    tcp.enforce_http(false);
    let builder = HttpsConnectorBuilder::new().with_tls_config(tls.with_no_client_auth());
    Ok(builder.https_or_http().enable_http1().wrap_connector(tcp))
}

#[derive(Debug)]
pub struct Pool {
    connector: Connector,
    uri: Uri,
    idle: Arc<Idle>,
}

#[derive(Debug)]
struct Connection {
    sender: http1::SendRequest<EditedBody>,
    /// `None` once it has closed.
    driver: Option<Driver>,
}

/// An answer's body. At its end the connection goes back to the pool; dropping it before then closes the connection.
pub struct PooledBody {
    body: Incoming,
    connection: Option<Box<Connection>>,
    idle: Arc<Idle>,
}

impl Pool {
    pub fn new(connector: Connector, uri: Uri) -> Self {
        let idle = Arc::default();
        tokio::spawn(close_idle(Arc::downgrade(&idle)));
        Self { connector, uri, idle }
    }

    /// Sends a request, which is made a second time if a kept connection turns out to have been closed.
    pub async fn send(
        &self,
        request: impl Fn() -> Request<EditedBody>,
    ) -> Result<Response<PooledBody>, ConnectionError> {
        let kept = self.idle.lock().pop_back();
        if let Some((_, connection)) = kept {
            let sent_at = Instant::now();
            match self.send_on(connection, request()).await {
                Err(error) if !error.is_parse() && sent_at.elapsed() < STALE_WITHIN => {}
                outcome => return Ok(outcome?),
            }
        }
        // Boxed, or every request would have room for a TLS handshake.
        let connection = Box::pin(tokio::time::timeout(CONNECT_TIMEOUT, self.connect())).await;
        let connection = connection.map_err(|_| io::Error::from(io::ErrorKind::TimedOut))??;
        Ok(self.send_on(connection, request()).await?)
    }

    async fn connect(&self) -> Result<Box<Connection>, ConnectionError> {
        let mut connector = self.connector.clone();
        poll_fn(|context| connector.poll_ready(context)).await?;
        let socket = connector.call(self.uri.clone()).await?;
        let (sender, driver) = http1::Builder::new().max_buf_size(BUFFER_BYTES).handshake(socket).await?;
        Ok(Box::new(Connection { sender, driver: Some(driver) }))
    }

    async fn send_on(
        &self,
        mut connection: Box<Connection>,
        request: Request<EditedBody>,
    ) -> hyper::Result<Response<PooledBody>> {
        let mut response = pin!(connection.sender.send_request(request));
        let response = poll_fn(|context| {
            connection.drive(context);
            response.as_mut().poll(context)
        });
        let response = response.await?;
        Ok(response.map(|body| PooledBody { body, connection: Some(connection), idle: self.idle.clone() }))
    }
}

impl Connection {
    /// Reads and writes what can be. An error comes out of the response or its body.
    fn drive(&mut self, context: &mut Context) {
        if self.driver.as_mut().is_some_and(|driver| Pin::new(driver).poll(context).is_ready()) {
            self.driver = None;
        }
    }
}

impl Body for PooledBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let Self { body, connection, idle } = &mut *self;
        let mut polled = Pin::new(&mut *body).poll_frame(context);
        if let (Poll::Pending, Some(connection)) = (&polled, &mut *connection) {
            connection.drive(context);
            polled = Pin::new(body).poll_frame(context);
        }
        let frame = ready!(polled);
        if let Some(mut connection) = connection.take_if(|_| frame.is_none()) {
            if !connection.sender.is_ready() {
                connection.drive(context);
            }
            if connection.sender.is_ready() {
                idle.lock().push_back((Instant::now(), connection));
            }
        }
        Poll::Ready(frame)
    }
}

async fn close_idle(idle: Weak<Idle>) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        let Some(idle) = idle.upgrade() else { return };
        let mut idle = idle.lock();
        while idle.pop_front_if(|(used_at, _)| used_at.elapsed() > IDLE_TIMEOUT).is_some() {}
    }
}
