//! Recent decisions, so that they can be rated by id.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hashlink::LinkedHashMap;

use crate::decision::Subject;

pub(crate) struct Memo {
    /// Least recently noted first.
    entries: LinkedHashMap<Arc<str>, (Subject, Instant)>,
    capacity: usize,
    ttl: Duration,
}

impl Memo {
    pub fn new(capacity: usize, ttl: Duration) -> Self {
        Self { entries: LinkedHashMap::new(), capacity, ttl }
    }

    /// Remembers a decision, or starts its time again.
    pub fn note(&mut self, subject: Subject, now: Instant) {
        self.entries.insert(subject.decision_id.clone(), (subject, now));
        // Two out for one in shrinks the memo, and no call pays for a whole lull's expiries.
        for _ in 0..2 {
            let has_expired = self.entries.front().is_some_and(|(_, (_, noted))| now - *noted > self.ttl);
            if has_expired || self.entries.len() > self.capacity {
                self.entries.pop_front();
            }
        }
    }

    pub fn recall(&self, id: &str, now: Instant) -> Option<Subject> {
        self.entries.get(id).filter(|(_, noted)| now - *noted <= self.ttl).map(|(subject, _)| subject.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TTL: Duration = Duration::from_secs(900);

    fn subject(id: &str) -> Subject {
        Subject {
            decision_id: id.into(),
            decision_at_ms: 5,
            key: "chat".into(),
            composition: "default".into(),
        }
    }

    #[test]
    fn the_time_runs_from_the_last_note() {
        let (mut memo, start) = (Memo::new(10, TTL), Instant::now());
        memo.note(subject("a"), start);
        memo.note(subject("b"), start);
        memo.note(subject("a"), start + TTL);
        assert_eq!(memo.recall("b", start + TTL), Some(subject("b")));
        assert_eq!(memo.recall("b", start + 2 * TTL), None);
        assert_eq!(memo.recall("a", start + 2 * TTL), Some(subject("a")));

        memo.note(subject("c"), start + 3 * TTL);
        assert_eq!(memo.entries.len(), 1);
    }

    #[test]
    fn the_least_recently_noted_makes_room() {
        let (mut memo, now) = (Memo::new(2, TTL), Instant::now());
        for id in ["a", "b", "a", "c"] {
            memo.note(subject(id), now);
        }
        assert_eq!(["a", "b", "c"].map(|id| memo.recall(id, now).is_some()), [true, false, true]);
    }
}
