//! One fact about one arm, summed over a family's members.

use super::{Holding, Kind, Tie};
use crate::ageing::AgeingClock;
use crate::detector::{ALARM, DetectorStep, FamilyAdjustment};
use crate::lateness::Stragglers;
use crate::measurements::staleness;
use crate::sums::Sums;
use crate::track::{Arrivals, Evidence, Shift, Track};

/// The ratio at which a family has changed. That is more than two members can contribute
/// before they detect the change themselves.
const FAMILY_ALARM: f64 = ALARM * ALARM;
/// After a change, the run that revealed it counts as this many values in the pool.
const REVEALING_RUN: f64 = 4.0;
/// This many failures with no success between them are an outage, if they follow a detected fall.
const FAILURES_AFTER_A_FALL: f64 = 8.0;
/// With no fall it takes more, since a weak model can start with a run of wrong answers.
const FAILURES_FROM_THE_START: f64 = 32.0;
/// If subtracting a gift leaves less than this share of it, the rest is rounding error and is taken as 0.
const ROUNDING: f64 = 1e-9;

/// The sum of the members' gifts, which ages and is watched for a change as a key's track is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pool {
    /// The summed gifts, with their ageing and change detector.
    pub track: Track<Gifts>,
    /// Rises with each change. A member whose tie has an earlier one holds evidence from before that change.
    pub stamp: u64,
}

/// The evidence of a [`Pool`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Gifts {
    /// Their sum.
    pub total: Holding,
    /// How many there are. At 0 the total is exactly nothing.
    pub givers: u64,
}

impl Evidence for Gifts {
    fn fade(&mut self, factor: f64) {
        self.total = self.total * factor;
    }

    fn sums(self, _: f64) -> Sums {
        self.total.sums
    }
}

impl Pool {
    pub(super) fn new(now: AgeingClock, last_heard: u64, stamp: u64) -> Self {
        Self { track: Track::new(now, last_heard), stamp }
    }

    /// The gifts of all but this tie's member.
    pub(super) fn without(&self, tie: &Tie, now: AgeingClock) -> Gifts {
        let Track { ageing, evidence, .. } = self.track.at(now);
        let Some((gift, doublings)) = tie.gift.filter(|_| tie.stamp == self.stamp) else { return evidence };
        if evidence.givers <= 1 {
            return Gifts::default();
        }
        let gift = gift * (doublings - ageing.doublings).exp2();
        let Holding { sums, failed, graded, served, .. } = evidence.total + gift * -1.0;
        Gifts {
            total: Holding {
                sums: if sums.count > ROUNDING * gift.sums.count { sums } else { Sums::default() },
                failed: failed.max(0.0),
                graded: graded.max(0.0),
                served: served.max(0.0),
                squared_counts: (evidence.total.squared_counts - gift.squared_counts).max(0.0),
            },
            givers: evidence.givers - 1,
        }
    }

    /// Puts `gift` in the place of the tie's last one.
    pub(super) fn replace_gift(&mut self, tie: &mut Tie, gift: Option<Holding>, now: AgeingClock) {
        self.track.advance(now);
        let mut gifts = self.without(tie, now);
        if let Some(gift) = gift {
            gifts.total = gifts.total + gift;
            gifts.givers += 1;
        }
        self.track.evidence = gifts;
        tie.gift = gift.map(|gift| (gift, self.track.ageing.doublings));
    }

    /// Feeds a member's value to the detector. At a change, the pool is reset to the run of values that
    /// revealed it. No change is detected unless the pool `is_shared` by several members.
    pub(super) fn watch(
        &mut self,
        (now, arrivals): (AgeingClock, &mut Arrivals),
        kind: Kind,
        (step, value): (DetectorStep, f64),
        is_shared: bool,
        order: u64,
    ) -> Option<Shift> {
        self.track.advance(now);
        if kind.is_measure() {
            let factor = staleness(self.track.unheard_for(arrivals));
            self.track.evidence.fade(factor);
            self.track.ageing.doublings -= factor.log2();
        }
        let before = self.track.evidence.total.sums;
        let (shift, count) = if kind == Kind::Reward && is_shared && self.ends_outage(step, order) {
            self.track.note_heard(arrivals);
            self.track.restart(now, true);
            (Shift { from: 0.0, to: value }, 1.0)
        } else {
            let most = if is_shared { step.factors } else { [1.0; _] };
            let adjustment = FamilyAdjustment { most, alarm: FAMILY_ALARM, ..FamilyAdjustment::default() };
            (
                self.track.watch_arrival(arrivals, [step.signal, value], order, adjustment).ok()??,
                REVEALING_RUN,
            )
        };
        let sums = Sums::of(count, shift.to, kind.variance(shift.to, before));
        let failed = if kind == Kind::Reward && value == 0.0 { sums.count - sums.sum } else { 0.0 };
        self.track.evidence = Gifts { total: Holding { failed, ..sums.into() }, givers: 1 };
        Some(shift)
    }

    /// Whether this success ends an outage. As in a key, one is enough; otherwise each member would have to
    /// outweigh its own failures.
    fn ends_outage(&self, step: DetectorStep, order: u64) -> bool {
        let Track { ageing, detector, stragglers, .. } = self.track;
        let failures = if ageing.changed { FAILURES_AFTER_A_FALL } else { FAILURES_FROM_THE_START };
        step.signal > 0.5
            && detector.wins == 0.0
            && detector.outcomes >= failures
            && order > stragglers.before
    }

    /// Starts afresh, for a change that a larger family detected.
    pub(super) fn follow_change(&mut self, now: AgeingClock, stragglers: Stragglers, stamp: u64) {
        self.track.restart(now, true);
        (self.track.stragglers, self.stamp) = (stragglers, stamp);
    }
}
