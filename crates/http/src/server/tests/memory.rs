use super::*;

#[tokio::test(start_paused = true)]
async fn large_bodies_that_stall_shut_out_only_large_ones_and_only_for_a_second() {
    let server = TestServer::start();
    let mut stalled = [server.post(LARGE, LARGE - 1).await, server.post(LARGE, LARGE - 1).await];
    assert_eq!(server.post(LARGE, LARGE).await.status().await, Some(503));
    assert_eq!(server.post(20 * KB, 20 * KB).await.status().await, Some(200));
    assert_eq!(server.get("/large").await.status().await, Some(200));
    sleep(SECOND).await;
    assert_eq!(server.post(LARGE, LARGE).await.reply().await, Some((200, LARGE.to_string())));
    assert!(stalled[0].is_closed().await);
}

#[tokio::test(start_paused = true)]
async fn medium_bodies_are_counted_and_small_ones_always_pass() {
    let server = TestServer::start();
    let mut stalled = vec![server.post(LARGE, LARGE - 1).await, server.post(LARGE, LARGE - 1).await];
    stalled.extend([server.post(40 * KB, 39 * KB).await, server.post(40 * KB, 39 * KB).await]);
    assert_eq!(server.post(40 * KB, 39 * KB).await.status().await, Some(503));
    let mut small = server.post(2 * KB, KB).await;
    small.send(&" ".repeat(KB)).await;
    assert_eq!(small.status().await, Some(200));
}

#[tokio::test(start_paused = true)]
async fn unread_replies_give_way_to_a_read_that_waits() {
    let server = TestServer::start();
    let mut unread = [server.get("/large").await, server.get("/large").await];
    assert_eq!(server.get("/large").await.status().await, Some(503));
    assert_eq!(server.get("/medium").await.status().await, Some(200));
    assert_eq!(server.post(LARGE, LARGE).await.status().await, Some(200));
    assert_eq!(server.get("/patient").await.status().await, Some(200));
    assert_eq!(unread[0].status().await, None);
}

#[tokio::test(start_paused = true)]
async fn a_buffer_that_replies_share_is_counted_once_and_until_the_last_has_gone() {
    let server = TestServer::start();
    let (mut sharers, _other) = (vec![server.get("/shared").await], server.get("/large").await);
    sharers.extend([server.get("/shared").await, server.get("/shared").await]);
    for mut client in sharers {
        assert_eq!(server.get("/large").await.status().await, Some(503));
        assert_eq!(client.status().await, Some(200));
    }
    assert_eq!(server.get("/large").await.status().await, Some(200));
}

#[tokio::test(start_paused = true)]
async fn a_reservation_lasts_until_the_answer() {
    let server = TestServer::start();
    let mut reserving = server.get(&format!("/slow?reserve={}", LIMITS.read_bytes)).await;
    assert_eq!(server.get("/patient").await.status().await, Some(503));
    assert_eq!(reserving.status().await, Some(200));
    assert_eq!(server.get("/large").await.status().await, Some(200));
}

#[tokio::test(start_paused = true)]
async fn only_a_long_head_takes_a_large_buffer_from_another_connection() {
    let server = TestServer::start();
    let mut owner = server.post(LARGE, LARGE).await;
    assert_eq!(server.post(LARGE, LARGE).await.reply().await, Some((200, LARGE.to_string())));
    assert!(!owner.is_closed().await);
    let long = |path| format!("GET {path} HTTP/1.1\r\npadding: {}\r\n\r\n", "x".repeat(40 * KB));
    let mut working = server.send(&long("/slow")).await;
    assert!(owner.is_closed().await);
    assert_eq!(server.send(&long("/")).await.status().await, None);
    assert_eq!(working.status().await, Some(200));
}
