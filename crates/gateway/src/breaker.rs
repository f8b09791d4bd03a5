//! Paces deliveries to a learner that is failing.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use metrics::Gauge;

use crate::instruments::described_gauge;

const FAILURES_TO_OPEN: u32 = 5;
/// Jitter adds up to as much again, so no pause exceeds 10 s.
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(5))
    .with_jitter()
    .without_max_times();

pub(crate) struct Breaker {
    failures_in_a_row: u32,
    pauses: ExponentialBackoff,
    open: Gauge,
}

impl Breaker {
    pub fn new() -> Self {
        let help = "1 while deliveries keep failing, and only single rewards are sent as probes";
        let open = described_gauge("gateway.bandit.breaker.open", help, 0.0);
        Self { failures_in_a_row: 0, pauses: PAUSES.build(), open }
    }

    pub fn is_failing(&self) -> bool {
        self.failures_in_a_row > 0
    }

    pub fn is_open(&self) -> bool {
        self.failures_in_a_row >= FAILURES_TO_OPEN
    }

    /// Notes a failed delivery, and returns how long to pause.
    pub fn failed(&mut self) -> Duration {
        self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        self.open.set(u8::from(self.is_open()));
        self.pauses.next().expect("the pauses have no end")
    }

    /// Closes the breaker: the learner judged the rewards, even if it refused them.
    pub fn answered(&mut self) {
        self.failures_in_a_row = 0;
        self.pauses = PAUSES.build();
        self.open.set(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_opens_on_a_run_of_failures_and_never_pauses_past_ten_seconds() {
        let mut breaker = Breaker::new();
        let opened: Vec<bool> = (0..6).map(|_| (breaker.failed(), breaker.is_open()).1).collect();
        assert_eq!(opened, [false, false, false, false, true, true]);

        let pauses: Vec<f64> = (0..1_000).map(|_| breaker.failed().as_secs_f64()).collect();
        assert!(pauses.iter().all(|pause| (5.0..=10.0).contains(pause)));
        assert!(pauses.iter().any(|pause| *pause < 6.0) && pauses.iter().any(|pause| *pause > 9.0));

        breaker.answered();
        assert!(!breaker.is_open() && breaker.failed() <= Duration::from_millis(201));
    }
}
