//! Recent decisions, so that they can be rated by id, and their attempts followed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hashlink::LinkedHashMap;
use hashlink::linked_hash_map::Entry;

use crate::decision::Subject;
use crate::reflex::Attempt;

pub(crate) struct Memo {
    /// Least recently noted first.
    entries: LinkedHashMap<Arc<str>, Remembered>,
    capacity: usize,
    ttl: Duration,
}

pub(crate) struct Remembered {
    subject: Subject,
    noted: Instant,
    pub progress: Progress,
    /// The rank and attempt of each 4xx, until it is known whether another arm serves the request.
    pub rejections: Vec<(usize, u8)>,
}

/// How far a request has got, as far as this gateway knows. An arm is known by its place in the ranking.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Progress {
    /// It was decided elsewhere, or no attempt is known to be under way.
    Unknown,
    Waiting {
        rank: usize,
        attempt: Attempt,
    },
    /// The first token has come.
    Answering,
    Served {
        rank: usize,
    },
    /// The caller has gone.
    Over,
}

impl Memo {
    pub fn new(capacity: usize, ttl: Duration) -> Self {
        Self { entries: LinkedHashMap::new(), capacity, ttl }
    }

    /// Remembers a decision, or starts its time again.
    pub fn note(&mut self, subject: &Subject, now: Instant) -> &mut Remembered {
        // Evict up to two entries for each one added. The memo still shrinks, and no call has to clear all
        // that expired during a lull.
        for _ in 0..2 {
            let Some((id, oldest)) = self.entries.front() else { break };
            let needs_room =
                || self.entries.len() >= self.capacity && !self.entries.contains_key(&subject.decision_id);
            if *id != subject.decision_id && (now - oldest.noted > self.ttl || needs_room()) {
                self.entries.pop_front();
            }
        }
        let fresh = || Remembered {
            subject: subject.clone(),
            noted: now,
            progress: Progress::Unknown,
            rejections: Vec::new(),
        };
        let remembered = match self.entries.entry(subject.decision_id.clone()) {
            Entry::Occupied(mut entry) => {
                entry.to_back();
                entry.into_mut()
            }
            Entry::Vacant(entry) => entry.insert(fresh()),
        };
        // A caller has reused its own id for another decision, so nothing of the earlier one may carry over.
        if remembered.subject != *subject {
            *remembered = fresh();
        }
        remembered.noted = now;
        remembered
    }

    pub fn recall(&self, id: &str, now: Instant) -> Option<Subject> {
        self.entries.get(id).filter(|held| now - held.noted <= self.ttl).map(|held| held.subject.clone())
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
        memo.note(&subject("a"), start);
        memo.note(&subject("b"), start);
        memo.note(&subject("a"), start + TTL);
        assert_eq!(memo.recall("b", start + TTL), Some(subject("b")));
        assert_eq!(memo.recall("b", start + 2 * TTL), None);
        assert_eq!(memo.recall("a", start + 2 * TTL), Some(subject("a")));

        memo.note(&subject("c"), start + 3 * TTL);
        assert_eq!(memo.entries.len(), 1);
    }

    #[test]
    fn the_least_recently_noted_makes_room() {
        let (mut memo, now) = (Memo::new(2, TTL), Instant::now());
        for id in ["a", "b", "a", "c"] {
            memo.note(&subject(id), now);
        }
        assert_eq!(["a", "b", "c"].map(|id| memo.recall(id, now).is_some()), [true, false, true]);
    }
}
