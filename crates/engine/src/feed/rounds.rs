//! Updates the board from the snapshot, at a pace and a cost that do not depend on the rate of events.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::Feed;
use super::slots::{Rendered, due};
use crate::published::Publisher;
use crate::shared::Shared;

/// The least time from one round to the next, and so the longest that a change waits. That leaves 100 ms to
/// reach a gateway within a quarter of a second.
const ROUND_INTERVAL: Duration = Duration::from_millis(150);
/// What a round may spend on followed keys that have only gained evidence, in arms sent to one follower.
const FOLLOWED_BUDGET: usize = 120_000;
/// The same for common keys, which matter only to a gateway's first decision on each.
const COMMON_BUDGET: usize = 20_000;
/// How often silent followers are looked for.
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

/// Runs until it is aborted. With no follower, it does nothing.
pub(crate) async fn make_rounds(shared: Arc<Shared>) {
    let (feed, published) = (&shared.feed, &shared.published);
    let (mut next_round, mut next_sweep) = (Instant::now(), Instant::now());
    loop {
        let (now, version) = (Instant::now(), published.snapshot().version);
        let (has_followers, is_behind, has_unrendered) = {
            let mut board = feed.board.lock();
            if now >= next_sweep {
                board.followers.remove_silent(now);
                next_sweep = now + SWEEP_INTERVAL;
            }
            if board.followers.by_id.is_empty() {
                // With no follower there are no rounds, so drop the common keys before they go stale.
                (board.common, board.seen) = Default::default();
            }
            let is_behind = board.has_backlog || !board.has_seen(version);
            (!board.followers.by_id.is_empty(), is_behind, !board.followers.unrendered.is_empty())
        };
        if has_followers && is_behind && now >= next_round {
            next_round = now + ROUND_INTERVAL;
            on_another_thread(&shared, Feed::make_round).await;
        } else if has_unrendered {
            on_another_thread(&shared, Feed::render_newly_followed).await;
        } else {
            tokio::select! {
                () = feed.was_asked.notified() => {}
                () = published.changed(), if has_followers && !is_behind => {}
                () = sleep_until(if is_behind { next_round } else { next_sweep }), if has_followers => {}
            }
        }
    }
}

async fn on_another_thread(shared: &Arc<Shared>, work: fn(&Feed, &Publisher)) {
    let shared = shared.clone();
    // It fails only when the runtime is shutting down.
    let _ = tokio::task::spawn_blocking(move || work(&shared.feed, &shared.published)).await;
}

impl Feed {
    fn make_round(&self, published: &Publisher) {
        let (seen, controls) = {
            let snapshot = published.snapshot();
            (snapshot.version, snapshot.controls.clone())
        };
        let (followed, common) = {
            let board = &mut *self.board.lock();
            board.version += 1;
            board.common.choose(published, board.version);
            let everyone = board.followers.by_id.len();
            (
                due(&board.followers.slots, published, FOLLOWED_BUDGET, |slot| slot.followers.len()),
                due(&board.common.slots, published, COMMON_BUDGET, |_| everyone),
            )
        };
        let has_backlog = followed.has_backlog || common.has_backlog;
        let [followed, common] = [followed, common].map(|due| render(due.names, published));

        let board = &mut *self.board.lock();
        board.version += 1;
        followed.into_iter().for_each(|(name, key)| board.followers.put(&name, key, board.version));
        common.into_iter().for_each(|(name, key)| board.common.put(name, key, board.version));
        if !Arc::ptr_eq(&board.controls, &controls) {
            (board.controls, board.controls_version) = (controls, board.version);
        }
        (board.seen, board.has_backlog) = (Some(seen), has_backlog);
        board.wake(|_| true);
    }

    /// A key that is followed for the first time does not wait for a round.
    fn render_newly_followed(&self, published: &Publisher) {
        let names = Vec::from_iter(self.board.lock().followers.unrendered.iter().cloned());
        let rendered = render(names, published);
        let board = &mut *self.board.lock();
        board.version += 1;
        rendered.into_iter().for_each(|(name, key)| board.followers.put(&name, key, board.version));
        board.wake(|follower| !follower.untold.is_empty());
    }
}

fn render(names: Vec<Arc<str>>, published: &Publisher) -> Vec<(Arc<str>, Rendered)> {
    names.into_iter().map(|name| (name.clone(), Rendered::of(&name, published))).collect()
}
