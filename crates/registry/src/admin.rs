use std::ops::Range;
use std::sync::Arc;

use pointsman_posterior::Prior;
use pointsman_protocol::{AdminDone, Delete, Name, Reason, Refusal, Reset, Semantics};

use crate::{Draft, KeyState};

impl Draft<'_> {
    /// Starts a new epoch for one arm, creating it if need be, or for all of a key's.
    ///
    /// # Errors
    /// If there is nothing to reset, no room for the arm, or the key cannot take the composition.
    pub fn reset(&mut self, reset: &Reset) -> Result<AdminDone, Refusal> {
        let prior = reset.prior.map(|prior| Prior::new(prior.alpha, prior.beta)).transpose();
        let prior = prior.map_err(|error| Refusal::invalid("prior", &error.to_string()))?;
        self.check_retag(reset)?;
        let arms = match &reset.arm {
            Some(arm) => {
                self.check_room_for_arm(self.key(&reset.key), arm)?;
                let arm = self.arm_or_new(&reset.key, arm);
                arm..arm + 1
            }
            None => self.existing_arms(&reset.key, None)?,
        };
        if reset.arm.is_none() {
            self.leave_family(&reset.key);
        }
        for arm in arms.clone() {
            self.with_member(&reset.key, arm, |member| member.leave());
            self.counters.last_arm_id += 1;
            let id = self.counters.last_arm_id;
            let key = self.key_mut(&reset.key);
            Arc::make_mut(&mut key.arms)[arm].id = id;
            key.bandit.reset_arm(arm, prior);
        }
        let key = self.key_mut(&reset.key);
        if reset.composition.is_some() {
            key.composition.clone_from(&reset.composition);
        }
        let done = done(&reset.key, key, arms);
        self.join_family(&reset.key);
        Ok(done)
    }

    /// Removes one arm, or a whole key.
    ///
    /// # Errors
    /// If there is no such key or arm.
    pub fn delete(&mut self, delete: &Delete) -> Result<AdminDone, Refusal> {
        let arms = self.existing_arms(&delete.key, delete.arm.as_ref())?;
        self.arms -= arms.len() as u64;
        arms.clone().for_each(|arm| self.with_member(&delete.key, arm, |member| member.leave()));
        let key = self.key_mut(&delete.key);
        let done = done(&delete.key, key, arms.clone());
        arms.rev().for_each(|arm| key.remove_arm(arm));
        if key.arms.is_empty() {
            *key = KeyState::default();
        }
        Ok(done)
    }

    fn check_retag(&self, reset: &Reset) -> Result<(), Refusal> {
        let (Some(new), Some(key)) = (&reset.composition, self.key(&reset.key)) else { return Ok(()) };
        if key.composition.as_ref().is_none_or(|old| old == new) {
            Ok(())
        } else if key.semantics == Some(Semantics::Ts1) {
            Err(Refusal::invalid("composition", "does not apply to a ts1 key; remove it"))
        } else if reset.arm.is_some() {
            Err(Refusal::invalid("composition", "would retag arms that keep their evidence; leave out `arm`"))
        } else {
            Ok(())
        }
    }

    fn existing_arms(&self, key: &Name, arm: Option<&Name>) -> Result<Range<usize>, Refusal> {
        let missing = |what| Refusal::new(Reason::NotFound, format!("{what}; see /policy/parameters"));
        let state = self.key(key).ok_or_else(|| missing(format!("there is no key {key:?}")))?;
        let Some(arm) = arm else { return Ok(0..state.arms.len()) };
        let position =
            state.position(arm).ok_or_else(|| missing(format!("key {key:?} has no arm {arm:?}")))?;
        Ok(position..position + 1)
    }
}

fn done(name: &Name, key: &KeyState, arms: Range<usize>) -> AdminDone {
    AdminDone { key: name.to_string(), arms: key.arms[arms].iter().map(|arm| arm.name.to_string()).collect() }
}
