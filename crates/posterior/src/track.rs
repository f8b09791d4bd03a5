//! One stream of outcomes: aged evidence, watched by a change detector.

use serde::{Deserialize, Serialize};

use crate::ageing::{Ageing, Clock};
use crate::detector::{Detector, Disorder};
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
    pub fn new(now: Clock) -> Self {
        Self {
            first_generation: 0,
            ageing: Ageing::new(now, false),
            evidence: Evidence::default(),
            detector: Detector::new(0.0, 0.0),
        }
    }

    /// Forgets everything. Skipping a generation puts all earlier shares out of reach.
    pub fn restart(&mut self, now: Clock, changed: bool) {
        let first_generation = self.share(now).generation + 2;
        *self = Self { first_generation, ageing: Ageing::new(now, changed), ..Self::new(now) };
    }

    /// Gives an empty track its prior. The detector gets it too, or a dead arm could hide behind it.
    pub fn warm(&mut self, now: Clock, prior: Prior) {
        let unit = self.open(now).mass as f64;
        self.evidence.add(true, (prior.wins * unit) as u128);
        self.evidence.add(false, (prior.losses * unit) as u128);
        self.detector = Detector::new(prior.wins, prior.losses);
    }

    /// Takes in an outcome, and says what it weighs and whether it revealed a change.
    pub fn record(&mut self, now: Clock, win: bool, disorder: Disorder) -> (Share, bool) {
        let changed = self.detector.feed(win, disorder);
        if changed {
            self.restart(now, true);
        }
        let share = self.open(now);
        self.evidence.add(win, share.mass.into());
        (share, changed)
    }

    pub fn revise(
        &mut self,
        now: Clock,
        share: Share,
        from: Option<bool>,
        to: Option<bool>,
    ) -> Result<(), Stale> {
        if self.share(now).generation.saturating_sub(share.generation) > 1 {
            return Err(Stale);
        }
        self.evidence.shift(share, from, to)
    }

    /// Readies the sums for the share of `now`, and returns it.
    pub fn open(&mut self, now: Clock) -> Share {
        let share = self.share(now);
        self.evidence.advance(share.generation);
        share
    }

    /// Reacts to a change in a rival arm.
    pub fn stir(&mut self, now: Clock) {
        self.ageing.stir(now);
    }

    pub fn counts(&self, now: Clock) -> Counts {
        self.evidence.counts(self.share(now))
    }

    pub fn share(&self, now: Clock) -> Share {
        Share::after(self.first_generation, self.ageing.doublings(now))
    }
}
