//! What was served, what it cost, and how learned routing compares with the control group.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Choice;

/// The length of the steps that recent usage is kept in. `step_s` is a multiple of it.
pub const USAGE_STEP_S: u64 = 300;
/// The most rows in one answer.
pub const MAX_USAGE_ROWS: usize = 50_000;
/// The most arms that one answer names. Any others are added up together.
pub const MAX_USAGE_ARMS: usize = 1_000;

/// The query of `GET /policy/usage`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct UsageQuery {
    /// This key, as the caller names it, and all under it; every key if `None`.
    pub key: Option<String>,
    /// The start of the range of decision times, in Unix milliseconds; by default, a day before the end.
    pub from_ms: Option<u64>,
    /// The end of the range, which is excluded; by default, now.
    pub to_ms: Option<u64>,
    /// The time that each row covers, in seconds; by default, the whole range.
    pub step_s: Option<u64>,
}

/// The body of `GET /policy/usage`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    /// The start of the range, rounded down to a step that is kept. Rows' steps are counted from here.
    pub from_ms: u64,
    /// Its end, rounded up.
    pub to_ms: u64,
    /// The start of the oldest step that is kept, of any key; `null` if there is none.
    pub kept_from_ms: Option<u64>,
    /// Before this time only whole hours are kept, each shown at its start; `null` if nothing has been rolled
    /// up into hours.
    pub hourly_until_ms: Option<u64>,
    /// In order of time, arm and choice. A step in which nothing happened has none.
    pub rows: Vec<UsageRow>,
    /// Each arm over the whole range and every choice, the busiest first.
    pub arms: Vec<ArmUsage>,
    /// All of those together.
    pub total: UsageFigures,
    /// `null` unless some key has both learned and control decisions in some step.
    pub comparison: Option<Comparison>,
    /// The comparison in plain sentences, or why there is none.
    pub summary: String,
}

/// What one arm did in one step, for the decisions that were made in one way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UsageRow {
    /// The start of the step, by decision time.
    pub at_ms: u64,
    /// The arm's name; `null` stands for all the arms beyond the first 1,000.
    pub arm: Option<String>,
    /// How the decisions' first arm was chosen.
    pub choice: Choice,
    /// The sums for this step, arm and choice.
    #[serde(flatten)]
    pub figures: UsageFigures,
}

/// What one arm did in the whole range.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ArmUsage {
    /// The arm's name; `null` stands for all the arms beyond the first 1,000.
    pub arm: Option<String>,
    /// The sums for this arm, over every choice.
    #[serde(flatten)]
    pub figures: UsageFigures,
}

/// Some events, added up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UsageFigures {
    /// How many requests were served.
    pub completions: u64,
    /// How many attempts failed.
    pub failures: u64,
    /// The sum of the costs that were reported.
    pub cost_usd: f64,
    /// The completions that reported a cost.
    pub priced_completions: u64,
    /// The completions that reported a latency.
    pub timed_completions: u64,
    /// Their median latency, within 2.2%; `null` if there are none.
    pub latency_p50_ms: Option<f64>,
    /// The same for the 95th percentile.
    pub latency_p95_ms: Option<f64>,
    /// The completions that hold a rating.
    pub ratings: u64,
    /// The mean of their latest revisions; `null` if there are none.
    pub mean_rating: Option<f64>,
}

/// Learned routing, `guarded` included, against the control group, over the keys and steps that hold both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Comparison {
    /// The mean cost in dollars, over the completions that reported one.
    pub cost_usd: ComparedFigure,
    /// The mean latency in milliseconds, over the completions that reported one.
    pub latency_ms: ComparedFigure,
    /// The share of attempts that failed.
    pub failure_rate: ComparedFigure,
    /// The mean rating, over the completions that have one.
    pub rating: ComparedFigure,
}

/// The mean of one figure in both groups. What cannot be worked out is `null`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ComparedFigure {
    /// Under learned routing.
    pub learned: Option<f64>,
    /// In the control group, for the same mix of keys and times.
    pub control: Option<f64>,
    /// The 95% interval of `learned` less `control`.
    pub difference: Option<[f64; 2]>,
    /// `learned / control - 1`, so that -0.61 is 61% less.
    pub relative: Option<f64>,
    /// Its 95% interval.
    pub relative_interval: Option<[f64; 2]>,
    /// Whether the difference is clear, and in which direction.
    pub verdict: Verdict,
    /// How many values `learned` is the mean of.
    pub learned_count: u64,
    /// How many values `control` is the mean of.
    pub control_count: u64,
    /// Whether enough steps hold both groups for the intervals to allow for correlated requests within a
    /// session.
    pub allows_for_sessions: bool,
}

/// How learned routing's figure compares with the control group's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The interval includes zero.
    NoClearDifference,
    /// The whole interval is below zero: learned routing's figure is lower.
    Lower,
    /// The whole interval is above zero: learned routing's figure is higher.
    Higher,
    /// There is too little to go by.
    #[default]
    #[serde(other)]
    TooFewToTell,
}
