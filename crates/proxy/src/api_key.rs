//! An upstream's API key, and its removal from the upstream's answers.

use std::fmt;

use bytes::Bytes;
use hyper::header::HeaderValue;
use memchr::memmem::{self, Finder};
use serde_json::Value;

const REDACTED: &str = "[redacted]";
/// A run of this many bytes of the key counts as a leak of it.
const QUOTED_BYTES: usize = 8;
/// Providers show this many of a key's last characters, after stars or dots.
const MASKED_END_BYTES: usize = 4;
/// A shorter key may be a placeholder, such as `sk-no-key-required`, which a model could well write.
const LEAST_SECRET_BYTES: usize = 20;

pub struct ApiKey {
    key: String,
    finder: Finder<'static>,
    pub authorization: HeaderValue,
}

impl ApiKey {
    /// `None` unless it is visible ASCII. White space around it, such as a file's last newline, is left out.
    pub fn new(key: &str) -> Option<Self> {
        let key = key.trim();
        let mut authorization = HeaderValue::try_from(format!("Bearer {key}")).ok()?;
        authorization.set_sensitive(true);
        let is_valid = !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic());
        is_valid.then(|| Self { key: key.into(), finder: Finder::new(key).into_owned(), authorization })
    }

    /// Whether `text` holds the key, much of it, or its masked form.
    pub fn is_in(&self, text: &str) -> bool {
        let key = self.key.as_str();
        if key.len() < QUOTED_BYTES {
            // A placeholder such as `x` is part of many words.
            let is_whole = |(start, _): (usize, &str)| {
                !text[..start].ends_with(char::is_alphanumeric)
                    && !text[start + key.len()..].starts_with(char::is_alphanumeric)
            };
            return text.match_indices(key).any(is_whole);
        }
        // A plain word, such as "required", is in some placeholders and in many messages.
        let is_quoted = |run: &[u8]| {
            !run.iter().all(u8::is_ascii_lowercase) && memmem::find(key.as_bytes(), run).is_some()
        };
        let end = &key[key.len() - MASKED_END_BYTES..];
        text.match_indices(end).any(|(start, _)| text[..start].ends_with(['*', '.', '…']))
            || text.contains(key)
            || text.as_bytes().windows(QUOTED_BYTES).any(is_quoted)
    }

    /// An answer with the key taken out, should an upstream echo it there. Nothing else in it changes.
    pub fn scrubbed(&self, answer: Bytes) -> Bytes {
        if self.key.len() < LEAST_SECRET_BYTES || self.finder.find(&answer).is_none() {
            return answer;
        }
        String::from_utf8_lossy(&answer).replace(&self.key, REDACTED).into()
    }

    /// Replaces each word that gives the key away, in names and values at any depth.
    pub fn redact(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.redacted(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact(item)),
            Value::Object(members) => {
                members.values_mut().for_each(|member| self.redact(member));
                *members = std::mem::take(members)
                    .into_iter()
                    .map(|(name, it)| (self.redacted(&name), it))
                    .collect();
            }
            _ => {}
        }
    }

    fn redacted(&self, text: &str) -> String {
        let words = text.split_inclusive(char::is_whitespace);
        words
            .flat_map(|spaced| {
                let (word, space) = spaced.split_at(spaced.trim_end().len());
                [if self.is_in(word) { REDACTED } else { word }, space]
            })
            .collect()
    }
}

impl fmt::Debug for ApiKey {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("ApiKey")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_partial_and_masked_keys_are_removed() {
        for (key, text, expected) in [
            ("sk-abcdefghij1234", "bad key sk-abcdefghij1234, sorry", "bad key [redacted] sorry"),
            ("sk-abcdefghij1234", "key=sk-abcdefg... is\nbad", "[redacted] is\nbad"),
            ("sk-abcdefghij1234", "provided: sk-ab*****1234. See", "provided: [redacted] See"),
            ("sk-abcdefghij1234", "over 1234 tokens", "over 1234 tokens"),
            ("sk-no-key-required", "a field is required", "a field is required"),
            ("x", "max context, key 'x'", "max context, key [redacted]"),
        ] {
            assert_eq!(ApiKey::new(key).unwrap().redacted(text), expected);
        }
    }
}
