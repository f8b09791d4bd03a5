//! Reads the learner's change feed. Each poll is held until something changes, for a second at most.

use std::sync::Arc;
use std::time::{Duration, Instant};

use pointsman_protocol::{FeedUpdate, MAX_COMMON_ARMS, Parameters};
use tokio::task::JoinSet;
use tokio::time::sleep_until;

use crate::failure_log::FailureLog;
use crate::learner_state::LearnerState;
use crate::{Client, ClientError};

const AGE_REFRESH: Duration = Duration::from_millis(250);
/// The least time between polls. The learner holds each poll, so this only prevents a busy loop if something
/// else answers at once.
const LEAST_INTERVAL: Duration = Duration::from_millis(10);

/// Starts the tasks that keep `state` fresh. They end when the set is dropped.
pub(crate) fn start(state: &Arc<LearnerState>, learner: Client, interval: Duration) -> JoinSet<()> {
    let mut tasks = JoinSet::new();
    tasks.spawn(state.following.clone().keep_learner_told(learner.clone()));
    tasks.spawn(poll(state.clone(), learner, interval));
    tasks.spawn(publish_age(state.clone()));
    if let Some(file) = state.file.clone() {
        tasks.spawn(file.keep_saved());
    }
    tasks
}

enum Polled {
    Update(FeedUpdate),
    /// From a learner of a release that has no feed.
    Whole(Parameters),
}

async fn poll(state: Arc<LearnerState>, learner: Client, interval: Duration) {
    let (mut failure_log, mut cursor) = (FailureLog::new("parameters"), None);
    loop {
        let asked_at = Instant::now();
        let polled = ask(&learner, cursor.as_deref()).await;
        let history = polled.as_ref().ok().map(|polled| match polled {
            Polled::Update(FeedUpdate { history, .. }) | Polled::Whole(Parameters { history, .. }) => history,
        });
        state.note_poll(asked_at, history);
        let pause = if matches!(polled, Ok(Polled::Update(_))) { LEAST_INTERVAL } else { interval };
        match polled {
            Ok(polled) => {
                if failure_log.succeeded() {
                    state.learner_is_back.notify_one();
                }
                let state = state.clone();
                // It fails only when the runtime is shutting down.
                cursor = tokio::task::spawn_blocking(move || adopt(&state, polled)).await.unwrap_or(None);
            }
            Err(error) => failure_log.failed(&error),
        }
        sleep_until((asked_at + pause).into()).await;
    }
}

async fn ask(learner: &Client, cursor: Option<&str>) -> Result<Polled, ClientError> {
    match learner.feed(cursor).await {
        Err(ClientError::WrongAddress { .. }) => learner.parameters(&[]).await.map(Polled::Whole),
        answer => answer.map(Polled::Update),
    }
}

/// Returns the next poll's cursor.
fn adopt(state: &LearnerState, polled: Polled) -> Option<String> {
    let is_wanted = |name: &str| state.following.used().is_wanted(name);
    match polled {
        Polled::Update(mut update) => {
            let (cursor, is_full) = (update.cursor.clone(), update.full);
            if is_full {
                // Keep the keys in use until they have been followed again, so that no decision lacks
                // parameters meanwhile.
                update.removed = state.keys_held();
                update.removed.retain(|name| !update.keys.contains_key(name) && !is_wanted(name));
            }
            state.adopt(update);
            if is_full {
                state.following.start_over(Some(cursor.clone()));
            }
            Some(cursor)
        }
        Polled::Whole(Parameters { mut keys, controls, history, .. }) => {
            let mut arms = 0;
            keys.retain(|name, key| {
                arms += key.arms.len();
                arms <= MAX_COMMON_ARMS || is_wanted(name)
            });
            let mut removed = state.keys_held();
            removed.retain(|name| !keys.contains_key(name));
            state.adopt(FeedUpdate {
                keys,
                removed,
                controls: Some(controls),
                history,
                ..FeedUpdate::default()
            });
            state.following.start_over(None);
            None
        }
    }
}

/// Runs apart from the polls, so that the age keeps rising while one of them hangs.
async fn publish_age(state: Arc<LearnerState>) {
    let started = Instant::now();
    loop {
        tokio::time::sleep(AGE_REFRESH).await;
        state.age.set(state.age().unwrap_or_else(|| started.elapsed()));
    }
}
