//! The server over pipes in memory, with time paused and small limits.

mod connections;
mod memory;

use std::future::pending;
use std::io;
use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use pointsman_protocol::Refusal;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{sleep, timeout};

use super::{Api, Call, Entry, Guard, Handler, Limits, Listener, Reply, accept_until};

const KB: usize = 1 << 10;
const LARGE: usize = 600 * KB;
const LIMITS: Limits = Limits {
    connections: 16,
    large_buffers: 1,
    read_bytes: 2 * LARGE,
    write_bytes: 2 * LARGE,
    reserve_bytes: 64 * KB,
};
const MOMENT: Duration = Duration::from_millis(50);
const SECOND: Duration = Duration::from_secs(1);

struct TestApi;

impl Api for TestApi {
    fn entry(&self, _: &str) -> Entry {
        Entry::UNKNOWN
    }

    async fn answer(&self, mut call: Call) -> Result<Reply, Refusal> {
        static SHARED: LazyLock<Bytes> = LazyLock::new(|| vec![0; LARGE].into());
        let body: Bytes = match call.path() {
            "/length" => call.post_body(LARGE).await?.len().to_string().into(),
            "/shared" => SHARED.clone(),
            "/medium" => vec![0; 20 * KB].into(),
            "/large" => vec![0; LARGE].into(),
            "/patient" => call.wait_for_large_reply().await.map(|()| vec![0; LARGE].into())?,
            "/slow" => {
                let bytes = call.query("reserve")?.concat().parse().unwrap_or(0);
                call.reserve(bytes)?;
                sleep(30 * SECOND).await;
                Bytes::new()
            }
            _ => Bytes::new(),
        };
        Ok(Reply::new("text/plain", body))
    }
}

impl Listener for UnboundedReceiver<DuplexStream> {
    type Stream = DuplexStream;

    async fn next_stream(&mut self) -> io::Result<DuplexStream> {
        match self.recv().await {
            Some(stream) => Ok(stream),
            None => pending().await,
        }
    }
}

struct TestServer(UnboundedSender<DuplexStream>);

impl TestServer {
    fn start() -> Self {
        Self::start_until(pending())
    }

    fn start_until(stop: impl Future<Output = ()> + Send + 'static) -> Self {
        let ((connections, listener), guard) = (unbounded_channel(), Guard::default());
        tokio::spawn(accept_until(listener, Handler { api: TestApi, guard }, LIMITS, stop, 60 * SECOND));
        Self(connections)
    }

    /// Connects and sends `text`, and lets the server get on with it.
    async fn send(&self, text: &str) -> Client {
        let (near, far) = duplex(64 * KB);
        self.0.send(far).unwrap();
        let mut client = Client(BufReader::new(near));
        client.send(text).await;
        client
    }

    async fn get(&self, path: &str) -> Client {
        self.send(&format!("GET {path} HTTP/1.1\r\n\r\n")).await
    }

    /// Announces a body of `length` bytes, and sends `sent` of them.
    async fn post(&self, length: usize, sent: usize) -> Client {
        self.send(&format!("POST /length HTTP/1.1\r\ncontent-length: {length}\r\n\r\n{}", " ".repeat(sent)))
            .await
    }
}

struct Client(BufReader<DuplexStream>);

impl Client {
    async fn send(&mut self, text: &str) {
        let _ = self.0.write_all(text.as_bytes()).await;
        sleep(MOMENT).await;
    }

    /// The next reply's status and body; `None` if the connection ends before all of it has come.
    async fn reply(&mut self) -> Option<(u16, String)> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            self.0.read_line(&mut head).await.ok().filter(|&bytes| bytes > 0)?;
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        let mut body = vec![0; length.parse().unwrap()];
        self.0.read_exact(&mut body).await.ok()?;
        Some((head[9..12].parse().unwrap(), String::from_utf8(body).unwrap()))
    }

    async fn status(&mut self) -> Option<u16> {
        self.reply().await.map(|(status, _)| status)
    }

    async fn is_closed(&mut self) -> bool {
        timeout(Duration::from_millis(1), self.0.read_to_end(&mut Vec::new())).await.is_ok()
    }
}
