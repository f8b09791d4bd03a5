//! A *reflex* is this gateway's quick, local reaction to one arm. It tracks calls under way, queues, silence,
//! failures and rate limits, and needs no learner.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use rand::{Rng, RngExt};

use crate::answer_times::{Answer, AnswerTimes};

/// An attempt is overdue after this many times the [patience](AnswerTimes::patience).
const OVERDUE: u32 = 2;
/// Each miss beyond this many halves the arm's traffic.
const MISSES_EXCUSED: u8 = 3;
/// The cap on misses. An arm at the cap still gets one call in 256, so that its recovery is noticed.
const MOST_MISSES: u8 = MISSES_EXCUSED + 8;
/// The factors on `admitted`: the first at a rate limit, and the second each time that the arm ranks near the
/// top.
const ADMISSION_STEPS: (f64, f64) = (0.8, 1.001);
/// A second 429 within this many attempts shows that a rate limit has really been reached.
const REPEATED_WITHIN: u64 = 4;
const LEAST_ADMITTED: f64 = 0.01;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);
/// How long load stays spread after a queue was seen. Spreading drains the queue, but it would form again as
/// soon as that stopped.
const QUEUE_MEMORY: Duration = Duration::from_secs(1_800);

/// One call of an arm.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Attempt {
    pub started: Instant,
    /// Its number among the arm's attempts; `None` if it was not begun here.
    pub number: Option<u64>,
}

#[derive(Debug)]
pub(crate) struct Reflex {
    /// The start of each attempt from the oldest that is under way, and whether it still is.
    recent: VecDeque<(Instant, bool)>,
    /// How many attempts began before those in `recent`.
    earlier: u64,
    waiting: usize,
    answer_times: AnswerTimes,
    queued_at: Option<Instant>,
    /// How many attempts have failed, been rate-limited or gone overdue since the last answer.
    misses: u8,
    /// The start of the latest attempt that was answered or refused. Silence counts only after it, so decisions
    /// that are never reported do no harm.
    mark: Option<Instant>,
    failures_since_answer: usize,
    rankings_since_attempt: u32,
    /// When it was last ranked with more misses than are excused.
    troubled_at: Option<Instant>,
    /// The share of rankings that it may take part in, which rate limits lower.
    admitted: f64,
    /// How many attempts had begun at its last rate limit.
    limited_after: Option<u64>,
    retry_at: Option<Instant>,
}

impl Default for Reflex {
    fn default() -> Self {
        Self {
            recent: VecDeque::new(),
            earlier: 0,
            waiting: 0,
            answer_times: AnswerTimes::default(),
            queued_at: None,
            misses: 0,
            mark: None,
            failures_since_answer: 0,
            rankings_since_attempt: 0,
            troubled_at: None,
            admitted: 1.0,
            limited_after: None,
            retry_at: None,
        }
    }
}

impl Reflex {
    /// The attempts under way that are not overdue.
    pub fn waiting(&self) -> usize {
        self.waiting
    }

    /// Whether to keep the arm back in this ranking. `published` is its latency over all gateways.
    pub fn holds_back(&mut self, published: Option<Duration>, now: Instant, rng: &mut impl Rng) -> bool {
        self.answer_times.assume(published);
        self.expire_overdue(now);
        self.rankings_since_attempt = self.rankings_since_attempt.saturating_add(1);
        let excess = self.misses.saturating_sub(MISSES_EXCUSED);
        if excess > 0 {
            self.troubled_at = Some(now);
        }
        // A count of rankings, not a random draw, so that an arm which is seldom tried anyway is not held
        // back further.
        self.rankings_since_attempt < 1 << excess
            || self.is_told_to_wait(now)
            || (self.admitted < 1.0 && !rng.random_bool(self.admitted))
    }

    pub fn is_in_trouble(&self, now: Instant) -> bool {
        self.misses > MISSES_EXCUSED || self.is_told_to_wait(now)
    }

    pub fn has_queued_lately(&self, now: Instant) -> bool {
        self.queued_at.is_some_and(|queued_at| now - queued_at < QUEUE_MEMORY)
    }

    pub fn is_told_to_wait(&self, now: Instant) -> bool {
        self.retry_at.is_some_and(|retry_at| now < retry_at)
    }

    /// Notes that the arm ranked near the top, and raises its admitted share a little to probe its rate
    /// limit.
    pub fn note_demand(&mut self) {
        self.admitted = (self.admitted * ADMISSION_STEPS.1).min(1.0);
    }

    pub fn begin(&mut self, now: Instant) -> Attempt {
        let number = Some(self.begun());
        self.recent.push_back((now, true));
        self.waiting += 1;
        self.rankings_since_attempt = 0;
        Attempt { started: now, number }
    }

    /// Ends an attempt without judging the arm. Returns whether it was still counted as waiting.
    pub fn end(&mut self, attempt: Attempt) -> bool {
        let place = attempt.number.and_then(|number| number.checked_sub(self.earlier));
        let entry = place.and_then(|place| self.recent.get_mut(place as usize));
        let was_waiting =
            entry.is_some_and(|entry| entry.0 == attempt.started && std::mem::take(&mut entry.1));
        self.waiting -= usize::from(was_waiting);
        was_waiting
    }

    pub fn note_answer(&mut self, attempt: Attempt, took: Duration, now: Instant) {
        self.end(attempt);
        let is_leading = self.advance_mark(attempt);
        if is_leading {
            (self.misses, self.failures_since_answer) = (0, 0);
        }
        if self.answer_times.add(Answer {
            took,
            is_leading,
            attempts_waiting: self.waiting,
            attempts_begun: self.begun(),
        }) {
            self.queued_at = Some(now);
        }
    }

    pub fn note_failure(&mut self, attempt: Attempt) {
        self.end(attempt);
        self.failures_since_answer += 1;
        // Failures come back before answers do, so they count only once they outnumber the calls still under
        // way.
        if self.failures_since_answer > self.waiting && self.advance_mark(attempt) {
            self.miss();
        }
    }

    pub fn note_rate_limit(&mut self, attempt: Attempt, retry_after: Option<Duration>, now: Instant) {
        self.end(attempt);
        if self.advance_mark(attempt) {
            self.miss();
        }
        // One stray 429 is no reason to avoid the arm, so a 429 without `Retry-After` counts only if another
        // follows soon.
        let begun = self.begun();
        let is_repeat =
            self.limited_after.replace(begun).is_some_and(|before| begun - before <= REPEATED_WITHIN);
        let refusals = if retry_after.is_some() { 1 } else { 2 * i32::from(is_repeat) };
        if self.misses <= MISSES_EXCUSED {
            self.admitted = (self.admitted * ADMISSION_STEPS.0.powi(refusals)).max(LEAST_ADMITTED);
        }
        self.retry_at = self.retry_at.max(retry_after.map(|pause| now + pause.min(LONGEST_RETRY_AFTER)));
    }

    /// The caller gave up waiting. Returns whether the learner should hear of it as a failure.
    pub fn note_abandonment(&mut self, attempt: Attempt, now: Instant) -> bool {
        let waited = now - attempt.started;
        if self.end(attempt) && waited > self.answer_times.patience() && self.is_after_mark(attempt.started) {
            self.miss();
        }
        // Not if the arm has since been held back here. Reporting every call of a stall would leave the
        // learner with many failures to recover from.
        waited > self.answer_times.far_beyond_usual()
            && self.troubled_at.is_none_or(|troubled_at| attempt.started > troubled_at)
    }

    fn expire_overdue(&mut self, now: Instant) {
        let overdue = self.answer_times.patience() * OVERDUE;
        while let Some((started, is_waiting)) =
            self.recent.pop_front_if(|&mut (started, is_waiting)| !is_waiting || now - started >= overdue)
        {
            self.earlier += 1;
            self.waiting -= usize::from(is_waiting);
            if is_waiting && self.is_after_mark(started) {
                self.miss();
            }
        }
    }

    fn begun(&self) -> u64 {
        self.earlier + self.recent.len() as u64
    }

    fn is_after_mark(&self, started: Instant) -> bool {
        self.mark.is_none_or(|mark| started > mark)
    }

    fn advance_mark(&mut self, attempt: Attempt) -> bool {
        let is_later = self.is_after_mark(attempt.started);
        self.mark = self.mark.max(Some(attempt.started));
        is_later
    }

    fn miss(&mut self) {
        self.misses = MOST_MISSES.min(self.misses + 1);
    }
}
