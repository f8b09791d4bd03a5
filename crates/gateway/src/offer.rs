//! What a caller asks to have routed.

use pointsman_protocol::fields::{NAME_RULE, is_name};
use pointsman_protocol::sidecar::OfferedArm;
use pointsman_protocol::{MAX_ARMS_PER_KEY, Refusal};

use crate::posteriors::Drawn;
use crate::ranking::Standing;
use crate::shares::Bounds;

/// One arm on offer, and all that decides its place in the ranking. Keep it within 128 bytes, so that moving
/// it needs no call to `memcpy`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Candidate<'a> {
    pub name: &'a str,
    pub model: Option<&'a str>,
    pub weight: f64,
    pub drawn: Drawn,
    pub bounds: Bounds,
    /// Whether it has had all that its maximum share allows.
    pub is_capped: bool,
    /// How many decisions it is short of its minimum share.
    pub owed: f64,
    /// Its model's place in the order that the guard on quality drew; 0 for all if there was none.
    pub turn: u8,
    /// Whether it is failing, stalled or told to wait, as the learner or this gateway sees it.
    pub is_in_trouble: bool,
    pub standing: Standing,
    /// The index of its [`Reflex`](crate::reflex::Reflex) among the key's.
    pub reflex_place: u16,
}

impl<'a> Candidate<'a> {
    pub fn named(name: &'a str) -> Self {
        Self {
            name,
            model: None,
            weight: 1.0,
            drawn: Drawn::default(),
            bounds: Bounds::NONE,
            is_capped: false,
            owed: 0.0,
            turn: 0,
            is_in_trouble: false,
            standing: Standing::Usable { turn: 0, load: 0 },
            reflex_place: 0,
        }
    }

    pub fn of(arm: &'a OfferedArm) -> Self {
        Self { model: arm.model.as_deref(), weight: arm.weight, ..Self::named(&arm.name) }
    }

    /// Whether its minimum share claims this decision.
    pub fn is_owed(&self) -> bool {
        self.owed >= 1.0
    }
}

pub(crate) fn check_name(field: &str, name: Option<&str>) -> Result<(), Refusal> {
    name.is_none_or(is_name)
        .then_some(())
        .ok_or_else(|| Refusal::invalid(field, &format!("must be {NAME_RULE}")))
}

/// Refuses now what the learner would refuse later, when nobody is left to tell.
pub(crate) fn check_arms(arms: &[Candidate]) -> Result<(), Refusal> {
    let refuse = |complaint: String| Err(Refusal::invalid("arms", &complaint));
    if !(1..=MAX_ARMS_PER_KEY).contains(&arms.len()) {
        return refuse(format!("must hold from 1 to {MAX_ARMS_PER_KEY} arms"));
    }
    for (index, &Candidate { name, model, weight, .. }) in arms.iter().enumerate() {
        if !is_name(name) {
            return refuse(format!("must each be {NAME_RULE}; item {index} is not"));
        }
        if !model.is_none_or(is_name) {
            return refuse(format!("has a `model` in item {index} that is not {NAME_RULE}"));
        }
        if !(0.0..=f64::MAX).contains(&weight) {
            return refuse(format!("has a `weight` in item {index} that is not a number, 0 or more"));
        }
        if arms[..index].iter().any(|earlier| earlier.name == name) {
            return refuse(format!("holds {name:?} twice; offer each arm once"));
        }
    }
    Ok(())
}
