use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

/// The network between a learner and its database.
pub struct Relay {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    streams: Vec<TcpStream>,
    silent: bool,
    delay: Duration,
    trap: Option<(&'static [u8], Trap)>,
    swallow_reply: bool,
}

/// What befalls the next request that holds some bytes.
#[derive(Clone, Copy)]
pub enum Trap {
    /// The connection is cut before it reaches the server.
    LoseRequest,
    /// The server gets it and answers, and then the connection is cut.
    LoseReply,
    /// The server gets it up to those bytes, and then the network goes silent.
    FallSilent,
}

impl Relay {
    pub fn to(server_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = relay.state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", server_port)) else { continue };
                for (from, to, is_request) in [(&client, &server, true), (&server, &client, false)] {
                    let (from, to, state) =
                        (from.try_clone().unwrap(), to.try_clone().unwrap(), state.clone());
                    to.set_nodelay(true).unwrap();
                    state.lock().unwrap().streams.push(from.try_clone().unwrap());
                    thread::spawn(move || pump(from, to, is_request, &state));
                }
            }
        });
        relay
    }

    pub fn cut(&self) {
        self.state.lock().unwrap().streams.drain(..).for_each(|stream| _ = stream.shutdown(Shutdown::Both));
    }

    /// While silent, nothing gets through, not even the news that a connection has closed.
    pub fn set_silent(&self, silent: bool) {
        self.state.lock().unwrap().silent = silent;
    }

    /// Delays what passes in either direction.
    pub fn set_delay(&self, delay: Duration) {
        self.state.lock().unwrap().delay = delay;
    }

    pub fn has_trap(&self) -> bool {
        self.state.lock().unwrap().trap.is_some()
    }

    pub fn set_trap(&self, bytes: &'static str, trap: Trap) {
        self.state.lock().unwrap().trap = Some((bytes.as_bytes(), trap));
    }
}

fn pump(mut from: TcpStream, mut to: TcpStream, is_request: bool, state: &Mutex<State>) {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let length = from.read(&mut buffer).unwrap_or(0);
        let mut bytes = &buffer[..length];
        let mut guard = state.lock().unwrap();
        let find = |(marker, trap): (&[u8], Trap)| {
            Some((bytes.windows(marker.len()).position(|part| part == marker)?, trap))
        };
        if let Some((at, trap)) = guard.trap.filter(|_| is_request).and_then(find) {
            guard.trap = None;
            match trap {
                Trap::LoseRequest => break,
                Trap::LoseReply => guard.swallow_reply = true,
                Trap::FallSilent => {
                    let _ = to.write_all(bytes.split_off(..at).unwrap());
                    guard.silent = true;
                }
            }
        } else if !is_request && std::mem::take(&mut guard.swallow_reply) {
            break;
        }
        let delay = guard.delay;
        drop(guard);
        thread::sleep(delay);
        while state.lock().unwrap().silent {
            thread::sleep(Duration::from_millis(10));
        }
        if length == 0 || to.write_all(bytes).is_err() {
            break;
        }
    }
    let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
}
