//! Registers metrics together with their descriptions.

use metrics::{Counter, Gauge, counter, describe_counter, describe_gauge, gauge};

pub(crate) fn described_counter(name: &'static str, help: &'static str) -> Counter {
    describe_counter!(name, help);
    counter!(name)
}

pub(crate) fn described_gauge(name: &'static str, help: &'static str, initial: f64) -> Gauge {
    describe_gauge!(name, help);
    let gauge = gauge!(name);
    gauge.set(initial);
    gauge
}

pub(crate) fn durable_gauge(is_durable: bool) -> Gauge {
    let help = "1 while rewards are written to the state folder; 0 without one, or while it fails";
    described_gauge("gateway.bandit.state.durable", help, f64::from(is_durable))
}
