//! Gateways that follow the change feed.

use std::cell::Cell;

use futures_util::future::{join, join_all};
use pointsman_bench::{Connection, get_request, post_request};
use pointsman_protocol::{FeedUpdate, Follow, Name};

use crate::drive::System;
use crate::learner::Learner;

const GATEWAYS: usize = 100;

/// Runs `writes` while a hundred gateways each follow their own share of `keys`, and the common keys.
pub async fn followed<T>(learner: &Learner, keys: &[Name], writes: impl Future<Output = T>) -> T {
    let mut gateways = Vec::new();
    for number in 0..GATEWAYS {
        let mut connection = learner.connect().await;
        let FeedUpdate { cursor, .. } = connection.get("/policy/feed").await.unwrap();
        let share = keys.iter().cycle().skip(number).step_by(GATEWAYS).take(keys.len().div_ceil(GATEWAYS));
        let follow = Follow { cursor, follow: share.cloned().collect(), unfollow: Vec::new() };
        assert_eq!(connection.http(&post_request("/policy/feed/keys", &follow)).await.unwrap().0, 200);
        let cursor = next_cursor(&mut connection, &follow.cursor).await;
        gateways.push((connection, cursor));
    }
    let is_done = Cell::new(false);
    let following = gateways.into_iter().map(async |(mut connection, mut cursor)| {
        while !is_done.get() {
            cursor = next_cursor(&mut connection, &cursor).await;
        }
    });
    let writes = async {
        let result = writes.await;
        is_done.set(true);
        result
    };
    join(join_all(following), writes).await.1
}

/// Receives an update whole, but parses only its start: real gateways do not share the learner's cores.
async fn next_cursor(connection: &mut Connection, cursor: &str) -> String {
    let (_, body) = connection.http(&get_request(&format!("/policy/feed?cursor={cursor}"))).await.unwrap();
    let start = String::from_utf8_lossy(&body[..body.len().min(200)]);
    let found = start.strip_prefix(r#"{"cursor":""#).and_then(|rest| rest.split_once(r#"","full":false"#));
    found.unwrap_or_else(|| panic!("the feed did not go on: {start}")).0.into()
}
