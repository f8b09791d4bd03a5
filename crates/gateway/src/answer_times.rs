//! How long one arm takes to answer, as this gateway sees it.

use std::time::Duration;

/// The usual time, until there has been an answer here or at another gateway.
const ASSUMED: Duration = Duration::from_secs(10);
/// Times are clamped to this range, in seconds. Below it, a busy gateway's own pauses would look like a
/// silent arm.
const RANGE_S: [f64; 2] = [0.05, 600.0];
/// The usual times are moving averages over about this many answers.
const RECENT_ANSWERS: f64 = 16.0;
/// The long-run average, against which a queue is detected: the fewest answers that it needs, and about how
/// many it covers.
const NORM_ANSWERS: [f64; 2] = [24.0, 1_024.0];
/// `patience` is at most this many times the average of the `leading` answers.
const LEADING_FACTOR: f64 = 2.0;
/// In standard deviations above the long-run average: the least that makes an answer slow, and the most that
/// one answer counts for.
const SLOWNESS: [f64; 2] = [0.5, 3.0];
/// A floor on the standard deviation, so that a tiny rise does not count where times hardly vary.
const LEAST_DEVIATION: f64 = 0.1;
/// A queue delays every answer, so it is detected once an unbroken run of slow answers adds up to this many
/// standard deviations.
const SLOWNESS_OF_A_QUEUE: f64 = 27.0;
/// A wait is far beyond the usual at this many times the usual time, or at this many standard deviations if
/// that is later.
const FAR_BEYOND: (f64, f64) = (4.0, 3.0);

/// Moving averages of one arm's answer times, each taken over the logarithm of seconds.
#[derive(Debug)]
pub(crate) struct AnswerTimes {
    recent: Average,
    /// The average of the answers that no later call overtook. It resists a stall, during which only long
    /// answers are left to arrive and would drag `recent` up.
    leading: Average,
    norm: Average,
    /// Taken around the recent mean, so that a rise in the mean does not widen it.
    variance: Average,
    slow_run: SlowRun,
    usual: Duration,
    patience: Duration,
}

/// One answer, and the arm's load when it came.
pub(crate) struct Answer {
    pub took: Duration,
    /// Whether no call that began later had been answered.
    pub is_leading: bool,
    pub attempts_waiting: usize,
    pub attempts_begun: u64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Average {
    count: f64,
    mean: f64,
}

/// The current unbroken run of slow answers.
#[derive(Debug, Default)]
struct SlowRun {
    answers: u64,
    slowness: f64,
    /// The attempts that had begun before the first of them.
    begun_before: u64,
}

impl Default for AnswerTimes {
    fn default() -> Self {
        let [recent, leading, norm, variance] = [Average::default(); _];
        Self {
            recent,
            leading,
            norm,
            variance,
            slow_run: SlowRun::default(),
            usual: ASSUMED,
            patience: ASSUMED,
        }
    }
}

impl AnswerTimes {
    /// How long it usually takes for some call to the arm to be answered.
    pub fn patience(&self) -> Duration {
        self.patience
    }

    /// The wait beyond which a caller's giving up counts as a failure. It grows with the variance: where
    /// answers differ greatly in length, a long wait is ordinary.
    pub fn far_beyond_usual(&self) -> Duration {
        self.usual.mul_f64(FAR_BEYOND.0.max((FAR_BEYOND.1 * self.variance.mean.sqrt()).exp()))
    }

    /// Uses the latency that the learner has published, until this gateway has seen an answer itself.
    pub fn assume(&mut self, published: Option<Duration>) {
        if let Some(published) = published.filter(|_| self.recent.count == 0.0) {
            self.usual = Duration::from_secs_f64(bounded_seconds(published));
            self.patience = self.usual;
        }
    }

    /// Takes in an answer, and says whether it shows a queue.
    pub fn add(&mut self, answer: Answer) -> bool {
        let value = bounded_seconds(answer.took).ln();
        self.recent.add(value, RECENT_ANSWERS);
        if answer.is_leading || self.leading.count == 0.0 {
            self.leading.add(value, RECENT_ANSWERS);
        }
        self.norm.add(value, NORM_ANSWERS[1]);
        self.variance.add((value - self.recent.mean).powi(2), NORM_ANSWERS[1]);
        self.usual = Duration::from_secs_f64(self.recent.mean.exp());
        self.patience = self.usual.min(Duration::from_secs_f64(LEADING_FACTOR * self.leading.mean.exp()));

        // The calls still under way are the long ones, so the long-run average is too low while they are a
        // large share of all calls. Allow for that.
        let waiting = answer.attempts_waiting as f64;
        let deviations = (value - self.norm.mean) / self.variance.mean.sqrt().max(LEAST_DEVIATION);
        let slowness = deviations - waiting / (waiting + self.norm.count);
        self.norm.count > NORM_ANSWERS[0] && self.slow_run.add(slowness, answer.attempts_begun)
    }
}

impl Average {
    fn add(&mut self, value: f64, span: f64) {
        self.count = span.min(self.count + 1.0);
        self.mean += (value - self.mean) / self.count;
    }
}

impl SlowRun {
    fn add(&mut self, slowness: f64, begun: u64) -> bool {
        (self.answers, self.slowness) = (self.answers + 1, self.slowness + slowness.min(SLOWNESS[1]));
        let (is_slow, is_long) = (slowness >= SLOWNESS[0], self.slowness >= SLOWNESS_OF_A_QUEUE);
        // An arm that is losing its traffic also ends on a run of slow answers, without any queue. So require
        // that new attempts kept starting.
        let is_still_used = 3 * (begun - self.begun_before) >= 2 * self.answers;
        if is_long || !is_slow {
            *self = Self { begun_before: begun, ..Self::default() };
        }
        is_slow && is_long && is_still_used
    }
}

fn bounded_seconds(time: Duration) -> f64 {
    time.as_secs_f64().clamp(RANGE_S[0], RANGE_S[1])
}
