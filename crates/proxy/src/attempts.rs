//! Tries one request's arms in the order of its ranking. However an attempt ends, it is reported to the
//! gateway once.
//!
//! A reward that the gateway cannot keep is counted and logged there, and is no reason to fail a request.

use std::sync::Arc;
use std::time::{Duration, Instant};

use pointsman_gateway::{Decide, Decision, Fault, Gateway, Refusal, Served};
use pointsman_protocol::{MAX_ATTEMPT, Name};

use crate::arm::{Arm, Outcome};
use crate::failure::Failure;
use crate::price::Usage;

#[derive(Debug)]
pub struct Attempts {
    gateway: Gateway,
    arms: Arc<[Arm]>,
    decision: Decision,
    /// The number of the latest attempt, from 1.
    number: u8,
    started: Instant,
    first_token_after: Option<Duration>,
    is_under_way: bool,
}

impl Attempts {
    /// Decides, and begins the first attempt.
    pub fn begin(
        gateway: &Gateway,
        arms: &Arc<[Arm]>,
        key: Name,
        session: Option<Name>,
    ) -> Result<Self, Refusal> {
        let offered = arms.iter().map(|arm| arm.settings.offered.clone()).collect();
        Ok(Self {
            decision: gateway.decide_on(&Decide { key, arms: offered, session, decision_id: None })?,
            gateway: gateway.clone(),
            arms: arms.clone(),
            number: 1,
            started: Instant::now(),
            first_token_after: None,
            is_under_way: true,
        })
    }

    pub fn decision_id(&self) -> &str {
        self.decision.id()
    }

    /// The arm of the latest attempt.
    pub fn arm(&self) -> &Arm {
        let name = self.arm_name();
        self.arms.iter().find(|arm| arm.name() == name).expect("only arms on offer are ranked")
    }

    pub fn is_under_way(&self) -> bool {
        self.is_under_way
    }

    /// Reports a failure, and begins the next arm's attempt. Returns whether there was one.
    pub fn fall_back(&mut self, failure: &Failure) -> bool {
        if usize::from(self.number) == self.decision.ranking().len() || self.number == MAX_ATTEMPT {
            self.give_up(failure);
            return false;
        }
        self.report(failure);
        (self.number, self.started) = (self.number + 1, Instant::now());
        true
    }

    /// Reports a failure after which no arm is tried.
    pub fn give_up(&mut self, failure: &Failure) {
        self.report(failure);
        self.is_under_way = false;
        // The gateway assumes that the next arm is being tried now. Tell it otherwise, or it would count that
        // arm as stalled.
        if let Some(next) = self.decision.ranking().get(usize::from(self.number))
            && failure.fault != Fault::Caller
        {
            _ = self.gateway.abandon(&self.decision, next, self.number);
        }
    }

    /// Notes a stream's first token, and returns its envelope.
    pub fn note_first_token(&mut self) -> Option<String> {
        self.first_token_after = Some(self.started.elapsed());
        self.gateway.seal(&self.decision, self.arm_name()).ok()
    }

    /// Reports that the arm served the request, and returns the envelope.
    pub fn complete(&mut self, usage: Option<Usage>) -> Option<String> {
        self.is_under_way = false;
        let (arm, latency) = (self.arm(), self.first_token_after.unwrap_or_else(|| self.started.elapsed()));
        arm.count(Outcome::Served);
        let served = Served {
            quality: None,
            latency_ms: Some(latency.as_secs_f64() * 1000.0),
            cost_usd: arm.settings.price.and_then(|price| price.cost_usd(usage)),
        };
        let envelope = self.gateway.complete(&self.decision, arm.name(), served);
        envelope.or_else(|_| self.gateway.seal(&self.decision, arm.name())).ok()
    }

    fn arm_name(&self) -> &str {
        &self.decision.ranking()[usize::from(self.number) - 1]
    }

    fn report(&self, failure: &Failure) {
        self.arm().note_failure(failure);
        _ = self.gateway.fail(&self.decision, self.arm_name(), self.number, failure.fault);
    }
}

/// Reports an attempt as abandoned. The server drops a request's future when its client hangs up.
impl Drop for Attempts {
    fn drop(&mut self) {
        if self.is_under_way {
            self.arm().count(Outcome::Abandoned);
            _ = self.gateway.abandon(&self.decision, self.arm_name(), self.number);
        }
    }
}
