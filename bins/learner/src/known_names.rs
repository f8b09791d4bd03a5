//! Catches a mistyped key or arm before it can look like success.

use anyhow::{Result, bail};
use pointsman_gateway::Client;
use pointsman_protocol::{Control, Parameters, callers_key, describe_key, is_in_family, lineage};

use crate::remote::advise;

/// How many of a family's busiest keys are looked at before all keys are.
const KEYS_SAMPLED: usize = 20;

/// Fails unless the learner has this very key, and this arm in it.
pub async fn check_learned(learner: &Client, key: &str, arm: Option<&str>, advice: &str) -> Result<()> {
    let mut parameters = learner.parameters(&[key]).await.map_err(advise)?;
    if parameters.keys.is_empty() {
        // Fetch every key only on a miss, to suggest the nearest name.
        parameters = learner.parameters(&[]).await.map_err(advise)?;
    }
    check_key_and_arm(&parameters, key, arm, advice)
}

/// Fails unless the key's family, and the arm somewhere in it, have been seen or have a control already.
pub async fn check_controllable(
    learner: &Client,
    family: Option<&str>,
    arm: Option<&str>,
    advice: &str,
) -> Result<()> {
    let busiest = learner.overview(family.unwrap_or_default(), KEYS_SAMPLED).await.map_err(advise)?.keys;
    let busiest = Vec::from_iter(busiest.iter().map(|summary| &*summary.key));
    if !busiest.is_empty() {
        let sample = learner.parameters(&busiest).await.map_err(advise)?;
        if check_family_and_arm(&sample, family, arm, advice).is_ok() {
            return Ok(());
        }
    }
    check_family_and_arm(&learner.parameters(&[]).await.map_err(advise)?, family, arm, advice)
}

fn check_key_and_arm(parameters: &Parameters, key: &str, arm: Option<&str>, advice: &str) -> Result<()> {
    check("there is no key", key, parameters.keys.keys().map(String::as_str), advice)?;
    let arms = parameters.keys[key].arms.keys().map(String::as_str);
    arm.map_or(Ok(()), |arm| check(&format!("key {key:?} has no arm"), arm, arms, advice))
}

fn check_family_and_arm(
    parameters: &Parameters,
    family: Option<&str>,
    arm: Option<&str>,
    advice: &str,
) -> Result<()> {
    let seen = parameters.keys.iter().flat_map(|(name, key)| {
        key.arms.keys().map(|arm| (Some(callers_key(name, &key.composition)), Some(arm.as_str())))
    });
    let places: Vec<_> = seen.chain(parameters.controls.iter().map(Control::place)).collect();
    if let Some(family) = family {
        let families = places.iter().filter_map(|&(key, _)| key).flat_map(lineage).flatten();
        check("there is no key", family, families, advice)?;
    }
    let within =
        places.iter().filter(|(key, _)| key.map_or(family.is_none(), |key| is_in_family(key, family)));
    let complaint =
        family.map_or("there is no arm".into(), |_| format!("{} has no arm", describe_key(family)));
    arm.map_or(Ok(()), |arm| check(&complaint, arm, within.filter_map(|&(_, arm)| arm), advice))
}

fn check<'a>(complaint: &str, name: &str, known: impl Iterator<Item = &'a str>, advice: &str) -> Result<()> {
    let known: std::collections::BTreeSet<_> = known.collect();
    if known.contains(name) {
        return Ok(());
    }
    let likeness = |other| (strsim::normalized_damerau_levenshtein(name, other), other);
    let nearest = known.into_iter().map(likeness).max_by(|one, other| one.0.total_cmp(&other.0));
    let hint = nearest.map_or(String::new(), |(_, nearest)| format!("; the nearest is {nearest:?}"));
    bail!("{complaint} {name:?}{hint}. {advice}")
}
