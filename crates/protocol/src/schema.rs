//! JSON Schemas that cannot be derived, because their fields depend on one another.

use std::ops::RangeInclusive;

use utoipa::openapi::schema::{
    AdditionalProperties, ArrayBuilder, ObjectBuilder, OneOfBuilder, SchemaType, Type,
};
use utoipa::openapi::{KnownFormat, Ref, RefOr, Schema, SchemaFormat};
use utoipa::{PartialSchema, ToSchema};

use crate::{
    Choice, Event, MAX_ARMS_PER_KEY, MAX_ATTEMPT, MAX_COST_USD, MAX_INTEGER, MAX_LATENCY_MS, MAX_NAME_BYTES,
};

/// Stands for a [`Name`](crate::Name) in schemas.
pub(crate) struct Identifier;

impl ToSchema for Identifier {}

impl PartialSchema for Identifier {
    fn schema() -> RefOr<Schema> {
        let rule =
            format!("1 to {MAX_NAME_BYTES} bytes of UTF-8 without control characters, compared exactly.");
        let text = typed(Type::String).min_length(Some(1)).max_length(Some(MAX_NAME_BYTES));
        text.pattern(Some(r"^[^\x00-\x1F\x7F-\x9F]+$")).description(Some(rule)).into()
    }
}

impl ToSchema for Event {
    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        schemas.push((Identifier::name().into(), Identifier::schema()));
    }
}

impl PartialSchema for Event {
    fn schema() -> RefOr<Schema> {
        let arm = || ("arm", identifier("The arm that was tried."));
        let reward = || ("reward", fraction(typed(Type::Number), "How well it went."));
        let attempt = ("attempt", integer(1..=MAX_ATTEMPT.into(), "Which try of the request this was."));
        let ts1 = [
            ("semantics", word("ts1")),
            ("event_id", identifier("A retry must repeat it.")),
            ("key", identifier("The choice being learned.")),
            arm(),
            reward(),
        ];
        let choices = typed(Type::String).enum_values(Some(Choice::KNOWN.map(Choice::as_str)));
        let choice: RefOr<Schema> =
            choices.description(Some("How the first arm was chosen; `learned` if left out.")).into();
        let amount = |most: f64, meaning: &str| {
            typed(Type::Number).minimum(Some(0)).maximum(Some(most)).description(Some(meaning))
        };
        let completion = ts2("CompletionEvent", "completion", [arm(), reward()])
            .property(
                "latency_ms",
                amount(MAX_LATENCY_MS, "How long it took; for a stream, until its first token."),
            )
            .property("cost_usd", amount(MAX_COST_USD, "What it cost; 0 is free."));
        OneOfBuilder::new()
            .description(Some("One reward. A retry with the same values counts once."))
            .item(completion.property("choice", choice.clone()))
            .item(ts2("FailedAttemptEvent", "failed_attempt", [arm(), attempt]).property("choice", choice))
            .item(ts2("RatingEvent", "rating", rating_fields()))
            .item(strict("Ts1Event", ts1))
            .into()
    }
}

pub(crate) fn feedback() -> RefOr<Schema> {
    let envelope = typed(Type::String).description(Some("Good at any sidecar with the same secret."));
    let decision_id = identifier("Good at any sidecar, which asks the learner if it must.");
    let about = |title, field| {
        let rater = identifier("Who rated. One rater counts for 10 decisions of a key in an hour.");
        strict(title, [field].into_iter().chain(rating_fields())).property("rater", rater)
    };
    OneOfBuilder::new()
        .description(Some("A rating of one answer."))
        .item(about("FeedbackByEnvelope", ("envelope", envelope.into())))
        .item(about("FeedbackByDecisionId", ("decision_id", decision_id)))
        .into()
}

pub(crate) fn offered_arms() -> ArrayBuilder {
    let weight =
        typed(Type::Number).minimum(Some(0)).description(Some("Its weight in the baseline; 1 if left out."));
    let described = strict("OfferedArm", [("name", identifier("One option."))])
        .property("model", identifier("Arms that name different models are taken to differ in quality."))
        .property("weight", weight);
    let arm = OneOfBuilder::new().item(identifier("One option.")).item(described);
    let arms = ArrayBuilder::new().items(arm).unique_items(true);
    arms.min_items(Some(1)).max_items(Some(MAX_ARMS_PER_KEY))
}

type Field = (&'static str, RefOr<Schema>);

fn rating_fields() -> [Field; 2] {
    let nullable = typed(SchemaType::from_iter([Type::Number, Type::Null]));
    [
        (
            "revision",
            integer(1..=MAX_INTEGER, "The highest wins. Mint it at the click, and keep it across retries."),
        ),
        ("rating", fraction(nullable, "How good the answer was; `null` withdraws the rating.")),
    ]
}

fn ts2(title: &str, kind: &str, own: [Field; 2]) -> ObjectBuilder {
    let shared = [
        ("kind", word(kind)),
        ("decision_id", identifier("The routed request.")),
        (
            "decision_at_ms",
            integer(0..=MAX_INTEGER, "When its call started, in Unix milliseconds. Never restamp it."),
        ),
        ("key", identifier("The choice being learned.")),
    ];
    strict(title, shared.into_iter().chain(own))
        .property("semantics", word("ts2"))
        .property("composition", identifier("The recipe of the reward; `default` if left out."))
}

/// An object that has all these fields, and no unknown one.
fn strict(title: &str, fields: impl IntoIterator<Item = Field>) -> ObjectBuilder {
    let object = ObjectBuilder::new().title(Some(title));
    let object = object.additional_properties(Some(AdditionalProperties::FreeForm(false)));
    fields.into_iter().fold(object, |object, (name, schema)| object.property(name, schema).required(name))
}

fn typed(of: impl Into<SchemaType>) -> ObjectBuilder {
    ObjectBuilder::new().schema_type(of)
}

fn word(word: &str) -> RefOr<Schema> {
    typed(Type::String).enum_values(Some([word])).into()
}

fn identifier(meaning: &str) -> RefOr<Schema> {
    let mut reference = Ref::from_schema_name(Identifier::name());
    reference.description = meaning.into();
    RefOr::Ref(reference)
}

fn fraction(number: ObjectBuilder, meaning: &str) -> RefOr<Schema> {
    number.minimum(Some(0)).maximum(Some(1)).description(Some(meaning)).into()
}

fn integer(range: RangeInclusive<u64>, meaning: &str) -> RefOr<Schema> {
    let integer = typed(Type::Integer).format(Some(SchemaFormat::KnownFormat(KnownFormat::Int64)));
    integer.minimum(Some(*range.start())).maximum(Some(*range.end())).description(Some(meaning)).into()
}
