//! Finds the members of a JSON object in its text, so that one can be changed while the rest keep their bytes.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

#[derive(Debug)]
pub struct Member<'a> {
    pub name: Cow<'a, str>,
    /// The value's text.
    pub value: &'a str,
    /// The range of that text within the object's text.
    pub place: Range<usize>,
}

/// Checks that `text` is one JSON object, and shows each of its members to `visit`, in order. Nothing is copied.
pub fn visit_members<'a>(text: &'a str, visit: impl FnMut(Member<'a>)) -> serde_json::Result<()> {
    let mut deserializer = serde_json::Deserializer::from_str(text);
    deserializer.deserialize_map(Members { text, visit })?;
    deserializer.end()
}

/// What to cut from the object `text` to remove the member whose value ends at `end`, given where the one before ends.
pub fn member_with_comma(text: &str, previous_end: Option<usize>, end: usize) -> Range<usize> {
    previous_end.map(|start| start..end).unwrap_or_else(|| {
        let after_comma =
            text[end..].trim_start().strip_prefix(',').map_or(end, |rest| text.len() - rest.len());
        text.find('{').map_or(0, |brace| brace + 1)..after_comma
    })
}

struct Members<'a, F> {
    text: &'a str,
    visit: F,
}

/// A wrapper, since serde borrows into a `Cow` only where it is a field marked `borrow`.
#[derive(Deserialize)]
struct MemberName<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a, F: FnMut(Member<'a>)> Visitor<'a> for Members<'a, F> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<(), M::Error> {
        while let Some((MemberName(name), value)) = map.next_entry::<_, &RawValue>()? {
            let value = value.get();
            let start = value.as_ptr().addr() - self.text.as_ptr().addr();
            (self.visit)(Member { name, value, place: start..start + value.len() });
        }
        Ok(())
    }
}
