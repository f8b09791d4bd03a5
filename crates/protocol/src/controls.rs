//! What an operator has decided about keys and arms, and which of those decisions apply to a given key.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::lineage;

/// What a [`Control`] sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ControlField {
    /// The arm is switched off: gateways leave it out of every ranking.
    Off,
    /// The arm's least share of first choices.
    MinShare,
    /// The arm's greatest share of first choices.
    MaxShare,
    /// The arm's expected rating, known from elsewhere.
    Quality,
    /// How many ratings the arm's `quality` is worth.
    QualityCount,
    /// How much ratings count in the key's scores.
    RatingWeight,
    /// How much latency counts in the key's scores.
    LatencyWeight,
    /// How much cost counts in the key's scores.
    CostWeight,
    /// The share of the key's decisions that is left to the baseline.
    ControlShare,
    /// Whether the key shares evidence with its family.
    Borrow,
    /// A field of a later release, which has no effect in this one.
    #[serde(other)]
    Unknown,
}

impl ControlField {
    /// Its name on the wire.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::MinShare => "min_share",
            Self::MaxShare => "max_share",
            Self::Quality => "quality",
            Self::QualityCount => "quality_count",
            Self::RatingWeight => "rating_weight",
            Self::LatencyWeight => "latency_weight",
            Self::CostWeight => "cost_weight",
            Self::ControlShare => "control_share",
            Self::Borrow => "borrow",
            Self::Unknown => "unknown",
        }
    }

    /// Whether it belongs to an arm, and not to the key itself.
    pub fn is_of_arm(self) -> bool {
        matches!(self, Self::Off | Self::MinShare | Self::MaxShare | Self::Quality | Self::QualityCount)
    }

    /// Whether the learner applies it to the scores that it publishes. Gateways apply the others.
    pub fn affects_scores(self) -> bool {
        matches!(
            self,
            Self::Quality
                | Self::QualityCount
                | Self::RatingWeight
                | Self::LatencyWeight
                | Self::CostWeight
                | Self::Borrow
        )
    }
}

/// The value of a [`Control`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum ControlValue {
    /// The value of `off` and of `borrow`.
    Switch(bool),
    /// The value of any other field.
    Number(f64),
}

impl ControlValue {
    /// The value, if it is a number.
    pub fn number(self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(number),
            Self::Switch(_) => None,
        }
    }
}

impl fmt::Display for ControlValue {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Switch(switch) => switch.fmt(formatter),
            Self::Number(number) => number.fmt(formatter),
        }
    }
}

/// One field that is set for a key or an arm.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Control {
    /// The key that it applies to, with the keys under it; left out if it applies to every key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub key: Option<String>,
    /// The arm; left out for a field of the key itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub arm: Option<String>,
    /// What is set.
    pub field: ControlField,
    /// What it is set to.
    pub value: ControlValue,
    /// When it lapses, in Unix milliseconds; left out if it holds until it is unset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub lapses_at_ms: Option<u64>,
}

impl Control {
    /// Whether it still holds at `now_ms`.
    pub fn in_force(&self, now_ms: u64) -> bool {
        self.lapses_at_ms.is_none_or(|lapses_at_ms| now_ms < lapses_at_ms)
    }

    /// Its key and its arm.
    pub fn place(&self) -> (Option<&str>, Option<&str>) {
        (self.key.as_deref(), self.arm.as_deref())
    }
}

/// The controls of one arm in one key.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ArmControls {
    /// Whether it is switched off, and so left out of every ranking.
    pub off: bool,
    /// Its least share of first choices.
    pub min_share: Option<f64>,
    /// Its greatest share of first choices.
    pub max_share: Option<f64>,
    /// Its expected rating, known from elsewhere.
    pub quality: Option<f64>,
    /// How many ratings `quality` is worth.
    pub quality_count: Option<f64>,
}

impl ArmControls {
    /// Its `quality` and how many ratings that is worth, which is 100 unless set.
    pub fn stated(&self) -> Option<(f64, f64)> {
        Some((self.quality?, self.quality_count.unwrap_or(100.0)))
    }
}

/// The controls of one key.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct KeyControls {
    /// How much ratings count in its scores.
    pub rating_weight: Option<f64>,
    /// How much latency counts in its scores.
    pub latency_weight: Option<f64>,
    /// How much cost counts in its scores.
    pub cost_weight: Option<f64>,
    /// The share of its decisions that is left to the baseline.
    pub control_share: Option<f64>,
    /// Whether it shares evidence with its family.
    pub borrow: Option<bool>,
}

/// Every control, in order of key, arm and field.
// The order is the index: a look-up is a binary search. Clones share one list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(from = "Vec<Control>", into = "Vec<Control>")]
#[schema(value_type = Vec<Control>)]
pub struct Controls(Arc<[Control]>);

impl From<Vec<Control>> for Controls {
    fn from(mut controls: Vec<Control>) -> Self {
        controls.sort_by(|one, other| (one.place(), one.field).cmp(&(other.place(), other.field)));
        Self(controls.into())
    }
}

impl From<Controls> for Vec<Control> {
    fn from(controls: Controls) -> Self {
        controls.0.to_vec()
    }
}

impl FromIterator<Control> for Controls {
    fn from_iter<I: IntoIterator<Item = Control>>(controls: I) -> Self {
        Vec::from_iter(controls).into()
    }
}

impl Controls {
    /// Whether nothing is set.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether one is a clone of the other. Unlike `==`, it costs nothing however many there are.
    pub fn is_same_list(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Every control, lapsed or not.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Control> {
        self.0.iter()
    }

    /// The controls of the caller's `key`, of its ancestors and of every key, lapsed or not, farthest first.
    pub fn reaching(&self, key: &str) -> impl Iterator<Item = &Control> {
        lineage(key).flat_map(|key| {
            let first = self.0.partition_point(|control| control.key.as_deref() < key);
            self.0[first..].iter().take_while(move |control| control.key.as_deref() == key)
        })
    }

    /// What holds for `arm` in the caller's `key`. Each field comes from the nearest key that sets it.
    ///
    /// ```
    /// use pointsman_protocol::Controls;
    ///
    /// let controls: Controls = serde_json::from_str(r#"[
    ///     {"arm":"large","field":"off","value":true},
    ///     {"key":"chat","arm":"large","field":"off","value":false,"lapses_at_ms":1000}
    /// ]"#).unwrap();
    /// assert!(!controls.of_arm("chat/code", "large", 999).off);
    /// assert!(controls.of_arm("chat/code", "large", 1000).off);
    /// assert!(controls.of_arm("search", "large", 999).off);
    /// ```
    pub fn of_arm(&self, key: &str, arm: &str, now_ms: u64) -> ArmControls {
        let mut resolved = ArmControls::default();
        self.visit_farthest_first(key, Some(arm), now_ms, |field, value| match field {
            ControlField::Off => resolved.off = value == ControlValue::Switch(true),
            ControlField::MinShare => resolved.min_share = value.number(),
            ControlField::MaxShare => resolved.max_share = value.number(),
            ControlField::Quality => resolved.quality = value.number(),
            ControlField::QualityCount => resolved.quality_count = value.number(),
            _ => {}
        });
        resolved
    }

    /// What holds for the caller's `key` itself. Each field comes from the nearest key that sets it.
    pub fn of_key(&self, key: &str, now_ms: u64) -> KeyControls {
        let mut resolved = KeyControls::default();
        self.visit_farthest_first(key, None, now_ms, |field, value| match field {
            ControlField::RatingWeight => resolved.rating_weight = value.number(),
            ControlField::LatencyWeight => resolved.latency_weight = value.number(),
            ControlField::CostWeight => resolved.cost_weight = value.number(),
            ControlField::ControlShare => resolved.control_share = value.number(),
            ControlField::Borrow => resolved.borrow = Some(value == ControlValue::Switch(true)),
            _ => {}
        });
        resolved
    }

    fn visit_farthest_first(
        &self,
        key: &str,
        arm: Option<&str>,
        now_ms: u64,
        mut visit: impl FnMut(ControlField, ControlValue),
    ) {
        if self.is_empty() {
            return;
        }
        for key in lineage(key) {
            for control in self.set_at(key, arm).filter(|control| control.in_force(now_ms)) {
                visit(control.field, control.value);
            }
        }
    }

    /// The controls set for exactly this key and arm.
    fn set_at(&self, key: Option<&str>, arm: Option<&str>) -> impl Iterator<Item = &Control> {
        let first = self.0.partition_point(|control| control.place() < (key, arm));
        self.0[first..].iter().take_while(move |control| control.place() == (key, arm))
    }
}

/// The body of `GET /policy/controls`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ControlList {
    /// Every control that is set, in order of key, arm and field.
    pub controls: Controls,
}
