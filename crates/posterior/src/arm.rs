//! One arm's four tracks, and how each takes a value.

use std::f64::consts::LN_2;

use crate::ageing::AgeingClock;
use crate::detector::{Detector, FamilyAdjustment};
use crate::draw::Draw;
use crate::family::Ties;
use crate::measurements::Measurements;
use crate::observation::Observation;
use crate::prior::Prior;
use crate::ratings::Ratings;
use crate::sums::Sums;
use crate::track::{Arrivals, Evidence, Shift, Straggler, Track};

/// Plain moving averages give each new value this weight.
const SMOOTHING: f64 = 1.0 / 16.0;
/// The threshold for three failures in a row. It is below 3 because their counts have already aged a little.
const FAILURES_OF_AN_INCIDENT: f64 = 2.5;
/// First failures are forgiven only while a key borrows fewer rewards than this.
const FORGIVE_BELOW_LOAN: f64 = 2.0;
/// The remembered best latency doubles in this time, so that an old best stops counting.
const BEST_LATENCY_DOUBLING_MS: f64 = 300_000.0;

/// One option of a [`Bandit`](crate::Bandit).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Arm {
    /// The threshold that will make its next observation a win or a loss.
    pub next_draw: Draw,
    /// How many observations it has ever had. This is never aged or reset.
    pub pulls: u64,
    /// Detected changes and resets so far.
    pub epoch: u64,
    /// The time of its newest decision, in Unix milliseconds.
    pub last_seen_ms: Option<u64>,
    /// Completions and failed attempts.
    pub rewards: Track<Rewards>,
    /// Users' ratings of its answers.
    pub ratings: Track<Ratings>,
    /// Logarithms of milliseconds.
    pub latency: Track<Measurements>,
    /// Logarithms of dollars, of the answers that were not free.
    pub cost: Track<Measurements>,
    /// The share of its latest costs that were 0.
    pub free_share: Option<f64>,
    /// The lowest that its latency has been of late.
    pub best_latency: Option<BestLatency>,
    /// A moving average of the log latencies that are kept out of the track. It is shown, but not routed by.
    pub unweighed_latency: Option<f64>,
    /// The same for costs, as a plain mean.
    pub unweighed_cost: Option<f64>,
    /// What it has contributed to the key's family, for each kind of fact.
    pub ties: Ties,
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
    /// How many were measured answers with a reward below 1. These show that the rewards express quality.
    pub graded: f64,
    /// How many belong to the arm's first unbroken run of failures; 0 once that run has ended.
    pub first_failures: f64,
    /// Whether that run has ended.
    pub has_recovered: bool,
    /// The time of the newest decision that earned 0.
    pub newest_loss: u64,
}

/// The lowest latency that an arm has had lately. It lets an arm that was slow under load be tried again once
/// the load has gone.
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
        self.sums = self.sums * factor;
        for count in [&mut self.attempts, &mut self.failed, &mut self.graded, &mut self.first_failures] {
            *count *= factor;
        }
    }

    fn sums(self, _: f64) -> Sums {
        self.sums
    }
}

impl Rewards {
    /// The arm's first failures, if several came in a row; otherwise 0. They are discounted as one incident,
    /// so that a brief outage does not put a new arm out of use. Later runs of failures count in full.
    pub(crate) fn incident(&self) -> f64 {
        if self.first_failures > FAILURES_OF_AN_INCIDENT { self.first_failures } else { 0.0 }
    }

    /// Adds an observation. An answer already in flight when the track restarted does not end a run of
    /// failures.
    fn add(&mut self, observation: &Observation, order: u64, restarted_at: u64) {
        if observation.reward == 0.0 {
            self.newest_loss = self.newest_loss.max(order);
        }
        if observation.failed {
            self.failed += 1.0;
            self.first_failures += f64::from(!self.has_recovered);
        } else if self.first_failures > 0.0 && order >= restarted_at {
            (self.first_failures, self.has_recovered) = (0.0, true);
        }
        self.sums = self.sums + Sums::one(observation.reward);
        self.attempts += 1.0;
        self.graded += f64::from(observation.is_measured() && observation.reward < 1.0);
    }
}

impl Track<Rewards> {
    /// Gives an empty track its prior. The detector gets it too: otherwise it would see no change in an arm
    /// that fails from the start, while the prior kept the arm's score high.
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
        lent: Sums,
    ) -> Result<Option<Shift>, Straggler> {
        let reward = observation.reward;
        self.advance(now);
        // A success shows recovery only if it was decided after the latest loss. Otherwise it is just a slow
        // answer.
        let is_recovery = reward > 0.0 && order >= self.stragglers.before.max(self.evidence.newest_loss);
        // With evidence borrowed from the family, a few failures cannot put an arm out of use, so none are
        // forgiven. If every key forgave them, the family would never learn of them.
        let recovery =
            if is_recovery && lent.count < FORGIVE_BELOW_LOAN { self.forgive(reward) } else { None };
        let shift = self.watch_arrival(
            arrivals,
            [draw.wins(reward).into(), reward],
            order,
            FamilyAdjustment::lent(lent),
        )?;
        self.evidence.add(observation, order, self.stragglers.before);
        Ok(shift.or(recovery).map(Shift::within_unit_range))
    }

    /// Starts afresh at a success that ends an incident, or follows nothing but failures: most often a deployment
    /// has started up, or an outage is over. If the fall was reported as a change, so is this.
    fn forgive(&mut self, reward: f64) -> Option<Shift> {
        let Self { evidence, ageing, .. } = *self;
        let has_succeeded = evidence.sums.sum > 0.0;
        if evidence.sums.count == 0.0 || (has_succeeded && evidence.incident() == 0.0) {
            return None;
        }
        self.restart(ageing.since, ageing.changed);
        self.evidence.has_recovered = has_succeeded;
        ageing.changed.then_some(Shift { from: 0.0, to: reward })
    }
}

impl Arm {
    /// Its best recent latency, as a logarithm, once the key's decisions have reached `newest_ms`.
    pub(crate) fn best_log_latency(&self, newest_ms: u64) -> Option<f64> {
        let BestLatency { log_ms, at_ms } = self.best_latency?;
        Some(log_ms + LN_2 * newest_ms.abs_diff(at_ms) as f64 / BEST_LATENCY_DOUBLING_MS)
    }

    pub(crate) fn note_best_latency(&mut self, newest_ms: u64) {
        let held = self.latency.sums();
        let Some(mean) = held.mean() else { return };
        // Add a margin that shrinks with the evidence, so that a few lucky answers do not set the best
        // latency.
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

pub(crate) fn smooth(average: &mut Option<f64>, value: f64) {
    *average = Some(average.map_or(value, |average| average + (value - average) * SMOOTHING));
}
