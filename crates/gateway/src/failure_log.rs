//! Logs a lasting problem when it starts, once a minute, and when it ends.

use std::error::Error;
use std::time::{Duration, Instant};

use metrics::{Counter, counter, describe_counter};

use crate::ClientError;

const FAILURES: &str = "gateway.bandit.learner.failures";

/// Lets a message through once a minute.
#[derive(Default)]
pub(crate) struct LogThrottle {
    last: Option<Instant>,
}

impl LogThrottle {
    pub fn is_due(&mut self) -> bool {
        let is_due = self.last.is_none_or(|last| last.elapsed() >= Duration::from_secs(60));
        if is_due {
            self.last = Some(Instant::now());
        }
        is_due
    }
}

/// The failures of one kind of call to the learner.
pub(crate) struct FailureLog {
    call: &'static str,
    denied: Cause,
    unavailable: Cause,
    outdated: LogThrottle,
}

struct Cause {
    count: Counter,
    throttle: LogThrottle,
}

impl FailureLog {
    pub fn new(call: &'static str) -> Self {
        describe_counter!(FAILURES, "Calls that no learner took, by call and by cause");
        let of_cause = |cause| Cause {
            count: counter!(FAILURES, "call" => call, "cause" => cause),
            throttle: LogThrottle::default(),
        };
        Self {
            call,
            denied: of_cause("denied"),
            unavailable: of_cause("unavailable"),
            outdated: LogThrottle::default(),
        }
    }

    pub fn failed(&mut self, error: &ClientError) {
        let failures = if error.is_denial() { &mut self.denied } else { &mut self.unavailable };
        failures.count.increment(1);
        if !failures.throttle.is_due() {
            return;
        }
        let causes = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
        let (call, cause) = (self.call, causes.map(ToString::to_string).collect::<Vec<_>>().join(": "));
        if error.is_denial() {
            tracing::error!(call, cause, "the learner denies access; check BANDIT_API_TOKEN on both sides");
        } else if matches!(error, ClientError::WrongAddress { .. }) {
            tracing::error!(
                call,
                cause,
                "no learner is at this address; check GATEWAY_LEARNER_URL. Rewards wait"
            );
        } else {
            tracing::warn!(call, cause, "no learner is available; routing goes on, and rewards wait");
        }
    }

    pub fn note_outdated(&mut self, url: &str) {
        if self.outdated.is_due() {
            let cause = ClientError::Outdated { url: url.into() }.to_string();
            tracing::error!(
                cause,
                "the learner is too old; routing goes on, and some rewards wait for its upgrade"
            );
        }
    }

    /// Returns whether this ends a run of failures.
    pub fn succeeded(&mut self) -> bool {
        let had_failed = self.denied.throttle.last.take().or(self.unavailable.throttle.last.take()).is_some();
        if had_failed {
            tracing::info!(call = self.call, "the learner answers again");
        }
        had_failed
    }
}
