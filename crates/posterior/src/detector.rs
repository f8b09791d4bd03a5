//! Notices that the mean of a signal between 0 and 1 has changed.

use std::hint::select_unpredictable;

use crate::sums::Sums;

/// The changes watched for, as factors on the odds of a win: a collapse, a dip, a lift and a recovery.
const ODDS_FACTORS: [f64; 4] = [1.0 / 16.0, 2.0 / 3.0, 1.5, 16.0];
/// The likelihood ratio that counts as a change. False alarms come about this many outcomes apart, or more.
pub(crate) const ALARM: f64 = 200_000.0;
/// Keeps a ratio finite while its alarm is held back because of out-of-order arrivals.
const MAX_RATIO: f64 = 1e300;
/// Up to this ratio, a run is too slight to have moved the track's mean.
const SLIGHT: f64 = 2.0;
/// Under the change that a test watches for, each value adds at least `ln(factor)² / SLOWEST_GAIN` to the
/// logarithm of its ratio. That bounds the length of the run behind a given ratio.
const SLOWEST_GAIN: f64 = 16.0;

/// What is known of the reordering around an outcome. The default is an outcome that came in order.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Disorder {
    /// Wins of the key that losses have overtaken, and that are still on their way.
    pub in_flight: u32,
    /// Observations of other arms since this arm's last.
    pub others: u32,
    /// Whether losses arrive sooner than wins. If so, an arm that stops getting traffic ends on a run of
    /// wins, even with few outcomes of other arms between them.
    pub failures_come_first: bool,
}

/// How a family adjusts a detector. The default, for a key with no family, adjusts nothing.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FamilyAdjustment {
    /// Borrowed values, which count toward the usual rate.
    pub lent: Sums,
    /// The most by which each test's ratio may be multiplied.
    pub most: [f64; ODDS_FACTORS.len()],
    /// The likelihood ratio that counts as a change.
    pub alarm: f64,
}

impl Default for FamilyAdjustment {
    fn default() -> Self {
        Self { lent: Sums::default(), most: [f64::INFINITY; _], alarm: ALARM }
    }
}

impl FamilyAdjustment {
    pub fn lent(lent: Sums) -> Self {
        Self { lent, ..Self::default() }
    }
}

/// As much of a detector's state as it takes to tell later what one value did to it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct DetectorReading {
    wins: f64,
    pub outcomes: f64,
    ratios: [f64; ODDS_FACTORS.len()],
}

/// What one value did to a detector.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DetectorStep {
    pub signal: f64,
    /// The factor on each test's ratio.
    pub factors: [f64; ODDS_FACTORS.len()],
}

/// A bank of CUSUM tests against the signal's mean so far. A signal of 1 is a win, and 0 a loss.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Detector {
    /// The sum of the signals.
    pub wins: f64,
    /// Their number.
    pub outcomes: f64,
    /// One for each size of change.
    pub tests: [Test; ODDS_FACTORS.len()],
}

/// The test for one size of change. Its run is what has arrived since its ratio last left 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Test {
    /// How much likelier the run is after such a change than without one.
    pub ratio: f64,
    /// Observations of other arms during the run.
    pub others: u32,
    /// The values in the run.
    pub run_length: u32,
    /// Their mean, in the track's units.
    pub run_mean: f32,
    /// The track's mean before them.
    pub mean_before: f32,
}

impl Detector {
    /// A detector that has already seen `wins` and `losses`.
    pub(crate) fn new(wins: f64, losses: f64) -> Self {
        let test = Test { ratio: 1.0, others: 0, run_length: 0, run_mean: 0.0, mean_before: 0.0 };
        Self { wins, outcomes: wins + losses, tests: [test; _] }
    }

    /// Takes in `signal`, which is `value` mapped to the range 0 to 1, on a track whose mean is `usual`.
    /// Returns a test that has found a change too large to be explained by out-of-order arrivals.
    pub(crate) fn feed(
        &mut self,
        [signal, value]: [f64; 2],
        usual: f64,
        Disorder { in_flight, others, failures_come_first }: Disorder,
        FamilyAdjustment { lent, most, alarm }: FamilyAdjustment,
    ) -> Option<Test> {
        let (wins, outcomes) = (self.wins + lent.sum, self.outcomes + lent.count);
        let rate_with = |unseen: f64| (wins + 1.0 + unseen) / (outcomes + 2.0 + unseen);
        let (rate_seen, rate_at_most) = (rate_with(0.0), rate_with(in_flight.into()));
        let per_loss = ODDS_FACTORS.map(|factor| {
            let rate = if factor > 1.0 { rate_at_most } else { rate_seen };
            1.0 / (1.0 - rate + rate * factor)
        });
        // No branch here, since the processor could predict none, and this runs six times an event.
        for (place, test) in self.tests.iter_mut().enumerate() {
            let (factor, per_loss) = (ODDS_FACTORS[place], per_loss[place]);
            test.others = select_unpredictable(test.ratio > 1.0, test.others.saturating_add(others), 0);
            let mean_before = select_unpredictable(
                test.ratio <= SLIGHT,
                (usual as f32).to_bits(),
                test.mean_before.to_bits(),
            );
            test.mean_before = f32::from_bits(mean_before);
            // Nearly constant values keep the ratio just above 1 indefinitely. Cap the run's length, so that
            // they do not dilute its mean when a real change comes.
            let longest_run = rough_ln(test.ratio) * (SLOWEST_GAIN / factor.ln().powi(2));
            test.run_length = test.run_length.min(longest_run as u32) + 1;
            test.run_mean += (value as f32 - test.run_mean) / test.run_length as f32;
            let step = (signal * (factor * per_loss) + (1.0 - signal) * per_loss).min(most[place]);
            test.ratio = (test.ratio * step).clamp(1.0, MAX_RATIO);
        }
        let is_unexplained = |&place: &usize| {
            let (test, factor) = (&self.tests[place], ODDS_FACTORS[place]);
            // Reordering can misplace wins only as far as traffic has moved between this arm and others.
            // So an arm that had all the traffic gets no allowance, and its fall is reported at once.
            let misplaced_wins =
                if factor > 1.0 && failures_come_first { in_flight } else { in_flight.min(test.others) };
            (test.ratio / alarm).ln() > f64::from(misplaced_wins) * (factor * per_loss[place]).ln().abs()
        };
        let mut past_alarm = (0..ODDS_FACTORS.len()).filter(|&place| self.tests[place].ratio > alarm);
        let alarmed = past_alarm.find(is_unexplained).map(|place| self.tests[place]);
        self.wins += signal;
        self.outcomes += 1.0;
        // The smoothed rate never reaches 0 or 1, so a signal that is always 0 or always 1 would end in a
        // false alarm.
        alarmed.filter(|_| 0.0 < wins + signal && wins + signal < outcomes + 1.0)
    }

    pub(crate) fn reading(&self) -> DetectorReading {
        DetectorReading {
            wins: self.wins,
            outcomes: self.outcomes,
            ratios: self.tests.each_ref().map(|test| test.ratio),
        }
    }

    /// What one value has done since `before`. `None` if it was set aside, or a ratio is past [`ALARM`].
    pub(crate) fn step_since(&self, before: &DetectorReading) -> Option<DetectorStep> {
        let is_quiet = self.tests.iter().all(|test| test.ratio <= ALARM);
        (is_quiet && self.outcomes == before.outcomes + 1.0).then(|| DetectorStep {
            signal: (self.wins - before.wins).clamp(0.0, 1.0),
            factors: std::array::from_fn(|test| self.tests[test].ratio / before.ratios[test]),
        })
    }
}

/// The logarithm of a number of 1 or more, at most 0.06 too low. A float's bits hold its base-2 logarithm, joined
/// by straight lines between the powers of 2. An event would otherwise take some two dozen true logarithms.
fn rough_ln(number: f64) -> f64 {
    let bits_above_one = number.to_bits() as i64 - 1f64.to_bits() as i64;
    bits_above_one as f64 * (std::f64::consts::LN_2 / (1u64 << 52) as f64)
}
