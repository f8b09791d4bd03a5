//! Reads a JSON object into a type that serde derives, so that every refusal names the field at fault.
//!
//! serde_json's errors are only text. So a body that it refuses is read again, slowly, by a deserialiser whose
//! error keeps the field's name and what was wrong with it.

use std::fmt::{self, Display};

use serde::de::value::MapDeserializer;
use serde::de::{self, Deserializer, IgnoredAny, IntoDeserializer, MapAccess, Visitor};
use serde::{Deserialize, forward_to_deserialize_any};
use serde_json::value::RawValue;

use crate::rules::Object;
pub use crate::rules::{NAME_RULE, is_name};
use crate::{Reason, Refusal};

/// More than the fields of any request, so a longer object always has an unknown or repeated one among these.
const ENTRIES_READ: usize = 32;

/// The body as text, less the byte-order mark that some editors save.
pub(crate) fn text(body: &[u8]) -> Result<&str, Refusal> {
    str::from_utf8(body).map(|text| text.strip_prefix('\u{feff}').unwrap_or(text)).map_err(Refusal::not_json)
}

/// Reads and validates the body of a request, such as a [`Reset`](crate::Reset).
///
/// # Errors
/// `invalid`: 400 if it is not JSON, and otherwise 422 with the field named.
///
/// ```
/// use pointsman_protocol::{Delete, fields};
///
/// let refusal = fields::parse::<Delete>(br#"{"key":"chat","arm":7}"#).unwrap_err();
/// assert!(refusal.detail.starts_with("`arm` must be a string"));
/// ```
pub fn parse<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, Refusal> {
    parse_text(text(body)?)
}

pub(crate) fn parse_text<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Refusal> {
    serde_json::from_str(json).map_or_else(|_| explain(json), |Object(fields)| Ok(fields))
}

#[cold]
fn explain<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Refusal> {
    serde_json::from_str::<IgnoredAny>(json).map_err(Refusal::not_json)?;
    T::deserialize(Json(json)).map_err(|fault| match fault {
        Fault::Named(refusal) => refusal,
        Fault::Unnamed(_) => Refusal::new(Reason::Invalid, "send one JSON object, with Unicode field names"),
        // To learn the missing field's rule, offer it a list of lists. No rule accepts one, and the error
        // states the rule.
        Fault::Missing(name) => {
            match T::deserialize(MapDeserializer::new([(name, Json("[[]]"))].into_iter())) {
                Err(Fault::Unnamed(rule)) => missing(name, &rule),
                _ => Refusal::invalid(name, "is missing"),
            }
        }
    })
}

pub(crate) fn missing(name: &str, complaint: &str) -> Refusal {
    Refusal::invalid(name, &format!("is missing; it {complaint}"))
}

/// The refusal of an unknown field. Its name comes from the sender, so it is truncated and escaped.
pub(crate) fn unknown(name: &str) -> Refusal {
    let shown: String = name.chars().take(64).flat_map(char::escape_debug).collect();
    Refusal::invalid(&shown, "is not a known field; remove it")
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    /// What a value must be. The object that holds it adds the name.
    #[error("{0}")]
    Unnamed(String),
    #[error("`{0}` is missing")]
    Missing(&'static str),
    #[error(transparent)]
    Named(Refusal),
}

impl de::Error for Fault {
    fn custom<T: Display>(complaint: T) -> Self {
        Self::Unnamed(complaint.to_string())
    }

    fn missing_field(name: &'static str) -> Self {
        Self::Missing(name)
    }

    fn unknown_field(name: &str, _: &'static [&'static str]) -> Self {
        Self::Named(unknown(name))
    }

    fn duplicate_field(name: &'static str) -> Self {
        Self::Named(Refusal::invalid(name, "is repeated; send it once"))
    }
}

/// One well-formed JSON value.
struct Json<'a>(&'a str);

impl<'a> IntoDeserializer<'a, Fault> for Json<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'a> Deserializer<'a> for Json<'a> {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        serde_json::Deserializer::from_str(self.0).deserialize_any(visitor).map_err(de::Error::custom)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.0 == "null" { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &str, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        let entries = serde_json::Deserializer::from_str(self.0).deserialize_map(FirstEntries);
        let entries = entries.map_err(|_| Fault::Unnamed("must be an object".into()))?;
        visitor.visit_map(Entries { rest: entries.into_iter(), next: None })
    }

    fn deserialize_struct<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_map(visitor)
    }

    forward_to_deserialize_any! {
        <W: Visitor<'a>> bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit
        unit_struct seq tuple tuple_struct enum identifier ignored_any
    }
}

type Entry<'a> = (String, &'a RawValue);

/// Collects the entries of an object, up to [`ENTRIES_READ`].
struct FirstEntries;

impl<'a> Visitor<'a> for FirstEntries {
    type Value = Vec<Entry<'a>>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut entries = Vec::new();
        while let Some(entry) = map.next_entry()? {
            entries.extend((entries.len() < ENTRIES_READ).then_some(entry));
        }
        Ok(entries)
    }
}

struct Entries<'a> {
    rest: std::vec::IntoIter<Entry<'a>>,
    next: Option<Entry<'a>>,
}

impl<'a> MapAccess<'a> for Entries<'a> {
    type Error = Fault;

    fn next_key_seed<K: de::DeserializeSeed<'a>>(&mut self, seed: K) -> Result<Option<K::Value>, Fault> {
        self.next = self.rest.next();
        self.next.as_ref().map(|(name, _)| seed.deserialize(name.as_str().into_deserializer())).transpose()
    }

    fn next_value_seed<V: de::DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value, Fault> {
        let (name, value) = self.next.take().expect("a value is asked for after its name");
        seed.deserialize(Json(value.get())).map_err(|fault| match fault {
            Fault::Unnamed(complaint) => Fault::Named(Refusal::invalid(&name, &complaint)),
            other => other,
        })
    }
}
