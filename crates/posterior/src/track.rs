//! One stream of outcomes: aged evidence, watched by a change detector.

use serde::{Deserialize, Serialize};

use crate::ageing::Ageing;
use crate::detector::Detector;
use crate::evidence::{Counts, Evidence, Share, Stale};
use crate::prior::Prior;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Track {
    first_generation: u64,
    ageing: Ageing,
    evidence: Evidence,
    detector: Detector,
}

impl Track {
    pub fn new(tick: u64) -> Self {
        Self {
            first_generation: 0,
            ageing: Ageing::new(tick, false),
            evidence: Evidence::default(),
            detector: Detector::new(0.0, 0.0),
        }
    }

    /// Forgets everything. Skipping a generation puts all earlier shares out of reach.
    pub fn restart(&mut self, tick: u64, changed: bool) {
        let first_generation = self.share(tick).generation + 2;
        *self = Self { first_generation, ageing: Ageing::new(tick, changed), ..Self::new(tick) };
    }

    /// Gives an empty track its prior. The detector gets it too, or a dead arm could hide behind it.
    pub fn warm(&mut self, tick: u64, prior: Prior) {
        let unit = self.open(tick).mass as f64;
        self.evidence.add(true, (prior.wins * unit) as u128);
        self.evidence.add(false, (prior.losses * unit) as u128);
        self.detector = Detector::new(prior.wins, prior.losses);
    }

    /// Takes in an outcome, and says what it weighs and whether it revealed a change.
    pub fn record(&mut self, tick: u64, win: bool) -> (Share, bool) {
        let changed = self.detector.feed(win);
        if changed {
            self.restart(tick, true);
        }
        let share = self.open(tick);
        self.evidence.add(win, share.mass.into());
        (share, changed)
    }

    pub fn revise(
        &mut self,
        tick: u64,
        share: Share,
        from: Option<bool>,
        to: Option<bool>,
    ) -> Result<(), Stale> {
        if self.share(tick).generation.saturating_sub(share.generation) > 1 {
            return Err(Stale);
        }
        self.evidence.shift(share, from, to)
    }

    /// Readies the sums for the share of `tick`, and returns it.
    pub fn open(&mut self, tick: u64) -> Share {
        let share = self.share(tick);
        self.evidence.advance(share.generation);
        share
    }

    /// Reacts to a change in a rival arm.
    pub fn stir(&mut self, tick: u64) {
        self.ageing.stir(tick);
    }

    pub fn counts(&self, tick: u64) -> Counts {
        self.evidence.counts(self.share(tick))
    }

    fn share(&self, tick: u64) -> Share {
        Share::after(self.first_generation, self.ageing.doublings(tick))
    }
}
