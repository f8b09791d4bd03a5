//! The query of `GET /policy/usage`.

use pointsman_protocol::fields::{NAME_RULE, is_name};
use pointsman_protocol::{MAX_INTEGER, Refusal, USAGE_STEP_S, UsageQuery};
use serde_json::{Value, json};

use super::at_most_one;
use crate::Call;

pub fn query(call: &mut Call) -> Result<UsageQuery, Refusal> {
    let [key, from_ms, to_ms, step_s] = call.queries(["key", "from_ms", "to_ms", "step_s"])?;
    let query = UsageQuery {
        key: at_most_one("key", key)?,
        from_ms: integer("from_ms", from_ms)?,
        to_ms: integer("to_ms", to_ms)?,
        step_s: integer("step_s", step_s)?,
    };
    if query.key.as_deref().is_some_and(|key| !is_name(key)) {
        Err(Refusal::invalid("key", &format!("must be {NAME_RULE}; leave it out for every key")))
    } else if query.step_s.is_some_and(|seconds| seconds == 0 || !seconds.is_multiple_of(USAGE_STEP_S)) {
        Err(Refusal::invalid(
            "step_s",
            &format!("must be a multiple of {USAGE_STEP_S}, such as 300, 3600 or 86400"),
        ))
    } else if query.from_ms.zip(query.to_ms).is_some_and(|(from_ms, to_ms)| from_ms > to_ms) {
        Err(Refusal::invalid("from_ms", "must not be after `to_ms`"))
    } else {
        Ok(query)
    }
}

/// The same in OpenAPI's terms.
pub fn parameters() -> [Value; 4] {
    let time = json!({"type": "integer", "minimum": 0, "maximum": MAX_INTEGER});
    let step = json!({"type": "integer", "minimum": USAGE_STEP_S, "maximum": MAX_INTEGER, "multipleOf": USAGE_STEP_S});
    [
        ("key", "This key and all under it, whatever the recipe; every key if left out.", json!({"type": "string", "minLength": 1})),
        ("from_ms", "The first decision time; a day before the end if left out.", time.clone()),
        ("to_ms", "Just past the last; now if left out.", time),
        ("step_s", "The length of a row's step; the whole range if left out.", step),
    ]
    .map(|(name, description, schema)| json!({"name": name, "in": "query", "description": description, "schema": schema}))
}

fn integer(name: &str, values: Vec<String>) -> Result<Option<u64>, Refusal> {
    let invalid = || Refusal::invalid(name, &format!("must be an integer from 0 to {MAX_INTEGER}"));
    let parse =
        |digits: String| digits.parse().ok().filter(|&value| value <= MAX_INTEGER).ok_or_else(invalid);
    at_most_one(name, values)?.map(parse).transpose()
}
