//! The change feed, by which a gateway keeps its parameters current.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::rules::{Names, Rule, Text};
use crate::schema::Identifier;
use crate::{Controls, History, KeyParameters, Name};

/// How long the feed holds a call while nothing changes. With the round trip, a call still ends within a
/// second.
pub const FEED_HOLD: Duration = Duration::from_millis(900);
/// Every follower gets the learner's first keys, in order of name, up to this many arms: the *common* keys.
pub const MAX_COMMON_ARMS: usize = 10_000;
/// The most names in each list of a [`Follow`].
pub const MAX_FOLLOW_NAMES: usize = 1_000;

/// The body of `GET /policy/feed`: what has changed since the cursor that was sent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FeedUpdate {
    /// The cursor to send with the next call.
    pub cursor: String,
    /// Whether the cursor was missing or unknown. `keys` then has all the common keys, and no key is followed.
    pub full: bool,
    /// The followed and common keys that have changed, each one whole.
    pub keys: BTreeMap<String, KeyParameters>,
    /// The keys to forget: the learner does not have them, or they are no longer followed or common.
    pub removed: Vec<String>,
    /// Every control; left out if none has changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub controls: Option<Controls>,
    /// As `GET /policy/history` gives it.
    pub history: History,
}

/// The body of `POST /policy/feed/keys`. It is safe to repeat.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Follow {
    /// Any cursor that the follower has had since its last full update.
    #[serde(deserialize_with = "Text::required")]
    pub cursor: String,
    /// The keys to send at once, and whenever they change. They need not exist yet.
    #[serde(default, deserialize_with = "Names::required")]
    #[schema(value_type = Vec<Identifier>, max_items = 1_000)]
    pub follow: Vec<Name>,
    /// The keys to stop following. This list is applied first.
    #[serde(default, deserialize_with = "Names::required")]
    #[schema(value_type = Vec<Identifier>, max_items = 1_000)]
    pub unfollow: Vec<Name>,
}

/// The answer to a [`Follow`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FollowDone {
    /// How many keys are now followed.
    pub followed: usize,
}
