//! How the names of keys relate to one another.

use crate::DEFAULT_COMPOSITION;

/// The most ancestors that a key has. Any further `/` in its name makes no more.
pub const MAX_ANCESTORS: usize = 3;

/// The keys whose controls reach `key`, farthest first: every key (`None`), its ancestors, and itself.
pub fn lineage(key: &str) -> impl Iterator<Item = Option<&str>> {
    let ancestors = key.match_indices('/').take(MAX_ANCESTORS).map(|(end, _)| &key[..end]);
    [None].into_iter().chain(ancestors.chain([key]).map(Some))
}

/// Whether `key` is `family` or lies under it. `None` is the family of every key.
pub fn is_in_family(key: &str, family: Option<&str>) -> bool {
    lineage(key).any(|ancestor| ancestor == family)
}

/// The key that the caller named, given the learner's key and its composition. A gateway with a recipe of its own
/// learns under `key@composition`.
///
/// ```
/// use pointsman_protocol::callers_key;
///
/// assert_eq!(callers_key("chat@thrifty", "thrifty"), "chat");
/// assert_eq!(callers_key("team@example", "thrifty"), "team@example");
/// ```
pub fn callers_key<'a>(key: &'a str, composition: &str) -> &'a str {
    let stem = key.strip_suffix(composition).and_then(|rest| rest.strip_suffix('@'));
    stem.filter(|_| composition != DEFAULT_COMPOSITION).unwrap_or(key)
}

/// `key "chat"`, or `every key`.
pub fn describe_key(key: Option<&str>) -> String {
    key.map_or("every key".into(), |key| format!("key {key:?}"))
}
