//! Asks the learner about decisions that this gateway does not remember.

use std::time::Duration;

use pointsman_protocol::{DecisionHistory, Reason, Refusal};
use tokio::sync::Semaphore;

use crate::Client;
use crate::decision::Subject;

/// Each lookup holds a connection, so a hung learner or a flood of made-up ids must not open ever more.
const MAX_LOOKUPS: usize = 256;
/// How long to wait for the learner to say whether a rating over the rater limit is a revision. It is short,
/// since the usual result is a refusal.
const REVISION_CHECK_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Lookup {
    learner: Client,
    turns: Semaphore,
}

impl Lookup {
    pub fn new(learner: Client) -> Self {
        Self { learner, turns: Semaphore::new(MAX_LOOKUPS) }
    }

    /// What a rating of the decision must carry.
    pub async fn subject(&self, id: &str) -> Result<Subject, Refusal> {
        let DecisionHistory { decision_at_ms, key, composition, .. } = self.history(id).await?;
        Ok(Subject {
            decision_id: id.into(),
            decision_at_ms,
            key: key.into(),
            composition: composition.into(),
        })
    }

    /// Whether the learner says that it holds a rating of the decision.
    pub async fn is_rated(&self, id: &str) -> bool {
        let answer = tokio::time::timeout(REVISION_CHECK_TIMEOUT, self.history(id)).await;
        matches!(answer, Ok(Ok(history)) if history.events.iter().any(|event| event.rating.is_some()))
    }

    /// A refusal may be passed on to an end user, so it never names the learner's address.
    async fn history(&self, id: &str) -> Result<DecisionHistory, Refusal> {
        let _turn = self.turns.try_acquire().map_err(|_| {
            Refusal::new(
                Reason::Overloaded,
                "too many ratings wait for the learner; retry, or send the envelope",
            )
        })?;
        self.learner.decision(id).await.map_err(|error| match error.reason() {
            Some(Reason::NotFound | Reason::HistoryDamaged) => Refusal::new(
                Reason::UnknownDecision,
                "neither this gateway nor the learner knows `decision_id`: it is wrong, too old, or not yet reported",
            ),
            _ => Refusal::new(
                Reason::StoreUnavailable,
                "no learner can be asked about `decision_id`; retry, or send the envelope",
            ),
        })
    }
}
