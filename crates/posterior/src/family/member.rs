//! How a key in a family learns.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Family, Kind, Ties};
use crate::arm::smooth;
use crate::bandit::Bandit;
use crate::detector::DetectorReading;
use crate::draw::Draw;
use crate::observation::{Observation, Observed, Rated};
use crate::ratings::{Share, Stale};
use crate::sums::Sums;
use crate::track::Shift;

/// A track that has had this many values is settled: one more hardly moves its gift, or what a loan adds to it.
const SETTLED: f64 = 128.0;
/// A settled track renews its gift once in this many values, which saves most of what a family costs.
const VALUES_PER_GIFT: u64 = 16;

/// One arm of a key, with the key's families, for learning. With no families it learns as the bandit alone does.
///
/// ```
/// use pointsman_posterior::{Bandit, Family, Kin, Member, Weights};
///
/// let (mut chat, mut coding) = (Family::default(), Bandit::default());
/// for (name, reward) in [("flaky", 0.4), ("steady", 0.9)] {
///     let arm = coding.add_arm([1; 32]);
///     (0..50).for_each(|at_ms| _ = Member::new(&mut coding, arm, name, &mut [&mut chat]).observe(reward, at_ms));
/// }
///
/// // A sibling that has tried nothing knows which is better.
/// let kin = Kin { families: &[&chat], names: &["flaky", "steady"] };
/// let arms = Bandit::default().posteriors_given(Weights::default(), &[], kin).arms;
/// assert!(arms[0].shape.mean() < 0.5 && arms[1].shape.mean() > 0.8);
/// ```
#[derive(Debug)]
pub struct Member<'a, 'f> {
    pub(super) bandit: &'a mut Bandit,
    pub(super) arm: usize,
    /// Nearest first.
    pub(super) families: &'a mut [&'f mut Family],
    /// The arm's index in each family.
    pub(super) places: SmallVec<[Option<usize>; 3]>,
    /// The changes that the families have detected in what was learned through this member.
    pub shifts: Vec<FamilyShift>,
}

/// A change in an arm that several of a family's members have met.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FamilyShift {
    /// The family's index among the member's families, nearest first.
    pub family: usize,
    /// Which fact changed: 0 for rewards, 1 for ratings, 2 for latency and 3 for cost.
    pub kind: usize,
    /// The values before and after: from 0 to 1, or in milliseconds or dollars.
    pub shift: Shift,
}

impl<'a, 'f> Member<'a, 'f> {
    /// Takes the arm called `name`, and adds it to those of `families`, nearest first, that lack it.
    pub fn new(bandit: &'a mut Bandit, arm: usize, name: &str, families: &'a mut [&'f mut Family]) -> Self {
        let mut places = SmallVec::new();
        for depth in 0..families.len() {
            let (family, larger) = families[depth..].split_first_mut().expect("the depth is in range");
            places.push(family.position(name).or_else(|| {
                family.surplus_arm().inspect(|&surplus| family.remove_arm(surplus, larger));
                Some(family.add_arm(name))
            }));
        }
        let mut member = Self { bandit, arm, families, places, shifts: Vec::new() };
        (0..member.families.len()).for_each(|depth| member.tie(depth));
        member
    }

    /// As [`Bandit::observe`].
    pub fn observe(&mut self, observation: impl Into<Observation>, decided_at_ms: u64) -> Observed {
        let observation = observation.into();
        if self.families.is_empty() {
            return self.bandit.observe(self.arm, observation, decided_at_ms);
        }
        let (latency_ms, cost_usd) = observation.weighed_measures().unwrap_or_default();
        for depth in 0..self.families.len() {
            let place = self.place(depth);
            let (ties, _, family) = self.link(depth);
            // A key that has split off must not advance the family's clock, or its failures would age the
            // others' gifts.
            if ties[Kind::Reward as usize].is_apart {
                break;
            }
            family.clock.advance(observation.reward, family.arms.len());
            cost_usd.inspect(|&usd| smooth(&mut family.arm_mut(place).free_share, f64::from(usd == 0.0)));
        }
        // The count of answers served is used only with ratings, so an unrated family can skip it.
        let is_rated = self.families.iter().any(|family| family.arrivals[Kind::Rating as usize].count > 0);
        let counts_served = is_rated && observation.reward > 0.0;
        self.catch_up(Kind::Rating);
        let logarithm = |measure: Option<f64>| measure.filter(|&measure| measure > 0.0).map(f64::ln);
        let values = [Some(observation.reward), None, logarithm(latency_ms), logarithm(cost_usd)];
        let mut expected = [Default::default(); Kind::ALL.len()];
        let observed_kinds = || Kind::ALL.into_iter().filter_map(|kind| Some((kind, values[kind as usize]?)));
        for (kind, value) in observed_kinds() {
            expected[kind as usize] = self.expect(kind, value);
        }

        let (lent, _) = expected[Kind::Reward as usize];
        let observed = self.bandit.observe_with_loan(self.arm, observation, decided_at_ms, lent);
        let shifts = [observed.reward_shift, None, observed.latency_shift, observed.cost_shift];
        for (kind, value) in observed_kinds() {
            let (_, detector) = &expected[kind as usize];
            self.pass_on(kind, value, detector, shifts[kind as usize].is_some(), decided_at_ms);
        }
        if counts_served && is_gift_due(Kind::Reward, self.bandit.arms[self.arm].rewards.detector.outcomes) {
            self.give(Kind::Rating);
        }
        observed
    }

    /// As [`Bandit::rate`].
    pub fn rate(&mut self, draw: Draw, rating: Option<f64>) -> Rated {
        let Some(value) = rating.filter(|_| !self.families.is_empty()) else {
            self.catch_up(Kind::Rating);
            return self.bandit.rate(self.arm, draw, rating);
        };
        let (lent, detector) = self.expect(Kind::Rating, value);
        let rated = self.bandit.rate_with_loan(self.arm, draw, rating, lent);
        // The arrival order of ratings means nothing, so all are given order 0.
        self.pass_on(Kind::Rating, value, &detector, rated.shift.is_some(), 0);
        rated
    }

    /// As [`Bandit::revise`].
    ///
    /// # Errors
    ///
    /// [`Stale`] if the arm no longer holds `share`.
    pub fn revise(&mut self, share: Share, from: Option<f64>, to: Option<f64>) -> Result<(), Stale> {
        self.catch_up(Kind::Rating);
        let revised = self.bandit.revise(self.arm, share, from, to);
        self.give(Kind::Rating);
        revised
    }

    /// Recomputes all of the arm's gifts. Call it after the arm joins, or changes other than through a
    /// `Member`.
    pub fn give_all(&mut self) {
        for kind in Kind::ALL {
            self.catch_up(kind);
            self.give(kind);
        }
    }

    /// Takes back all that the arm has given. A family drops an arm that no member has.
    pub fn leave(&mut self) {
        Kind::ALL.into_iter().for_each(|kind| self.catch_up(kind));
        for depth in 0..self.families.len() {
            let is_gone = depth == 0 || self.families[depth - 1].arms[self.place(depth - 1)].members == 0;
            for kind in Kind::ALL {
                if is_gone { self.withdraw(depth, kind) } else { self.give_at(depth, kind) }
            }
            let place = self.place(depth);
            self.families[depth].arm_mut(place).members -= u64::from(is_gone);
        }
        self.bandit.arm_mut(self.arm).ties = Ties::default();
        self.families.iter_mut().for_each(|family| family.arms.retain(|arm| arm.members > 0));
        (self.families, self.places) = (&mut [], SmallVec::new());
    }

    /// Prepares for a new value: applies missed changes, and scores each family's candidate caps against the
    /// value. Returns the key's loan, and its detector as it is before the value.
    fn expect(&mut self, kind: Kind, value: f64) -> (Sums, DetectorReading) {
        self.catch_up(kind);
        let (mut lent, detector) = (Sums::default(), self.bandit.arms[self.arm].detector(kind).reading());
        if !is_gift_due(kind, detector.outcomes) {
            return (lent, detector);
        }
        for depth in 0..self.families.len() {
            let (place, index) = (self.place(depth), kind as usize);
            let now = self.families[depth].clock;
            self.families[depth].arm_mut(place).pools[index].track.advance(now);
            let (tie, level) = self.standing(depth, kind);
            if tie.is_apart {
                break;
            }
            let (offer, own) = (self.offer(depth, kind), self.holding(depth, kind).sums);
            if depth == 0 && !kind.is_measure() && detector.outcomes < SETTLED {
                lent = offer.loan(kind, Sums::default(), level, offer.cap).sums;
            }
            let rest = offer.rest.shifted(kind, level.offset(kind)).sums;
            self.families[depth].likeness[index].score(kind, value, own, rest);
        }
        (lent, detector)
    }

    /// Tells the families of a value that the key has taken in. `before` is the key's detector as it was.
    ///
    /// A family's test ratios rise no faster than the member's did, and must rise higher for an alarm. So a
    /// change in one member alone is detected there first, and splits that member off before the family
    /// reacts.
    fn pass_on(
        &mut self,
        kind: Kind,
        mut value: f64,
        before: &DetectorReading,
        mut has_changed: bool,
        order: u64,
    ) {
        let index = kind as usize;
        let mut step = self.bandit.arms[self.arm].detector(kind).step_since(before);
        let depths = self.families.len();
        for depth in 0..depths {
            let place = self.place(depth);
            let (ties, levels, family) = self.link(depth);
            ties[index].is_apart |= has_changed;
            let Some(members) = step.filter(|_| !ties[index].is_apart) else { break };
            if kind.is_measure() {
                value -= levels[index].offset(kind);
            }
            let Family { clock, arrivals, arms, .. } = family;
            let is_shared = arms[place].members > 1;
            let pool = &mut Arc::make_mut(&mut arms[place]).pools[index];
            let before = pool.track.detector.reading();
            let shift = pool.watch((*clock, &mut arrivals[index]), kind, (members, value), is_shared, order);
            has_changed = shift.is_some();
            if is_shared && depth + 1 < depths {
                step = pool.track.detector.step_since(&before);
            }
            if let Some(shift) = shift {
                family.announce(place, kind);
                let shift = if kind.is_measure() { shift.exp() } else { shift.within_unit_range() };
                self.shifts.push(FamilyShift { family: depth, kind: index, shift });
            }
        }
        if !self.shifts.is_empty() {
            self.catch_up(kind);
        }
        // A track that has just restarted after a change also renews its gift at once.
        if is_gift_due(kind, before.outcomes)
            || self.bandit.arms[self.arm].detector(kind).outcomes < SETTLED
            || !self.shifts.is_empty()
        {
            self.give(kind);
        }
    }
}

/// Whether a track whose detector has had this many `outcomes` renews its gift at its next value. Ratings are few, and always do.
fn is_gift_due(kind: Kind, outcomes: f64) -> bool {
    kind == Kind::Rating || outcomes < SETTLED || (outcomes as u64).is_multiple_of(VALUES_PER_GIFT)
}
