//! Tells the learner which keys this gateway uses, so that its feed carries them.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use pointsman_protocol::{Follow, MAX_FOLLOW_NAMES, Name, Reason};
use tokio::sync::{Notify, watch};
use tokio::time::sleep;

use crate::Client;
use crate::failure_log::FailureLog;
use crate::used_keys::UsedKeys;

/// A new key is asked for at once, and those that come within this time of it are asked for together.
const PAUSE: Duration = Duration::from_millis(100);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub(crate) struct Following {
    used: Mutex<UsedKeys>,
    has_new_key: Notify,
    /// The cursor of the last full update, by which the learner knows this gateway.
    cursor: watch::Sender<Option<String>>,
}

impl Following {
    pub fn new(used: UsedKeys) -> Self {
        Self { used: Mutex::new(used), has_new_key: Notify::new(), cursor: watch::Sender::new(None) }
    }

    /// Notes a use of the learner's `key`.
    pub fn note(&self, key: &Name) {
        if self.used.lock().note(key) {
            self.has_new_key.notify_one();
        }
    }

    /// Decisions wait while this is held.
    pub fn used(&self) -> MutexGuard<'_, UsedKeys> {
        self.used.lock()
    }

    /// Follows every key again under `cursor`, or none if the learner has no feed.
    pub fn start_over(&self, cursor: Option<String>) {
        self.cursor.send_if_modified(|current| std::mem::replace(current, cursor) != *current);
    }

    /// Sends changes in the used keys to the learner. It is a task of its own, since polls are held for most
    /// of a second.
    pub async fn keep_learner_told(self: Arc<Self>, learner: Client) {
        let (mut cursors, mut failure_log) = (self.cursor.subscribe(), FailureLog::new("keys"));
        loop {
            let cursor = cursors.borrow_and_update().clone();
            self.used.lock().start_over();
            tokio::select! {
                _ = cursors.changed() => continue,
                () = self.tell(&learner, cursor.as_deref(), &mut failure_log) => {}
            }
            let _ = cursors.changed().await;
        }
    }

    /// Sends changes until the learner no longer knows the cursor. The next poll then brings another.
    async fn tell(&self, learner: &Client, cursor: Option<&str>, failure_log: &mut FailureLog) {
        let Some(cursor) = cursor else { return };
        loop {
            let unsent = self.used.lock().take_unsent(cursor);
            let Some(follow) = unsent else {
                self.has_new_key.notified().await;
                continue;
            };
            if !send(learner, &follow, failure_log).await {
                return;
            }
            if follow.follow.len() + follow.unfollow.len() < MAX_FOLLOW_NAMES {
                sleep(PAUSE).await;
            }
        }
    }
}

/// Tries until a learner takes it, and returns `false` if none knows its cursor.
async fn send(learner: &Client, follow: &Follow, failure_log: &mut FailureLog) -> bool {
    loop {
        match learner.follow(follow).await {
            Ok(_) => {
                failure_log.succeeded();
                return true;
            }
            Err(error) if error.reason() == Some(Reason::Conflict) => return false,
            Err(error) => failure_log.failed(&error),
        }
        sleep(RETRY_PAUSE).await;
    }
}
