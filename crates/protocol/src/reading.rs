use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Choice, Controls, History, Kind, Outcome, Semantics};

/// The body of `GET /policy/parameters`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Parameters {
    /// The number of the last event accepted.
    pub sequence: u64,
    /// The posteriors, by key.
    pub keys: BTreeMap<String, KeyParameters>,
    /// By parent and then by arm, what a key under that parent starts from if it is not in `keys`.
    #[serde(default)]
    pub families: BTreeMap<String, BTreeMap<String, ArmParameters>>,
    /// As `GET /policy/history` gives it.
    pub history: History,
    /// Every control, whichever keys were asked for.
    #[serde(default)]
    pub controls: Controls,
}

/// One key's tags and posteriors.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct KeyParameters {
    /// Whether its events are ts2 or ts1. A key takes one kind only.
    pub semantics: Semantics,
    /// The recipe of its rewards.
    pub composition: String,
    /// Its posteriors, by arm.
    pub arms: BTreeMap<String, ArmParameters>,
    /// The posteriors of arms that only its family has tried, and of untried ones with a stated quality; up to 32.
    #[serde(default)]
    pub inherited: BTreeMap<String, ArmParameters>,
    /// What to draw from for an arm that is in neither list.
    #[serde(default)]
    pub prior: Shapes,
    /// How much evidence of answer quality it has: ratings, real or stated, and measured completions with a
    /// reward below 1. Borrowed evidence is included.
    #[serde(default)]
    pub quality_evidence: f64,
    /// Only in the feed: what a key under this one starts from. A parent with no events of its own has no `arms`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false, no_recursion)]
    pub family: Option<Box<KeyParameters>>,
}

/// Beta(`alpha`, `beta`).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Shapes {
    /// The weight of the wins; finite and above 0.
    pub alpha: f64,
    /// The weight of the losses; finite and above 0.
    pub beta: f64,
}

/// The uniform distribution.
impl Default for Shapes {
    fn default() -> Self {
        Self { alpha: 1.0, beta: 1.0 }
    }
}

/// One arm's posterior. Draw from Beta(`alpha`, `beta`) and take the arm with the highest draw.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ArmParameters {
    /// The weight of the wins; finite and above 0.
    pub alpha: f64,
    /// The weight of the losses; finite and above 0.
    pub beta: f64,
    /// How many observations the arm has ever had. This is never aged or reset.
    pub pulls: u64,
    /// How much reward evidence is left after ageing, where a new observation counts as 1.
    pub evidence_mass: f64,
    /// How much rating evidence is left after ageing, where a new rating counts as 1.
    pub rating_mass: f64,
    /// Rises with each detected change and each reset.
    pub epoch: u64,
    /// How many ratings its stated quality is worth; left out if it has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub stated_mass: Option<f64>,
    /// The rewards that it borrows from its family, in observations; left out if there are none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub borrowed_mass: Option<f64>,
    /// The ratings that it borrows; left out if there are none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub borrowed_rating_mass: Option<f64>,
    /// The share of its attempts that failed, borrowed ones included; left out if none did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub failure_rate: Option<f64>,
    /// Its typical latency; left out if none was reported.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub latency_ms: Option<f64>,
    /// The factor by which its score would rise at its best recent latency; left out if that is 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub hope: Option<f64>,
}

/// The body of `GET /policy/report`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Report {
    /// The number of the last event accepted.
    pub sequence: u64,
    /// The estimates, by key.
    pub keys: BTreeMap<String, KeyReport>,
    /// Recent detected changes of those keys, newest first.
    pub changes: Vec<Change>,
}

/// One key's tags and estimates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct KeyReport {
    /// Whether its events are ts2 or ts1. A key takes one kind only.
    pub semantics: Semantics,
    /// The recipe of its rewards.
    pub composition: String,
    /// Its estimates, by arm.
    pub arms: BTreeMap<String, ArmReport>,
    /// The share of its latest 64 decisions that were `guarded`: left to the baseline for want of quality evidence.
    #[serde(default)]
    pub guarded_share: f64,
}

/// What is known of one arm.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ArmReport {
    /// Its expected score: the reward, scaled by ratings, latency and cost.
    pub mean: f64,
    /// Where its score lies with 95% probability.
    #[schema(min_items = 2, max_items = 2)]
    pub interval: [f64; 2],
    /// The chance that it is the best of its key.
    pub probability_best: f64,
    /// The share of draws that it would win if all of the key's arms were offered.
    pub traffic_share: f64,
    /// Its share of the key's latest 200 first attempts, as counted.
    #[serde(default)]
    pub recent_share: f64,
    /// Its mean reward, with 0 for each failed attempt; like those below, `null` if there is no evidence.
    pub reward: Option<f64>,
    /// The share of its attempts that failed.
    pub failure_rate: Option<f64>,
    /// Its mean rating, from 0 to 1.
    pub rating: Option<f64>,
    /// The geometric mean of its latency.
    pub latency_ms: Option<f64>,
    /// The geometric mean of its cost; 0 if most of its answers are free.
    pub cost_usd: Option<f64>,
    /// The time of its newest decision, in Unix milliseconds.
    pub last_seen_ms: Option<u64>,
}

/// The learner noticed that an arm had changed, and started one of its tracks afresh.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Change {
    /// The arm's key, or the family whose keys all met the change.
    pub key: String,
    /// The name of the arm that changed.
    pub arm: String,
    /// What changed.
    pub track: Track,
    /// The typical value before, in the track's units; `null` if store format 1 recorded the change.
    pub from: Option<f64>,
    /// The typical value of the events that revealed the change.
    pub to: Option<f64>,
    /// When it was noticed, in Unix milliseconds.
    pub at_ms: u64,
    /// The sequence of the event that revealed the change.
    pub sequence: u64,
}

impl Change {
    /// Whether the arm's rewards or ratings fell.
    pub fn is_fall(&self) -> bool {
        matches!(self.track, Track::Reward | Track::Rating) && self.to < self.from
    }
}

/// Such as "latency of small rose from 420 ms to 1300 ms". The key is left out.
impl fmt::Display for Change {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} of {} ", self.track.as_str(), self.arm)?;
        let Some((from, to)) = self.from.zip(self.to) else { return formatter.write_str("changed") };
        let verb = if to < from { "fell" } else { "rose" };
        write!(formatter, "{verb} from {} to {}", self.track.with_unit(from), self.track.with_unit(to))
    }
}

/// One of the facts that are learned about an arm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Track {
    /// Completions and failed attempts.
    Reward,
    /// Users' ratings, from 0 to 1.
    Rating,
    /// Latency, in milliseconds.
    Latency,
    /// Cost, in dollars.
    Cost,
    /// A value from a later release.
    #[serde(other)]
    Unknown,
}

impl Track {
    /// Those that this release learns.
    pub const KNOWN: [Self; 4] = [Self::Reward, Self::Rating, Self::Latency, Self::Cost];

    /// Formats one of its values with its unit, such as "420 ms" or "$0.0012".
    pub fn with_unit(self, value: f64) -> String {
        // At least two significant digits, since a call can cost a millionth of a dollar.
        let decimals = |least: f64| (1.0 - value.log10().floor()).clamp(least, 9.0) as usize;
        match self {
            Self::Latency if value == 0.0 => "0 ms".into(),
            Self::Latency => format!("{value:.*} ms", decimals(0.0)),
            Self::Cost if value == 0.0 => "free".into(),
            Self::Cost => format!("${value:.*}", decimals(2.0)),
            Self::Reward | Self::Rating | Self::Unknown => format!("{value:.2}"),
        }
    }

    /// Its name on the wire.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Reward => "reward",
            Self::Rating => "rating",
            Self::Latency => "latency",
            Self::Cost => "cost",
            Self::Unknown => "unknown",
        }
    }
}

/// The body of `GET /policy/decisions/{decision_id}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DecisionHistory {
    /// The id that was asked for.
    pub decision_id: String,
    /// When its call started, in Unix milliseconds.
    pub decision_at_ms: u64,
    /// The key that all its events were sent under.
    pub key: String,
    /// The recipe of its reward.
    pub composition: String,
    /// Its events, in the order accepted.
    pub events: Vec<DecisionEvent>,
}

/// One event of a decision, and what it did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DecisionEvent {
    /// Which kind of event it is.
    pub kind: Kind,
    /// Its number among accepted events, as acknowledged.
    pub sequence: u64,
    /// Its outcome, as acknowledged.
    pub outcome: Outcome,
    /// Whether it is what the arm last learned from. Of a decision's ratings at most one counts; a pending one
    /// does once its completion has come. Nothing counts once its arm has been reset or deleted.
    pub counts: bool,
    /// The arm pulled or rated; `null` for a rating with no completion yet.
    pub arm: Option<String>,
    /// The reward of a completion, or the 0 of a failed attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reward: Option<f64>,
    /// A completion's latency, in milliseconds, if it reported one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latency_ms: Option<f64>,
    /// A completion's cost, in dollars, if it reported one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    /// How the decision of a completion or a failed attempt was made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub choice: Option<Choice>,
    /// Which try a failed attempt was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u8>,
    /// A rating's revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<u64>,
    /// A rating's value; `null` for a withdrawal and for other kinds.
    pub rating: Option<f64>,
    /// The number from 0 to 1 that the value had to exceed to be a win for the change detector; `null` if it never reached the arm.
    pub draw: Option<f64>,
    /// The weight that it was added with, in the track's own units; `null` if it never reached the arm.
    pub mass: Option<u64>,
}
