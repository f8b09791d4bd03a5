//! The sidecar's routes: the gateway library, for gateways in other languages.

mod description;

use std::time::Duration;

use hyper::{Method, StatusCode};
use pointsman_gateway::{Fault, Gateway, Served};
use pointsman_protocol::sidecar::{
    Abandon, Completion, Decide, Decided, Failure, Feedback, MAX_DECIDE_BYTES, MAX_TICKETED_BYTES, Queued,
    Seal, Sealed,
};
use pointsman_protocol::{MAX_ATTEMPT, MAX_EVENT_BYTES, Reason, Refusal, fields};
use serde::Serialize;
use serde_json::json;

use crate::openapi::Description;
use crate::{Access, Call, Prometheus, Reply, Routes};

/// The sidecar's API.
pub struct SidecarRoutes {
    gateway: Gateway,
    prometheus: Prometheus,
    description: Description,
}

impl SidecarRoutes {
    /// The routes of this gateway.
    pub fn new(gateway: Gateway, prometheus: Prometheus) -> Self {
        Self { gateway, prometheus, description: description::describe() }
    }

    fn decide(&self, request: Decide) -> Result<Reply, Refusal> {
        let decision = self.gateway.decide_on(&request)?;
        Ok(Reply::json(&Decided {
            decision_id: decision.id().into(),
            arm: decision.arm().into(),
            ranking: decision.ranking().into(),
            choice: decision.choice(),
            ticket: self.gateway.ticket(&decision),
        }))
    }

    /// A caller that gives no status has already judged the fault to be the provider's.
    fn fail(
        &self,
        Failure { ticket, arm, attempt, status, retry_after_s }: Failure,
    ) -> Result<Reply, Refusal> {
        let retry_after =
            retry_after_s.map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
        let fault = match status.map_or(Fault::Provider, Fault::of_status) {
            Fault::RateLimit { .. } => Fault::RateLimit { retry_after },
            fault => fault,
        };
        self.gateway.fail(&self.gateway.redeem(&ticket)?, &arm, attempt, fault)?;
        Ok(accepted(&Queued {}))
    }

    fn abandon(&self, Abandon { ticket, arm, attempt }: Abandon) -> Result<Reply, Refusal> {
        let decision = self.gateway.redeem(&ticket)?;
        self.gateway.abandon(
            &decision,
            arm.as_deref().unwrap_or(decision.arm()),
            attempt.unwrap_or(MAX_ATTEMPT),
        )?;
        Ok(accepted(&Queued {}))
    }

    fn complete(&self, completion: Completion) -> Result<Reply, Refusal> {
        let Completion { ticket, arm, quality, latency_ms, cost_usd } = completion;
        let decision = self.gateway.redeem(&ticket)?;
        let arm = arm.as_deref().unwrap_or(decision.arm());
        let envelope = self.gateway.complete(&decision, arm, Served { quality, latency_ms, cost_usd })?;
        Ok(accepted(&Sealed { envelope }))
    }

    fn seal(&self, Seal { ticket, arm, waiting }: Seal) -> Result<Reply, Refusal> {
        let decision = self.gateway.redeem(&ticket)?;
        let seal = if waiting == Some(true) { Gateway::seal_while_waiting } else { Gateway::seal };
        let envelope = seal(&self.gateway, &decision, arm.as_deref().unwrap_or(decision.arm()))?;
        Ok(Reply::json(&Sealed { envelope }))
    }

    async fn rate(&self, feedback: Feedback) -> Result<Reply, Refusal> {
        self.gateway.feedback(&feedback).await?;
        Ok(accepted(&Queued {}))
    }
}

fn accepted(body: &impl Serialize) -> Reply {
    Reply::json(body).with_status(StatusCode::ACCEPTED)
}

impl Routes for SidecarRoutes {
    fn access(&self, path: &str) -> Access {
        if matches!(path, "/healthz" | "/readyz") { Access::NoToken } else { Access::Api }
    }

    async fn answer(&self, mut call: Call) -> Result<Reply, Refusal> {
        match call.path() {
            "/v1/decide" => self.decide(fields::parse(&call.post_body(MAX_DECIDE_BYTES).await?)?),
            "/v1/failure" => self.fail(fields::parse(&call.post_body(MAX_TICKETED_BYTES).await?)?),
            "/v1/completion" => self.complete(fields::parse(&call.post_body(MAX_TICKETED_BYTES).await?)?),
            "/v1/abandon" => self.abandon(fields::parse(&call.post_body(MAX_TICKETED_BYTES).await?)?),
            "/v1/envelope" => self.seal(fields::parse(&call.post_body(MAX_TICKETED_BYTES).await?)?),
            "/v1/feedback" => self.rate(Feedback::parse(&call.post_body(MAX_EVENT_BYTES).await?)?).await,
            "/healthz" => call.expect(Method::GET).map(|()| Reply::json(&json!({"status": "alive"}))),
            "/readyz" => {
                call.expect(Method::GET)?;
                self.gateway.check_ready().map(|()| Reply::json(&json!({"status": "ready"})))
            }
            "/openapi.json" => call.expect(Method::GET).map(|()| self.description.reply()),
            "/metrics" => call.expect(Method::GET).map(|()| self.prometheus.reply()),
            _ => Err(Refusal::new(Reason::NotFound, "there is no such path; start with POST /v1/decide")),
        }
    }
}
