use std::sync::Arc;

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::*;

#[tokio::test]
async fn each_answer_has_its_status() {
    let (receiver, _folder) = sqlite::open("http").await;
    let receiver = Arc::new(Receiver { limit: 1, ..receiver });
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(crate::http::serve(listener, move |payment| {
        let receiver = Arc::clone(&receiver);
        async move { receiver.deliver(&payment, Now::at(START)).await }
    }));

    let body =
        |id: &str, sent_at, cents| json!({"id": id, "sent_at": sent_at, "account": "shop", "cents": cents});
    let cases = [
        (body("a", START, 25), 200, r#""balance":25,"duplicate":false"#),
        (body("a", START, 25), 200, r#""balance":25,"duplicate":true"#),
        (body("a", START, 90), 409, "another payload"),
        (body("a", START - SECOND, 25), 409, "a retry must repeat"),
        (body("b", Timestamp::MIN, 25), 410, "too long ago"),
        (body("b", Timestamp::MAX, 25), 422, "in the future"),
        (body("b", START, 25), 503, "retry-after: 62\r\n"),
        (body("b", START, -1), 400, "-1"),
        (body("\0", START, 25), 400, "NUL"),
        (body(&"b".repeat(2_048), START, 25), 413, "2048"),
    ];
    for (body, status, words) in cases {
        let (mut socket, body, mut answer) =
            (TcpStream::connect(address).await.unwrap(), body.to_string(), String::new());
        let head =
            format!("POST /payments HTTP/1.1\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
        socket.write_all((head + &body).as_bytes()).await.unwrap();
        socket.read_to_string(&mut answer).await.unwrap();
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")) && answer.contains(words), "{answer}");
    }
}
