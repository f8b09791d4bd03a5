//! A learner's settings as an operator gives them, their defaults, and their checks.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use pointsman_fence::{Floor, Window};
use pointsman_registry::{Limits, Weights};
use pointsman_store::UsageRetention;

use crate::Settings;

const DAY_S: u64 = 86_400;
/// Ten years: far beyond any use, and far within the range of the arithmetic.
const LONGEST_S: u64 = 10 * 365 * DAY_S;
const MOST_EVENTS: u64 = 1_000_000_000;

/// Each field is the variable `BANDIT_` and its name in capitals. [`Settings::try_from`] checks them.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the runbook and `learner serve --help` describe each")]
pub struct Options {
    pub db_timeout_secs: u64,
    pub history_window_s: u64,
    pub history_envelope_ttl_s: u64,
    pub rating_window: Option<Duration>,
    pub history_retry_horizon_s: u64,
    pub history_skew_s: u64,
    pub history_max_events: u64,
    pub history_maintenance_interval_s: u64,
    pub reward_event_limit: u64,
    pub rating_weight: f64,
    pub latency_weight: f64,
    pub cost_weight: f64,
    pub max_arms: u64,
    pub metrics_arms: usize,
    pub usage_days: u64,
    pub usage_max_mb: u64,
}

/// Why [`Options`] cannot be used. The message names the variable.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum InvalidOption {
    /// One value is outside its range.
    #[error("BANDIT_{} is {value}, but must be from {least} to {most}", name.to_uppercase())]
    #[expect(missing_docs, reason = "the message shows what each is")]
    OutOfRange { name: &'static str, value: String, least: String, most: String },
    /// The window is shorter than the time for which gateways may still send an event.
    #[error(
        "BANDIT_HISTORY_WINDOW_S is {}, below its floor: envelope TTL {} + retry horizon {} + skew {} = {} s; a shorter \
         window would refuse feedback that gateways were promised",
        .0.as_secs(), .1.send_delay.as_secs(), .1.retry_horizon.as_secs(), .1.skew.as_secs(), .1.sum().as_secs()
    )]
    BelowFloor(Duration, Floor),
}

impl Default for Options {
    fn default() -> Self {
        let (weights, usage) = (Weights::default(), UsageRetention::default());
        Self {
            db_timeout_secs: 5,
            history_window_s: 7_200,
            history_envelope_ttl_s: 900,
            rating_window: None,
            history_retry_horizon_s: 1_800,
            history_skew_s: 300,
            history_max_events: 1_000_000,
            history_maintenance_interval_s: 60,
            reward_event_limit: 1_000_000,
            rating_weight: weights.rating,
            latency_weight: weights.latency,
            cost_weight: weights.cost,
            max_arms: 100_000,
            metrics_arms: 200,
            usage_days: usage.span.as_secs() / DAY_S,
            usage_max_mb: usage.max_bytes >> 20,
        }
    }
}

impl TryFrom<Options> for Settings {
    type Error = InvalidOption;

    fn try_from(options: Options) -> Result<Self, InvalidOption> {
        macro_rules! checked {
            ($field:ident, $range:expr) => {
                within(stringify!($field), options.$field, $range)?
            };
        }
        let seconds = Duration::from_secs;
        let rating_window_s =
            options.rating_window.map(|span| within("rating_window", span.as_secs(), 1..=LONGEST_S));
        let floor = Floor {
            send_delay: seconds(
                rating_window_s.transpose()?.unwrap_or(checked!(history_envelope_ttl_s, 0..=LONGEST_S)),
            ),
            retry_horizon: seconds(checked!(history_retry_horizon_s, 0..=LONGEST_S)),
            skew: seconds(checked!(history_skew_s, 0..=LONGEST_S)),
        };
        let least_length = options.rating_window.map_or(Duration::ZERO, |_| floor.sum());
        let length = seconds(checked!(history_window_s, 1..=LONGEST_S)).max(least_length);
        Ok(Self {
            window: Window::new(length, floor).map_err(|_| InvalidOption::BelowFloor(length, floor))?,
            ts2_limit: checked!(history_max_events, 1..=MOST_EVENTS),
            limits: Limits {
                ts1_events: checked!(reward_event_limit, 0..=MOST_EVENTS),
                arms: checked!(max_arms, 1..=u64::MAX),
            },
            weights: Weights {
                rating: checked!(rating_weight, 0.0..=1.0),
                latency: checked!(latency_weight, 0.0..=1.0),
                cost: checked!(cost_weight, 0.0..=1.0),
            },
            store_timeout: seconds(checked!(db_timeout_secs, 1..=3_600)),
            maintenance_interval: seconds(checked!(history_maintenance_interval_s, 1..=LONGEST_S)),
            metrics_arms: checked!(metrics_arms, 0..=2_000),
            usage: UsageRetention {
                span: seconds(checked!(usage_days, 1..=LONGEST_S / DAY_S) * DAY_S),
                max_bytes: checked!(usage_max_mb, 1..=1 << 20) << 20,
            },
        })
    }
}

fn within<T: PartialOrd + Display>(
    name: &'static str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<T, InvalidOption> {
    if range.contains(&value) {
        return Ok(value);
    }
    let [value, least, most] = [&value, range.start(), range.end()].map(T::to_string);
    Err(InvalidOption::OutOfRange { name, value, least, most })
}
