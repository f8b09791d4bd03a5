//! Reads what routing needs from an answer, or from each chunk of a stream: output, its end, usage and errors.

use std::ops::Range;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::json::{member_with_comma, visit_members};
use crate::price::Usage;
use crate::request::Expectation;

/// Members that describe a message, and are there in an empty one too.
const LABELS: [&str; 4] = ["role", "type", "channel", "format"];

/// What an answer has held so far.
#[derive(Debug, Default)]
pub struct Summary {
    pub has_output: bool,
    pub finished_choices: usize,
    is_at_token_limit: bool,
    is_filtered: bool,
    pub usage: Option<Usage>,
}

/// Why an answer has no output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Emptiness {
    Filtered,
    Unexplained,
}

/// What one JSON object of an answer was.
#[derive(Debug, PartialEq, Eq)]
pub enum Object {
    Error,
    /// A chunk that holds nothing but the usage.
    UsageAlone,
    /// Any other object, with the bytes to cut to remove its `usage` member.
    Other {
        usage: Option<Range<usize>>,
    },
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    message: Option<&'a RawValue>,
    #[serde(borrow)]
    delta: Option<&'a RawValue>,
    #[serde(borrow)]
    finish_reason: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

impl Choice<'_> {
    /// Some gateways report a provider's failure midway inside a choice, not at the top level.
    fn has_failed(&self) -> bool {
        self.error.is_some_and(|error| is_set(error.get()))
            || self.finish_reason.is_some_and(|reason| reason.get() == r#""error""#)
    }
}

fn is_set(json: &str) -> bool {
    !["null", "false", "{}", r#""""#].contains(&json)
}

impl Summary {
    /// Takes in a whole answer or a chunk. `None` if it is not a JSON object.
    pub fn read(&mut self, json: &[u8]) -> Option<Object> {
        let text = str::from_utf8(json).ok()?;
        let (mut choices, mut usage, mut usage_place, mut previous_end) = ("[]", "null", None, None);
        let mut is_error = false;
        visit_members(text, |member| {
            match &*member.name {
                "choices" => choices = member.value,
                "usage" => {
                    usage = member.value;
                    usage_place = Some(member_with_comma(text, previous_end, member.place.end));
                }
                "error" => is_error |= is_set(member.value),
                "object" => is_error |= member.value == r#""error""#,
                _ => {}
            }
            previous_end = Some(member.place.end);
        })
        .ok()?;
        let choices: Vec<Choice> = serde_json::from_str(choices).unwrap_or_default();
        if is_error || choices.iter().any(Choice::has_failed) {
            return Some(Object::Error);
        }
        let holds_output = || choices.iter().flat_map(|it| [it.message, it.delta]).flatten().any(is_output);
        self.has_output = self.has_output || holds_output();
        let finished_before = self.finished_choices;
        for reason in choices.iter().filter_map(|choice| choice.finish_reason).map(RawValue::get) {
            self.finished_choices += usize::from(reason != r#""""#);
            self.is_at_token_limit |= reason == r#""length""#;
            self.is_filtered |= reason == r#""content_filter""#;
        }
        if usage != "null" {
            self.usage = serde_json::from_str(usage).ok().or(self.usage);
            // The chunk that opens a stream has a role and no output, and some servers put usage in every chunk.
            if self.finished_choices == finished_before
                && (choices.is_empty() || finished_before > 0 && !holds_output())
            {
                return Some(Object::UsageAlone);
            }
        }
        Some(Object::Other { usage: usage_place })
    }

    /// Checks that a finished answer has output, or stopped at a token limit that the client set.
    pub fn check_output(&self, expectation: Expectation) -> Result<(), Emptiness> {
        if self.has_output || (self.is_at_token_limit && expectation.has_token_limit) {
            return Ok(());
        }
        Err(if self.is_filtered { Emptiness::Filtered } else { Emptiness::Unexplained })
    }
}

/// Any text counts, so that tool calls, refusals, reasoning, audio and kinds yet to come all do.
fn is_output(message: &RawValue) -> bool {
    fn holds_text(value: &Value) -> bool {
        match value {
            Value::String(text) => !text.is_empty(),
            Value::Array(items) => items.iter().any(holds_text),
            Value::Object(members) => {
                members.iter().any(|(name, value)| !LABELS.contains(&name.as_str()) && holds_text(value))
            }
            _ => false,
        }
    }
    // It is known to be JSON, so parsing fails only on something like a lone surrogate, which is text too.
    serde_json::from_str(message.get()).map_or(true, |message| holds_text(&message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_in_a_choice_is_an_error() {
        for (rest, expected) in [
            (r#""finish_reason":"error""#, true),
            (r#""error":{"code":502,"message":"no"}"#, true),
            (r#""finish_reason":"stop","error":null"#, false),
        ] {
            let answer = format!(r#"{{"choices":[{{"message":{{"content":"half"}},{rest}}}]}}"#);
            assert_eq!(Summary::default().read(answer.as_bytes()) == Some(Object::Error), expected, "{rest}");
        }
    }

    #[test]
    fn output_of_any_kind_counts() {
        for (message, expected) in [
            (r#"{"role":"assistant","content":"","refusal":null,"tool_calls":[],"annotations":[]}"#, false),
            (r#"{"content":[{"type":"text","text":""}],"provider_specific_fields":{"refusal":null}}"#, false),
            ("null", false),
            (r#"{"content":" "}"#, true),
            (r#"{"content":"\ud83d"}"#, true),
            (r#"{"content":null,"refusal":"no"}"#, true),
            (r#"{"reasoning_content":"hm"}"#, true),
            (r#"{"audio":{"data":"AAAA"}}"#, true),
            (r#"{"tool_calls":[{"index":0,"function":{"name":"f","arguments":""}}]}"#, true),
        ] {
            for member in ["message", "delta"] {
                let mut summary = Summary::default();
                summary.read(format!(r#"{{"choices":[{{}},{{"{member}":{message}}}]}}"#).as_bytes()).unwrap();
                assert_eq!(summary.has_output, expected, "{message}");
            }
        }
    }
}
