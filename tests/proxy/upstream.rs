//! An upstream that does as each test tells it, and a client that reads a stream piece by piece.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::{Client, PATIENCE};

pub const DONE: &str = "data: [DONE]\n\n";

type Behaviour = Arc<dyn Fn(&mut Exchange) + Send + Sync>;

pub struct Upstream {
    pub url: String,
    state: Arc<State>,
}

struct State {
    behaviour: Mutex<Behaviour>,
    received: Mutex<Vec<Received>>,
    connections: AtomicUsize,
    hang_ups: AtomicUsize,
}

#[derive(Clone, Debug)]
pub struct Received {
    pub head: String,
    pub body: String,
}

pub struct Exchange<'a> {
    pub request: Value,
    /// A write has failed.
    pub is_cut_off: bool,
    socket: &'a TcpStream,
    state: &'a State,
}

impl Upstream {
    /// It answers "hello" until it is told otherwise.
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let state = Arc::new(State {
            behaviour: Mutex::new(Arc::new(|exchange: &mut Exchange| exchange.say("hello"))),
            received: Mutex::default(),
            connections: AtomicUsize::new(0),
            hang_ups: AtomicUsize::new(0),
        });
        let upstream = Self { url, state: state.clone() };
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                state.connections.fetch_add(1, SeqCst);
                let state = state.clone();
                std::thread::spawn(move || serve(&socket, &state));
            }
        });
        upstream
    }

    pub fn will(&self, behaviour: impl Fn(&mut Exchange) + Send + Sync + 'static) {
        *self.state.behaviour.lock().unwrap() = Arc::new(behaviour);
    }

    pub fn received(&self) -> Vec<Received> {
        self.state.received.lock().unwrap().clone()
    }

    pub fn connections(&self) -> usize {
        self.state.connections.load(SeqCst)
    }

    /// How often [`Exchange::stall`] has seen the proxy close the connection.
    pub fn hang_ups(&self) -> usize {
        self.state.hang_ups.load(SeqCst)
    }
}

fn serve(socket: &TcpStream, state: &State) -> std::io::Result<()> {
    socket.set_nodelay(true)?;
    let mut reader = BufReader::new(socket);
    loop {
        let (mut head, mut body) = (String::new(), String::new());
        while reader.read_line(&mut head)? > "\r\n".len() {}
        let Some(length) = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())
        else {
            return Ok(());
        };
        (&mut reader).take(length).read_to_string(&mut body)?;
        let request = serde_json::from_str(&body).unwrap_or_default();
        state.received.lock().unwrap().push(Received { head, body });
        let behaviour = state.behaviour.lock().unwrap().clone();
        let mut exchange = Exchange { request, is_cut_off: false, socket, state };
        behaviour(&mut exchange);
        // A request that came just before the shutdown can still be read, but no real server would take it.
        if exchange.is_cut_off {
            return Ok(());
        }
    }
}

pub fn usage() -> Value {
    json!({"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 400}})
}

pub fn whole(content: &str, finish_reason: &str) -> Value {
    let message = json!({"role": "assistant", "content": content});
    json!({"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}], "usage": usage()})
}

pub fn chunk(content: &str, finish_reason: Option<&str>) -> Value {
    json!({"choices": [{"index": 0, "delta": {"content": content}, "finish_reason": finish_reason}]})
}

pub fn event(data: &Value) -> String {
    format!("data: {data}\n\n")
}

/// A stream as OpenAI sends it, which has a `usage` in every chunk if that was asked for.
pub fn events(content: &str, finish_reason: &str, has_usage: bool) -> Vec<String> {
    let mut chunks = vec![chunk("", None), chunk(content, None), chunk("", Some(finish_reason))];
    if has_usage {
        chunks.iter_mut().for_each(|chunk| chunk["usage"] = Value::Null);
        chunks.push(json!({"choices": [], "usage": usage()}));
    }
    chunks.iter().map(event).chain([DONE.into()]).collect()
}

impl Exchange<'_> {
    pub fn say(&mut self, content: &str) {
        self.finish(content, "stop");
    }

    /// Answers whole or in a stream, as it was asked to.
    pub fn finish(&mut self, content: &str, finish_reason: &str) {
        if self.request["stream"] != true {
            return self.answer(200, "", whole(content, finish_reason));
        }
        let has_usage = self.request["stream_options"]["include_usage"] == true;
        self.stream(&events(content, finish_reason, has_usage));
        self.send("");
    }

    /// `headers` are whole lines.
    pub fn answer(&mut self, status: u16, headers: &str, body: impl ToString) {
        let body = body.to_string();
        let head = format!("HTTP/1.1 {status} \r\n{headers}content-type: application/json");
        self.write(&format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()));
    }

    /// Begins a stream with these pieces.
    pub fn stream(&mut self, pieces: &[String]) {
        self.write(
            "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n",
        );
        pieces.iter().for_each(|piece| self.send(piece));
    }

    /// One piece of a stream. An empty one ends it.
    pub fn send(&mut self, piece: &str) {
        self.write(&format!("{:x}\r\n{piece}\r\n", piece.len()));
    }

    pub fn break_off(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Both);
        self.is_cut_off = true;
    }

    /// Says nothing until the proxy hangs up.
    pub fn stall(&mut self) {
        let _ = self.socket.read(&mut [0]);
        self.state.hang_ups.fetch_add(1, SeqCst);
    }

    fn write(&mut self, text: &str) {
        self.is_cut_off |= self.socket.write_all(text.as_bytes()).is_err();
    }
}

/// A chat request whose answer has not all been read. Dropping it hangs up.
pub struct OpenCall {
    socket: TcpStream,
    pub seen: String,
}

impl OpenCall {
    pub fn send(proxy: &Client, body: &Value) -> Self {
        let (mut socket, body) = (TcpStream::connect(proxy.address()).unwrap(), body.to_string());
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let head = format!("POST /v1/chat/completions HTTP/1.1\r\ncontent-length: {}", body.len());
        socket.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
        Self { socket, seen: String::new() }
    }

    /// Reads until `text` has come, or else until the connection is closed. Returns whether it came.
    pub fn reads(&mut self, text: &str) -> bool {
        let mut buffer = [0; 4096];
        while !self.seen.contains(text) {
            match self.socket.read(&mut buffer).unwrap() {
                0 => return false,
                length => self.seen += &String::from_utf8_lossy(&buffer[..length]),
            }
        }
        true
    }

    pub fn decision_id(&self) -> &str {
        self.seen.lines().find_map(|line| line.strip_prefix("x-pointsman-decision-id: ")).unwrap()
    }
}
