//! One address in front of learners that come and go, so that a restart needs no fixed port.

use std::sync::{Arc, Mutex};

use pointsman_protocol::EVENT_VERSION_HEADER;
use tokio::io::{
    AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, copy, copy_bidirectional,
    sink,
};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Builder;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;

use crate::support::Client;

pub struct Front {
    pub url: String,
    behind: Arc<Mutex<Behind>>,
}

#[derive(Clone)]
enum Behind {
    Nothing,
    Learner(String),
    Answer(u16, &'static str),
    Proxy(Arc<Proxy>),
}

/// Given a request's method, path and body, it answers.
type Proxy = dyn Fn(&str, &str, &str) -> Response + Send + Sync;

pub struct Response {
    pub status: u16,
    /// Whole lines.
    pub headers: String,
    pub body: String,
}

impl Response {
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self { status, headers: String::new(), body: body.to_string() }
    }

    /// What `learner` answers.
    pub fn from(learner: &Client, method: &str, path: &str, body: &str) -> Self {
        let Ok(reply) = learner.request(method, path, body.as_bytes()) else { return Self::new(502, "") };
        let version = reply.headers.get(EVENT_VERSION_HEADER).map(|value| value.to_str().unwrap());
        let headers =
            version.map(|version| format!("{EVENT_VERSION_HEADER}: {version}\r\n")).unwrap_or_default();
        Self { headers, ..Self::new(reply.status, reply.text) }
    }

    async fn send(self, stream: &mut (impl AsyncWrite + Unpin)) -> std::io::Result<()> {
        let Self { status, headers, body } = self;
        let head =
            format!("HTTP/1.1 {status} \r\n{headers}connection: close\r\ncontent-length: {}", body.len());
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await
    }
}

impl Front {
    /// It hangs up on everyone until it is given a learner.
    pub fn new() -> Self {
        Self::start(None)
    }

    /// Answers every request alike.
    pub fn answering(status: u16, body: &'static str) -> Self {
        let front = Self::new();
        *front.behind.lock().unwrap() = Behind::Answer(status, body);
        front
    }

    /// Speaks TLS. Also returns its certificate, as PEM.
    pub fn secure() -> (Self, String) {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        #[expect(deprecated, reason = "it picks ring, the one provider that is built")]
        let tls = ServerConfig::builder().with_no_client_auth();
        let tls =
            tls.with_single_cert(vec![identity.cert.der().clone()], identity.signing_key.into()).unwrap();
        (Self::start(Some(Arc::new(tls).into())), identity.cert.pem())
    }

    pub fn lead_to(&self, learner: &Client) {
        *self.behind.lock().unwrap() = Behind::Learner(learner.address().into());
    }

    /// Answers each request by a function of its method, path and body.
    pub fn proxy(&self, proxy: impl Fn(&str, &str, &str) -> Response + Send + Sync + 'static) {
        *self.behind.lock().unwrap() = Behind::Proxy(Arc::new(proxy));
    }

    /// Open connections stay. Call it before a learner stops, since its port may then go to another test.
    pub fn lead_nowhere(&self) {
        *self.behind.lock().unwrap() = Behind::Nothing;
    }

    fn start(tls: Option<TlsAcceptor>) -> Self {
        let runtime = Builder::new_current_thread().enable_io().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url =
            format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr().unwrap());
        let behind = Arc::new(Mutex::new(Behind::Nothing));
        let front = Self { url, behind: behind.clone() };
        let accept = async move {
            while let Ok((stream, _)) = listener.accept().await {
                let behind = behind.lock().unwrap().clone();
                match tls.clone() {
                    Some(tls) => tokio::spawn(async move { serve(tls.accept(stream).await?, behind).await }),
                    None => tokio::spawn(serve(stream, behind)),
                };
            }
        };
        std::thread::spawn(move || runtime.block_on(accept));
        front
    }
}

async fn serve(mut stream: impl AsyncRead + AsyncWrite + Unpin, behind: Behind) -> std::io::Result<()> {
    match behind {
        Behind::Nothing => {}
        Behind::Learner(address) => {
            _ = copy_bidirectional(&mut stream, &mut TcpStream::connect(address).await?).await?
        }
        Behind::Answer(status, body) => {
            stream.read_u8().await?;
            Response::new(status, body).send(&mut stream).await?;
            copy(&mut stream, &mut sink()).await?;
        }
        Behind::Proxy(proxy) => {
            let (mut stream, mut head) = (BufReader::new(stream), String::new());
            while stream.read_line(&mut head).await? > "\r\n".len() {}
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let mut body = String::new();
            (&mut stream).take(length.unwrap_or(0)).read_to_string(&mut body).await?;
            let answer = move || {
                let mut words = head.split(' ');
                Some(proxy(words.next()?, words.next()?, &body))
            };
            if let Some(response) = tokio::task::spawn_blocking(answer).await? {
                response.send(&mut stream).await?;
            }
        }
    }
    Ok(())
}
