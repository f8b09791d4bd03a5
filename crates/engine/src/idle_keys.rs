//! Finds the keys that look idle. The writer checks each again before it deletes it.

use pointsman_fence::Now;
use pointsman_protocol::{DeleteIdle, DeleteIdleDone};

use crate::overview::keep_least;
use crate::published::Listing;

/// The most that one commit deletes, so that events never wait long for it.
const KEYS_PER_COMMIT: usize = 1_000;
/// Of a time in which no key at all had a decision, only this much counts as idle. The learner cannot tell such a
/// silence from a clock that was set ahead before it started, under which every key would look idle.
const LONGEST_SILENCE_MS: u64 = 3_600_000;

/// The answer to `request` as a dry run.
pub(crate) fn find(Listing { keys, .. }: Listing, request: &DeleteIdle, now: Now) -> DeleteIdleDone {
    let times = Vec::from_iter(keys.iter().filter_map(|(_, key)| key.last_seen_ms()));
    // Ignore times far in the future, which a wrong clock left behind.
    let credible =
        times.iter().filter(|&&at_ms| at_ms <= now.late().unix_ms().saturating_add(LONGEST_SILENCE_MS));
    let confirmed_ms = credible.max().map_or(u64::MAX, |newest_ms| newest_ms + LONGEST_SILENCE_MS);
    let until_ms = now.early().unix_ms().min(confirmed_ms);
    let before_ms = until_ms.saturating_sub(request.idle_s.saturating_mul(1000));

    let remaining = keys.iter().filter(|(name, _)| Some(name) > request.after.as_ref());
    let mut idle = Vec::from_iter(remaining.filter(|(_, key)| key.is_idle(before_ms)));
    let has_more = idle.len() > KEYS_PER_COMMIT;
    keep_least(&mut idle, KEYS_PER_COMMIT, |&(name, _)| name);
    DeleteIdleDone {
        keys: idle.iter().map(|(name, key)| key.summary(name)).collect(),
        before_ms,
        is_cautious: until_ms < now.late().unix_ms(),
        undated_keys: keys.len() - times.len(),
        next: idle.last().filter(|_| has_more).map(|(name, _)| name.to_string()),
    }
}
