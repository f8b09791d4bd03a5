use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::rules::{Duration, Flag, Named, Object, PriorShape, Rule};
use crate::schema::Identifier;
use crate::{KeySummary, Name};

/// The body of `POST /policy/admin/reset`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Reset {
    /// The key to reset.
    #[serde(deserialize_with = "Named::required")]
    #[schema(value_type = Identifier)]
    pub key: Name,
    /// One arm, created if need be; all of the key's if left out.
    #[serde(default, deserialize_with = "Named::optional", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Identifier)]
    pub arm: Option<Name>,
    /// The composition that the key takes from now on.
    #[serde(default, deserialize_with = "Named::optional", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Identifier)]
    pub composition: Option<Name>,
    /// The evidence to start from; none if left out.
    #[serde(default, deserialize_with = "Object::optional", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Prior)]
    pub prior: Option<Prior>,
}

/// A warm start: as if `alpha` − 1 successes and `beta` − 1 failures had been seen.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Prior {
    /// One more than the number of successes; from 1 to 10,000.
    #[serde(deserialize_with = "PriorShape::required")]
    #[schema(minimum = 1, maximum = 10_000)]
    pub alpha: f64,
    /// One more than the number of failures; from 1 to 10,000.
    #[serde(deserialize_with = "PriorShape::required")]
    #[schema(minimum = 1, maximum = 10_000)]
    pub beta: f64,
}

/// The body of `POST /policy/admin/delete`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Delete {
    /// The key to delete from.
    #[serde(deserialize_with = "Named::required")]
    #[schema(value_type = Identifier)]
    pub key: Name,
    /// One arm; the whole key if left out.
    #[serde(default, deserialize_with = "Named::optional", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Identifier)]
    pub arm: Option<Name>,
}

/// The answer to a reset or a delete, once it is on disk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AdminDone {
    /// The key that the request named.
    pub key: String,
    /// The arms that were reset or deleted.
    pub arms: Vec<String>,
}

/// The body of `POST /policy/admin/delete-idle`. One call deletes up to 1,000 keys, in order of name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DeleteIdle {
    /// Deletes the keys that have had no decision for this many seconds.
    #[serde(deserialize_with = "Duration::required")]
    #[schema(minimum = 1, maximum = 315_360_000)]
    pub idle_s: u64,
    /// Only lists them.
    #[serde(default, deserialize_with = "Flag::required")]
    pub dry_run: bool,
    /// The `next` of the call before.
    #[serde(default, deserialize_with = "Named::optional", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Identifier)]
    pub after: Option<Name>,
}

/// The answer to a [`DeleteIdle`], once it is on disk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DeleteIdleDone {
    /// The keys that were deleted, or in a dry run would be.
    pub keys: Vec<KeySummary>,
    /// A key is idle if its newest decision is before this time, in Unix milliseconds.
    pub before_ms: u64,
    /// Whether `before_ms` was moved earlier, because the learner doubts its clock or has had no decision for
    /// an hour.
    pub is_cautious: bool,
    /// How many keys are kept because no decision of theirs is dated, so that their age is unknown.
    pub undated_keys: usize,
    /// The `after` of the next call; `null` if no idle key is left.
    pub next: Option<String>,
}
