//! The evidence of a latency or a cost, in logarithms.

use crate::ageing::AgeingClock;
use crate::detector::FamilyAdjustment;
use crate::sums::Sums;
use crate::track::{Arrivals, Evidence, Shift, Track};

/// An arm's share of the key's values is a moving average over about this many.
const RECENT_VALUES: f64 = 32.0;
/// `Lateness` counts only the long answers that short ones overtake, about two thirds of those in flight.
/// This factor scales its count up to all of them.
const IN_FLIGHT_PER_OVERTAKEN: f64 = 1.5;
/// An arm's evidence is permanently halved if the key has had this many values since the arm's last.
const STALE_AFTER: f64 = 3_000.0;

/// The evidence of a latency track or a cost track.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Measurements {
    /// The natural logarithms of the milliseconds or dollars.
    pub sums: Sums,
    /// The arm's share of the key's latest values, as of its own last one.
    pub share_of_values: f64,
}

impl Evidence for Measurements {
    fn fade(&mut self, factor: f64) {
        self.sums = self.sums * factor;
    }

    fn sums(self, _: f64) -> Sums {
        self.sums
    }
}

/// The factor on an arm's old values when it gets a new one. An arm that is out of use gets so few that its
/// old values would otherwise hide a price cut.
pub(crate) fn staleness(unheard_for: u64) -> f64 {
    STALE_AFTER / (STALE_AFTER + unheard_for as f64)
}

impl Track<Measurements> {
    /// The evidence, allowing for the answers that are still on their way.
    ///
    /// Those are the long ones, so without them a busy arm looks quick and cheap, and wins yet more traffic. They are
    /// taken to lie one standard deviation above the mean. That moves the mean, and adds no confidence.
    pub(crate) fn allowing_for_lateness(&self, arrivals: &Arrivals) -> Sums {
        self.allowing_for_share(arrivals, self.share_of_values(arrivals))
    }

    /// The same, given the arm's share of the key's values.
    fn allowing_for_share(&self, arrivals: &Arrivals, share: f64) -> Sums {
        let sums = self.evidence.sums;
        let missing = IN_FLIGHT_PER_OVERTAKEN * f64::from(arrivals.lateness.overtaken) * share;
        if missing > 0.0 {
            sums.shifted(sums.variance().sqrt() * missing / (missing + sums.count))
        } else {
            sums
        }
    }

    /// Takes in a measure above 0.
    pub(crate) fn record(
        &mut self,
        (now, arrivals): (AgeingClock, &mut Arrivals),
        measure: f64,
        order: u64,
    ) -> Option<Shift> {
        self.advance(now);
        self.evidence.fade(staleness(self.unheard_for(arrivals)));
        let (value, share) = (measure.ln(), self.share_of_values(arrivals));
        // This equals measure ÷ (measure + typical measure): a signal from 0 to 1 that needs no scale to be
        // configured.
        let signal = self
            .allowing_for_share(arrivals, share)
            .mean()
            .map_or(0.5, |mean| 1.0 / (1.0 + (mean - value).exp()));
        let watched = self.watch_arrival(arrivals, [signal, value], order, FamilyAdjustment::default());
        self.evidence.share_of_values = share + (1.0 - share) / RECENT_VALUES;
        let shift = watched.ok()?;
        self.evidence.sums = self.evidence.sums + Sums::one(value);
        shift.map(Shift::exp)
    }

    fn share_of_values(&self, arrivals: &Arrivals) -> f64 {
        self.evidence.share_of_values
            * (1.0 - 1.0 / RECENT_VALUES).powi(self.unheard_for(arrivals).min(1 << 20) as i32)
    }
}
