//! Finds the busiest keys, and those that need attention, without rendering any.

use std::cmp::Reverse;
use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use pointsman_protocol::{
    Change, FamilySummary, History, KeySummary, Name, Overview, WAITING_GUARDED_SHARE, is_in_family, lineage,
};
use pointsman_registry::{FamilyState, KeyState};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::published::Listing;

/// Listed beside the families of the listed keys, since a busy family may have no busy key.
const BUSIEST_FAMILIES: usize = 10;

/// What an overview covers.
#[derive(Clone, Debug, Default)]
pub struct OverviewQuery {
    /// Only the keys whose names contain this, ignoring case, accents and surrounding spaces. Empty matches
    /// all.
    pub search: String,
    /// Only this key and those under it.
    pub family: Option<String>,
    /// The most entries in each list of keys or changes.
    pub limit: usize,
}

/// The figures by which a key is ranked. Keys are scattered over memory, so each is read once into one of
/// these.
#[derive(Clone, Copy)]
struct Glance<'a> {
    name: &'a str,
    key: &'a KeyState,
    pulls: u64,
    last_change: Option<u64>,
    is_waiting: bool,
}

impl<'a> Glance<'a> {
    fn at(name: &'a str, key: &'a KeyState) -> Self {
        let is_waiting = key.guarded_share() >= WAITING_GUARDED_SHARE;
        Self { name, key, pulls: key.pulls(), last_change: key.last_change(), is_waiting }
    }
}

pub(crate) fn overview(
    listing: Listing,
    query: &OverviewQuery,
    arm_limit: u64,
    history: History,
) -> Overview {
    let Listing { sequence, keys, families, controls } = listing;
    let OverviewQuery { search, family, limit } = query;
    let sought = folded(search.trim());
    let matches = |name: &str| {
        is_in_family(name, family.as_deref()) && (sought.is_empty() || folded(name).contains(&sought))
    };
    let matching = Vec::from_iter(
        keys.iter().filter(|(name, _)| matches(name)).map(|(name, key)| Glance::at(name, key)),
    );
    let waiting = Vec::from_iter(matching.iter().copied().filter(|key| key.is_waiting));
    let pools = Vec::from_iter(families.iter().filter(|(name, _)| matches(name)));
    let (changes, changed_keys) = newest_changes(&matching, &pools, *limit);
    let listed = busiest(&matching, query);
    Overview {
        sequence,
        total_keys: keys.len(),
        total_arms: keys.iter().map(|(_, key)| key.arms().len()).sum(),
        arm_limit,
        matching_keys: matching.len(),
        families: families_of(&listed, &matching),
        keys: listed,
        changed_keys,
        changes,
        waiting_keys: waiting.len(),
        waiting: busiest(&waiting, query),
        controls,
        history,
    }
}

/// In lower case, and without accents.
fn folded(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    text.nfkd().filter(|&letter| !is_combining_mark(letter)).flat_map(char::to_lowercase).collect()
}

fn busiest(keys: &[Glance], OverviewQuery { search, limit, .. }: &OverviewQuery) -> Vec<KeySummary> {
    // An exact name must be within reach even when busier keys contain it.
    let (exact, trimmed) = (search.as_str(), search.trim());
    let mut ranked = Vec::from_iter(
        keys.iter().map(|key| ((key.name != exact, key.name != trimmed, Reverse(key.pulls)), key)),
    );
    keep_least(&mut ranked, *limit, |&(rank, key)| (rank, key.name));
    ranked.into_iter().map(|(_, Glance { name, key, .. })| key.summary(name)).collect()
}

/// The families above the `listed` keys and the busiest others, summed over `keys`.
fn families_of(listed: &[KeySummary], keys: &[Glance]) -> Vec<FamilySummary> {
    fn ancestors(key: &str) -> impl Iterator<Item = &str> {
        lineage(key).flatten().filter(move |name| name.len() < key.len())
    }
    let mut sums = HashMap::<&str, (usize, u64)>::new();
    for key in keys {
        for ancestor in ancestors(key.name) {
            let (keys, pulls) = sums.entry(ancestor).or_default();
            (*keys, *pulls) = (*keys + 1, *pulls + key.pulls);
        }
    }
    let needed = HashSet::<&str>::from_iter(listed.iter().flat_map(|summary| ancestors(&summary.key)));
    let (mut families, mut others): (Vec<_>, Vec<_>) =
        sums.into_iter().partition(|(name, _)| needed.contains(name));
    keep_least(&mut others, BUSIEST_FAMILIES.min(listed.len()), |&(name, (_, pulls))| (Reverse(pulls), name));
    families.append(&mut others);
    families.sort_unstable();
    families.into_iter().map(|(key, (keys, pulls))| FamilySummary { key: key.into(), keys, pulls }).collect()
}

/// The newest changes of these keys and families, and how many of the keys have one.
fn newest_changes(
    keys: &[Glance],
    families: &[&(Name, Arc<FamilyState>)],
    limit: usize,
) -> (Vec<Change>, usize) {
    // The newest changes all belong to the keys that changed last, so only those keys' changes are built.
    let mut keys = Vec::from_iter(keys.iter().filter_map(|key| Some((key.last_change?, key.name, key.key))));
    let mut families = Vec::from_iter(
        families.iter().filter_map(|(name, family)| Some((family.last_change()?, name, family))),
    );
    let changed_keys = keys.len();
    keep_least(&mut keys, limit, |&(sequence, ..)| Reverse(sequence));
    keep_least(&mut families, limit, |&(sequence, ..)| Reverse(sequence));
    let of_keys = keys.iter().flat_map(|(_, name, key)| key.changes(name));
    let mut changes =
        Vec::from_iter(of_keys.chain(families.iter().flat_map(|(_, name, family)| family.changes(name))));
    changes.sort_by_key(|change| Reverse(change.sequence));
    changes.truncate(limit);
    (changes, changed_keys)
}

/// Keeps the `count` least items, in order, without sorting the others.
pub(crate) fn keep_least<T, K: Ord>(items: &mut Vec<T>, count: usize, rank: impl Fn(&T) -> K) {
    if count < items.len() {
        items.select_nth_unstable_by_key(count, &rank);
        items.truncate(count);
    }
    items.sort_unstable_by_key(rank);
}
