//! What the value of a field may be. A field names its rule, as in `deserialize_with = "Fraction::optional"`.

use std::borrow::Cow;
use std::marker::PhantomData;

use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};

use crate::sidecar::OfferedArm;
use crate::{
    Choice, Kind, MAX_ATTEMPT, MAX_COST_USD, MAX_FOLLOW_NAMES, MAX_INTEGER, MAX_LATENCY_MS, MAX_NAME_BYTES,
    Name, Refusal, Semantics, fields,
};

/// What [`is_name`] asks for, in words.
pub const NAME_RULE: &str = "a string of 1 to 256 bytes without control characters";

/// Whether `name` may be an id, a key, an arm or a composition.
pub fn is_name(name: &str) -> bool {
    let printable_ascii = || name.bytes().fold(true, |all, byte| all & (b' '..=b'~').contains(&byte));
    (1..=MAX_NAME_BYTES).contains(&name.len()) && (printable_ascii() || !name.chars().any(char::is_control))
}

pub(crate) trait Rule {
    type Value;

    /// Completes "must be …".
    fn words() -> String;

    fn read<'a, D: Deserializer<'a>>(value: D) -> Option<Self::Value>;

    fn required<'a, D: Deserializer<'a>>(value: D) -> Result<Self::Value, D::Error> {
        Self::read(value).ok_or_else(|| D::Error::custom(format!("must be {}", Self::words())))
    }

    /// For a field that may be left out. It may not be `null`.
    fn optional<'a, D: Deserializer<'a>>(value: D) -> Result<Option<Self::Value>, D::Error> {
        Self::required(value).map(Some)
    }

    /// Requires a field that was parsed as optional, where the kind of request turns out to need it.
    fn present(name: &str, value: Option<Self::Value>) -> Result<Self::Value, Refusal> {
        value.ok_or_else(|| fields::missing(name, &format!("must be {}", Self::words())))
    }
}

/// Declares rules. Each has its wording, the plain type that is parsed, and the check that turns that into
/// the value.
macro_rules! rules {
    ($($rule:ident -> $value:ty, $words:expr, |$read:ident: $plain:ty| $checked:expr;)*) => {$(
        pub(crate) struct $rule;

        impl Rule for $rule {
            type Value = $value;

            fn words() -> String {
                $words.into()
            }

            fn read<'a, D: Deserializer<'a>>(value: D) -> Option<$value> {
                let $read = <$plain>::deserialize(value).ok()?;
                $checked
            }
        }
    )*};
}

/// Borrows from the body unless the text has escapes.
#[derive(Deserialize)]
struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

const OFFERED_ARMS_RULE: &str = "an array of names, or of objects with a `name` and, if wanted, a `model` (a name) and a `weight` (a number)";

#[derive(Deserialize)]
#[serde(untagged)]
enum NameOrArm {
    Name(Name),
    Arm(Object<OfferedArm>),
}

impl From<NameOrArm> for OfferedArm {
    fn from(item: NameOrArm) -> Self {
        match item {
            NameOrArm::Name(name) => name.as_str().into(),
            NameOrArm::Arm(Object(arm)) => arm,
        }
    }
}

rules! {
    Flag -> bool, "true or false", |flag: bool| Some(flag);
    Text -> String, "a string", |text: String| Some(text);
    OfferedArms -> Vec<OfferedArm>, OFFERED_ARMS_RULE, |arms: Vec<NameOrArm>| {
        Some(arms.into_iter().map(OfferedArm::from).collect())
    };
    Names -> Vec<Name>, format!("an array of up to {MAX_FOLLOW_NAMES} names, each {NAME_RULE}"), |names: Vec<Name>| {
        (names.len() <= MAX_FOLLOW_NAMES && names.iter().all(|name| is_name(name))).then_some(names)
    };
    Fraction -> f64, "a number from 0 to 1", |number: f64| between(number, 0.0, 1.0);
    Rating -> Option<f64>, Fraction::words(), |rating: Option<f64>| between_or_null(rating, 0.0, 1.0);
    FractionOrNull -> Option<f64>, "a number from 0 to 1, or null", |value: Option<f64>| between_or_null(value, 0.0, 1.0);
    RatingCountOrNull -> Option<f64>, "a number from 1 to 10000, or null", |count: Option<f64>| {
        between_or_null(count, 1.0, 10_000.0)
    };
    SwitchOrNull -> Option<bool>, "true, false or null", |switch: Option<bool>| Some(switch);
    Duration -> u64, "an integer from 1 to 315360000", |seconds: f64| whole(seconds, 1, 315_360_000);
    Amount -> f64, "a number, 0 or more, or be left out", |number: f64| between(number, 0.0, f64::MAX);
    Latency -> f64, format!("a number from 0 to {MAX_LATENCY_MS}"), |ms: f64| between(ms, 0.0, MAX_LATENCY_MS);
    Cost -> f64, format!("a number from 0 to {MAX_COST_USD}"), |usd: f64| between(usd, 0.0, MAX_COST_USD);
    PriorShape -> f64, "a number from 1 to 10000", |number: f64| between(number, 1.0, 10_000.0);
    Time -> u64, format!("an integer from 0 to {MAX_INTEGER}"), |ms: f64| whole(ms, 0, MAX_INTEGER);
    Revision -> u64, format!("an integer from 1 to {MAX_INTEGER}"), |number: f64| whole(number, 1, MAX_INTEGER);
    Attempt -> u8, format!("an integer from 1 to {MAX_ATTEMPT}"), |number: f64| {
        whole(number, 1, MAX_ATTEMPT.into()).map(|attempt| attempt as u8)
    };
    HttpStatus -> u16, "an integer from 100 to 599", |number: f64| whole(number, 100, 599).map(|status| status as u16);
    KindName -> Kind, r#""completion", "failed_attempt" or "rating" (or set `semantics` to "ts1")"#, |word: Borrowed| {
        [Kind::Completion, Kind::FailedAttempt, Kind::Rating].into_iter().find(|kind| kind.as_str() == word.0)
    };
    SemanticsName -> Semantics, r#""ts2" or "ts1""#, |word: Borrowed| {
        [Semantics::Ts2, Semantics::Ts1].into_iter().find(|semantics| semantics.as_str() == word.0)
    };
    ChoiceName -> Choice, r#""learned", "sole", "control" or "guarded""#, |word: Borrowed| {
        Choice::KNOWN.into_iter().find(|choice| choice.as_str() == word.0)
    };
}

/// An id, a key, an arm or a composition, held as a `T`.
pub(crate) struct Named<T>(PhantomData<T>);

impl<T: for<'a> From<&'a str>> Rule for Named<T> {
    type Value = T;

    fn words() -> String {
        NAME_RULE.into()
    }

    fn read<'a, D: Deserializer<'a>>(value: D) -> Option<T> {
        Borrowed::deserialize(value).ok().filter(|name| is_name(&name.0)).map(|name| T::from(&name.0))
    }
}

/// Accepts only a JSON object, since serde would also fill a struct from an array.
struct OnlyObject<D>(D);

impl<'a, D: Deserializer<'a>> Deserializer<'a> for OnlyObject<D> {
    type Error = D::Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_map(visitor)
    }

    forward_to_deserialize_any! {
        <W: Visitor<'a>> bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

/// An object whose fields have rules of their own.
pub(crate) struct Object<T>(pub T);

impl<'a, T: Deserialize<'a>> Deserialize<'a> for Object<T> {
    fn deserialize<D: Deserializer<'a>>(value: D) -> Result<Self, D::Error> {
        T::deserialize(OnlyObject(value)).map(Self)
    }
}

impl<'a, T: Deserialize<'a>> Object<T> {
    pub fn optional<D: Deserializer<'a>>(value: D) -> Result<Option<T>, D::Error> {
        Self::deserialize(value).map(|object| Some(object.0))
    }
}

/// The number, if it is in range. Adding 0.0 turns negative zero into zero.
fn between(number: f64, least: f64, most: f64) -> Option<f64> {
    (least..=most).contains(&number).then_some(number + 0.0)
}

fn between_or_null(number: Option<f64>, least: f64, most: f64) -> Option<Option<f64>> {
    number.map_or(Some(None), |number| between(number, least, most).map(Some))
}

fn whole(number: f64, least: u64, most: u64) -> Option<u64> {
    Some(number as u64).filter(|&whole| whole as f64 == number && (least..=most).contains(&whole))
}
