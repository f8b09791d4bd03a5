//! Weighted ratings, in integers, so that what was added can be taken back exactly.

use crate::sums::Sums;
use crate::track::Evidence;

/// The weight of an observation at the start of a generation.
const FIRST_UNIT: f64 = (1u64 << 24) as f64;
/// A generation ends when the weight has doubled this often, and the next starts from
/// [`FIRST_UNIT`] again. Two are kept: anything older weighs under a millionth of an observation.
pub(crate) const GENERATION_DOUBLINGS: u32 = 20;
/// How many of a track's ratings are its [earliest](EarliestRatings).
const EARLIEST_RATINGS: u8 = 8;
/// The share of their weight that those lose in the end.
const MOST_DISCOUNT: f64 = 0.8;
/// They have lost half of that once this many later ratings are held.
const HALF_DISCOUNTED_AT: f64 = 5.0;

/// What one observation or rating weighs in its track. Keep it to [revise](crate::Bandit::revise) a rating.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    /// Which generation of the track's totals it was added to. Only the two newest are kept.
    pub generation: u64,
    /// Its weight in that generation, from 2^24 to 2^44; or 0, for a call that began before a detected change.
    pub mass: u64,
    /// Whether it is one of the first few ratings of its track, which give way to later ones.
    pub is_early: bool,
}

impl Share {
    /// The share of an observation whose weight has doubled `doublings` times.
    pub(crate) fn after(doublings: f64) -> Self {
        let span = f64::from(GENERATION_DOUBLINGS);
        let generation = (doublings / span) as u64;
        let mass = (FIRST_UNIT * (doublings - generation as f64 * span).exp2()) as u64;
        Self { generation, mass, is_early: false }
    }

    /// What a rating adds to each of the [totals](Ratings::totals).
    fn parts(self, rating: f64) -> [u64; 3] {
        let won = (self.mass as f64 * rating) as u64;
        [self.mass, won, (won as f64 * (1.0 - rating)) as u64]
    }
}

/// The rating to be revised is no longer held: it aged out, or its track has started afresh.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the arm no longer holds the rating that this one revises")]
pub struct Stale;

/// The evidence of a rating track.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Ratings {
    /// The newer of the two generations held.
    pub generation: u64,
    /// For the newer generation and then the older: Σ mass, Σ mass × x and Σ mass × x × (1 − x).
    pub totals: [[u128; 3]; 2],
    /// The answers that could have been rated, faded as the ratings are.
    pub served: f64,
    /// The part of the newer generation's totals that came first.
    pub earliest: EarliestRatings,
}

/// A track's first few ratings. A user who rates every answer uses up their allowance at once, so these may be
/// mostly that one user's, and they give way to later ones in the score.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct EarliestRatings {
    /// How many there have been.
    pub count: u8,
    /// Their part of the totals.
    pub totals: [u64; 3],
}

impl EarliestRatings {
    /// For a track whose first ratings cannot be told from the rest.
    pub const UNKNOWN: Self = Self { count: EARLIEST_RATINGS, totals: [0; 3] };
}

impl Ratings {
    /// Drops the generations that are too old once `generation` has begun.
    pub(crate) fn begin(&mut self, generation: u64) {
        match generation.saturating_sub(self.generation) {
            0 => return,
            1 => self.totals = [[0; 3], self.totals[0]],
            _ => self.totals = Default::default(),
        }
        self.generation = generation;
        if self.earliest.count > 0 {
            self.earliest = EarliestRatings::UNKNOWN;
        }
    }

    /// Adds a decision's first rating, and returns its share. `None` only takes a place for later revisions.
    pub(crate) fn add(&mut self, doublings: f64, rating: Option<f64>) -> Share {
        let share = Share::after(doublings);
        self.begin(share.generation);
        let share = Share { is_early: self.earliest.count < EARLIEST_RATINGS, ..share };
        self.earliest.count += u8::from(share.is_early);
        self.replace(share, None, rating).expect("the newest generation is held");
        share
    }

    /// Replaces one rating of this `share` with another, where `None` is no rating.
    pub(crate) fn replace(&mut self, share: Share, from: Option<f64>, to: Option<f64>) -> Result<(), Stale> {
        let back = self.generation.checked_sub(share.generation).and_then(|back| usize::try_from(back).ok());
        let totals = back.and_then(|back| self.totals.get_mut(back)).ok_or(Stale)?;
        let [out, into] = [from, to].map(|rating| rating.map_or([0; 3], |rating| share.parts(rating)));
        if totals.iter().zip(out).any(|(total, part)| *total < part.into()) {
            return Err(Stale);
        }
        *totals =
            std::array::from_fn(|place| totals[place] - u128::from(out[place]) + u128::from(into[place]));
        if share.is_early && share.generation == self.generation {
            let totals = &mut self.earliest.totals;
            *totals = std::array::from_fn(|place| totals[place].saturating_sub(out[place]) + into[place]);
        }
        Ok(())
    }

    /// As many ratings as [`sums`](Evidence::sums) has, but with the earliest giving way to the later ones.
    pub(crate) fn sums_for_scoring(self, doublings: f64) -> Sums {
        let all = self.sums(doublings);
        let earliest =
            Self { totals: [self.earliest.totals.map(u128::from), [0; 3]], ..self }.sums(doublings);
        if earliest.mean().is_none() {
            return all;
        }
        let later_squared = (all.count - earliest.count).powi(2);
        let discount = MOST_DISCOUNT * later_squared / (later_squared + HALF_DISCOUNTED_AT.powi(2));
        let kept = all + earliest * -discount;
        kept * (all.count / kept.count)
    }
}

impl Evidence for Ratings {
    /// Only `served` shrinks. The totals stay exact, and new ratings are given more weight instead.
    fn fade(&mut self, factor: f64) {
        self.served *= factor;
    }

    fn sums(mut self, doublings: f64) -> Sums {
        if self.totals == [[0; 3]; 2] {
            return Sums::default();
        }
        let now = Share::after(doublings);
        self.begin(now.generation);
        let [newer, older] = self.totals;
        let older_scale = f64::from(1u32 << GENERATION_DOUBLINGS);
        let [count, sum, middle] = std::array::from_fn(|place| {
            (newer[place] as f64 + older[place] as f64 / older_scale) / now.mass as f64
        });
        Sums { count, sum, squares: sum - middle }
    }
}
