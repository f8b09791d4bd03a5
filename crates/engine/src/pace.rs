//! Chooses the size of the next group. Clients that wait for each answer send their next requests together,
//! as a *wave*. If syncs are slow it pays to commit a wave whole, and if they are fast, in two halves.

use std::time::Duration;

use pointsman_protocol::MAX_BATCH_EVENTS;
use tokio::time::{Instant, timeout};

use crate::queue::{Job, Queue};

/// A wave of fewer events is never split.
const SPLIT_FROM: usize = 16;
/// Past this many events a commit's time is mostly work; up to it, mostly the sync.
const SMALL_GROUP: usize = 1024;
/// A small group that takes this long has met a slow sync.
const SLOW_SYNC: Duration = Duration::from_millis(2);

#[derive(Debug, Default)]
pub(crate) struct Pace {
    last: Option<Commit>,
}

#[derive(Clone, Copy, Debug)]
struct Commit {
    events: usize,
    took: Duration,
    ended: Instant,
    /// How many events were waiting when it ended.
    left_waiting: usize,
}

impl Pace {
    pub fn note_commit(&mut self, events: usize, started: Instant, queue: &Queue) {
        self.last = Some(Commit {
            events,
            took: started.elapsed(),
            ended: Instant::now(),
            left_waiting: queue.depth(),
        });
    }

    pub async fn next_group(&mut self, queue: &Queue) -> Vec<Job> {
        let Some(last) = self.last.take() else { return queue.take_group(SMALL_GROUP) };
        let (half, limit) = (half_of(queue), usual_limit(queue));
        if last.took >= SLOW_SYNC && last.events < SMALL_GROUP / 2 {
            // Syncs are slow, so wait briefly for the clients that were just answered, and share one sync
            // among all.
            let returned = async {
                while queue.depth() < last.left_waiting + last.events {
                    queue.arrival().await;
                }
            };
            if let Some(patience) = (last.took / 2).checked_sub(last.ended.elapsed()) {
                let _ = timeout(patience, returned).await;
            }
        } else if last.left_waiting == 0 && queue.depth() >= SPLIT_FROM {
            // Split the wave, so that one half is read and answered while the other is committed.
            return queue.take_group(half);
        }
        queue.take_group(limit)
    }
}

/// The most events in a group. It is half of a long queue, so that the other half can be judged during its commit.
pub(crate) fn usual_limit(queue: &Queue) -> usize {
    half_of(queue).max(SMALL_GROUP)
}

fn half_of(queue: &Queue) -> usize {
    queue.depth().div_ceil(2).min(MAX_BATCH_EVENTS)
}
