//! Which arms a key's latest decisions tried first, and how many of those decisions were guarded.

use smallvec::SmallVec;

/// How many first attempts are remembered.
const KEPT: usize = 200;

/// The arm of each of the latest first attempts, by index, oldest first. A key has at most 256 arms.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct FirstAttempts(pub SmallVec<[u8; KEPT]>);

impl FirstAttempts {
    pub fn note(&mut self, arm: usize) {
        if self.0.len() == KEPT {
            self.0.remove(0);
        }
        self.0.push(arm as u8);
    }

    /// Removes this arm's latest entry, when that attempt turns out to have been a fallback.
    pub fn retract(&mut self, arm: usize) {
        if let Some(place) = self.0.iter().rposition(|&noted| usize::from(noted) == arm) {
            self.0.remove(place);
        }
    }

    /// Forgets an arm. Those after it move down by one.
    pub fn remove_arm(&mut self, arm: usize) {
        self.0.retain(|&mut noted| usize::from(noted) != arm);
        self.0.iter_mut().for_each(|noted| *noted -= u8::from(usize::from(*noted) > arm));
    }

    pub fn share(&self, arm: usize) -> f64 {
        self.0.iter().filter(|&&noted| usize::from(noted) == arm).count() as f64 / self.0.len().max(1) as f64
    }
}

/// Which of the latest 64 decisions were `guarded`. Two numbers, since every commit stores them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct GuardedDecisions {
    /// A bit for each decision, the newest lowest.
    pub bits: u64,
    /// How many of the bits are in use.
    pub count: u32,
}

impl GuardedDecisions {
    pub fn note(&mut self, is_guarded: bool) {
        *self = Self { bits: self.bits << 1 | u64::from(is_guarded), count: (self.count + 1).min(u64::BITS) };
    }

    pub fn share(self) -> f64 {
        f64::from(self.bits.count_ones()) / f64::from(self.count.max(1))
    }
}
