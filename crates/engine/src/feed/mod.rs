//! The change feed: each follower is sent the keys that have changed since its cursor.
//!
//! The writer does no work for it. A separate task makes *rounds*, each of which finds the keys that have
//! changed, renders them once for all followers, and wakes the calls that wait for them.

mod board;
mod common;
mod cursor;
mod followers;
mod rounds;
mod slots;
mod update;

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use parking_lot::Mutex;
use pointsman_protocol::{FEED_HOLD, Follow, FollowDone, Reason, Refusal};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use self::board::Board;
use self::cursor::Cursor;
pub(crate) use self::rounds::make_rounds;
pub(crate) use self::update::Update;
use crate::published::Publisher;
use crate::queue::unavailable;

/// How long a new follower waits for the round that brings the board up to date.
const FIRST_ROUND_PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct Feed {
    /// Tells this process's cursors from those of any other.
    token: u64,
    board: Mutex<Board>,
    /// Wakes the task that makes rounds when there is a new follower, or a newly followed key.
    was_asked: Notify,
}

impl Feed {
    pub fn new() -> Self {
        Self { token: RandomState::new().hash_one(()), board: Mutex::default(), was_asked: Notify::new() }
    }

    /// Waits for what is new since `cursor`. If that is missing or unknown, a new follower gets a full update.
    pub async fn next(&self, published: &Publisher, cursor: Option<&str>) -> Result<Update, Refusal> {
        let (arrived, cursor) = (Instant::now(), cursor.and_then(|text| self.own_cursor(text)));
        let Some(cursor) = cursor.filter(|cursor| self.board.lock().acknowledge(*cursor, arrived)) else {
            return self.first(published, arrived).await;
        };
        self.wait(cursor.follower, arrived + FEED_HOLD, |board| board.has_news(cursor)).await;
        let update = self.board.lock().update_since(cursor);
        match update {
            Some(update) => Ok(update),
            None => self.first(published, Instant::now()).await,
        }
    }

    pub fn follow(&self, Follow { cursor, follow, unfollow }: &Follow) -> Result<FollowDone, Refusal> {
        let followed = self
            .own_cursor(cursor)
            .and_then(|cursor| self.board.lock().change_followed(cursor.follower, follow, unfollow));
        self.was_asked.notify_one();
        let unknown = "`cursor` is unknown; get a new one from /policy/feed, and follow every key again";
        Ok(FollowDone { followed: followed.ok_or_else(|| Refusal::new(Reason::Conflict, unknown))?? })
    }

    /// Answers the calls that are being held, and holds no more.
    pub fn release(&self) {
        self.board.lock().release();
    }

    pub fn followers(&self) -> usize {
        self.board.lock().followers.by_id.len()
    }

    async fn first(&self, published: &Publisher, now: Instant) -> Result<Update, Refusal> {
        let wanted = published.snapshot().version;
        let follower = self.board.lock().followers.add(now);
        self.was_asked.notify_one();
        self.wait(follower, now + FIRST_ROUND_PATIENCE, |board| board.has_seen(wanted)).await;
        let board = self.board.lock();
        let update = board.has_seen(wanted).then(|| board.full_update(self.token, follower));
        update.ok_or_else(|| unavailable("the learner is too busy to start a feed, or is stopping"))
    }

    /// Returns once `is_ready`, or at `deadline`, or when the follower is dropped or released.
    async fn wait(&self, follower: u64, deadline: Instant, is_ready: impl Fn(&Board) -> bool) {
        let Some(wake) = self.board.lock().wake_of(follower) else { return };
        loop {
            // Registered before the check, so that a wake-up between the two is not lost.
            let woken = wake.notified();
            let must_wait = {
                let board = self.board.lock();
                board.holds_calls_of(follower) && !is_ready(&board)
            };
            if !must_wait || timeout_at(deadline, woken).await.is_err() {
                return;
            }
        }
    }

    fn own_cursor(&self, text: &str) -> Option<Cursor> {
        Cursor::parse(text).filter(|cursor| cursor.token == self.token)
    }
}
