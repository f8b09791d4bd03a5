//! The sums that are in no page yet.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use hashbrown::hash_map::EntryRef;
use pointsman_protocol::{Choice, Event, Name, Signal, callers_key, is_in_family};

use crate::page::PageWriter;
use crate::sums::{Cell, UsageSums};
use crate::{Page, Step};

/// Where an event is counted.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    /// The decision's time in Unix milliseconds, which picks the step.
    pub at_ms: u64,
    /// The key as the caller named it, whatever the recipe.
    pub key: &'a str,
    /// The arm that served, failed or was rated.
    pub arm: &'a str,
    /// How the decision was made.
    pub choice: Choice,
}

impl<'a> Place<'a> {
    /// Where `event`'s decision counts for this arm; `None` for ts1, which has no time.
    pub fn of(event: &'a Event, arm: &'a str, choice: Choice) -> Option<Self> {
        Some(Self {
            at_ms: event.decision_at_ms?,
            key: callers_key(&event.key, &event.composition),
            arm,
            choice,
        })
    }
}

/// Sums in memory, by short step.
#[derive(Debug, Default)]
pub struct Unsaved {
    steps: BTreeMap<Step, HashMap<Name, Vec<Cell<Name>>>>,
    cells: usize,
    oldest_ms: Option<u64>,
}

impl Unsaved {
    /// Counts a completion or a failed attempt, and ignores any other event.
    pub fn observe(&mut self, event: &Event) {
        match &event.signal {
            Signal::Completion { arm, measures, choice, .. } => {
                Place::of(event, arm, *choice)
                    .into_iter()
                    .for_each(|place| self.sums(place).add_completion(*measures));
            }
            Signal::FailedAttempt { arm, choice, .. } => {
                Place::of(event, arm, *choice).into_iter().for_each(|place| self.sums(place).failures += 1);
            }
            Signal::Rating { .. } | Signal::Ts1 { .. } => {}
        }
    }

    /// Replaces the rating `from` with `to`, where `None` is no rating.
    pub fn revise_rating(&mut self, place: Place, from: Option<f64>, to: Option<f64>) {
        self.sums(place).revise_rating(from, to);
    }

    /// How many sums it holds, each of one step, key, arm and choice.
    pub fn cells(&self) -> usize {
        self.cells
    }

    /// The earliest decision time that it has counted.
    pub fn oldest_ms(&self) -> Option<u64> {
        self.oldest_ms
    }

    /// The steps that it has sums of, in order.
    pub fn steps(&self) -> impl Iterator<Item = Step> {
        self.steps.keys().copied()
    }

    /// One step's sums for the keys of a family, or for all.
    pub fn pages(&self, step: Step, family: Option<&str>) -> Vec<Page> {
        let keys = self.steps.get(&step).into_iter().flatten();
        let mut keys = Vec::from_iter(keys.filter(|(key, _)| is_in_family(key, family)));
        keys.sort_unstable_by_key(|&(key, _)| key);
        let mut writer = PageWriter::default();
        keys.into_iter().for_each(|(key, cells)| writer.add(key, cells));
        writer.finish()
    }

    fn sums(&mut self, Place { at_ms, key, arm, choice }: Place) -> &mut UsageSums {
        self.oldest_ms = Some(self.oldest_ms.map_or(at_ms, |oldest_ms| oldest_ms.min(at_ms)));
        let cells = match self.steps.entry(Step::short(at_ms)).or_default().entry_ref(key) {
            EntryRef::Occupied(entry) => entry.into_mut(),
            // Many keys have one cell in a step, and a vector would start with room for four.
            EntryRef::Vacant(entry) => entry.insert_with_key(key.into(), Vec::with_capacity(1)),
        };
        let found = cells.binary_search_by(|cell| cell.order().cmp(&(arm, choice as u8)));
        let place = found.unwrap_or_else(|place| {
            cells.insert(place, Cell { arm: arm.into(), choice, sums: UsageSums::default() });
            self.cells += 1;
            place
        });
        &mut cells[place].sums
    }
}
