//! What a member remembers of its part in its family.

use std::ops::{Add, Sub};

use super::{Holding, Kind};

/// A key is taken to be no harder or easier than its family until it has had about this many values.
const LEVEL_PRIOR: f64 = 8.0;
/// The same for measures, which differ far more between keys than they vary within one.
const MEASURE_LEVEL_PRIOR: f64 = 0.05;

/// One arm's ties, one for each kind of fact.
pub type Ties = [Tie; 4];

/// The part of one track in its parent's [`Pool`](super::Pool).
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tie {
    /// The pool's stamp when the track last caught up with it, or 0 if it never has.
    pub stamp: u64,
    /// Whether it has split from the family, after a change of its own. It then neither gives nor borrows
    /// until it agrees with the pool again.
    pub is_apart: bool,
    /// Its current gift, and the pool's `Ageing::doublings` when it was given, from which its aged weight
    /// follows.
    pub gift: Option<(Holding, f64)>,
    /// Its term in the member's level.
    pub term: Level,
}

/// How much harder, slower or dearer a member is than its family, over all arms: a weighted mean of the differences.
///
/// Without it, an arm that is used on hard keys would look bad everywhere.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Level {
    /// Σ weight.
    pub weight: f64,
    /// Σ weight × difference.
    pub sum: f64,
}

impl Level {
    /// What to add to the family's values to get the member's.
    pub(super) fn offset(self, kind: Kind) -> f64 {
        self.sum / (self.weight + if kind.is_measure() { MEASURE_LEVEL_PRIOR } else { LEVEL_PRIOR })
    }

    /// Replaces the tie's term with `term`, both in this sum and in the tie.
    pub(super) fn replace_term(&mut self, tie: &mut Tie, term: Self) {
        *self = *self - tie.term + term;
        tie.term = term;
    }
}

impl Add for Level {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { weight: self.weight + other.weight, sum: self.sum + other.sum }
    }
}

impl Sub for Level {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { weight: self.weight - other.weight, sum: self.sum - other.sum }
    }
}
