//! Connections that send whatever bytes a test likes.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::{Client, PATIENCE};

pub const MB: u64 = 1 << 20;

/// Opens a connection and sends these bytes, as far as the server takes them.
pub fn open(learner: &Client, bytes: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(learner.address()).unwrap();
    stream.set_write_timeout(Some(Duration::from_secs(2))).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let _ = stream.write_all(bytes);
    stream
}

pub fn head(path: &str, length: usize) -> Vec<u8> {
    format!("POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {length}\r\n\r\n").into_bytes()
}

pub fn allow_many_connections() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: Some(maximum.unwrap_or(65_536).min(65_536)), maximum })
        .unwrap();
}
