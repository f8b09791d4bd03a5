//! What a member borrows from its family.

use std::ops::Deref;

use super::{Family, FamilyArm, Holding, Kind, Level, Tie};
use crate::bandit::Bandit;
use crate::lateness::Stragglers;
use crate::score::{Contender, PATIENCE, reward_patience};
use crate::sums::Sums;

/// A key is told of at most this many arms that only its family has tried.
pub const MAX_INHERITED: usize = 32;

/// A key's relatives, for publishing. The default is a key with none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Kin<'a> {
    /// The families that it is in, nearest first.
    pub families: &'a [&'a Family],
    /// The names of its arms in their order, and then of the [inherited](Self::inherited) ones.
    pub names: &'a [&'a str],
}

impl<'a> Kin<'a> {
    /// The arms that a key lacks and its `families` have tried. Of many, it is those that most members use.
    pub fn inherited(families: &[&'a Family], own: &[&str]) -> Vec<&'a str> {
        let mut names = Vec::new();
        for family in families {
            let is_wanted = |arm: &&FamilyArm| {
                (arm.members > 1 || family.arms.len() <= MAX_INHERITED)
                    && !own.contains(&&*arm.name)
                    && !names.contains(&&*arm.name)
            };
            let mut arms: Vec<&FamilyArm> = family.arms.iter().map(Deref::deref).filter(is_wanted).collect();
            arms.sort_by_key(|arm| std::cmp::Reverse(arm.members));
            names.extend(arms.iter().take(MAX_INHERITED - names.len()).map(|arm| &*arm.name));
        }
        names
    }

    /// Fills in the loans of each of `key`'s contenders, and applies any family changes that they have
    /// missed.
    pub(crate) fn lend(&self, key: &Bandit, contenders: &mut [Contender]) {
        if self.families.is_empty() {
            return;
        }
        let (mut offers, mut held) = (Vec::with_capacity(self.names.len()), [0.0; 4]);
        let mut places = vec![None; self.families.len()];
        for (Contender { arm, .. }, name) in contenders.iter_mut().zip(self.names) {
            places.iter_mut().zip(self.families).for_each(|(place, family)| *place = family.position(name));
            let mut relatives = self.families.iter().zip(&places);
            arm.free_share = arm
                .free_share
                .or_else(|| relatives.find_map(|(family, &place)| family.arms[place?].free_share));
            offers.push(Kind::ALL.map(|kind| {
                let offer = Offer::of(self.families, &places, kind, &arm.ties[kind as usize]);
                offer.missed_change.inspect(|&stragglers| arm.follow_change(kind, key.clock, stragglers));
                let own = key.holding(arm, kind).sums;
                held[kind as usize] += own.count;
                (offer, own)
            }));
        }
        for (contender, offers) in contenders.iter_mut().zip(offers) {
            contender.loans = Kind::ALL.map(|kind| {
                let (offer, own) = offers[kind as usize];
                let likeness = &self.families[0].likeness[kind as usize];
                let cap = if offer.has_changed {
                    offer.cap
                } else {
                    likeness.cap_for(held[kind as usize], offer.other_members)
                };
                offer.loan(kind, own, key.levels[kind as usize], cap)
            });
        }
    }
}

/// What the rest of a family knows of one fact about one arm.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Offer {
    /// The other members' gifts, and what the family borrows itself.
    pub(super) rest: Holding,
    /// The most that this is worth to a member.
    pub cap: f64,
    /// Set if the family has detected a change that the member has not applied yet. It holds that change's
    /// stragglers.
    pub missed_change: Option<Stragglers>,
    /// Whether the family has detected a change in this fact, which shows that its members move together.
    has_changed: bool,
    /// How many others have tried the arm, in this family and the larger ones.
    other_members: u64,
    is_refused: bool,
}

impl Offer {
    /// The offer of `families[0]` to a member with this tie. `places` has the arm's place in each family.
    pub(super) fn of(
        families: &[impl Deref<Target = Family>],
        places: &[Option<usize>],
        kind: Kind,
        tie: &Tie,
    ) -> Self {
        let mut offer = Self::gathered(families, places, kind, tie);
        if kind == Kind::Rating {
            // Discount ratings that come mostly from one key. Keys that are never rated could not correct
            // them.
            let least_trust = (offer.other_members.max(1) as f64).powi(-8);
            offer.rest = offer.rest * (2.0 * offer.rest.diversity()).powi(2).clamp(least_trust, 1.0);
        }
        offer
    }

    fn gathered(
        families: &[impl Deref<Target = Family>],
        places: &[Option<usize>],
        kind: Kind,
        tie: &Tie,
    ) -> Self {
        let Some((family, larger)) = families.split_first() else { return Self::default() };
        let (index, arm) = (kind as usize, places[0].map(|place| &*family.arms[place]));
        let above =
            Self::gathered(larger, &places[1..], kind, &arm.map_or_else(Tie::default, |arm| arm.ties[index]));
        let is_tied = arm.is_some_and(|arm| tie.stamp >= arm.first_stamp);
        let (mut rest, mut missed_change) = (Holding::default(), above.missed_change);
        if let Some(arm) = arm.filter(|_| above.missed_change.is_none()) {
            rest = family.lendable(arm, kind, tie);
            let pool = &arm.pools[index];
            missed_change = (tie.stamp != pool.stamp).then_some(pool.track.stragglers);
        }
        let is_apart = is_tied && tie.is_apart;
        Self {
            rest: rest + above.loan(kind, rest.sums, family.levels[index], above.cap),
            cap: family.likeness[index].cap(),
            missed_change: missed_change.filter(|_| is_tied && !is_apart),
            has_changed: above.has_changed || arm.is_some_and(|arm| arm.pools[index].track.ageing.changed),
            other_members: above.other_members + arm.map_or(0, |arm| arm.members - u64::from(is_tied)),
            is_refused: is_apart,
        }
    }

    /// What a member with this evidence and level borrows: at most `cap`, and less if its own evidence says otherwise.
    pub fn loan(&self, kind: Kind, own: Sums, level: Level, cap: f64) -> Holding {
        if self.is_refused || self.rest == Holding::default() {
            return Holding::default();
        }
        let loan = self.rest.capped(cap).shifted(kind, level.offset(kind));
        loan * kind.agreement(own, loan.sums)
    }
}

impl Family {
    /// The sum of the other members' gifts, discounted if the arm has not been observed lately.
    fn lendable(&self, arm: &FamilyArm, kind: Kind, tie: &Tie) -> Holding {
        let pool = &arm.pools[kind as usize];
        let gifts = pool.without(tie, self.clock);
        if kind == Kind::Rating {
            return gifts.total;
        }
        // As in a key, evidence counts less the longer its arm goes unobserved, so that some member tries it
        // again.
        let patience = if kind.is_measure() { PATIENCE } else { reward_patience(&pool.track.detector) };
        let unheard = pool.track.unheard_for(&self.arrivals[kind as usize]) as f64;
        gifts.total * (patience / (patience + unheard))
    }
}
