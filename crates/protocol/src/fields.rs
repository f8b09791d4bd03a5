//! Reads a JSON object strictly, so that every refusal names the field at fault.
//!
//! ```
//! use pointsman_protocol::fields::Object;
//!
//! let Object { fields: [key, share], .. } = Object::parse(br#"{"key":"chat","share":2}"#, &["key", "share"])?;
//! assert_eq!(key.name()?, "chat");
//! assert!(share.fraction().unwrap_err().detail.contains("`share`"));
//! # Ok::<(), pointsman_protocol::Refusal>(())
//! ```

use std::borrow::Cow;
use std::fmt;
use std::ops::RangeInclusive;

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::{MAX_ARMS_PER_KEY, MAX_NAME_BYTES, Reason, Refusal};

/// The known fields of an object, in the order that they were asked for.
#[derive(Debug)]
pub struct Object<'a, const N: usize> {
    /// One for each name, whether present or not.
    pub fields: [Field<'a>; N],
    /// The first unknown, repeated or unreadable field.
    pub fault: Option<Refusal>,
}

/// One field, present or not, and not yet checked.
#[derive(Debug)]
pub struct Field<'a> {
    name: &'static str,
    value: Option<Value<'a>>,
}

#[derive(Debug)]
enum Value<'a> {
    Text(Cow<'a, str>),
    Number(f64),
    Null,
    List(Vec<Value<'a>>),
    Other,
}

/// The body as text, less the byte-order mark that some editors save.
pub(crate) fn text(body: &[u8]) -> Result<&str, Refusal> {
    str::from_utf8(body).map(|text| text.strip_prefix('\u{feff}').unwrap_or(text)).map_err(Refusal::not_json)
}

/// What [`is_name`] asks for, in words.
pub const NAME_RULE: &str = "a string of 1 to 256 bytes without control characters";

/// Whether `name` may be an id, a key, an arm or a composition.
pub fn is_name(name: &str) -> bool {
    let printable_ascii = || name.bytes().fold(true, |all, byte| all & (b' '..=b'~').contains(&byte));
    (1..=MAX_NAME_BYTES).contains(&name.len()) && (printable_ascii() || !name.chars().any(char::is_control))
}

impl<'a, const N: usize> Object<'a, N> {
    /// Reads the fields called `names`.
    ///
    /// # Errors
    /// If the body is not JSON, or is not an object.
    pub fn parse(body: &'a [u8], names: &[&'static str; N]) -> Result<Self, Refusal> {
        Self::parse_text(text(body)?, names)
    }

    /// An object for a deserialiser to fill, through `Visitor`.
    pub(crate) fn empty(names: &[&'static str; N]) -> Self {
        Self { fields: names.map(|name| Field { name, value: None }), fault: None }
    }

    pub(crate) fn parse_text(json: &'a str, names: &[&'static str; N]) -> Result<Self, Refusal> {
        let mut object = Self::empty(names);
        let mut parser = serde_json::Deserializer::from_str(json);
        if parser.deserialize_map(&mut object).and_then(|()| parser.end()).is_err() {
            // Well-formed JSON can fail too: a number out of range, half a surrogate pair, not an object.
            serde_json::from_str::<IgnoredAny>(json).map_err(Refusal::not_json)?;
            if object.fault.is_none() {
                return Err(Refusal::new(Reason::Invalid, "send one JSON object, with Unicode field names"));
            }
        }
        Ok(object)
    }

    /// The fields, unless there is a [`fault`](Self::fault).
    ///
    /// # Errors
    /// That fault.
    pub fn strict(self) -> Result<[Field<'a>; N], Refusal> {
        self.fault.map_or(Ok(self.fields), Err)
    }

    fn note(&mut self, refusal: impl FnOnce() -> Refusal) {
        self.fault.get_or_insert_with(refusal);
    }
}

/// A refusal that quotes a name of the sender's choosing.
fn quoting(name: &str, complaint: &str) -> Refusal {
    Refusal::invalid(&name.chars().take(64).flat_map(char::escape_debug).collect::<String>(), complaint)
}

pub(crate) fn unknown(name: &str) -> Refusal {
    quoting(name, "is not a known field; remove it")
}

impl<'a, const N: usize> Visitor<'a> for &mut Object<'a, N> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(Value::Text(name)) = map.next_key()? {
            let value = map
                .next_value()
                .inspect_err(|_| self.note(|| quoting(&name, "is out of range or not Unicode")))?;
            match self.fields.iter_mut().find(|field| field.name == name) {
                Some(Field { value: slot @ None, .. }) => *slot = Some(value),
                Some(_) => self.note(|| quoting(&name, "is repeated; send it once")),
                None => self.note(|| unknown(&name)),
            }
        }
        Ok(())
    }
}

impl Field<'_> {
    /// `read`'s result if the field is present.
    ///
    /// # Errors
    /// That of `read`.
    pub fn optional<'s, T>(
        &'s self,
        read: impl FnOnce(&'s Self) -> Result<T, Refusal>,
    ) -> Result<Option<T>, Refusal> {
        self.value.is_some().then(|| read(self)).transpose()
    }

    /// `read`'s result unless the field is `null`.
    ///
    /// # Errors
    /// That of `read`.
    pub fn nullable<T>(&self, read: impl FnOnce(&Self) -> Result<T, Refusal>) -> Result<Option<T>, Refusal> {
        (!matches!(self.value, Some(Value::Null))).then(|| read(self)).transpose()
    }

    /// Its value, if that is a string.
    pub fn as_text(&self) -> Option<&str> {
        if let Some(Value::Text(text)) = &self.value { Some(text) } else { None }
    }

    /// A string.
    ///
    /// # Errors
    /// If it is missing or anything else.
    pub fn text(&self) -> Result<&str, Refusal> {
        self.as_text().ok_or_else(|| self.expected("a string"))
    }

    /// An array of strings.
    ///
    /// # Errors
    /// If it is missing or anything else.
    pub fn texts(&self) -> Result<Vec<&str>, Refusal> {
        let texts = match &self.value {
            Some(Value::List(items)) => items
                .iter()
                .map(|item| if let Value::Text(text) = item { Some(&**text) } else { None })
                .collect(),
            _ => None,
        };
        texts.ok_or_else(|| self.expected("an array of strings"))
    }

    /// An id, a key, an arm or a composition.
    ///
    /// # Errors
    /// If it is missing or fails [`is_name`].
    pub fn name(&self) -> Result<&str, Refusal> {
        self.as_text().filter(|text| is_name(text)).ok_or_else(|| self.expected(NAME_RULE))
    }

    /// A number within `range`. Negative zero is read as zero.
    ///
    /// # Errors
    /// If it is missing or anything else.
    pub fn number(&self, range: RangeInclusive<f64>) -> Result<f64, Refusal> {
        match self.value {
            Some(Value::Number(number)) if range.contains(&number) => Ok(number + 0.0),
            _ => Err(self.expected(&format!("a number from {} to {}", range.start(), range.end()))),
        }
    }

    /// A number from 0 to 1.
    ///
    /// # Errors
    /// If it is missing or anything else.
    pub fn fraction(&self) -> Result<f64, Refusal> {
        self.number(0.0..=1.0)
    }

    /// A whole number within `range`, which ends at [`MAX_INTEGER`](crate::MAX_INTEGER) or below.
    ///
    /// # Errors
    /// If it is missing or anything else.
    pub fn integer(&self, range: RangeInclusive<u64>) -> Result<u64, Refusal> {
        match self.value {
            Some(Value::Number(number))
                if number as u64 as f64 == number && range.contains(&(number as u64)) =>
            {
                Ok(number as u64)
            }
            _ => Err(self.expected(&format!("an integer from {} to {}", range.start(), range.end()))),
        }
    }

    /// Checks that the field is absent from what `owner` describes.
    ///
    /// # Errors
    /// If it is present.
    pub fn absent(&self, owner: &str) -> Result<(), Refusal> {
        match self.value {
            None => Ok(()),
            Some(_) => Err(Refusal::invalid(self.name, &format!("does not belong in {owner}; remove it"))),
        }
    }

    /// The refusal for a field that is missing or is not `what`.
    #[cold]
    pub fn expected(&self, what: &str) -> Refusal {
        let lead = if self.value.is_some() { "must be" } else { "is missing; it must be" };
        Refusal::invalid(self.name, &format!("{lead} {what}"))
    }
}

impl<'a> Deserialize<'a> for Value<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

impl<'a> Visitor<'a> for ValueVisitor {
    type Value = Value<'a>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("any JSON value")
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<Value<'a>, E> {
        Ok(Value::Text(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value<'a>, E> {
        Ok(Value::Text(text.to_owned().into()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value<'a>, E> {
        Ok(Value::Number(number as f64))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value<'a>, E> {
        Ok(Value::Number(number as f64))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value<'a>, E> {
        Ok(Value::Number(number))
    }

    fn visit_unit<E>(self) -> Result<Value<'a>, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Value<'a>, E> {
        Ok(Value::Other)
    }

    /// Keeps only what a list of names can be, so that a batch cannot spend megabytes on one.
    fn visit_seq<A: SeqAccess<'a>>(self, mut items: A) -> Result<Value<'a>, A::Error> {
        let mut list = Vec::new();
        while let Some(item) = items.next_element()? {
            if list.len() <= MAX_ARMS_PER_KEY {
                list.push(if matches!(item, Value::Text(_)) { item } else { Value::Other });
            }
        }
        Ok(Value::List(list))
    }

    fn visit_map<A: MapAccess<'a>>(self, entries: A) -> Result<Value<'a>, A::Error> {
        IgnoredAny.visit_map(entries).map(|_| Value::Other)
    }
}
