//! Notices that an arm's chance of winning has changed.

use serde::{Deserialize, Serialize};

/// The changes watched for, as factors on the odds of a win: a collapse, a dip, a lift and a recovery.
const ODDS_FACTORS: [f64; 4] = [1.0 / 16.0, 2.0 / 3.0, 1.5, 16.0];
/// The likelihood ratio that counts as a change. False alarms come about this many outcomes apart, or more.
const ALARM: f64 = 200_000.0;

/// A bank of CUSUM tests against the win rate so far.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Detector {
    wins: f64,
    outcomes: f64,
    ratios: [f64; ODDS_FACTORS.len()],
}

impl Detector {
    /// A detector that has already seen `wins` and `losses`.
    pub fn new(wins: f64, losses: f64) -> Self {
        Self { wins, outcomes: wins + losses, ratios: [1.0; _] }
    }

    /// Takes in an outcome and says whether the rate has changed.
    pub fn feed(&mut self, win: bool) -> bool {
        let rate = (self.wins + 1.0) / (self.outcomes + 2.0);
        for (ratio, factor) in self.ratios.iter_mut().zip(ODDS_FACTORS) {
            *ratio = (*ratio * if win { factor } else { 1.0 } / (1.0 - rate + rate * factor)).max(1.0);
        }
        self.wins += f64::from(win);
        self.outcomes += 1.0;
        self.ratios.iter().any(|&ratio| ratio > ALARM)
    }
}
