//! Follows a decision from attempt to attempt, and reports each attempt to its arm's reflex.

use std::time::Duration;

use crate::chooser::Experience;
use crate::decision::Terms;
use crate::memo::{Progress, Remembered};
use crate::reflex::{Attempt, Reflex};
use crate::sessions::Placement;
use crate::{Decision, Fault, Moment};

/// One report about one arm of a decision.
pub(crate) struct Report<'a> {
    pub decision: &'a Decision,
    /// The arm's place in the ranking.
    pub rank: usize,
    pub now: Moment,
    pub remembered: &'a mut Remembered,
    pub experience: &'a mut Experience,
}

impl Report<'_> {
    /// Notes a failed attempt, and returns whether to send it to the learner now.
    pub fn failure(&mut self, number: u8, fault: Fault) -> bool {
        let now = self.now.instant;
        // A late or repeated report is about an attempt that has ended here already.
        let is_late = match self.remembered.progress {
            Progress::Waiting { rank, .. } => rank > self.rank,
            Progress::Served { .. } | Progress::Over => true,
            Progress::Unknown | Progress::Answering => false,
        };
        let attempt = if is_late { None } else { self.take_attempt() }.unwrap_or(self.unseen_attempt());
        self.reflex(self.rank, |reflex| match fault {
            Fault::Provider => reflex.note_failure(attempt),
            Fault::RateLimit { retry_after } => reflex.note_rate_limit(attempt, retry_after, now),
            Fault::Rejection | Fault::Caller => _ = reflex.end(attempt),
        });
        if !is_late {
            self.fall_back(fault);
        }
        match (fault, self.remembered.progress) {
            (Fault::Rejection, Progress::Served { rank }) => rank != self.rank,
            (Fault::Rejection, _) => {
                let rejections = &mut self.remembered.rejections;
                if rejections.iter().all(|&(_, held)| held != number) {
                    rejections.push((self.rank, number));
                }
                false
            }
            _ => fault == Fault::Provider,
        }
    }

    /// Assumes that the caller now tries the next arm of the ranking.
    fn fall_back(&mut self, fault: Fault) {
        let (rank, now) = (self.rank + 1, self.now.instant);
        self.remembered.progress = if fault != Fault::Caller && rank < self.decision.ranking().len() {
            Progress::Waiting { rank, attempt: self.reflex(rank, |reflex| reflex.begin(now)) }
        } else {
            Progress::Unknown
        };
    }

    /// Returns whether the wait was long enough to be the arm's failure.
    pub fn abandonment(&mut self) -> bool {
        let (progress, now) = (self.remembered.progress, self.now.instant);
        // Of a decision made elsewhere, only the first attempt's start is known.
        let unseen = (matches!(progress, Progress::Unknown) && self.rank == 0).then(|| self.unseen_attempt());
        let attempt = self.take_attempt().or(unseen);
        if !matches!(progress, Progress::Served { .. }) {
            self.remembered.progress = Progress::Over;
        }
        attempt.is_some_and(|attempt| self.reflex(self.rank, |reflex| reflex.note_abandonment(attempt, now)))
    }

    pub fn answer(&mut self, reported: Option<Duration>) {
        if matches!(self.remembered.progress, Progress::Answering | Progress::Served { .. }) {
            return;
        }
        let seen = self.take_attempt();
        let attempt = seen.unwrap_or(self.unseen_attempt());
        let (now, waited) = (self.now.instant, self.now.instant - attempt.started);
        // The wait for an attempt that was not begun here may include the attempts before it.
        let took = if seen.is_some() {
            waited.max(reported.unwrap_or_default())
        } else {
            reported.unwrap_or(waited)
        };
        self.reflex(self.rank, |reflex| reflex.note_answer(attempt, took, now));
        self.remembered.progress = Progress::Answering;
        if let Terms { subject, ranking, session: Some(session), .. } = &self.decision.terms {
            let placement =
                Placement { arm: ranking[self.rank].clone(), is_fallback: self.rank > 0, noted_at: now };
            self.experience.sessions.place(*session, &subject.key, placement);
        }
    }

    /// The attempt under way, if it is this arm's. Another arm's is over, since the caller has moved on.
    fn take_attempt(&mut self) -> Option<Attempt> {
        let Progress::Waiting { rank, attempt } = self.remembered.progress else { return None };
        if rank != self.rank {
            self.reflex(rank, |reflex| reflex.end(attempt));
        }
        (rank == self.rank).then_some(attempt)
    }

    /// A stand-in for an attempt that another gateway began. It is dated at the start of its decision.
    fn unseen_attempt(&self) -> Attempt {
        let age = Duration::from_millis(self.now.unix_ms.saturating_sub(self.decision.at_ms()));
        Attempt { started: self.now.instant.checked_sub(age).unwrap_or(self.now.instant), number: None }
    }

    fn reflex<T>(&mut self, rank: usize, work: impl FnOnce(&mut Reflex) -> T) -> T {
        let Terms { subject, ranking, .. } = &self.decision.terms;
        self.experience.reflexes.with_arm(&subject.key, &ranking[rank], self.now.instant, work)
    }
}
