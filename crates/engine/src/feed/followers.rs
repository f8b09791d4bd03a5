//! Who follows which keys by name, and what each has yet to be told of them.

use std::sync::Arc;
use std::time::Duration;

use hashbrown::{HashMap, HashSet};
use pointsman_protocol::{Name, Reason, Refusal};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::slots::{Rendered, Slot, Slots};

/// As many as the server has connections.
const MAX_FOLLOWERS: usize = 4096;
/// A follower that makes no call for this long is forgotten, and its next call is answered in full.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
/// The most memory that all the lists of followed keys may take. The runbook's bound on memory depends on it.
const MAX_BYTES: usize = 256 << 20;
/// The estimated memory for each follower of a key, and for the key's slot apart from its name.
const FOLLOW_BYTES: usize = 64;
const SLOT_BYTES: usize = 192;
/// A follower is dropped once its unacknowledged keys outnumber its followed keys by this many. That bounds
/// the memory of one that keeps unfollowing keys and never reads the feed.
const MAX_UNTOLD_REMOVALS: usize = 20_000;

#[derive(Default)]
pub(super) struct Followers {
    pub by_id: HashMap<u64, Follower>,
    pub slots: Slots,
    /// The slots that have had no round yet.
    pub unrendered: HashSet<Arc<str>>,
    last_id: u64,
    bytes: usize,
}

pub(super) struct Follower {
    pub keys: HashSet<Arc<str>>,
    /// The keys, followed now or lately, whose last change it has not acknowledged, each with the board's version then.
    pub untold: HashMap<Arc<str>, u64>,
    pub acknowledged: u64,
    pub heard_at: Instant,
    pub wake: Arc<Notify>,
}

impl Followers {
    /// Adds a follower and returns its id. At the limit, the one that has been silent longest is dropped.
    pub fn add(&mut self, now: Instant) -> u64 {
        if self.by_id.len() >= MAX_FOLLOWERS
            && let Some((&silent, _)) = self.by_id.iter().min_by_key(|(_, follower)| follower.heard_at)
        {
            self.remove(silent);
        }
        self.last_id += 1;
        let (keys, untold, wake) = Default::default();
        self.by_id.insert(self.last_id, Follower { keys, untold, acknowledged: 0, heard_at: now, wake });
        self.last_id
    }

    pub fn remove(&mut self, id: u64) {
        let Some(follower) = self.by_id.remove(&id) else { return };
        follower.keys.iter().for_each(|name| self.leave_slot(id, name));
        follower.wake.notify_waiters();
    }

    pub fn remove_silent(&mut self, now: Instant) {
        let silent = self.by_id.iter().filter(|(_, follower)| follower.heard_at + LONGEST_SILENCE <= now);
        Vec::from_iter(silent.map(|(&id, _)| id)).into_iter().for_each(|id| self.remove(id));
    }

    /// Returns how many keys the follower now follows; `None` if it is unknown.
    pub fn change(
        &mut self,
        id: u64,
        follow: &[Name],
        unfollow: &[Name],
        version: u64,
    ) -> Option<Result<usize, Refusal>> {
        let mut follower = self.by_id.remove(&id)?;
        for name in unfollow {
            if follower.keys.remove(name.as_str()) {
                self.leave_slot(id, name);
            }
            follower.untold.insert(name.as_str().into(), version);
        }
        let followed = follow.iter().try_for_each(|name| self.join_slot(id, &mut follower, name, version));
        let (keys, untold) = (follower.keys.len(), follower.untold.len());
        follower.wake.notify_waiters();
        self.by_id.insert(id, follower);
        if untold > keys + MAX_UNTOLD_REMOVALS {
            self.remove(id);
            return None;
        }
        Some(followed.map(|()| keys))
    }

    pub fn put(&mut self, name: &str, rendered: Rendered, version: u64) {
        let Some((name, slot)) = self.slots.get_key_value_mut(name) else { return };
        if slot.rendered.replace(rendered).is_none() {
            self.unrendered.remove(name);
        }
        slot.rendered_at = version;
        for id in &slot.followers {
            let follower = self.by_id.get_mut(id).expect("a follower leaves its slots when it goes");
            follower.untold.insert(name.clone(), version);
        }
    }

    fn join_slot(
        &mut self,
        id: u64,
        follower: &mut Follower,
        name: &str,
        version: u64,
    ) -> Result<(), Refusal> {
        if follower.keys.contains(name) {
            return Ok(());
        }
        if self.bytes >= MAX_BYTES {
            let detail = "gateways follow too many keys; lower GATEWAY_KEY_CAPACITY, or run fewer gateways";
            return Err(Refusal::new(Reason::Overloaded, detail));
        }
        if !self.slots.contains_key(name) {
            let name: Arc<str> = name.into();
            self.bytes += SLOT_BYTES + name.len();
            self.unrendered.insert(name.clone());
            self.slots.insert(name, Slot::default());
        }
        let (name, slot) = self.slots.get_key_value_mut(name).expect("it was just made");
        self.bytes += FOLLOW_BYTES;
        slot.followers.push(id);
        follower.keys.insert(name.clone());
        if slot.rendered.is_some() {
            follower.untold.insert(name.clone(), version);
        } else {
            follower.untold.remove(name);
        }
        Ok(())
    }

    fn leave_slot(&mut self, id: u64, name: &str) {
        let slot = self.slots.get_mut(name).expect("each followed key has a slot");
        slot.followers.retain(|&other| other != id);
        self.bytes -= FOLLOW_BYTES;
        if slot.followers.is_empty() {
            self.bytes -= SLOT_BYTES + name.len();
            self.slots.remove(name);
            self.unrendered.remove(name);
        }
    }
}
