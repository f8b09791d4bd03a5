use crate::{PayloadHash, Refusal, Timestamp};

/// What the fence needs to know of a message, beside its id.
///
/// ```
/// use pointsman_fence::{Message, PayloadHash, Timestamp};
///
/// let first = Message { time: Timestamp::from_unix_ms(1_800_000_000_000), payload: PayloadHash::of(b"pay 25 EUR") };
/// let retry = Message { time: first.time, payload: PayloadHash::of(b"pay 25 EUR") };
/// assert_eq!(first, retry);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Message {
    /// When its sender first made it. Every retry repeats this time.
    pub time: Timestamp,
    /// The hash of its content, which tells a retry from a conflicting use of its id.
    pub payload: PayloadHash,
}

/// A message that was not refused. [`Gate::admit`](crate::Gate::admit) has an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "only a new message may be acted on"]
pub enum Admission<Answer> {
    /// Seen for the first time: do the work, and store the message with its answer.
    New,
    /// Seen before: do nothing, and repeat the answer that it got then.
    Duplicate(Answer),
}

/// Tells a duplicate from a conflict, given the payload and answer that are `stored` under a message's id.
///
/// This is enough only for messages that have no time and are never deleted. For all others, call
/// [`Gate::admit`](crate::Gate::admit), which includes it.
///
/// # Errors
/// [`Refusal::Conflict`] if the id is known with another payload.
///
/// ```
/// use pointsman_fence::{Admission, PayloadHash, Refusal, admit_undated};
///
/// let (pay, refund) = (PayloadHash::of(b"pay"), PayloadHash::of(b"refund"));
/// assert_eq!(admit_undated(pay, None::<(_, &str)>), Ok(Admission::New));
/// assert_eq!(admit_undated(pay, Some((pay, "receipt"))), Ok(Admission::Duplicate("receipt")));
/// assert_eq!(admit_undated(refund, Some((pay, "receipt"))), Err(Refusal::Conflict));
/// ```
pub fn admit_undated<Answer>(
    payload: PayloadHash,
    stored: Option<(PayloadHash, Answer)>,
) -> Result<Admission<Answer>, Refusal> {
    match stored {
        None => Ok(Admission::New),
        Some((first_payload, answer)) if first_payload == payload => Ok(Admission::Duplicate(answer)),
        Some(_) => Err(Refusal::Conflict),
    }
}
