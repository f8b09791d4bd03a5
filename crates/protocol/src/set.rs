//! Changing controls.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::rules::{Duration, FractionOrNull, Named, RatingCountOrNull, Rule, SwitchOrNull};
use crate::schema::Identifier;
use crate::{Control, ControlField, ControlValue, Name, Reason, Refusal};

/// The body of `POST /policy/admin/set`. A field that is left out stays as it is, and `null` unsets one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Set {
    /// The key, with the keys under it; every key if left out.
    #[serde(default, deserialize_with = "Named::optional", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Identifier)]
    pub key: Option<Name>,
    /// The arm, for the fields of an arm.
    #[serde(default, deserialize_with = "Named::optional", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Identifier)]
    pub arm: Option<Name>,
    /// Whether the arm is switched off, and so left out of every ranking.
    #[serde(default, deserialize_with = "SwitchOrNull::optional", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<bool>)]
    pub off: Option<Option<bool>>,
    /// The arm's least share of first choices.
    #[serde(default, deserialize_with = "FractionOrNull::optional", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<f64>, minimum = 0, maximum = 1)]
    pub min_share: Option<Option<f64>>,
    /// The arm's greatest share of first choices.
    #[serde(default, deserialize_with = "FractionOrNull::optional", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<f64>, minimum = 0, maximum = 1)]
    pub max_share: Option<Option<f64>>,
    /// The arm's expected rating, known from elsewhere.
    #[serde(default, deserialize_with = "FractionOrNull::optional", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<f64>, minimum = 0, maximum = 1)]
    pub quality: Option<Option<f64>>,
    /// How many ratings `quality` is worth; 100 unless set.
    #[serde(
        default,
        deserialize_with = "RatingCountOrNull::optional",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(value_type = Option<f64>, minimum = 1, maximum = 10_000)]
    pub quality_count: Option<Option<f64>>,
    /// How much ratings count in the key's scores.
    #[serde(default, deserialize_with = "FractionOrNull::optional", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<f64>, minimum = 0, maximum = 1)]
    pub rating_weight: Option<Option<f64>>,
    /// How much latency counts in the key's scores.
    #[serde(default, deserialize_with = "FractionOrNull::optional", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<f64>, minimum = 0, maximum = 1)]
    pub latency_weight: Option<Option<f64>>,
    /// How much cost counts in the key's scores.
    #[serde(default, deserialize_with = "FractionOrNull::optional", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<f64>, minimum = 0, maximum = 1)]
    pub cost_weight: Option<Option<f64>>,
    /// The share of the key's decisions that is left to the baseline.
    #[serde(default, deserialize_with = "FractionOrNull::optional", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<f64>, minimum = 0, maximum = 1)]
    pub control_share: Option<Option<f64>>,
    /// Whether the key shares evidence with its family, both ways; true unless set.
    #[serde(default, deserialize_with = "SwitchOrNull::optional", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<bool>)]
    pub borrow: Option<Option<bool>>,
    /// The seconds after which the fields set here lapse; never if left out.
    #[serde(default, deserialize_with = "Duration::optional", skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false, minimum = 1, maximum = 315_360_000)]
    pub for_s: Option<u64>,
}

impl Set {
    /// Each field that it names, with its new value, or `None` to unset it.
    ///
    /// # Errors
    /// If it names none, or a field of an arm without `arm`, or a field of a key with it.
    pub fn fields(&self) -> Result<Vec<(ControlField, Option<ControlValue>)>, Refusal> {
        let number = |change: Option<Option<f64>>| change.map(|value| value.map(ControlValue::Number));
        let switch = |change: Option<Option<bool>>| change.map(|value| value.map(ControlValue::Switch));
        let all = [
            (ControlField::Off, switch(self.off)),
            (ControlField::MinShare, number(self.min_share)),
            (ControlField::MaxShare, number(self.max_share)),
            (ControlField::Quality, number(self.quality)),
            (ControlField::QualityCount, number(self.quality_count)),
            (ControlField::RatingWeight, number(self.rating_weight)),
            (ControlField::LatencyWeight, number(self.latency_weight)),
            (ControlField::CostWeight, number(self.cost_weight)),
            (ControlField::ControlShare, number(self.control_share)),
            (ControlField::Borrow, switch(self.borrow)),
        ];
        let named: Vec<_> = all.into_iter().filter_map(|(field, change)| Some((field, change?))).collect();
        match named.iter().find(|(field, _)| field.is_of_arm() != self.arm.is_some()) {
            Some((field, _)) if field.is_of_arm() => {
                Err(Refusal::invalid(field.as_str(), "is a control of an arm; name one in `arm`"))
            }
            Some((field, _)) => {
                Err(Refusal::invalid(field.as_str(), "is a control of a key; leave out `arm`"))
            }
            None if named.is_empty() => {
                Err(Refusal::new(Reason::Invalid, "name a control to change, such as `off` or `max_share`"))
            }
            None => Ok(named),
        }
    }
}

/// The answer to a set, once it is on disk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SetDone {
    /// Whether the learner has seen the arm in the key's family, or without `arm` any key of that family.
    pub known: bool,
    /// The controls that it set.
    pub set: Vec<Control>,
    /// The controls that it replaced or unset.
    pub replaced: Vec<Control>,
}
