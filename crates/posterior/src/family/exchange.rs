//! Keeps a key's families up to date with its evidence, and each family's parent with the family's.
//!
//! `depth` indexes the key's families, nearest first. The member of the family at depth 0 is the key. At any
//! other depth, the member is the family at the depth before.

use std::sync::Arc;

use super::loan::Offer;
use super::{Family, Holding, Kind, Level, Member, Tie, Ties};
use crate::bandit::Bandit;

/// A track that has split from its family (see `Tie::is_apart`) may rejoin once it holds this many values.
const VALUES_TO_REJOIN: f64 = 32.0;
/// A member's gift always counts as fewer values than this, however much evidence the member has.
const GIFT_CAP: f64 = 64.0;

impl Member<'_, '_> {
    pub(super) fn place(&self, depth: usize) -> usize {
        self.places[depth].expect("every family has the arm")
    }

    /// The ties and levels of the member of `families[depth]`, which is the key at depth 0, and that family.
    pub(super) fn link(&mut self, depth: usize) -> (&mut Ties, &mut [Level; 4], &mut Family) {
        let (smaller, larger) = self.families.split_at_mut(depth);
        match smaller.last_mut() {
            None => {
                let Bandit { arms, levels, .. } = self.bandit;
                (&mut Arc::make_mut(&mut arms[self.arm]).ties, levels, larger[0])
            }
            Some(Family { arms, levels, .. }) => {
                let place = self.places[depth - 1].expect("every family has the arm");
                (&mut Arc::make_mut(&mut arms[place]).ties, levels, larger[0])
            }
        }
    }

    /// The tie and the level of the member of `families[depth]`.
    pub(super) fn standing(&self, depth: usize, kind: Kind) -> (&Tie, Level) {
        let (ties, levels) = match depth.checked_sub(1) {
            None => (&self.bandit.arms[self.arm].ties, &self.bandit.levels),
            Some(smaller) => {
                (&self.families[smaller].arms[self.place(smaller)].ties, &self.families[smaller].levels)
            }
        };
        (&ties[kind as usize], levels[kind as usize])
    }

    pub(super) fn holding(&self, depth: usize, kind: Kind) -> Holding {
        let Some(smaller) = depth.checked_sub(1) else {
            return self.bandit.holding(&self.bandit.arms[self.arm], kind);
        };
        let family = &self.families[smaller];
        family.arms[self.place(smaller)].pools[kind as usize].track.at(family.clock).evidence.total
    }

    pub(super) fn offer(&self, depth: usize, kind: Kind) -> Offer {
        Offer::of(&self.families[depth..], &self.places[depth..], kind, self.standing(depth, kind).0)
    }

    /// Registers the arm as a member of the family's arm, if it is not one already.
    pub(super) fn tie(&mut self, depth: usize) {
        let place = self.place(depth);
        if self.standing(depth, Kind::Reward).0.stamp >= self.families[depth].arms[place].first_stamp {
            return;
        }
        let (ties, levels, family) = self.link(depth);
        let arm = family.arm_mut(place);
        arm.members += 1;
        for ((tie, level), pool) in ties.iter_mut().zip(levels).zip(&arm.pools) {
            level.replace_term(tie, Level::default());
            *tie = Tie { stamp: pool.stamp, ..Tie::default() };
        }
    }

    /// Follows the changes that the families have detected since the arm's last value, from the largest down.
    pub(super) fn catch_up(&mut self, kind: Kind) {
        let index = kind as usize;
        for depth in (0..self.families.len()).rev() {
            let pool = &self.families[depth].arms[self.place(depth)].pools[index];
            let (stamp, stragglers, tie) = (pool.stamp, pool.track.stragglers, self.standing(depth, kind).0);
            if tie.stamp == stamp {
                continue;
            }
            let is_apart = tie.is_apart;
            let (ties, levels, _) = self.link(depth);
            levels[index].replace_term(&mut ties[index], Level::default());
            ties[index] = Tie { stamp, is_apart, ..Tie::default() };
            match depth.checked_sub(1) {
                _ if is_apart => {}
                None => {
                    let now = self.bandit.clock;
                    self.bandit.arm_mut(self.arm).follow_change(kind, now, stragglers);
                }
                Some(smaller) => {
                    let place = self.place(smaller);
                    let family = &mut *self.families[smaller];
                    let (now, stamp) = (family.clock, family.next_stamp());
                    family.arm_mut(place).pools[index].follow_change(now, stragglers, stamp);
                }
            }
        }
    }

    pub(super) fn give(&mut self, kind: Kind) {
        (0..self.families.len()).for_each(|depth| self.give_at(depth, kind));
    }

    /// Recomputes a member's gift to the family at `depth`, and this arm's term in the member's [`Level`].
    pub(super) fn give_at(&mut self, depth: usize, kind: Kind) {
        let (index, place) = (kind as usize, self.place(depth));
        let (own, offer) = (self.holding(depth, kind), self.offer(depth, kind));
        let (ties, levels, family) = self.link(depth);
        let (tie, level) = (&mut ties[index], &mut levels[index]);
        let theirs = offer.rest.capped(offer.cap).sums;
        // Correct for the member's level as its other arms show it. With this arm's own term included, the
        // correction would cancel the very difference that the gift should report.
        let gift = own.capped(GIFT_CAP).shifted(kind, -(*level - tie.term).offset(kind));
        let agreement = kind.agreement(gift.sums, theirs);
        tie.is_apart &= theirs.mean().is_some() && (agreement < 1.0 || own.sums.count < VALUES_TO_REJOIN);
        if tie.is_apart {
            return self.withdraw(depth, kind);
        }
        let term =
            own.sums.mean().zip(theirs.mean()).map_or_else(Level::default, |(own_mean, their_mean)| {
                let lent = offer.rest.capped(GIFT_CAP).sums.count;
                // An arm that is down for this member alone must not make the member look hard, so an
                // outlying reward or rating is discounted. Latencies and costs really do differ that much
                // between members.
                let trust = if kind.is_measure() { 1.0 } else { agreement };
                let weight = trust * own.sums.count * lent / (own.sums.count + lent);
                Level { weight, sum: weight * (own_mean - their_mean) }
            });
        level.replace_term(tie, term);
        let (now, gift) = (family.clock, (gift != Holding::default()).then(|| gift * agreement));
        family.arm_mut(place).pools[index].replace_gift(tie, gift, now);
    }

    pub(super) fn withdraw(&mut self, depth: usize, kind: Kind) {
        let (index, place) = (kind as usize, self.place(depth));
        let (ties, levels, family) = self.link(depth);
        levels[index].replace_term(&mut ties[index], Level::default());
        let now = family.clock;
        family.arm_mut(place).pools[index].replace_gift(&mut ties[index], None, now);
    }
}
