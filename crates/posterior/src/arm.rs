//! One arm's four tracks, and how each takes a value.

use std::f64::consts::LN_2;

use crate::ageing::AgeingClock;
use crate::detector::Detector;
use crate::draw::Draw;
use crate::observation::Observation;
use crate::prior::Prior;
use crate::ratings::Ratings;
use crate::sums::Sums;
use crate::track::{Arrivals, Evidence, Shift, Straggler, Track};

/// Plain moving averages give each new value this weight.
const SMOOTHING: f64 = 1.0 / 16.0;
/// A measure's evidence is halved for good if the key has had this many values since the arm's last.
const STALE_AFTER: f64 = 1_000.0;
/// The best recent latency is forgotten at one doubling in this time.
const BEST_LATENCY_DOUBLING_MS: f64 = 300_000.0;

/// One option of a [`Bandit`](crate::Bandit).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Arm {
    /// The draw of its next observation.
    pub next_draw: Draw,
    /// Every observation that it has had.
    pub pulls: u64,
    /// Detected changes and resets so far.
    pub epoch: u64,
    /// The time of its newest decision.
    pub last_seen_ms: Option<u64>,
    /// Completions and failed attempts.
    pub rewards: Track<Rewards>,
    /// What users thought.
    pub ratings: Track<Ratings>,
    /// Logarithms of milliseconds.
    pub latency: Track<Sums>,
    /// Logarithms of dollars, of the answers that were not free.
    pub cost: Track<Sums>,
    /// The share of its latest costs that were 0.
    pub free_share: Option<f64>,
    /// The lowest that its latency has been of late.
    pub best_latency: Option<BestLatency>,
    /// The latest latencies that stay out of the track, as a mean logarithm. It is only shown.
    pub unweighed_latency: Option<f64>,
    /// The same for costs, as a plain mean.
    pub unweighed_cost: Option<f64>,
}

/// The evidence of a reward track.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rewards {
    /// The rewards, with 0 for each failure.
    pub sums: Sums,
    /// How many of them are known to have been answered or to have failed; a prior's are neither.
    pub attempts: f64,
    /// How many of those failed.
    pub failed: f64,
    /// How many were measured answers with a reward below 1, which shows that someone grades them.
    pub graded: f64,
}

/// How fast an arm has been seen to be, so that one whose queue has drained is not judged by that queue.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BestLatency {
    /// The logarithm of milliseconds.
    pub log_ms: f64,
    /// The key's newest decision time when this was set.
    pub at_ms: u64,
}

impl Evidence for Rewards {
    const HAS_FAILURES: bool = true;

    fn fade(&mut self, factor: f64) {
        let [attempts, failed, graded] =
            [self.attempts, self.failed, self.graded].map(|count| count * factor);
        *self = Self { sums: self.sums * factor, attempts, failed, graded };
    }

    fn sums(self, _: f64) -> Sums {
        self.sums
    }
}

impl Track<Rewards> {
    /// Gives an empty track its prior. The detector gets it too, or a dead arm could hide behind it.
    pub(crate) fn warm(&mut self, Prior { wins, losses }: Prior) {
        self.evidence.sums = Sums::of(wins, 1.0, 0.0) + Sums::of(losses, 0.0, 0.0);
        self.detector = Detector::new(wins, losses);
    }

    pub(crate) fn record(
        &mut self,
        (now, arrivals): (AgeingClock, &mut Arrivals),
        observation: &Observation,
        draw: Draw,
        order: u64,
    ) -> Result<Option<Shift>, Straggler> {
        let reward = observation.reward;
        self.advance(now);
        // Failures before any success are most often a deployment starting up, or an outage that is now over.
        let has_only_failed = self.evidence.sums.count > 0.0 && self.evidence.sums.sum == 0.0;
        if reward > 0.0 && has_only_failed && !self.stragglers.expects(order) {
            self.restart(now, self.ageing.changed);
        }
        let shift = self.watch_arrival(arrivals, [draw.wins(reward).into(), reward], order)?;
        self.evidence.sums = self.evidence.sums + Sums::one(reward);
        self.evidence.attempts += 1.0;
        self.evidence.failed += f64::from(observation.failed);
        self.evidence.graded += f64::from(observation.is_measured() && reward < 1.0);
        Ok(shift.map(Shift::within_unit_range))
    }
}

impl Track<Sums> {
    /// Takes in a measure above 0.
    pub(crate) fn record(
        &mut self,
        (now, arrivals): (AgeingClock, &mut Arrivals),
        measure: f64,
        order: u64,
    ) -> Option<Shift> {
        self.advance(now);
        // An arm that is out of use is heard so seldom that its old values would drown the news of a price cut.
        self.evidence.fade(STALE_AFTER / (STALE_AFTER + (arrivals.count - self.last_heard) as f64));
        let value = measure.ln();
        // This is measure ÷ (measure + the typical one), so it needs no scale.
        let signal = self.evidence.mean().map_or(0.5, |mean| 1.0 / (1.0 + (mean - value).exp()));
        let shift = self.watch_arrival(arrivals, [signal, value], order).ok()?;
        self.evidence = self.evidence + Sums::one(value);
        shift.map(|Shift { from, to }| Shift { from: from.exp(), to: to.exp() })
    }
}

impl Shift {
    pub(crate) fn within_unit_range(self) -> Self {
        Self { from: self.from.clamp(0.0, 1.0), to: self.to.clamp(0.0, 1.0) }
    }
}

impl Arm {
    /// Its best recent latency, as a logarithm, once the key's decisions have reached `newest_ms`.
    pub(crate) fn best_log_latency(&self, newest_ms: u64) -> Option<f64> {
        let BestLatency { log_ms, at_ms } = self.best_latency?;
        Some(log_ms + LN_2 * newest_ms.abs_diff(at_ms) as f64 / BEST_LATENCY_DOUBLING_MS)
    }

    pub(crate) fn note_best_latency(&mut self, newest_ms: u64) {
        let held = self.latency.evidence;
        let Some(mean) = held.mean() else { return };
        // A lucky start must not pass for speed.
        let surely_reached = mean + 2.0 / held.count.sqrt();
        let log_ms = self.best_log_latency(newest_ms).map_or(surely_reached, |best| best.min(surely_reached));
        self.best_latency = Some(BestLatency { log_ms, at_ms: newest_ms });
    }

    /// Notes measures that are to be shown, and not weighed.
    pub(crate) fn note_unweighed(&mut self, observation: &Observation) {
        if let Some(ms) = observation.latency_ms.filter(|&ms| ms > 0.0) {
            smooth(&mut self.unweighed_latency, ms.ln());
        }
        if let Some(usd) = observation.cost_usd {
            smooth(&mut self.unweighed_cost, usd);
        }
    }

    pub(crate) fn note_whether_free(&mut self, cost_usd: f64) {
        smooth(&mut self.free_share, f64::from(cost_usd == 0.0));
    }
}

fn smooth(average: &mut Option<f64>, value: f64) {
    *average = Some(average.map_or(value, |average| average + (value - average) * SMOOTHING));
}
