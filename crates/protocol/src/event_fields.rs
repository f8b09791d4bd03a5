//! An event as JSON: one flat object, whose `kind` says which fields belong in it.

use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use crate::rules::{
    Attempt, ChoiceName, Cost, Fraction, KindName, Latency, Named, Object, Rating, Revision, Rule,
    SemanticsName, Time,
};
use crate::{
    Choice, DEFAULT_COMPOSITION, Event, Kind, MAX_EVENT_BYTES, Measures, Name, Refusal, Semantics, Signal,
    fields,
};

/// Declares each field once, with its rule and the kinds of event that may have it.
macro_rules! event_fields {
    ($($name:ident: $value:ty = $read:literal in $kinds:pat,)*) => {
        #[derive(Default, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub(crate) struct EventFields {
            $(
                #[serde(default, deserialize_with = $read, skip_serializing_if = "Option::is_none")]
                $name: Option<$value>,
            )*
        }

        impl EventFields {
            /// The first field that is present, and does not belong in this kind of event.
            fn misplaced(&self, kind: Kind) -> Option<&'static str> {
                use Kind::{Completion, FailedAttempt, Rating, Ts1};
                $(if self.$name.is_some() && !matches!(kind, $kinds) {
                    return Some(stringify!($name));
                })*
                None
            }
        }
    };
}

event_fields! {
    kind: Kind = "KindName::optional" in Completion | FailedAttempt | Rating,
    semantics: Semantics = "SemanticsName::optional" in Completion | FailedAttempt | Rating | Ts1,
    decision_id: Arc<str> = "Named::optional" in Completion | FailedAttempt | Rating,
    decision_at_ms: u64 = "Time::optional" in Completion | FailedAttempt | Rating,
    event_id: Arc<str> = "Named::optional" in Ts1,
    key: Name = "Named::optional" in Completion | FailedAttempt | Rating | Ts1,
    composition: Name = "Named::optional" in Completion | FailedAttempt | Rating,
    arm: Name = "Named::optional" in Completion | FailedAttempt | Ts1,
    reward: f64 = "Fraction::optional" in Completion | Ts1,
    latency_ms: f64 = "Latency::optional" in Completion,
    cost_usd: f64 = "Cost::optional" in Completion,
    choice: Choice = "ChoiceName::optional" in Completion | FailedAttempt,
    attempt: u8 = "Attempt::optional" in FailedAttempt,
    revision: u64 = "Revision::optional" in Rating,
    rating: Option<f64> = "Rating::optional" in Rating,
}

/// An event that could not be read.
#[derive(Clone, Debug, PartialEq)]
pub struct Rejected {
    /// Its kind, as far as that could be read; otherwise [`Kind::Unknown`].
    pub kind: Kind,
    /// What is wrong with it.
    pub refusal: Refusal,
}

impl From<Refusal> for Rejected {
    fn from(refusal: Refusal) -> Self {
        Self { kind: Kind::Unknown, refusal }
    }
}

impl Event {
    /// Reads and validates one event.
    ///
    /// # Errors
    /// `too_large`, or `invalid` with the field named.
    pub fn parse(body: &[u8]) -> Result<Self, Rejected> {
        Self::parse_text(fields::text(body)?)
    }

    pub(crate) fn parse_text(json: &str) -> Result<Self, Rejected> {
        Self::check_size(json.len())?;
        let fields = fields::parse_text::<EventFields>(json);
        fields.map_err(|refusal| Rejected { kind: seeming_kind(json), refusal })?.try_into()
    }

    pub(crate) fn check_size(bytes: usize) -> Result<(), Rejected> {
        if bytes > MAX_EVENT_BYTES { Err(Refusal::too_large(MAX_EVENT_BYTES).into()) } else { Ok(()) }
    }
}

/// The kind of an event whose other fields cannot be read.
fn seeming_kind(json: &str) -> Kind {
    #[derive(Deserialize)]
    struct Tags {
        #[serde(default, deserialize_with = "KindName::optional")]
        kind: Option<Kind>,
        #[serde(default, deserialize_with = "SemanticsName::optional")]
        semantics: Option<Semantics>,
    }
    let tags = serde_json::from_str::<Object<Tags>>(json).ok();
    tags.and_then(|Object(tags)| kind_of(tags.kind, tags.semantics).ok()).unwrap_or(Kind::Unknown)
}

fn kind_of(kind: Option<Kind>, semantics: Option<Semantics>) -> Result<Kind, Refusal> {
    if semantics == Some(Semantics::Ts1) { Ok(Kind::Ts1) } else { KindName::present("kind", kind) }
}

impl TryFrom<EventFields> for Event {
    type Error = Rejected;

    fn try_from(fields: EventFields) -> Result<Self, Rejected> {
        let kind = kind_of(fields.kind, fields.semantics)?;
        fields.into_event(kind).map_err(|refusal| Rejected { kind, refusal })
    }
}

impl EventFields {
    fn into_event(self, kind: Kind) -> Result<Event, Refusal> {
        if let Some(name) = self.misplaced(kind) {
            let owner = if kind == Kind::Ts1 { "ts1 event".into() } else { kind.as_str().replace('_', " ") };
            return Err(Refusal::invalid(name, &format!("does not belong in a {owner}; remove it")));
        }
        let (arm, reward) = (|| Named::present("arm", self.arm), || Fraction::present("reward", self.reward));
        let (measures, choice) = (
            Measures { latency_ms: self.latency_ms, cost_usd: self.cost_usd },
            self.choice.unwrap_or_default(),
        );
        let signal = match kind {
            Kind::Completion => Signal::Completion { arm: arm()?, reward: reward()?, measures, choice },
            Kind::FailedAttempt => Signal::FailedAttempt {
                attempt: Attempt::present("attempt", self.attempt)?,
                arm: arm()?,
                choice,
            },
            Kind::Rating => Signal::Rating {
                revision: Revision::present("revision", self.revision)?,
                rating: Rating::present("rating", self.rating)?,
            },
            Kind::Ts1 | Kind::Unknown => Signal::Ts1 { arm: arm()?, reward: reward()? },
        };
        let (id, decision_at_ms) = match kind {
            Kind::Ts1 => (Named::present("event_id", self.event_id)?, None),
            _ => (
                Named::present("decision_id", self.decision_id)?,
                Some(Time::present("decision_at_ms", self.decision_at_ms)?),
            ),
        };
        let composition = self.composition.unwrap_or(Name::const_new(DEFAULT_COMPOSITION));
        Ok(Event { id, decision_at_ms, key: Named::present("key", self.key)?, composition, signal })
    }
}

/// Defaults are left out, so an event that uses nothing new can be read by any learner.
impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Measures { latency_ms, cost_usd } = self.signal.measures();
        let mut fields = EventFields {
            decision_at_ms: self.decision_at_ms,
            key: Some(self.key.clone()),
            composition: (self.composition != DEFAULT_COMPOSITION).then(|| self.composition.clone()),
            arm: self.signal.observation().map(|(arm, _)| arm.clone()),
            latency_ms,
            cost_usd,
            choice: Some(self.signal.choice()).filter(|&choice| choice != Choice::default()),
            ..EventFields::default()
        };
        match self.semantics() {
            Semantics::Ts1 => {
                (fields.semantics, fields.event_id) = (Some(Semantics::Ts1), Some(self.id.clone()))
            }
            _ => (fields.kind, fields.decision_id) = (Some(self.signal.kind()), Some(self.id.clone())),
        }
        match self.signal {
            Signal::Completion { reward, .. } | Signal::Ts1 { reward, .. } => fields.reward = Some(reward),
            Signal::FailedAttempt { attempt, .. } => fields.attempt = Some(attempt),
            Signal::Rating { revision, rating } => {
                (fields.revision, fields.rating) = (Some(revision), Some(rating))
            }
        }
        fields.serialize(serializer)
    }
}
