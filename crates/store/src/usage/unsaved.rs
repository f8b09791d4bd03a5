//! The sums of the events beyond the mark. A commit's events are added during the next commit, while the database
//! works, or else as soon as the sums are wanted.

use std::sync::Arc;

use pointsman_registry::{Changes, RatingChange, Record};
use pointsman_usage::{Place, Unsaved};

use super::UsageMark;

#[derive(Debug, Default)]
pub(crate) struct UnsavedSums {
    sums: Unsaved,
    /// Committed, and not yet in `sums`.
    waiting: Option<(Arc<Changes>, UsageMark)>,
}

impl UnsavedSums {
    pub fn add_later(&mut self, changes: Arc<Changes>, mark: UsageMark) {
        self.current();
        self.waiting = Some((changes, mark));
    }

    pub fn add(&mut self, records: &[Record], ratings: &[RatingChange], mark: UsageMark) {
        records.iter().for_each(|record| self.sums.observe(&record.event));
        for RatingChange { event, arm, choice, from, to } in ratings {
            let counted = from.filter(|&(_, since)| since > mark.counted_after).map(|(rating, _)| rating);
            if let Some(place) = Place::of(event, arm, *choice) {
                self.sums.revise_rating(place, counted, *to);
            }
        }
    }

    /// The sums, with every commit in them.
    pub fn current(&mut self) -> &Unsaved {
        if let Some((changes, mark)) = self.waiting.take() {
            self.add(&changes.records, &changes.rating_changes, mark);
        }
        &self.sums
    }
}
