//! The feed's shared state: the rendered keys, the followers, and what has changed since each one's cursor.

use std::sync::Arc;

use pointsman_protocol::{Name, Refusal};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::common::CommonKeys;
use super::cursor::Cursor;
use super::followers::{Follower, Followers};
use super::update::Update;
use crate::published::RenderedControls;

#[derive(Default)]
pub(super) struct Board {
    /// Rises with every change to the board.
    pub version: u64,
    pub followers: Followers,
    pub common: CommonKeys,
    pub controls: Arc<RenderedControls>,
    /// The board's version when the controls last changed.
    pub controls_version: u64,
    /// The snapshot's version when the last round began; `None` before the first.
    pub seen: Option<u64>,
    /// Whether that round left changed keys for the next.
    pub has_backlog: bool,
    is_released: bool,
}

impl Board {
    /// Whether a round has covered this version of the snapshot.
    pub fn has_seen(&self, snapshot_version: u64) -> bool {
        self.seen >= Some(snapshot_version)
    }

    /// Notes that the follower has received everything up to `cursor`. Returns false if the cursor is not
    /// valid for it.
    pub fn acknowledge(&mut self, cursor: Cursor, now: Instant) -> bool {
        let follower = self.followers.by_id.get_mut(&cursor.follower);
        let is_given =
            |follower: &&mut Follower| (follower.acknowledged..=self.version).contains(&cursor.version);
        let Some(follower) = follower.filter(is_given) else { return false };
        (follower.acknowledged, follower.heard_at) = (cursor.version, now);
        follower.untold.retain(|_, changed| *changed > cursor.version);
        // The map is large only just after the follower has followed all its keys again, so give the memory
        // back.
        follower.untold.shrink_to(1024);
        true
    }

    /// Returns how many keys the follower now follows; `None` if it is unknown.
    pub fn change_followed(
        &mut self,
        follower: u64,
        follow: &[Name],
        unfollow: &[Name],
    ) -> Option<Result<usize, Refusal>> {
        self.version += 1;
        self.followers.change(follower, follow, unfollow, self.version)
    }

    pub fn has_news(&self, Cursor { follower, version, .. }: Cursor) -> bool {
        self.followers.by_id.get(&follower).is_some_and(|follower| {
            self.controls_version > version
                || !self.common.remembers(version)
                || self.news(follower, version).next().is_some()
        })
    }

    /// The update that follows `cursor`; `None` if the follower is unknown, or so far behind that it is
    /// dropped.
    pub fn update_since(&mut self, cursor: Cursor) -> Option<Update> {
        if !self.common.remembers(cursor.version) {
            self.followers.remove(cursor.follower);
        }
        let follower = self.followers.by_id.get(&cursor.follower)?;
        let (mut members, mut removed) = (Vec::new(), Vec::new());
        for name in self.news(follower, cursor.version) {
            let member = if follower.keys.contains(name) {
                self.followers.slots[name].rendered.as_ref().and_then(|rendered| rendered.member.as_ref())
            } else {
                self.common.member(name)
            };
            match member {
                Some(member) => members.push(member.clone()),
                None => removed.push(name.clone()),
            }
        }
        let controls = (self.controls_version > cursor.version).then(|| self.controls.clone());
        let cursor = Cursor { version: self.version, ..cursor };
        Some(Update { cursor, is_full: false, members, removed, controls })
    }

    pub fn full_update(&self, token: u64, follower: u64) -> Update {
        Update {
            cursor: Cursor { token, follower, version: self.version },
            is_full: true,
            members: self.common.slots.keys().filter_map(|name| self.common.member(name)).cloned().collect(),
            removed: Vec::new(),
            controls: Some(self.controls.clone()),
        }
    }

    pub fn wake_of(&self, follower: u64) -> Option<Arc<Notify>> {
        self.followers.by_id.get(&follower).map(|follower| follower.wake.clone())
    }

    pub fn holds_calls_of(&self, follower: u64) -> bool {
        !self.is_released && self.followers.by_id.contains_key(&follower)
    }

    pub fn release(&mut self) {
        self.is_released = true;
        self.wake(|_| true);
    }

    pub fn wake(&self, is_concerned: impl Fn(&Follower) -> bool) {
        let concerned = self.followers.by_id.values().filter(|follower| is_concerned(follower));
        concerned.for_each(|follower| follower.wake.notify_waiters());
    }

    /// The keys to send or remove, once each. A key that is both followed and common is handled as followed.
    fn news<'a>(&'a self, follower: &'a Follower, version: u64) -> impl Iterator<Item = &'a Arc<str>> {
        let is_told_apart = |name: &str| follower.keys.contains(name) || follower.untold.contains_key(name);
        follower
            .untold
            .keys()
            .chain(self.common.changed_since(version).filter(move |name| !is_told_apart(name)))
    }
}
