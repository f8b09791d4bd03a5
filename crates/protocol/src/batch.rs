use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::event_fields::EventFields;
use crate::rules::Object;
use crate::{Event, MAX_BATCH_EVENTS, Reason, Refusal, Rejected, fields};

/// A short completion's length, from which the number of events in a batch is guessed.
const USUAL_EVENT_BYTES: usize = 128;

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
    BatchReader(json).batch().or_else(|refusal| {
        if refusal.reason == Reason::Invalid {
            serde_json::from_str::<IgnoredAny>(json).map_err(Refusal::not_json)?;
        }
        Err(refusal)
    })
}

/// Parses the batch's own punctuation, and leaves each event to serde_json. That gives each event's size, and
/// lets one event fail without the rest being parsed twice.
struct BatchReader<'a>(&'a str);

impl<'a> BatchReader<'a> {
    fn batch(&mut self) -> Result<Vec<Result<Event, Rejected>>, Refusal> {
        let shape = || Refusal::invalid("events", "must be an array, and the one field of an object");
        if !self.skip('{') {
            return Err(shape());
        }
        match self.value::<String>() {
            Some((name, _)) if name != "events" => return Err(fields::unknown(&name)),
            Some(_) if self.skip(':') && self.skip('[') => {}
            _ => return Err(shape()),
        }
        let mut events = Vec::with_capacity((self.0.len() / USUAL_EVENT_BYTES).min(MAX_BATCH_EVENTS));
        while !self.skip(']') {
            if !events.is_empty() && !self.skip(',') {
                return Err(shape());
            }
            if events.len() == MAX_BATCH_EVENTS {
                let detail = format!("`events` holds more than {MAX_BATCH_EVENTS} events; split the batch");
                return Err(Refusal::new(Reason::TooLarge, detail));
            }
            events.push(self.event().ok_or_else(shape)?);
        }
        if self.skip('}') && self.0.is_empty() {
            return Ok(events);
        }
        let extra =
            self.skip(',').then(|| self.value::<String>()).flatten().filter(|(name, _)| name != "events");
        Err(extra.map_or_else(shape, |(name, _)| fields::unknown(&name)))
    }

    fn event(&mut self) -> Option<Result<Event, Rejected>> {
        match self.value::<Object<EventFields>>() {
            Some((Object(fields), bytes)) => Some(Event::check_size(bytes).and_then(|()| fields.try_into())),
            None => self.value::<&RawValue>().map(|(item, _)| Event::parse_text(item.get())),
        }
    }

    /// The next value and its size, if it is a `T`.
    fn value<T: Deserialize<'a>>(&mut self) -> Option<(T, usize)> {
        let mut values = serde_json::Deserializer::from_str(self.0).into_iter();
        let value = values.next()?.ok()?;
        self.0 = &self.0[values.byte_offset()..];
        Some((value, values.byte_offset()))
    }

    /// Steps over `mark` and the white space around it, if it is next.
    fn skip(&mut self, mark: char) -> bool {
        const SPACE: [char; 4] = [' ', '\t', '\n', '\r'];
        self.0 = self.0.trim_start_matches(SPACE);
        self.0.strip_prefix(mark).map(|rest| self.0 = rest.trim_start_matches(SPACE)).is_some()
    }
}
