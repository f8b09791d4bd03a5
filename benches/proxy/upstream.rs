//! An upstream that answers at once, so that only what stands in front of it is measured. It needs only `rustc`.
//!
//! A stream's events are written one by one, as a model's are. If a request says "hold", its stream stays open.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

const TOKENS: usize = 16;
const COMMON: &str = r#""id":"chatcmpl-1","created":1798900000,"model":"small""#;
const USAGE: &str = r#""usage":{"prompt_tokens":20,"completion_tokens":16,"total_tokens":36}"#;
/// A request's options are sought this near its ends, so that a long prompt costs little here.
const SEARCHED_BYTES: usize = 200;

fn main() -> io::Result<()> {
    let listener = TcpListener::bind(std::env::args().nth(1).expect("give an address to listen on"))?;
    for socket in listener.incoming().flatten() {
        std::thread::Builder::new().stack_size(64 << 10).spawn(move || serve(socket))?;
    }
    Ok(())
}

fn serve(socket: TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let (mut reader, mut writer) = (BufReader::new(&socket), &socket);
    let (whole, streams) = (whole(), [stream(false), stream(true)]);
    let (mut head, mut body) = (String::new(), Vec::new());
    loop {
        head.clear();
        while reader.read_line(&mut head)? > "\r\n".len() {}
        head.make_ascii_lowercase();
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        body.resize(length.ok_or(io::ErrorKind::UnexpectedEof)?, 0);
        reader.read_exact(&mut body)?;
        let searched = body.len().min(SEARCHED_BYTES);
        let ends = [&body[..searched], &body[body.len() - searched..]].map(String::from_utf8_lossy);
        let says = |word| ends.iter().any(|end| end.contains(word));
        if !says("\"stream\":true") && !says("\"stream\": true") {
            writer.write_all(whole.as_bytes())?;
            continue;
        }
        for piece in &streams[usize::from(says("include_usage"))] {
            writer.write_all(piece.as_bytes())?;
            if says("hold") {
                return reader.read(&mut [0]).map(drop);
            }
        }
    }
}

fn whole() -> String {
    let message = format!(r#"{{"role":"assistant","content":"{}"}}"#, "token ".repeat(TOKENS));
    let choice = format!(r#"{{"index":0,"message":{message},"finish_reason":"stop"}}"#);
    let body = format!(r#"{{{COMMON},"object":"chat.completion","choices":[{choice}],{USAGE}}}"#);
    format!(
        "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
}

/// Its writes: one for each token, with the head in the first and the ending in the last.
fn stream(has_usage: bool) -> Vec<String> {
    let piece = |data: &str| format!("{:x}\r\ndata: {data}\n\n\r\n", data.len() + "data: \n\n".len());
    let chunk = |rest: &str| piece(&format!(r#"{{{COMMON},"object":"chat.completion.chunk",{rest}}}"#));
    let no_usage = if has_usage { r#","usage":null"# } else { "" };
    let choice = |rest: &str| chunk(&format!(r#""choices":[{{"index":0,{rest}}}]{no_usage}"#));
    let mut writes = vec![choice(r#""delta":{"content":"token "},"finish_reason":null"#); TOKENS];
    writes[0].insert_str(
        0,
        "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n",
    );
    let usage = if has_usage { chunk(&format!(r#""choices":[],{USAGE}"#)) } else { String::new() };
    let ending = [choice(r#""delta":{},"finish_reason":"stop""#), usage, piece("[DONE]"), "0\r\n\r\n".into()];
    writes[TOKENS - 1] += &ending.concat();
    writes
}
