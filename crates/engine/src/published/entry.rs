//! The JSON of one key, and of the family under it. It is made when first asked for after a change, never by the
//! writer, and all readers share it.

use std::sync::Arc;

use parking_lot::Mutex;
use pointsman_protocol::{Change, Controls, KeyParameters, Name};
use pointsman_registry::{FamilyState, KeyState, Weights};
use serde::Serialize;

use super::append;
use super::snapshot::KeyVersion;

/// `"name":{…}`, a member of a JSON object.
pub(crate) type JsonMember = Arc<[u8]>;

/// The objects that an entry can be a member of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Parameters,
    Report,
    Families,
    Feed,
}

/// An entry's newest rendering in each form, with its version.
#[derive(Debug, Default)]
pub(crate) struct Renderings([Mutex<Option<(u64, JsonMember)>>; 4]);

/// The key and the family of one name at one version, with all that their published form depends on.
#[derive(Debug)]
pub(crate) struct PublishedEntry {
    pub name: Name,
    pub version: KeyVersion,
    /// The key, if there is one, with the families that it is in.
    pub(super) key: Option<(Arc<KeyState>, Vec<Arc<FamilyState>>)>,
    /// The family and then the larger ones; empty if there is none.
    pub(super) family: Vec<Arc<FamilyState>>,
    pub(super) weights: Weights,
    pub(super) controls: Controls,
    pub(super) renderings: Arc<Renderings>,
}

impl PublishedEntry {
    /// The entry's JSON in `form`, rendered now unless this version is cached. `None` if it does not appear
    /// in that form.
    pub fn member(&self, form: Form) -> Option<JsonMember> {
        let form = if form == Form::Feed && self.family.is_empty() { Form::Parameters } else { form };
        let (mut kept, wanted) = (self.renderings.0[form as usize].lock(), self.version.latest);
        match &*kept {
            Some((version, member)) if *version == wanted => Some(member.clone()),
            Some((version, _)) if *version > wanted => self.render(form),
            _ => Some(kept.insert((wanted, self.render(form)?)).1.clone()),
        }
    }

    pub fn without_key(self) -> Self {
        Self { key: None, ..self }
    }

    pub fn changes(&self) -> impl Iterator<Item = Change> {
        let of_key = self.key.iter().flat_map(|(key, _)| key.changes(&self.name));
        of_key.chain(self.family.first().into_iter().flat_map(|family| family.changes(&self.name)))
    }

    fn render(&self, form: Form) -> Option<JsonMember> {
        let Self { name, weights, controls, .. } = self;
        let scored = || {
            self.key.as_ref().map(|(key, families)| (key, key.scoring(name, *weights, controls, families)))
        };
        let parameters = || scored().map(|(key, scoring)| key.parameters(scoring));
        let family =
            || self.family.first().map(|family| family.parameters(name, *weights, controls, &self.family));
        Some(match form {
            Form::Parameters => self.named(&parameters()?),
            Form::Report => self.named(&scored().map(|(key, scoring)| key.report(scoring))?),
            Form::Families => self.named(&family()?.inherited),
            Form::Feed => {
                let family = family()?;
                let own = parameters()
                    .unwrap_or_else(|| KeyParameters { inherited: Default::default(), ..family.clone() });
                self.named(&KeyParameters { family: Some(family.into()), ..own })
            }
        })
    }

    fn named(&self, value: &impl Serialize) -> JsonMember {
        let mut json = Vec::with_capacity(2048);
        append(&mut json, &self.name);
        json.push(b':');
        append(&mut json, value);
        json.into()
    }
}

/// Appends a JSON object of these members.
pub(crate) fn append_object(json: &mut Vec<u8>, members: &[JsonMember]) {
    json.push(b'{');
    for (place, member) in members.iter().enumerate() {
        json.extend((place > 0).then_some(b','));
        json.extend_from_slice(member);
    }
    json.push(b'}');
}

/// An upper bound on the length of that object.
pub(crate) fn object_bytes(members: &[JsonMember]) -> usize {
    2 + members.iter().map(|member| member.len() + 1).sum::<usize>()
}
