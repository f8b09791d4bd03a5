//! The metrics of the busiest arms. They are written out here, since the recorder can never drop a series.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use pointsman_engine::{ArmTally, KeyMetrics, LATENCY_BOUNDS_S};
use pointsman_protocol::Name;

/// One metric: its name, type and help, and a function that gives its value from an arm's tally and share.
type Figure = (&'static str, &'static str, &'static str, fn(&ArmTally, f64) -> Option<f64>);

const FIGURES: [Figure; 7] = [
    ("arm_requests_total", "counter", "Attempts, served or failed.", |arm, _| Some(arm.requests as f64)),
    ("arm_failures_total", "counter", "Failed attempts.", |arm, _| Some(arm.failures as f64)),
    ("arm_cost_usd_total", "counter", "Dollars spent.", |arm, _| Some(arm.cost_usd)),
    ("arm_ratings_total", "counter", "Ratings of answers that had none.", |arm, _| Some(arm.ratings as f64)),
    ("arm_rating_points_total", "counter", "The sum of those ratings.", |arm, _| Some(arm.rating_sum)),
    ("arm_share", "gauge", "The arm's share of its key's recent attempts.", |_, share| Some(share)),
    (
        "arm_fall_age_seconds",
        "gauge",
        "The time since its rewards or ratings were seen to fall.",
        |arm, _| arm.last_fall.map(|at| at.elapsed().as_secs_f64()),
    ),
];
const LATENCY: &str = "arm_latency_seconds";
const GUARDED: &str = "key_guarded_share";

/// Displays in Prometheus's text format.
pub struct Exposition(pub BTreeMap<Name, KeyMetrics>);

impl Display for Exposition {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let mut arms = Vec::new();
        for (key, metrics) in &self.0 {
            let labels = |arm: &ArmTally| format!(r#"key="{}",arm="{}""#, escaped(key), escaped(&arm.name));
            arms.extend(metrics.arms.iter().map(|(arm, share)| (labels(arm), arm, *share)));
        }
        arms.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        for (name, kind, help, read) in FIGURES {
            head(out, name, kind, help)?;
            for (labels, arm, share) in &arms {
                read(arm, *share).map_or(Ok(()), |value| sample(out, name, labels, value))?;
            }
        }
        head(out, LATENCY, "histogram", "The latency of answers; for a stream, until its first token.")?;
        arms.iter().try_for_each(|(labels, arm, _)| latencies(out, labels, arm))?;
        head(out, GUARDED, "gauge", "The share of the key's last 64 decisions that waited for ratings.")?;
        self.0.iter().try_for_each(|(key, metrics)| {
            sample(out, GUARDED, format_args!(r#"key="{}""#, escaped(key)), metrics.guarded_share)
        })
    }
}

fn latencies(out: &mut Formatter, labels: &str, arm: &ArmTally) -> fmt::Result {
    let bounds = LATENCY_BOUNDS_S.iter().map(|bound| bound as &dyn Display).chain([&"+Inf" as &dyn Display]);
    let mut count = 0;
    for (bound, within) in bounds.zip(arm.latencies) {
        count += within;
        sample(out, format_args!("{LATENCY}_bucket"), format_args!(r#"{labels},le="{bound}""#), count)?;
    }
    sample(out, format_args!("{LATENCY}_sum"), labels, arm.latency_sum_s)?;
    sample(out, format_args!("{LATENCY}_count"), labels, count)
}

fn head(out: &mut Formatter, name: &str, kind: &str, help: &str) -> fmt::Result {
    writeln!(out, "# HELP bandit_learner_{name} {help}\n# TYPE bandit_learner_{name} {kind}")
}

fn sample(out: &mut Formatter, name: impl Display, labels: impl Display, value: impl Display) -> fmt::Result {
    writeln!(out, "bandit_learner_{name}{{{labels}}} {value}")
}

/// Names hold no control characters, so no line breaks.
fn escaped(name: &str) -> String {
    name.replace('\\', r"\\").replace('"', r#"\""#)
}
