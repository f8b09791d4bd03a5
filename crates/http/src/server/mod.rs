//! The accept loop, and the steps of a request: guard, body, route, reply.

mod budget;
mod call;
mod cross_origin;
mod guard;
mod limits;
mod peers;
mod reply;
mod socket;
mod stream;
#[cfg(test)]
mod tests;

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, header};
use hyper_util::rt::TokioIo;
use pointsman_protocol::{Access, Endpoint, Method, Reason, Refusal};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{interval, sleep, timeout};

use self::budget::Purpose;
pub use self::call::Call;
pub use self::guard::{Guard, Token};
use self::limits::{Limits, MAX_CONNECTIONS};
use self::peers::{Peer, Peers};
pub use self::reply::Reply;
use self::reply::SentBody;
use self::socket::Socket;

/// Bounds a request's head, and what hyper buffers in each direction.
const BUFFER_BYTES: usize = 64 * 1024;

/// Marks routes that pass their calls on to other servers. A client's hang-up then cancels its call, more and larger
/// calls may wait, and web pages of any site may call if there is an API token.
#[derive(Clone, Copy, Debug)]
pub struct Relay {
    /// The headers of an answer that a web page may read, with commas between.
    pub exposed_headers: &'static str,
}

/// What a request needs before it is answered.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    /// Which token, if any, the caller must send.
    pub access: Access,
    /// The method; `None` if any will do, as for a path that is not served.
    pub method: Option<Method>,
}

impl Entry {
    /// The entry of a path that is not served. It needs the token, so only callers who have it get a 404.
    pub const UNKNOWN: Self = Self { access: Access::Api, method: None };

    /// The methods that the path takes, unless `used` is one of them.
    fn other_methods(self, used: &hyper::Method) -> Option<&'static str> {
        match (self.method?, used) {
            (Method::Get, &hyper::Method::GET | &hyper::Method::HEAD)
            | (Method::Post, &hyper::Method::POST) => None,
            (Method::Get, _) => Some("GET, HEAD"),
            (Method::Post, _) => Some("POST"),
        }
    }
}

impl From<Endpoint> for Entry {
    fn from(Endpoint { access, method, .. }: Endpoint) -> Self {
        Self { access, method: Some(method) }
    }
}

/// A set of routes that a [`Server`] can serve.
pub trait Api: Send + Sync + 'static {
    /// Whether these routes are a relay's.
    const RELAY: Option<Relay> = None;

    /// Who may ask for this path, and how.
    fn entry(&self, path: &str) -> Entry;

    /// Answers a request that has the token and the method of its path.
    fn answer(&self, call: Call) -> impl Future<Output = Result<Reply, Refusal>> + Send;

    /// Called when the guard refuses a request, so that it can be counted.
    fn turned_away(&self, _path: &str, _reason: Reason) {}

    /// Called when the server begins to stop. Release any calls that are being held, since the server waits
    /// for them.
    fn stopping(&self) {}

    /// The answer to a request with the wrong token or method.
    fn word_refusal(&self, _path: &str, refusal: Refusal) -> Reply {
        refusal.into()
    }
}

/// A bound socket that does not accept yet.
#[derive(Debug)]
pub struct Server {
    listener: TcpListener,
    guard: Guard,
}

impl Server {
    /// Binds `address` and listens. Connections wait in the backlog until [`serve`](Self::serve) is called.
    ///
    /// # Errors
    /// If it is taken, or is not this machine's.
    pub fn bind(address: SocketAddr, guard: Guard) -> io::Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        Ok(Self { listener: socket.listen(MAX_CONNECTIONS as u32)?, guard })
    }

    /// The address bound, with the port that the system chose if it was 0.
    ///
    /// # Errors
    /// If the system cannot report the socket's address.
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Serves until `stop`, then gives requests already taken in up to `drain` to be answered, and closes the rest.
    pub async fn serve<R: Api>(self, api: R, stop: impl Future<Output = ()>, drain: Duration) {
        let handler = Handler { api, guard: self.guard };
        let limits = if R::RELAY.is_some() { Limits::for_a_relay() } else { Limits::for_this_process() };
        accept_until(self.listener, handler, limits, stop, drain).await;
    }
}

/// Where connections come from.
trait Listener {
    type Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static;

    fn next_stream(&mut self) -> impl Future<Output = io::Result<Self::Stream>> + Send;
}

impl Listener for TcpListener {
    type Stream = TcpStream;

    async fn next_stream(&mut self) -> io::Result<TcpStream> {
        let (stream, _) = self.accept().await?;
        let _ = stream.set_nodelay(true);
        Ok(stream)
    }
}

async fn accept_until<R: Api>(
    mut listener: impl Listener,
    handler: Handler<R>,
    limits: Limits,
    stop: impl Future<Output = ()>,
    drain: Duration,
) {
    let (handler, peers) = (Arc::new(handler), Arc::new(Peers::new(limits)));
    let (mut stop, mut eviction) = (pin!(stop), interval(Duration::from_millis(500)));
    loop {
        tokio::select! {
            () = &mut stop => break,
            _ = eviction.tick() => peers.evict_stalled(),
            accepted = listener.next_stream() => match accepted {
                Ok(stream) => peers.admit(|peer| serve_connection(stream, handler.clone(), peer)).await,
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(100)).await;
                }
            },
        }
    }
    drop(listener);
    handler.api.stopping();
    let _ = timeout(drain, peers.drain()).await;

    if timeout(drain, peers.drain()).await.is_err() {
        peers.close_all().await;
    }
}

struct Handler<R> {
    api: R,
    guard: Guard,
}

async fn serve_connection<R: Api>(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    handler: Arc<Handler<R>>,
    peer: Arc<Peer>,
) {
    let (socket, service) =
        (Socket { stream, peer: peer.clone() }, service_fn(|request| respond(request, &handler, &peer)));
    // A client may close its sending half and still wait for the answer, as `nc` does. That looks just like a
    // hang-up, which a relay must notice.
    let mut connection = pin!(
        http1::Builder::new()
            .half_close(R::RELAY.is_none())
            .max_buf_size(BUFFER_BYTES)
            .serve_connection(TokioIo::new(socket), service)
    );
    tokio::select! {
        biased;
        _ = &mut connection => return,
        () = peer.asked_to_finish() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}

async fn respond<R: Api>(
    request: Request<Incoming>,
    handler: &Handler<R>,
    peer: &Arc<Peer>,
) -> Result<Response<SentBody>, std::convert::Infallible> {
    peer.start_work();
    let purpose = Purpose::of(request.method());
    // Any origin may call if a token is required: a browser never adds a bearer token by itself, so a page
    // that has one was given it.
    let page_may_call = R::RELAY
        .filter(|_| handler.guard.api_token.is_some() && request.headers().contains_key(header::ORIGIN));
    if page_may_call.is_some() && request.method() == hyper::Method::OPTIONS {
        return Ok(cross_origin::preflight(request.headers()).send(peer.clone(), purpose));
    }
    let entry = handler.api.entry(request.uri().path());
    let admitted = handler.guard.check(entry.access, request.headers());
    let other_methods = entry.other_methods(request.method());
    // Make a `Call` even for a refused request, since dropping it drains the body.
    let call = Call::new(request, peer.clone());
    let answer = match (admitted, other_methods) {
        (Ok(()), None) => handler.api.answer(call).await,
        (Ok(()), Some(methods)) => {
            let refusal =
                Refusal::new(Reason::MethodNotAllowed, format!("use {}", methods.replace(',', " or")));
            Ok(handler.api.word_refusal(call.path(), refusal).with_header(header::ALLOW, methods))
        }
        (Err(refusal), _) => {
            handler.api.turned_away(call.path(), refusal.reason);
            Ok(handler.api.word_refusal(call.path(), refusal))
        }
    };
    // The answer to a write may tell of a commit, so only a read can still be turned into a refusal.
    let answer =
        answer.and_then(|reply| if purpose == Purpose::Read { reply.check_room(peer) } else { Ok(reply) });
    let mut reply = answer.unwrap_or_else(Reply::from);
    if let Some(relay) = page_may_call {
        reply = cross_origin::readable(reply, relay.exposed_headers);
    }
    Ok(reply.send(peer.clone(), purpose))
}
