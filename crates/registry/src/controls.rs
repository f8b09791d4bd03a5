//! Setting controls, and removing those that have lapsed.

use std::collections::BTreeSet;

use pointsman_protocol::{
    Control, ControlField, Controls, MAX_CONTROLS, Reason, Refusal, Set, SetDone, describe_key, is_in_family,
};

use crate::Draft;

/// Shares such as 0.1, 0.2 and 0.7 may add up to a little over 1 in binary.
const ROUNDING: f64 = 1e-9;

/// One control's change, for the log.
#[derive(Clone, Debug, PartialEq)]
pub enum ControlChange {
    /// The first was set. The second, if any, is the control that it replaced.
    Set(Control, Option<Control>),
    /// An operator removed it.
    Unset(Control),
    /// Its time ran out.
    Lapsed(Control),
}

impl Draft<'_> {
    /// Removes the controls that have lapsed by `now_ms`.
    pub fn lapse_controls(&mut self, now_ms: u64) {
        let lapsed = self.controls().iter().filter(|control| !control.in_force(now_ms));
        let lapsed = Vec::from_iter(lapsed.cloned().map(ControlChange::Lapsed));
        if !lapsed.is_empty() {
            self.control_changes.extend(lapsed);
            self.replace_controls(
                self.controls().iter().filter(|control| control.in_force(now_ms)).cloned().collect(),
            );
        }
    }

    /// Sets and unsets the controls of one key or arm: all that `set` names, or none.
    ///
    /// # Errors
    /// If the fields do not fit, the shares could not all be met, or there would be too many controls.
    pub fn set(&mut self, set: &Set) -> Result<SetDone, Refusal> {
        let (fields, now_ms) = (set.fields()?, self.now_ms());
        let (key, arm) = (set.key.as_deref(), set.arm.as_deref());
        let (replaced, kept): (Vec<_>, Vec<_>) = self.controls().iter().cloned().partition(|control| {
            control.place() == (key, arm) && fields.iter().any(|(field, _)| *field == control.field)
        });
        let lapses_at_ms = set.for_s.map(|seconds| now_ms + 1000 * seconds);
        let new = fields.iter().filter_map(|&(field, value)| {
            let (key, arm) = (key.map(String::from), arm.map(String::from));
            Some(Control { key, arm, field, value: value?, lapses_at_ms })
        });
        let new: Vec<_> = new.collect();
        let after: Controls = kept.into_iter().chain(new.iter().cloned()).collect();
        check_count(&after)?;
        let changes_shares =
            fields.iter().any(|(field, _)| matches!(field, ControlField::MinShare | ControlField::MaxShare));
        if let Some(arm) = arm.filter(|_| changes_shares) {
            check_shares(self.controls(), &after, key, arm, now_ms)?;
        }

        for (field, _) in fields {
            let find = |controls: &[Control]| controls.iter().find(|control| control.field == field).cloned();
            self.control_changes.extend(match (find(&new), find(&replaced)) {
                (Some(control), before) => Some(ControlChange::Set(control, before)),
                (None, before) => before.map(ControlChange::Unset),
            });
        }
        self.replace_controls(after);
        Ok(SetDone { known: self.has_seen(key, arm), set: new, replaced })
    }

    fn has_seen(&self, family: Option<&str>, arm: Option<&str>) -> bool {
        (family, arm) == (None, None)
            || self.keys().any(|(name, key)| {
                is_in_family(key.callers_key(name), family)
                    && arm.is_none_or(|arm| key.position(arm).is_some())
            })
    }
}

/// `off` controls have a limit of their own, so that other controls can never prevent switching an arm off.
fn check_count(controls: &Controls) -> Result<(), Refusal> {
    let off = controls.iter().filter(|control| control.field == ControlField::Off).count();
    if off.max(controls.iter().len() - off) <= MAX_CONTROLS {
        return Ok(());
    }
    let detail = format!(
        "there may be {MAX_CONTROLS} controls, and as many of `off`; unset some, or set them on a parent key"
    );
    Err(Refusal::new(Reason::Invalid, detail))
}

/// Checks the shares in force in each key that the change reaches. When a control lapses, a share set on a
/// parent key takes over and may conflict with another. So only a change that makes a conflict worse is
/// refused, which lets an operator resolve one step by step.
fn check_shares(
    before: &Controls,
    after: &Controls,
    family: Option<&str>,
    arm: &str,
    now_ms: u64,
) -> Result<(), Refusal> {
    let named = after.iter().filter_map(|control| control.key.as_deref());
    let keys: BTreeSet<_> = named.filter(|key| is_in_family(key, family)).map(Some).chain([family]).collect();
    for key in keys {
        // No key has the empty name, so only what is set for every key reaches it.
        let [old, new] =
            [before, after].map(|controls| ShareLimits::of(controls, key.unwrap_or(""), arm, now_ms));
        let (ShareLimits { least, most, minimums }, place) = (new, describe_key(key));
        if least - most > (old.least - old.most).max(0.0) {
            let complaint =
                format!("of {arm:?} would be {least} in {place}, above its `max_share` of {most}");
            return Err(Refusal::invalid("min_share", &complaint));
        }
        if minimums > old.minimums.max(1.0) + ROUNDING {
            let holders = Vec::from_iter(
                minimums_of(after, key.unwrap_or(""), now_ms)
                    .map(|(arm, share)| format!("{arm:?} has {share}")),
            );
            let complaint = format!(
                "would add up to {minimums:.3} over the arms of {place}, and the most is 1 ({}); unset one, even if it is off",
                holders.join(", ")
            );
            return Err(Refusal::invalid("min_share", &complaint));
        }
    }
    Ok(())
}

/// The minimum share of each arm that has one in this key.
fn minimums_of<'a>(
    controls: &'a Controls,
    key: &'a str,
    now_ms: u64,
) -> impl Iterator<Item = (&'a str, f64)> {
    let minimums = controls.reaching(key).filter(|control| control.field == ControlField::MinShare);
    let arms: BTreeSet<_> = minimums.filter_map(|control| control.arm.as_deref()).collect();
    arms.into_iter().filter_map(move |arm| Some((arm, controls.of_arm(key, arm, now_ms).min_share?)))
}

#[derive(Clone, Copy)]
struct ShareLimits {
    least: f64,
    most: f64,
    /// The sum of `min_share` over the key's arms. Arms that are off count too, so that switching one on is
    /// never refused.
    minimums: f64,
}

impl ShareLimits {
    fn of(controls: &Controls, key: &str, arm: &str, now_ms: u64) -> Self {
        let own = controls.of_arm(key, arm, now_ms);
        Self {
            least: own.min_share.unwrap_or(0.0),
            most: own.max_share.unwrap_or(1.0),
            minimums: minimums_of(controls, key, now_ms).map(|(_, share)| share).sum(),
        }
    }
}
