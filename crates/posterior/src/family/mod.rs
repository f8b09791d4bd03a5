//! What keys with a common parent learn from one another.
//!
//! ```text
//!             Family "chat"          the sum of its members' gifts, for each arm and fact
//!            ↑ gift  ↓ loan
//!     Family "chat/code"    Bandit "chat/search"
//!       ↑ gift  ↓ loan
//!     Bandit "chat/code/rust"
//! ```
//!
//! A member's *gift* is its own evidence, capped, and it replaces the member's last one. So a busy key has no more
//! say than a few quiet ones, and a gift can be taken back. A member's *loan* is what the others have given. It is
//! worked out when publishing, so a family's change rewrites none of its members.

mod exchange;
mod holding;
mod likeness;
mod loan;
mod member;
mod pool;
mod tie;

use std::sync::Arc;

pub use self::holding::Holding;
pub(crate) use self::holding::Kind;
pub use self::likeness::Likeness;
pub use self::loan::{Kin, MAX_INHERITED};
pub use self::member::{FamilyShift, Member};
pub use self::pool::{Gifts, Pool};
pub use self::tie::{Level, Tie, Ties};
use crate::ageing::AgeingClock;
use crate::track::Arrivals;

/// Past this many, a new arm takes the place of one that few members use.
const MAX_ARMS: usize = 256;

/// The pooled evidence of the keys, and smaller families, under one parent. Arms are matched by name.
///
/// Its members learn through a [`Member`], and publish with their [`Kin`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Family {
    /// The time by which its pools age. Every member's observations advance it.
    pub clock: AgeingClock,
    /// For each kind of fact: how many values its members have had, and how far out of order.
    pub arrivals: [Arrivals; 4],
    /// For each kind of fact: how alike its members have proved.
    pub likeness: [Likeness; 4],
    /// For each kind of fact: how it differs as a whole from its own parent.
    pub levels: [Level; 4],
    /// The last stamp given out. Stamps are rising version numbers, by which a [`Tie`] is seen to be out of
    /// date.
    pub last_stamp: u64,
    /// Shared between copies of the family until one of them changes.
    pub arms: Vec<Arc<FamilyArm>>,
}

/// One arm, over all of a family's members.
#[derive(Clone, Debug, PartialEq)]
pub struct FamilyArm {
    /// The name that the members know it by.
    pub name: Arc<str>,
    /// A tie with a lower stamp was to an earlier arm of this name.
    pub first_stamp: u64,
    /// How many members have tried it.
    pub members: u64,
    /// The share of its latest costs that were 0.
    pub free_share: Option<f64>,
    /// One for each kind of fact.
    pub pools: [Pool; 4],
    /// What it has contributed to this family's own parent.
    pub ties: Ties,
}

impl Family {
    /// Clears its links to a parent that no longer exists. Nothing is withdrawn from that parent.
    pub fn forget_parent(&mut self) {
        self.levels = Default::default();
        self.arms.iter_mut().for_each(|arm| Arc::make_mut(arm).ties = Ties::default());
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.arms.iter().position(|arm| &*arm.name == name)
    }

    fn arm_mut(&mut self, arm: usize) -> &mut FamilyArm {
        Arc::make_mut(&mut self.arms[arm])
    }

    fn next_stamp(&mut self) -> u64 {
        self.last_stamp += 1;
        self.last_stamp
    }

    fn add_arm(&mut self, name: &str) -> usize {
        let stamp = self.next_stamp();
        self.arms.push(Arc::new(FamilyArm {
            name: name.into(),
            first_stamp: stamp,
            members: 0,
            free_share: None,
            pools: self.arrivals.map(|arrivals| Pool::new(self.clock, arrivals.count, stamp)),
            ties: Ties::default(),
        }));
        self.arms.len() - 1
    }

    /// The arm to evict if the family is full: of those with the fewest members, the one unobserved for
    /// longest.
    fn surplus_arm(&self) -> Option<usize> {
        let usefulness = |&arm: &usize| {
            let arm = &self.arms[arm];
            (arm.members, arm.pools[Kind::Reward as usize].track.last_heard)
        };
        (self.arms.len() >= MAX_ARMS).then(|| (0..self.arms.len()).min_by_key(usefulness))?
    }

    /// Marks a detected change in one arm's pool, and makes the same pool of every other arm age faster.
    fn announce(&mut self, arm: usize, kind: Kind) {
        let (now, stamp) = (self.clock, self.next_stamp());
        self.arm_mut(arm).pools[kind as usize].stamp = stamp;
        for rival in (0..self.arms.len()).filter(|&rival| rival != arm) {
            self.arm_mut(rival).pools[kind as usize].track.rejuvenate(now);
        }
    }

    /// Removes an arm to make room, and takes its gifts back from the parent among the `larger` families.
    fn remove_arm(&mut self, arm: usize, larger: &mut [&mut Family]) {
        let mut arm = Arc::unwrap_or_clone(self.arms.remove(arm));
        for (tie, level) in arm.ties.iter_mut().zip(&mut self.levels) {
            level.replace_term(tie, Level::default());
        }
        let Some((parent, larger)) = larger.split_first_mut() else { return };
        let is_tied = |&place: &usize| arm.ties[0].stamp >= parent.arms[place].first_stamp;
        let Some(place) = parent.position(&arm.name).filter(is_tied) else { return };
        let (now, theirs) = (parent.clock, parent.arm_mut(place));
        theirs.members -= 1;
        for (pool, tie) in theirs.pools.iter_mut().zip(&mut arm.ties) {
            pool.replace_gift(tie, None, now);
        }
        if theirs.members == 0 {
            parent.remove_arm(place, larger);
        }
    }
}
