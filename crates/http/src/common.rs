//! The calls that the learner and the sidecar both serve.

use pointsman_protocol::{CommonCall, Refusal};
use serde_json::json;

use crate::openapi::Description;
use crate::{Prometheus, Reply};

pub(crate) struct CommonCalls {
    pub prometheus: Prometheus,
    pub description: Description,
}

impl CommonCalls {
    pub async fn answer(
        &self,
        call: CommonCall,
        check_ready: impl Future<Output = Result<(), Refusal>>,
    ) -> Result<Reply, Refusal> {
        match call {
            CommonCall::Alive => Ok(Reply::json(&json!({"status": "alive"}))),
            CommonCall::Ready => check_ready.await.map(|()| Reply::json(&json!({"status": "ready"}))),
            CommonCall::Metrics => Ok(self.prometheus.reply()),
            CommonCall::Description => Ok(self.description.reply()),
        }
    }
}
