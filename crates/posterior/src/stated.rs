//! An arm's quality as known from elsewhere. It is added when publishing and kept in no track, so it never ages.

use crate::Sampler;
use crate::publish::SHARPNESS;
use crate::sums::Sums;

/// No value from 0 to 1 has a greater variance.
const GREATEST_VARIANCE: f64 = 0.25;
/// An arm's ratings may lie this many standard errors from its stated quality before that is taken to be
/// wrong.
const TOLERANCE: f64 = 2.0;
/// This many of an arm's ratings may all be from one rater, so they are not counted against a stated quality.
const RATINGS_OF_ONE_RATER: f64 = 10.0;

/// An expected rating, stated in advance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StatedQuality {
    /// From 0 to 1.
    pub rating: f64,
    /// How many ratings it is worth; above 0.
    pub count: f64,
}

impl StatedQuality {
    /// What to draw the arm's rating from where nothing else is known of it.
    pub fn sampler(self) -> Sampler {
        let count = SHARPNESS * self.count;
        Sampler::new(1.0 + count * self.rating, 1.0 + count * (1.0 - self.rating))
    }

    /// The evidence that it adds to `held` real ratings, where stated qualities may be off by a squared
    /// `error`. Its weight falls as real ratings grow: ageing caps their total, so they might otherwise never
    /// outweigh it.
    pub(crate) fn beside(self, held: f64, error: f64) -> Sums {
        let Self { rating, count } = self;
        let count = count / (1.0 + count * error / GREATEST_VARIANCE);
        Sums::of(count * count / (count + held), rating, rating * (1.0 - rating))
    }
}

/// The greatest squared error, beyond chance, that real ratings have shown in any of a key's stated qualities.
///
/// The error discounts all of the key's stated qualities, since an arm that is wrongly stated to be poor gets
/// no calls, and so no ratings that could correct it.
pub(crate) fn proven_error(stated: &[Option<StatedQuality>], ratings: &[Sums]) -> f64 {
    let errors = stated.iter().zip(ratings).filter_map(|(stated, ratings)| {
        let StatedQuality { rating, count } = (*stated)?;
        let witnesses = (ratings.count - RATINGS_OF_ONE_RATER).max(0.0);
        let by_chance = GREATEST_VARIANCE * (count.recip() + witnesses.recip());
        Some((ratings.mean()? - rating).powi(2) - TOLERANCE * TOLERANCE * by_chance)
    });
    errors.fold(0.0, f64::max)
}
