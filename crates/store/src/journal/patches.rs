//! A journal row in the making: a patch for each changed state, which lacks only the version that it applies to.

use pointsman_protocol::Name;
use pointsman_registry::{ChangedState, Changes};

use super::{NO_VERSION, Version, patch};

/// About what a key's head and one of its arms take.
const USUAL_PATCH_BYTES: usize = 1280;

#[derive(Debug)]
pub(crate) struct Patches {
    bytes: Vec<u8>,
    states: Vec<PatchedState>,
}

#[derive(Debug)]
struct PatchedState {
    name: Name,
    /// Where its patch ends, and the next begins.
    end: usize,
    has_every_arm: bool,
    is_deleted: bool,
}

impl Patches {
    pub fn of_changed_arms(changes: &Changes) -> Self {
        Self::of(changes, false)
    }

    fn of(changes: &Changes, with_every_arm: bool) -> Self {
        let count = changes.keys.len() + changes.families.len();
        let (mut bytes, mut states) =
            (Vec::with_capacity(count * USUAL_PATCH_BYTES), Vec::with_capacity(count));
        changes.visit_states(|ChangedState { name, state, is_arm_changed }| {
            let arms =
                patch::write_unsealed(&mut bytes, name, state, |arm| with_every_arm || is_arm_changed(arm));
            let (has_every_arm, is_deleted) = (arms == state.arm_count(), state.arm_count() == 0);
            states.push(PatchedState { name: name.clone(), end: bytes.len(), has_every_arm, is_deleted });
        });
        Self { bytes, states }
    }

    /// The row's bytes and the names of its states, given the version that each state now has in the store.
    pub(super) fn seal(
        mut self,
        changes: &Changes,
        version_of: &dyn Fn(&Name) -> Version,
    ) -> (Vec<u8>, Vec<Name>) {
        // A deletion builds on nothing, so it still applies once folding has removed the state's row.
        let base_of =
            |state: &PatchedState| if state.is_deleted { NO_VERSION } else { version_of(&state.name) };
        let bases = Vec::from_iter(self.states.iter().map(base_of));
        // A key that is still stored in format 1 has no parts to build on.
        if self.states.iter().zip(&bases).any(|(state, &base)| base == NO_VERSION && !state.has_every_arm) {
            self = Self::of(changes, true);
        }
        let mut start = 0;
        for (state, base) in self.states.iter().zip(bases) {
            patch::seal(&mut self.bytes[start..state.end], &state.name, base);
            start = state.end;
        }
        (self.bytes, self.states.into_iter().map(|state| state.name).collect())
    }
}
