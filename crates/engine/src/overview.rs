//! Finds the busiest keys without rendering any.

use std::cmp::Reverse;

use pointsman_protocol::{History, Overview};

use crate::published::Listing;

/// Lists up to `limit` of the keys whose names contain `search`, in any case.
pub(crate) fn overview(listing: Listing, search: &str, limit: usize, history: History) -> Overview {
    let Listing { sequence, keys, controls } = listing;
    let lowercase = search.to_lowercase();
    let matching =
        keys.iter().filter(|(name, _)| search.is_empty() || name.to_lowercase().contains(&lowercase));
    // An exact name must be within reach even when busier keys contain it.
    let mut ranked =
        Vec::from_iter(matching.map(|(name, key)| ((name != search, Reverse(key.pulls()), name), key)));
    let matching_keys = ranked.len();
    keep_least(&mut ranked, limit, |&(rank, _)| rank);
    Overview {
        sequence,
        total_keys: keys.len(),
        total_arms: keys.iter().map(|(_, key)| key.arms().len()).sum(),
        matching_keys,
        keys: ranked.into_iter().map(|((.., name), key)| key.summary(name)).collect(),
        controls,
        history,
    }
}

/// Keeps the `count` least items, in order, without sorting the others.
pub(crate) fn keep_least<T, K: Ord>(items: &mut Vec<T>, count: usize, rank: impl Fn(&T) -> K) {
    if count < items.len() {
        items.select_nth_unstable_by_key(count, &rank);
        items.truncate(count);
    }
    items.sort_unstable_by_key(rank);
}
