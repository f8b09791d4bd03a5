//! A client's chat request, and the same bytes as each arm gets them.

use std::convert::Infallible;
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use pointsman_protocol::{Name, Refusal};
use serde_json::{Map, Value};

use crate::json::{Member, visit_members};

#[derive(Debug)]
pub struct ChatRequest {
    body: Bytes,
    /// The client's `model`.
    pub key: Name,
    model_place: Range<usize>,
    pub is_stream: bool,
    pub expectation: Expectation,
    /// The change that asks for a stream's usage, if the client has not.
    usage_edit: Option<Edit>,
}

/// What the request says of its answer.
#[derive(Clone, Copy, Debug)]
pub struct Expectation {
    pub has_token_limit: bool,
    pub choices: usize,
}

type Edit = (Range<usize>, Bytes);

impl ChatRequest {
    /// All of the body is checked, since some upstreams answer bad JSON with a 500, which would count against them.
    pub fn parse(body: Bytes) -> Result<Self, Refusal> {
        let text = str::from_utf8(&body).map_err(Refusal::not_json)?;
        let (mut model, mut models, mut options, mut is_stream) = (None, 0, None, false);
        let mut expectation = Expectation { has_token_limit: false, choices: 1 };
        visit_members(text, |member| match &*member.name {
            "model" => (model, models) = (Some(member), models + 1),
            "stream" => is_stream = member.value == "true",
            "stream_options" => options = Some(member),
            "max_tokens" | "max_completion_tokens" => expectation.has_token_limit |= member.value != "null",
            "n" => expectation.choices = member.value.parse().unwrap_or(1).max(1),
            name => models += usize::from(name.eq_ignore_ascii_case("model")),
        })
        .map_err(Refusal::not_json)?;
        let model =
            model.ok_or_else(|| Refusal::invalid("model", "is missing; GET /v1/models lists the routes"))?;
        // With two, an upstream might read the one that we did not replace, and so let the client pick the
        // model. Some upstreams ignore the case of names.
        if models > 1 {
            return Err(Refusal::invalid("model", "is given twice"));
        }
        let key =
            serde_json::from_str(model.value).map_err(|_| Refusal::invalid("model", "must be a string"))?;
        let usage_edit = if is_stream { usage_edit(options, model.place.end) } else { None };
        let model_place = model.place;
        Ok(Self { body, key, model_place, is_stream, expectation, usage_edit })
    }

    /// Whether it is for a stream that will report no usage unless we ask.
    pub fn lacks_usage(&self) -> bool {
        self.usage_edit.is_some()
    }

    /// The body with `model`, which is JSON, in place of the client's.
    pub fn for_model(&self, model: Bytes, asks_for_usage: bool) -> EditedBody {
        let model = (self.model_place.clone(), model);
        let end = self.body.len();
        let usage = self.usage_edit.clone().filter(|_| asks_for_usage).unwrap_or((end..end, Bytes::new()));
        let (first, second) = if model.0.start < usage.0.start { (model, usage) } else { (usage, model) };
        let kept = |range| self.body.slice(range);
        EditedBody([
            kept(0..first.0.start),
            first.1,
            kept(first.0.end..second.0.start),
            second.1,
            kept(second.0.end..end),
        ])
    }
}

/// The edit that turns on `include_usage`; `None` if it is on already. Options that are not an object are
/// left for the upstream to refuse.
fn usage_edit(options: Option<Member>, after_model: usize) -> Option<Edit> {
    let Some(Member { value, place, .. }) = options else {
        let member = br#","stream_options":{"include_usage":true}"#;
        return Some((after_model..after_model, Bytes::from_static(member)));
    };
    let mut options = serde_json::from_str::<Option<Map<String, Value>>>(value).ok()?.unwrap_or_default();
    let was_asked = options.insert("include_usage".into(), true.into()) == Some(true.into());
    (!was_asked).then(|| (place, Value::Object(options).to_string().into()))
}

/// Slices of the client's body with our changes between them, so that a prompt is not copied.
#[derive(Debug)]
pub struct EditedBody([Bytes; 5]);

impl Body for EditedBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let piece = self.0.iter_mut().find(|piece| !piece.is_empty());
        Poll::Ready(piece.map(|piece| Ok(Frame::data(std::mem::take(piece)))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.iter().all(Bytes::is_empty)
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.0.iter().map(|piece| piece.len() as u64).sum())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(body: &'static str) -> String {
        let pieces = ChatRequest::parse(body.into()).unwrap().for_model(r#""up""#.into(), true).0;
        String::from_utf8(pieces.concat()).unwrap()
    }

    #[test]
    fn only_the_model_and_the_ask_for_usage_change() {
        for (body, expected) in [
            (
                r#" { "a":{"model":"x"}, "mod\u0065l" : "chat" ,"seed":1.0e400,"s":"\ud83d"} "#,
                r#" { "a":{"model":"x"}, "mod\u0065l" : "up" ,"seed":1.0e400,"s":"\ud83d"} "#,
            ),
            (
                r#"{"stream":true,"model":"chat"}"#,
                r#"{"stream":true,"model":"up","stream_options":{"include_usage":true}}"#,
            ),
            (
                r#"{"stream_options":null,"stream":true,"model":"chat"}"#,
                r#"{"stream_options":{"include_usage":true},"stream":true,"model":"up"}"#,
            ),
            (
                r#"{"model":"chat","stream":true,"stream_options":{"include_usage":false,"x":1}}"#,
                r#"{"model":"up","stream":true,"stream_options":{"include_usage":true,"x":1}}"#,
            ),
            (
                r#"{"model":"chat","stream":true,"stream_options":{ "include_usage": true }}"#,
                r#"{"model":"up","stream":true,"stream_options":{ "include_usage": true }}"#,
            ),
            (
                r#"{"model":"chat","stream":true,"stream_options":7}"#,
                r#"{"model":"up","stream":true,"stream_options":7}"#,
            ),
        ] {
            assert_eq!(sent(body), expected);
        }
    }
}
