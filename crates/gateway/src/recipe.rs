use pointsman_protocol::{
    DEFAULT_COMPOSITION, MAX_COST_USD, MAX_LATENCY_MS, MAX_NAME_BYTES, Measures, Name, Refusal,
};
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use crate::ConfigError;
use crate::config::require;

/// What is known of the attempt that served a request. Leave out what you do not know.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Served {
    /// From 0 to 1; 1 if unknown.
    pub quality: Option<f64>,
    /// How long that attempt took, in milliseconds; for a stream, until its first token.
    pub latency_ms: Option<f64>,
    /// What that attempt cost, in dollars; 0 is free.
    pub cost_usd: Option<f64>,
}

impl Served {
    /// Values past the learner's limits are cut to them, since it would refuse the whole completion.
    pub(crate) fn measures(&self) -> Measures {
        Measures {
            latency_ms: self.latency_ms.map(|ms| ms.min(MAX_LATENCY_MS)),
            cost_usd: self.cost_usd.map(|usd| usd.min(MAX_COST_USD)),
        }
    }
}

/// How an answer becomes a reward from 0 to 1.
///
/// The default recipe sends the quality as the reward, and leaves latency and cost for the learner to weigh. Prefer
/// it: the learner needs no scales, and its weights can change without forgetting anything.
///
/// Any other recipe weighs them here, as `quality × (1 − latency_weight × slowness − cost_weight × dearness)`.
/// Slowness and dearness are `x / (x + scale)`: 0 for nothing, a half at the scale or when unknown, and never above 1.
///
/// ```
/// # use pointsman_gateway::{Recipe, Served};
/// let served = Served { quality: Some(0.5), latency_ms: Some(2_000.0), cost_usd: Some(0.01) };
/// assert_eq!(Recipe::default().reward(served), Ok(0.5));
///
/// // Any other recipe learns apart, so a rolling change of weights mixes no evidence.
/// let thrifty = Recipe { latency_weight: 0.0, cost_weight: 0.5, ..Recipe::default() };
/// assert_eq!(thrifty.reward(served), Ok(0.375));
/// assert_eq!(thrifty.learning_key("chat"), format!("chat@{}", thrifty.name()));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    /// The most that slowness takes off. 0.2 by default; with `cost_weight`, at most 1.
    pub latency_weight: f64,
    /// The latency at which slowness is a half. 2,000 by default.
    pub latency_scale_ms: f64,
    /// The most that cost takes off. 0.2 by default.
    pub cost_weight: f64,
    /// The cost at which dearness is a half. 0.01 by default.
    pub cost_scale_usd: f64,
}

impl Default for Recipe {
    fn default() -> Self {
        Self { latency_weight: 0.2, latency_scale_ms: 2_000.0, cost_weight: 0.2, cost_scale_usd: 0.01 }
    }
}

impl Recipe {
    /// The reward of a completion.
    ///
    /// # Errors
    /// `invalid`, if a value is out of range or not finite.
    pub fn reward(&self, served: Served) -> Result<f64, Refusal> {
        let quality = fraction("quality", served.quality.unwrap_or(1.0))?;
        let slowness = burden("latency_ms", served.latency_ms, self.latency_scale_ms)?;
        let dearness = burden("cost_usd", served.cost_usd, self.cost_scale_usd)?;
        if *self == Self::default() {
            return Ok(quality);
        }
        Ok(quality * (1.0 - self.latency_weight * slowness - self.cost_weight * dearness).max(0.0))
    }

    /// Its `composition` at the learner: `default`, or a digest of its four numbers.
    pub fn name(&self) -> Name {
        if *self == Self::default() {
            return DEFAULT_COMPOSITION.into();
        }
        let numbers = [self.latency_weight, self.latency_scale_ms, self.cost_weight, self.cost_scale_usd];
        // Adding zero makes negative zero positive.
        format!("r{}", short_digest(numbers.map(|number| (number + 0.0).to_be_bytes()).as_flattened())).into()
    }

    /// The key at the learner under which this recipe learns `key`.
    pub fn learning_key(&self, key: &str) -> Name {
        learning_key(key, &self.name())
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        let is_scale = |scale: f64| scale.is_finite() && scale > 0.0;
        require((0.0..=1.0).contains(&self.latency_weight), "latency_weight", "from 0 to 1")?;
        require((0.0..=1.0).contains(&self.cost_weight), "cost_weight", "from 0 to 1")?;
        require(
            self.latency_weight + self.cost_weight <= 1.0,
            "cost_weight",
            "at most 1 less the latency weight",
        )?;
        require(is_scale(self.latency_scale_ms), "latency_scale_ms", "a number above 0")?;
        require(is_scale(self.cost_scale_usd), "cost_scale_usd", "a number above 0")
    }
}

pub(crate) fn learning_key(key: &str, composition: &str) -> Name {
    if composition == DEFAULT_COMPOSITION {
        return key.into();
    }
    if key.len() + 1 + composition.len() <= MAX_NAME_BYTES {
        return [key, "@", composition].into_iter().collect();
    }
    // The key is too long, so truncate it. A digest keeps it distinct from others with the same start.
    let ending = format!("~{}@{composition}", short_digest(key.as_bytes()));
    [&key[..key.floor_char_boundary(MAX_NAME_BYTES - ending.len())], &ending].into_iter().collect()
}

fn short_digest(bytes: &[u8]) -> String {
    digest(&SHA256, bytes).as_ref()[..6].iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(crate) fn fraction(field: &str, value: f64) -> Result<f64, Refusal> {
    if (0.0..=1.0).contains(&value) { Ok(value) } else { Err(Refusal::invalid(field, "must be from 0 to 1")) }
}

fn burden(field: &str, amount: Option<f64>, scale: f64) -> Result<f64, Refusal> {
    match amount.unwrap_or(scale) {
        amount @ 0.0..=f64::MAX => Ok(1.0 - 1.0 / (1.0 + amount / scale)),
        _ => Err(Refusal::invalid(field, "must be finite, and 0 or more")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reward(quality: Option<f64>, latency_ms: Option<f64>, cost_usd: Option<f64>) -> Result<f64, Refusal> {
        Recipe { latency_scale_ms: 500.0, ..Recipe::default() }.reward(Served {
            quality,
            latency_ms,
            cost_usd,
        })
    }

    #[test]
    fn a_recipe_of_its_own_runs_from_one_down_to_well_above_a_failure() {
        for (amount, expected) in [(Some(0.0), 1.0), (None, 0.8), (Some(f64::MAX), 0.6)] {
            assert!((reward(None, amount, amount).unwrap() - expected).abs() < 1e-12);
            assert!((reward(Some(0.5), amount, amount).unwrap() - expected / 2.0).abs() < 1e-12);
        }
        assert!(reward(None, None, Some(0.001)).unwrap() > reward(None, None, Some(0.002)).unwrap());
    }

    #[test]
    fn a_bad_value_is_named() {
        for bad in [-1.0, f64::NAN, f64::INFINITY].map(Some) {
            assert!(reward(bad, None, None).unwrap_err().detail.contains("`quality`"));
            assert!(reward(None, bad, None).unwrap_err().detail.contains("`latency_ms`"));
            assert!(reward(None, None, bad).unwrap_err().detail.contains("`cost_usd`"));
        }
    }

    /// A release that renamed a recipe would orphan all that was learned under it.
    #[test]
    fn names_are_stable() {
        let weighted = |cost_weight| Recipe { cost_weight, ..Recipe::default() }.name();
        assert_eq!(weighted(0.6), "rebdffcc514d9");
        assert_eq!(weighted(-0.0), weighted(0.0));
    }

    #[test]
    fn long_keys_still_fit_and_stay_apart() {
        let recipe = Recipe { cost_weight: 0.6, ..Recipe::default() };
        let [one, other] = ["ab", "cd"].map(|end| recipe.learning_key(&format!("{}{end}", "é".repeat(127))));
        assert!(one != other && one.len() <= MAX_NAME_BYTES && one.ends_with(recipe.name().as_str()));
    }
}
