//! Weighted wins and losses, in integers, so that what was added can be taken back exactly.

use serde::{Deserialize, Serialize};

/// The weight of an observation at the start of a generation.
const FIRST_UNIT: f64 = (1u64 << 24) as f64;
/// A generation ends when the weight has doubled this often, and the next starts from
/// [`FIRST_UNIT`] again. Two are kept: anything older weighs under a millionth of an observation.
const GENERATION_DOUBLINGS: u32 = 20;

/// What one observation or rating weighs in its track. Keep it to [revise](crate::Bandit::revise) a rating.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    /// The generation of sums that it belongs to.
    pub generation: u64,
    /// Its weight in that generation, from 2^24 to 2^44; or 0, for a call that began before a detected change.
    pub mass: u64,
}

impl Share {
    /// The share of an observation whose weight has doubled `doublings` times since `first_generation` began.
    pub(crate) fn after(first_generation: u64, doublings: f64) -> Self {
        let span = f64::from(GENERATION_DOUBLINGS);
        let generations = (doublings / span) as u64;
        let mass = FIRST_UNIT * (doublings - generations as f64 * span).exp2();
        Self { generation: first_generation + generations, mass: mass as u64 }
    }
}

/// The rating to be revised is no longer held: it aged out, or its track has started afresh.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the arm no longer holds the rating that this one revises")]
pub struct Stale;

/// Wins and losses, in observations made now.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Counts {
    pub wins: f64,
    pub losses: f64,
}

impl Counts {
    pub fn mass(self) -> f64 {
        self.wins + self.losses
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Evidence {
    generation: u64,
    /// Indexed by generations before `generation`, then by outcome (a win is 1).
    sums: [[u128; 2]; 2],
}

impl Evidence {
    /// Drops the generations that are too old once `generation` has begun.
    pub fn advance(&mut self, generation: u64) {
        match generation.saturating_sub(self.generation) {
            0 => return,
            1 => self.sums = [[0; 2], self.sums[0]],
            _ => self.sums = Default::default(),
        }
        self.generation = generation;
    }

    /// Adds to the newest generation.
    pub fn add(&mut self, win: bool, mass: u128) {
        self.sums[0][usize::from(win)] += mass;
    }

    /// Moves `share` from one outcome to another, where `None` is outside the sums.
    pub fn shift(&mut self, share: Share, from: Option<bool>, to: Option<bool>) -> Result<(), Stale> {
        let back = self.generation.checked_sub(share.generation).and_then(|back| usize::try_from(back).ok());
        let sums = back.and_then(|back| self.sums.get_mut(back)).ok_or(Stale)?;
        if let Some(win) = from {
            let sum = &mut sums[usize::from(win)];
            *sum = sum.checked_sub(share.mass.into()).ok_or(Stale)?;
        }
        if let Some(win) = to {
            sums[usize::from(win)] += u128::from(share.mass);
        }
        Ok(())
    }

    /// The sums, measured against the share of an observation made `now`.
    pub fn counts(mut self, now: Share) -> Counts {
        self.advance(now.generation);
        let [newer, older] = self.sums;
        let older_scale = f64::from(1u32 << GENERATION_DOUBLINGS);
        let count =
            |outcome: usize| (newer[outcome] as f64 + older[outcome] as f64 / older_scale) / now.mass as f64;
        Counts { wins: count(1), losses: count(0) }
    }
}
