//! Notices a change of controls between polls. Controls are small, and parameters can run to megabytes.

use std::sync::Arc;
use std::time::Duration;

use crate::polling::LearnerState;
use crate::{Client, ClientError};

const INTERVAL: Duration = Duration::from_millis(250);
/// How long a learner that has no controls is left alone, in case it is upgraded.
const OLDER_LEARNER_PAUSE: Duration = Duration::from_secs(10);

/// It logs no failure, since the polls tell of those that matter.
pub(crate) async fn watch_controls(state: Arc<LearnerState>, learner: Client) {
    let mut last_difference = None;
    loop {
        tokio::time::sleep(INTERVAL).await;
        if state.last_poll().is_none() {
            continue;
        }
        match learner.controls().await {
            Ok(listed) => {
                let difference = Some((listed.controls, state.controls())).filter(|(new, held)| new != held);
                // One poll for each difference, or one that no poll removes would multiply the learner's load.
                if difference.is_some() && difference != last_difference {
                    state.poll_now.notify_one();
                }
                last_difference = difference;
            }
            Err(ClientError::WrongAddress { .. }) => tokio::time::sleep(OLDER_LEARNER_PAUSE).await,
            Err(_) => {}
        }
    }
}
