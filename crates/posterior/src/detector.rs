//! Notices that an arm's chance of winning has changed.

use serde::{Deserialize, Serialize};

/// The changes watched for, as factors on the odds of a win: a collapse, a dip, a lift and a recovery.
const ODDS_FACTORS: [f64; 4] = [1.0 / 16.0, 2.0 / 3.0, 1.5, 16.0];
/// The likelihood ratio that counts as a change. False alarms come about this many outcomes apart, or more.
const ALARM: f64 = 200_000.0;
/// Keeps a ratio finite while lateness excuses it.
const MAX_RATIO: f64 = 1e300;

/// What may have put an outcome out of place. The default is an outcome that came in order.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Disorder {
    /// Wins of the key that losses have overtaken, and that are still on their way.
    pub in_flight: u32,
    /// Observations of other arms since this arm's last.
    pub others: u32,
}

/// A bank of CUSUM tests against the win rate so far.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Detector {
    wins: f64,
    outcomes: f64,
    tests: [Test; ODDS_FACTORS.len()],
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Test {
    ratio: f64,
    /// Observations of other arms since the ratio last left 1.
    others: u32,
}

impl Detector {
    /// A detector that has already seen `wins` and `losses`.
    pub fn new(wins: f64, losses: f64) -> Self {
        Self { wins, outcomes: wins + losses, tests: [Test { ratio: 1.0, others: 0 }; _] }
    }

    /// Takes in an outcome and says whether the rate has changed by more than lateness can explain.
    pub fn feed(&mut self, win: bool, Disorder { in_flight, others }: Disorder) -> bool {
        let rate_with = |unseen: f64| (self.wins + 1.0 + unseen) / (self.outcomes + 2.0 + unseen);
        let (rate_seen, rate_at_most) = (rate_with(0.0), rate_with(in_flight.into()));
        let mut changed = false;
        for (test, factor) in self.tests.iter_mut().zip(ODDS_FACTORS) {
            let rising = factor > 1.0;
            let rate = if rising { rate_at_most } else { rate_seen };
            let per_loss = 1.0 / (1.0 - rate + rate * factor);
            let per_win = factor * per_loss;
            test.others = test.others.saturating_add(others) * u32::from(test.ratio > 1.0);
            test.ratio = (test.ratio * [per_loss, per_win][usize::from(win)]).clamp(1.0, MAX_RATIO);
            if test.ratio > ALARM {
                // Wins can be missing only as far as the arm has taken over traffic from others, so
                // the fall of an arm that already had it all is never excused.
                let misplaced_wins = if rising { in_flight } else { in_flight.min(test.others) };
                changed |= (test.ratio / ALARM).ln() > f64::from(misplaced_wins) * per_win.ln().abs();
            }
        }
        self.wins += f64::from(win);
        self.outcomes += 1.0;
        // An unbroken run outdoes the smoothed rate for ever, but is no change.
        changed && 0.0 < self.wins && self.wins < self.outcomes
    }
}
