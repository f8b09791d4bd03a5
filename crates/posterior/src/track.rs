//! One fact about one arm: aged evidence, watched by a change detector.

use crate::ageing::{Ageing, AgeingClock};
use crate::detector::{Detector, Disorder, FamilyAdjustment};
use crate::lateness::{Lateness, Stragglers};
use crate::ratings::{GENERATION_DOUBLINGS, Share};
use crate::sums::Sums;

/// What a [`Track`] has gathered.
pub trait Evidence: Copy + Default {
    /// Whether its zeros are failures, which come back long before answers do.
    const HAS_FAILURES: bool = false;

    /// Makes all of it weigh `factor` times as much.
    fn fade(&mut self, factor: f64);

    /// Its values, once the weight of a new one has doubled this often.
    fn sums(self, doublings: f64) -> Sums;
}

/// The evidence of one fact about one arm: its rewards, ratings, latencies or costs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Track<E> {
    /// How far it has aged.
    pub ageing: Ageing,
    /// What it holds, as of `ageing`.
    pub evidence: E,
    /// Watches it for a change.
    pub detector: Detector,
    /// The values from before its last change that are still to come.
    pub stragglers: Stragglers,
    /// The key's [count](Arrivals::count) just after this track's latest value.
    pub last_heard: u64,
}

/// The arrivals of one kind of value, over all of a key's arms.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Arrivals {
    /// How many there have been.
    pub count: u64,
    /// How far out of order they come.
    pub lateness: Lateness,
}

/// A detected change, in the track's own units.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shift {
    /// The typical value before.
    pub from: f64,
    /// The typical value of the run that revealed the change.
    pub to: f64,
}

impl Shift {
    pub(crate) fn within_unit_range(self) -> Self {
        Self { from: self.from.clamp(0.0, 1.0), to: self.to.clamp(0.0, 1.0) }
    }

    /// From logarithms to a measure's own units.
    pub(crate) fn exp(self) -> Self {
        Self { from: self.from.exp(), to: self.to.exp() }
    }
}

/// The value is from before the track's last change, and must not be added.
pub(crate) struct Straggler;

impl<E: Evidence> Track<E> {
    pub(crate) fn new(now: AgeingClock, last_heard: u64) -> Self {
        Self {
            ageing: Ageing::new(now, 0.0, false),
            evidence: E::default(),
            detector: Detector::new(0.0, 0.0),
            stragglers: Stragglers::default(),
            last_heard,
        }
    }

    /// Brings the evidence up to `now`. The other methods take the track as it stands.
    pub(crate) fn advance(&mut self, now: AgeingClock) {
        self.evidence.fade(self.ageing.advance(now));
    }

    pub(crate) fn at(mut self, now: AgeingClock) -> Self {
        self.advance(now);
        self
    }

    pub(crate) fn sums(&self) -> Sums {
        self.evidence.sums(self.ageing.doublings)
    }

    pub(crate) fn share(&self) -> Share {
        Share::after(self.ageing.doublings)
    }

    /// Forgets everything. It advances by two generations, so that no earlier rating can be revised.
    pub(crate) fn restart(&mut self, now: AgeingClock, changed: bool) {
        let doublings = (self.at(now).share().generation + 2) * u64::from(GENERATION_DOUBLINGS);
        *self =
            Self { ageing: Ageing::new(now, doublings as f64, changed), ..Self::new(now, self.last_heard) };
    }

    /// Forgets faster from `now` on, since a change in a rival arm hints at more.
    pub(crate) fn rejuvenate(&mut self, now: AgeingClock) {
        self.advance(now);
        self.ageing.rejuvenate();
    }

    /// Feeds the detector a value that may have arrived out of order. `order` is the time of its decision.
    pub(crate) fn watch_arrival(
        &mut self,
        arrivals: &mut Arrivals,
        [signal, value]: [f64; 2],
        order: u64,
        adjustment: FamilyAdjustment,
    ) -> Result<Option<Shift>, Straggler> {
        let others = u32::try_from(self.note_heard(arrivals)).unwrap_or(u32::MAX);
        let in_flight = arrivals.lateness.note(order, signal > 0.5);
        if self.stragglers.claim(order) {
            return Err(Straggler);
        }
        let disorder = Disorder { in_flight, others, failures_come_first: E::HAS_FAILURES };
        let shift = self.watch([signal, value], disorder, adjustment);
        if shift.is_some() {
            self.stragglers = Stragglers::of_change(order, in_flight);
        }
        Ok(shift)
    }

    /// How many values other arms have had since this one's last.
    pub(crate) fn unheard_for(&self, arrivals: &Arrivals) -> u64 {
        arrivals.count - self.last_heard
    }

    /// Counts a value of this track, and returns how many values other arms have had since its last.
    pub(crate) fn note_heard(&mut self, arrivals: &mut Arrivals) -> u64 {
        let others = self.unheard_for(arrivals);
        arrivals.count += 1;
        self.last_heard = arrivals.count;
        others
    }

    /// Shows the detector a value and its signal, and starts afresh if that reveals a change.
    pub(crate) fn watch(
        &mut self,
        [signal, value]: [f64; 2],
        disorder: Disorder,
        adjustment: FamilyAdjustment,
    ) -> Option<Shift> {
        let usual = (self.sums() + adjustment.lent).mean().unwrap_or(value);
        let test = self.detector.feed([signal, value], usual, disorder, adjustment)?;
        self.restart(self.ageing.since, true);
        Some(Shift { from: test.mean_before.into(), to: test.run_mean.into() })
    }
}
