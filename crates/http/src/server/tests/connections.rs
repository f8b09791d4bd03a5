use super::*;

#[tokio::test(start_paused = true)]
async fn a_client_that_closes_its_sending_half_is_answered() {
    let mut client = TestServer::start().get("/slow").await;
    client.0.shutdown().await.unwrap();
    assert_eq!(client.status().await, Some(200));
}

#[tokio::test(start_paused = true)]
async fn at_the_limit_the_longest_silent_gives_way_and_never_one_that_waits_for_us() {
    let server = TestServer::start();
    let mut working = vec![server.get("/slow").await];
    let (mut older, mut newer) = (server.send("GET").await, server.send("GET").await);
    while working.len() < LIMITS.connections - 1 {
        working.push(server.get("/slow").await);
    }
    assert_eq!([older.is_closed().await, newer.is_closed().await], [true, false]);
    working.push(server.get("/slow").await);
    assert_eq!(server.get("/").await.status().await, None);
    for mut client in working {
        assert_eq!(client.status().await, Some(200));
    }
}

#[tokio::test(start_paused = true)]
async fn stalled_trickling_and_idle_connections_are_closed_each_in_its_time() {
    let server = TestServer::start();
    let mut clients =
        [server.send("GET").await, server.post(99, 1).await, server.post(99, 1).await, server.get("/").await];
    for (seconds, closed) in [(9, 0), (2, 2), (45, 2), (2, 3), (55, 3), (3, 4)] {
        for _ in 0..seconds {
            sleep(SECOND).await;
            clients[2].send(" ").await;
        }
        for (place, client) in clients.iter_mut().enumerate() {
            assert_eq!(client.is_closed().await, place < closed, "client {place} of {closed}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_answers_the_requests_taken_in_and_waits_for_no_others() {
    let server = TestServer::start_until(sleep(SECOND));
    let (mut working, mut stalled) = (server.get("/slow").await, server.post(99, 1).await);
    sleep(2 * SECOND).await;
    assert!(stalled.is_closed().await);
    assert_eq!(working.status().await, Some(200));
    assert!(working.is_closed().await);
}

#[tokio::test(start_paused = true)]
async fn a_body_over_its_limit_is_refused_however_it_is_framed() {
    let server = TestServer::start();
    assert_eq!(server.post(LARGE + 1, LARGE + 1).await.status().await, Some(413));
    let chunks = format!("400\r\n{}\r\n", " ".repeat(KB)).repeat(LARGE / KB + 1);
    let chunked = format!("POST /length HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n{chunks}0\r\n\r\n");
    assert_eq!(server.send(&chunked).await.status().await, Some(413));
}
