use std::cell::Cell;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::{Event, MAX_BATCH_EVENTS, Reason, Refusal, Rejected, fields};

/// The body of `POST /policy/rewards/batch`, for sending.
#[derive(Clone, Copy, Debug, serde::Serialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Batch<'a> {
    /// Judged one by one, in this order.
    #[schema(max_items = 10_000)]
    pub events: &'a [Event],
}

/// Reads a batch. Each event gets the verdict that it would have got alone.
///
/// # Errors
/// If the body is not `{"events":[…]}`, or holds too many.
pub fn parse_batch(body: &[u8]) -> Result<Vec<Result<Event, Rejected>>, Refusal> {
    let json = fields::text(body)?;
    let too_many = Cell::new(false);
    let mut parser = serde_json::Deserializer::from_str(json);
    match parser.deserialize_map(Envelope(Items(&too_many))).and_then(|items| parser.end().map(|()| items)) {
        Ok(items) => Ok(items.into_iter().map(|item| Event::parse_text(item.get())).collect()),
        Err(_) if too_many.get() => Err(Refusal::new(
            Reason::TooLarge,
            format!("`events` holds more than {MAX_BATCH_EVENTS} events; split the batch"),
        )),
        Err(error) => {
            serde_json::from_str::<IgnoredAny>(json).map_err(Refusal::not_json)?;
            let cause: String = error.to_string().chars().take(200).collect();
            Err(Refusal::new(Reason::Invalid, format!("send an object whose one field is `events`: {cause}")))
        }
    }
}

struct Envelope<'c>(Items<'c>);

impl<'a> Visitor<'a> for Envelope<'_> {
    type Value = Vec<&'a RawValue>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut items = None;
        while let Some(name) = map.next_key::<String>()? {
            if name != "events" {
                return Err(Error::unknown_field(&name, &["events"]));
            }
            if items.replace(map.next_value_seed(self.0)?).is_some() {
                return Err(Error::duplicate_field("events"));
            }
        }
        items.ok_or_else(|| Error::missing_field("events"))
    }
}

/// Stops at the limit, so that millions of tiny items cost no memory.
#[derive(Clone, Copy)]
struct Items<'c>(&'c Cell<bool>);

impl<'a> DeserializeSeed<'a> for Items<'_> {
    type Value = Vec<&'a RawValue>;

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'a> Visitor<'a> for Items<'_> {
    type Value = Vec<&'a RawValue>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an array of events")
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut sequence: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = sequence.next_element()? {
            if items.len() == MAX_BATCH_EVENTS {
                self.0.set(true);
                return Err(Error::custom("too many events"));
            }
            items.push(item);
        }
        Ok(items)
    }
}
