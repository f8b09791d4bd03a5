//! How long one arm takes to answer, as this gateway sees it.

use std::time::Duration;

/// The usual time, until there has been an answer here or at another gateway.
const ASSUMED: Duration = Duration::from_secs(10);
/// Times are taken to lie within this. Below it, a busy gateway's own pauses would pass for silence.
const RANGE_S: [f64; 2] = [0.05, 600.0];
/// The usual time is a moving average over about this many answers.
const RECENT_ANSWERS: f64 = 16.0;
/// The norm that a queue is judged against goes back about this many.
const NORM_ANSWERS: f64 = 1_024.0;
/// An answer is slow past the norm by this much, in logarithms, plus this many standard deviations.
const SLOW: (f64, f64) = (0.05, 0.5);
/// A wait is far beyond the usual after this many usual times, or this many standard deviations if that is later.
const FAR_BEYOND: (f64, f64) = (4.0, 3.0);

/// The means and the variance are of the logarithm of seconds.
#[derive(Debug)]
pub(crate) struct AnswerTimes {
    answers: f64,
    recent_mean: f64,
    norm: f64,
    /// Around the recent mean, so that a rise does not widen it.
    variance: f64,
    usual: Duration,
}

impl Default for AnswerTimes {
    fn default() -> Self {
        Self { answers: 0.0, recent_mean: 0.0, norm: 0.0, variance: 0.0, usual: ASSUMED }
    }
}

impl AnswerTimes {
    pub fn usual(&self) -> Duration {
        self.usual
    }

    /// Where answers differ greatly in length, a long wait is ordinary, and one impatient caller must not sink the arm.
    pub fn far_beyond_usual(&self) -> Duration {
        self.usual.mul_f64(FAR_BEYOND.0.max((FAR_BEYOND.1 * self.variance.sqrt()).exp()))
    }

    /// Goes by the latency that other gateways have seen, until there is an answer here.
    pub fn assume(&mut self, published: Option<Duration>) {
        if let Some(published) = published.filter(|_| self.answers == 0.0) {
            self.usual = Duration::from_secs_f64(bounded_seconds(published));
        }
    }

    /// Takes in an answer's time, and says whether it was a slow one.
    pub fn add(&mut self, took: Duration) -> bool {
        let value = bounded_seconds(took).ln();
        self.answers = NORM_ANSWERS.min(self.answers + 1.0);
        self.recent_mean += (value - self.recent_mean) / self.answers.min(RECENT_ANSWERS);
        self.norm += (value - self.norm) / self.answers;
        self.variance += ((value - self.recent_mean).powi(2) - self.variance) / self.answers;
        self.usual = Duration::from_secs_f64(self.recent_mean.exp());
        value > self.norm + SLOW.0 + SLOW.1 * self.variance.sqrt()
    }
}

fn bounded_seconds(time: Duration) -> f64 {
    time.as_secs_f64().clamp(RANGE_S[0], RANGE_S[1])
}
