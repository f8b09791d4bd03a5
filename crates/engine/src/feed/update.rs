use std::sync::Arc;

use bytes::Bytes;

use super::cursor::Cursor;
use crate::published::{JsonMember, RenderedControls, append, append_object, object_bytes};

/// The answer to one call of the feed. It shares its rendered keys with the board.
pub(crate) struct Update {
    pub(super) cursor: Cursor,
    pub(super) is_full: bool,
    pub(super) members: Vec<JsonMember>,
    pub(super) removed: Vec<Arc<str>>,
    pub(super) controls: Option<Arc<RenderedControls>>,
}

impl Update {
    /// About the length of its JSON.
    pub fn bytes(&self) -> usize {
        let removed: usize = self.removed.iter().map(|name| name.len() + 3).sum();
        let controls = self.controls.as_ref().map_or(0, |controls| controls.array().len());
        160 + object_bytes(&self.members) + removed + controls
    }

    /// The JSON of a [`FeedUpdate`](pointsman_protocol::FeedUpdate), up to the value of `history`.
    pub fn json(&self) -> Bytes {
        let mut json = Vec::with_capacity(self.bytes());
        json.extend(format!(r#"{{"cursor":"{}","full":{},"keys":"#, self.cursor, self.is_full).as_bytes());
        append_object(&mut json, &self.members);
        json.extend(br#","removed":"#);
        append(&mut json, &self.removed);
        if let Some(controls) = &self.controls {
            json.extend(br#","controls":"#);
            json.extend_from_slice(controls.array());
        }
        json.extend(br#","history":"#);
        json.into_boxed_slice().into()
    }
}
