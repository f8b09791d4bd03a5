//! The sidecar's routes: the gateway library, for gateways in other languages.

mod description;

use std::time::Duration;

use hyper::StatusCode;
use pointsman_gateway::{Fault, Gateway, Served};
use pointsman_protocol::sidecar::{
    Abandon, Completion, Decide, Decided, Failure, Feedback, MAX_DECIDE_BYTES, MAX_TICKETED_BYTES, Queued,
    Seal, Sealed,
};
use pointsman_protocol::{CommonCall, MAX_ATTEMPT, MAX_EVENT_BYTES, Reason, Refusal, SidecarCall, fields};
use serde::Serialize;

use crate::common::CommonCalls;
use crate::{Api, Call, Entry, Prometheus, Reply};

/// The sidecar's HTTP routes, to pass to [`Server::serve`](crate::Server::serve).
pub struct SidecarApi {
    gateway: Gateway,
    common: CommonCalls,
}

impl SidecarApi {
    /// Serves `gateway`. The caller keeps a clone, to shut it down once the server has stopped.
    pub fn new(gateway: Gateway, prometheus: Prometheus) -> Self {
        Self { gateway, common: CommonCalls { prometheus, description: description::describe() } }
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

impl Api for SidecarApi {
    fn entry(&self, path: &str) -> Entry {
        let endpoint = SidecarCall::at(path).map(SidecarCall::endpoint);
        endpoint
            .or_else(|| CommonCall::at(path).map(CommonCall::endpoint))
            .map_or(Entry::UNKNOWN, Entry::from)
    }

    async fn answer(&self, mut call: Call) -> Result<Reply, Refusal> {
        let Some(asked) = SidecarCall::at(call.path()) else {
            let unknown =
                || Refusal::new(Reason::NotFound, "there is no such path; start with POST /v1/decide");
            let common = CommonCall::at(call.path()).ok_or_else(unknown)?;
            return self.common.answer(common, async { self.gateway.check_ready() }).await;
        };
        match asked {
            SidecarCall::Decide => self.decide(fields::parse(&call.post_body(MAX_DECIDE_BYTES).await?)?),
            SidecarCall::Failure => self.fail(fields::parse(&call.post_body(MAX_TICKETED_BYTES).await?)?),
            SidecarCall::Completion => {
                self.complete(fields::parse(&call.post_body(MAX_TICKETED_BYTES).await?)?)
            }
            SidecarCall::Abandon => self.abandon(fields::parse(&call.post_body(MAX_TICKETED_BYTES).await?)?),
            SidecarCall::Envelope => self.seal(fields::parse(&call.post_body(MAX_TICKETED_BYTES).await?)?),
            SidecarCall::Feedback => {
                self.rate(Feedback::parse(&call.post_body(MAX_EVENT_BYTES).await?)?).await
            }
        }
    }
}
