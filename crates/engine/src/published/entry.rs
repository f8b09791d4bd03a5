//! One key's JSON. It is made when first asked for after a change, never by the writer, and all readers share it.

use std::sync::Arc;

use parking_lot::Mutex;
use pointsman_protocol::{Controls, Name};
use pointsman_registry::{KeyState, Weights};

use super::snapshot::KeyVersion;
use super::{View, append};

/// `"name":{…}`, a member of a JSON object.
pub(crate) type Member = Arc<[u8]>;

/// A key's newest rendering in each view, with its version.
#[derive(Debug, Default)]
pub(crate) struct Renderings([Mutex<Option<(u64, Member)>>; 2]);

/// A key at one version, with all that its published form depends on.
#[derive(Debug)]
pub(crate) struct Entry {
    pub name: Name,
    pub state: Arc<KeyState>,
    pub version: KeyVersion,
    pub(super) weights: Weights,
    pub(super) controls: Controls,
    pub(super) renderings: Arc<Renderings>,
}

impl Entry {
    /// The key in `view`, rendered now unless this version has been.
    pub fn member(&self, view: View) -> Member {
        let (mut kept, wanted) = (self.renderings.0[view as usize].lock(), self.version.latest);
        match &*kept {
            Some((version, member)) if *version == wanted => member.clone(),
            Some((version, _)) if *version > wanted => self.render(view),
            _ => kept.insert((wanted, self.render(view))).1.clone(),
        }
    }

    fn render(&self, view: View) -> Member {
        let mut json = Vec::with_capacity(256 + 256 * self.state.arms().len());
        append(&mut json, &self.name);
        json.push(b':');
        let scoring = self.state.scoring(&self.name, self.weights, &self.controls);
        match view {
            View::Parameters => append(&mut json, &self.state.parameters(scoring)),
            View::Report => append(&mut json, &self.state.report(scoring)),
        }
        json.into()
    }
}

/// Appends a JSON object of these members.
pub(crate) fn append_object(json: &mut Vec<u8>, members: &[Member]) {
    json.push(b'{');
    for (place, member) in members.iter().enumerate() {
        json.extend((place > 0).then_some(b','));
        json.extend_from_slice(member);
    }
    json.push(b'}');
}

/// At least the length of that object.
pub(crate) fn object_bytes(members: &[Member]) -> usize {
    2 + members.iter().map(|member| member.len() + 1).sum::<usize>()
}
