//! Keeps one rater from outvoting everyone else.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use hashlink::LruCache;
use pointsman_protocol::{Reason, Refusal};

use crate::decision::Subject;

/// The most decisions of one key that one rater can rate in a `PERIOD`.
const ALLOWANCE: usize = 10;
const PERIOD: Duration = Duration::from_secs(3600);
/// The most entries in each table. The least recently used makes room.
const CAPACITY: usize = 100_000;

/// Names are held as keyed fingerprints, so that a long one takes no more room.
pub(crate) struct Raters {
    fingerprints: RandomState,
    /// By key and rater: when each decision that counts was first rated, oldest first.
    first_ratings: LruCache<u64, VecDeque<Instant>>,
    /// Tells a revision from a first rating. `revision` cannot, since the caller picks it.
    rated_decisions: LruCache<u64, ()>,
}

impl Raters {
    pub fn new() -> Self {
        Self {
            fingerprints: RandomState::new(),
            first_ratings: LruCache::new(CAPACITY),
            rated_decisions: LruCache::new(CAPACITY),
        }
    }

    /// Calls `keep` unless the rating is past its rater's allowance. Only a rating that is kept uses any.
    pub fn admit(
        &mut self,
        subject: &Subject,
        rater: Option<&str>,
        now: Instant,
        keep: impl FnOnce() -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let decision = self.fingerprints.hash_one(&subject.decision_id);
        let is_first = self.rated_decisions.get(&decision).is_none();
        let rater = rater.filter(|_| is_first).map(|rater| self.fingerprints.hash_one((&subject.key, rater)));
        if let Some(times) = rater.and_then(|rater| self.first_ratings.get_mut(&rater)) {
            times.retain(|&at| now - at < PERIOD);
            if times.len() >= ALLOWANCE {
                return Err(limit_reached(PERIOD - (now - times[0])));
            }
        }
        keep()?;
        self.rated_decisions.insert(decision, ());
        if let Some(rater) = rater {
            let mut times = self.first_ratings.remove(&rater).unwrap_or_default();
            times.push_back(now);
            self.first_ratings.insert(rater, times);
        }
        Ok(())
    }
}

fn limit_reached(wait: Duration) -> Refusal {
    let detail = format!(
        "`rater` has rated {ALLOWANCE} answers of this key within an hour, and can rate another in {} s",
        wait.as_secs_f64().ceil()
    );
    Refusal::new(Reason::RaterLimit, detail)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn subject(key: &str, id: usize) -> Subject {
        Subject {
            decision_id: format!("{key}-{id}").into(),
            decision_at_ms: 5,
            key: key.into(),
            composition: "default".into(),
        }
    }

    fn passes(raters: &mut Raters, key: &str, id: usize, rater: Option<&str>, now: Instant) -> bool {
        raters.admit(&subject(key, id), rater, now, || Ok(())).is_ok()
    }

    #[test]
    fn the_allowance_is_for_one_rater_and_key_over_any_hour() {
        let (raters, start, minute) = (&mut Raters::new(), Instant::now(), Duration::from_secs(60));
        assert!((0..10).all(|id| passes(raters, "chat", id, Some("ann"), start + minute * id as u32)));
        let now = start + 59 * minute;
        let refusal = raters.admit(&subject("chat", 10), Some("ann"), now, || panic!("kept")).unwrap_err();
        assert!(refusal.status == 429 && refusal.detail.ends_with("in 60 s"), "{refusal}");
        assert!(!passes(raters, "chat", 10, Some("ann"), now));
        assert!(passes(raters, "chat", 0, Some("ann"), now));
        assert!(passes(raters, "code", 0, Some("ann"), now));
        assert!(passes(raters, "chat", 11, Some("bob"), now));
        assert!((20..40).all(|id| passes(raters, "chat", id, None, now)));

        assert_eq!([12, 13].map(|id| passes(raters, "chat", id, Some("ann"), start + PERIOD)), [true, false]);
        assert!(passes(raters, "chat", 0, Some("ann"), start + PERIOD));
    }

    #[test]
    fn a_rating_that_could_not_be_kept_uses_no_allowance() {
        let (raters, now) = (&mut Raters::new(), Instant::now());
        let full = || Err(Refusal::new(Reason::Overloaded, ""));
        assert!((0..20).all(|id| raters.admit(&subject("chat", id), Some("ann"), now, full) == full()));
        assert_eq!((0..20).filter(|&id| passes(raters, "chat", id, Some("ann"), now)).count(), 10);
    }

    #[test]
    fn a_flood_of_new_raters_fills_no_more_than_the_tables_and_frees_no_active_one() {
        let (raters, now) = (&mut Raters::new(), Instant::now());
        let mut counted = 0;
        for id in 0..2 * CAPACITY {
            assert!(passes(raters, "chat", 2 * id, Some(&id.to_string()), now));
            counted += usize::from(id % 1000 == 0 && passes(raters, "chat", 2 * id + 1, Some("ann"), now));
        }
        assert_eq!((raters.first_ratings.len(), raters.rated_decisions.len()), (CAPACITY, CAPACITY));
        assert_eq!(counted, ALLOWANCE);
    }
}
