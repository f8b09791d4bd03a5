//! Logs a lasting problem when it starts, once a minute, and when it ends.

use std::error::Error;
use std::time::{Duration, Instant};

use metrics::{Counter, counter, describe_counter};

use crate::ClientError;

const FAILURES: &str = "gateway.bandit.learner.failures";

#[derive(Default)]
pub(crate) struct Reminder {
    last: Option<Instant>,
}

impl Reminder {
    pub fn is_due(&mut self) -> bool {
        let is_due = self.last.is_none_or(|last| last.elapsed() >= Duration::from_secs(60));
        if is_due {
            self.last = Some(Instant::now());
        }
        is_due
    }
}

/// The failures of one kind of call to the learner.
pub(crate) struct Trouble {
    call: &'static str,
    denied: Symptom,
    unavailable: Symptom,
}

struct Symptom {
    count: Counter,
    reminder: Reminder,
}

impl Trouble {
    pub fn new(call: &'static str) -> Self {
        describe_counter!(FAILURES, "Calls that no learner took, by call and by cause");
        let symptom = |cause| Symptom {
            count: counter!(FAILURES, "call" => call, "cause" => cause),
            reminder: Reminder::default(),
        };
        Self { call, denied: symptom("denied"), unavailable: symptom("unavailable") }
    }

    pub fn failed(&mut self, error: &ClientError) {
        let symptom = if error.is_denial() { &mut self.denied } else { &mut self.unavailable };
        symptom.count.increment(1);
        if !symptom.reminder.is_due() {
            return;
        }
        let causes = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
        let (call, cause) = (self.call, causes.map(ToString::to_string).collect::<Vec<_>>().join(": "));
        if error.is_denial() {
            tracing::error!(call, cause, "the learner denies access; check BANDIT_API_TOKEN on both sides");
        } else if matches!(error, ClientError::Outdated { .. }) {
            tracing::error!(
                call,
                cause,
                "the learner is too old; routing goes on, and rewards wait for its upgrade"
            );
        } else {
            tracing::warn!(call, cause, "no learner is available; routing goes on, and rewards wait");
        }
    }

    /// Returns whether this ends a run of failures.
    pub fn succeeded(&mut self) -> bool {
        let had_failed = self.denied.reminder.last.take().or(self.unavailable.reminder.last.take()).is_some();
        if had_failed {
            tracing::info!(call = self.call, "the learner answers again");
        }
        had_failed
    }
}
