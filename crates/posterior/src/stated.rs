//! An arm's quality as known from elsewhere. It is added when publishing and kept in no track, so it never ages.

use crate::sums::Sums;

/// An expected rating, stated in advance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StatedQuality {
    /// From 0 to 1.
    pub rating: f64,
    /// How many ratings it is worth; above 0.
    pub count: f64,
}

impl StatedQuality {
    /// What it adds beside `held` real ratings. It gives way to them: real ones age and so level off, and might
    /// otherwise never outweigh it.
    pub(crate) fn beside(self, held: f64) -> Sums {
        let Self { rating, count } = self;
        Sums::of(count * count / (count + held), rating, rating * (1.0 - rating))
    }
}
