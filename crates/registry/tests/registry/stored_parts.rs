//! A stand-in for a store's keys and families.

use std::collections::HashMap;

use pointsman_protocol::Name;
use pointsman_registry::{Changes, Counters, Registry};

/// Each state's head and arms, rewritten only where a commit says that they changed.
#[derive(Default)]
pub struct StoredParts(pub HashMap<Name, (Vec<u8>, Vec<Vec<u8>>)>);

impl StoredParts {
    pub fn write(&mut self, changes: &Changes) {
        changes.visit_states(|changed| {
            let (head, arms) = self.0.entry(changed.name.clone()).or_default();
            head.clear();
            changed.state.write_head(head);
            arms.resize(changed.state.arm_count(), Vec::new());
            for (place, arm) in
                arms.iter_mut().enumerate().filter(|(place, _)| (changed.is_arm_changed)(*place))
            {
                arm.clear();
                changed.state.write_arm(place, arm);
            }
        });
    }

    /// The registry that a restart would load, without its controls.
    pub fn reload(&self, counters: Counters) -> Registry {
        let mut registry = Registry::new([7; 32], counters, []);
        for (name, (head, arms)) in self.0.iter().filter(|(_, (_, arms))| !arms.is_empty()) {
            registry.restore(name.clone(), head, arms).unwrap();
        }
        registry
    }
}
