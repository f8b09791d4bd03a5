//! Which events must be refused because the history cannot tell whether they have counted.

use std::collections::{BTreeMap, BTreeSet};

use pointsman_fence::{Gate, Timestamp, Watermark};
use pointsman_registry::Record;
use serde::{Deserialize, Serialize};

use crate::row_id::RowId;
use crate::row_summary::RowSummary;
use crate::timeline::Timeline;

/// With more damaged events than this, a store is not served, and a repair treats the rest as lost without a
/// trace.
pub(crate) const MOST_TRACES: usize = 10_000;
const MOST_LOGGED: usize = 100;

/// What is left of a damaged event: enough to recognise its decision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Trace {
    pub id: String,
    /// `None` for ts1.
    pub at_ms: Option<u64>,
    /// Present if `id` may itself be damaged.
    pub clues: Option<Clues>,
}

/// The checksummed parts of a damaged row. A candidate id that matches either checksum is the row's true id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Clues {
    pub row_id: RowId,
    pub marks: i64,
    pub record: Vec<u8>,
}

impl Clues {
    fn point_to(&self, id: &str, at_ms: Option<u64>) -> bool {
        RowSummary(self.marks).vouch_for(self.row_id, id)
            || Record::decode(id.into(), at_ms, &self.record).is_ok()
    }
}

/// The events that repairs have dropped or found missing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Losses {
    pub traces: Vec<Trace>,
    /// Some ts2 events of this time or earlier are gone without a trace.
    pub ts2_until_ms: Option<u64>,
    /// Whether some ts1 events are gone without a trace.
    pub ts1: bool,
}

impl Losses {
    pub fn of_anything() -> Self {
        Self { traces: Vec::new(), ts2_until_ms: Some(u64::MAX), ts1: true }
    }

    pub fn forget_covered(&mut self, watermark: &Watermark) {
        self.traces.retain(|trace| !is_covered(trace.at_ms, watermark));
    }
}

/// Whether the watermark refuses this time for good.
pub(crate) fn is_covered(at_ms: Option<u64>, watermark: &Watermark) -> bool {
    at_ms.is_some_and(|ms| watermark.covers(Timestamp::from_unix_ms(ms)))
}

/// The damage that the writer knows of: what repairs recorded, what the start found, and what fetches have met.
#[derive(Debug, Default)]
pub struct Damage {
    rows: BTreeSet<RowId>,
    times_by_id: BTreeMap<String, BTreeSet<Option<u64>>>,
    clues_by_time: BTreeMap<Option<u64>, Vec<Clues>>,
    ts2_lost_until_ms: Option<u64>,
    ts1_lost: bool,
}

impl Damage {
    pub(crate) fn new(losses: &Losses) -> Self {
        let mut damage =
            Self { ts2_lost_until_ms: losses.ts2_until_ms, ts1_lost: losses.ts1, ..Self::default() };
        losses.traces.iter().for_each(|trace| damage.add_trace(trace.clone()));
        damage
    }

    /// How many stored events have been found damaged.
    pub fn events(&self) -> u64 {
        self.rows.len() as u64
    }

    /// Whether no event need be refused because of it.
    pub fn is_empty(&self) -> bool {
        self.times_by_id.is_empty() && self.ts2_lost_until_ms.is_none() && !self.ts1_lost
    }

    /// Whether an event of this decision is damaged or was dropped by a repair. `at_ms` is `None` for ts1. Ask
    /// after [fetching](crate::Store::fetch) the id.
    pub fn touches(&self, id: &str, at_ms: Option<u64>, gate: Gate) -> bool {
        let by_id = match at_ms {
            Some(_) => self.touches_ts2_id(id, gate),
            None => self.times_by_id.get(id).is_some_and(|times| times.contains(&None)),
        };
        by_id
            || self
                .clues_by_time
                .get(&at_ms)
                .is_some_and(|all| all.iter().any(|clues| clues.point_to(id, at_ms)))
    }

    /// Whether a ts2 decision inside the window is known to be damaged by its id alone.
    pub fn touches_ts2_id(&self, id: &str, gate: Gate) -> bool {
        self.times_by_id.get(id).is_some_and(|times| {
            times.iter().flatten().any(|&at_ms| gate.holds(Timestamp::from_unix_ms(at_ms)))
        })
    }

    /// Whether an event of this time may be one that was lost without a trace.
    pub fn may_have_lost(&self, at_ms: Option<u64>) -> bool {
        if at_ms.is_some() { at_ms <= self.ts2_lost_until_ms } else { self.ts1_lost }
    }

    pub(crate) fn has_row(&self, row: RowId) -> bool {
        self.rows.contains(&row)
    }

    pub(crate) fn note_row(&mut self, row: RowId, id: &str) {
        if self.rows.insert(row) && self.rows.len() <= MOST_LOGGED {
            tracing::error!(row, ?id, "a stored event is damaged; `learner check` lists all the damage");
        }
    }

    pub(crate) fn note_unreadable(&mut self, row: RowId, id: &str, at_ms: Option<u64>) {
        self.note_row(row, id);
        self.add_trace(Trace { id: id.into(), at_ms, clues: None });
    }

    pub(crate) fn add_trace(&mut self, Trace { id, at_ms, clues }: Trace) {
        self.times_by_id.entry(id).or_default().insert(at_ms);
        if let Some(clues) = clues {
            self.clues_by_time.entry(at_ms).or_default().push(clues);
        }
    }

    pub(crate) fn forget_compacted(&mut self, timeline: &Timeline, watermark: &Watermark) {
        self.rows.retain(|&row| timeline.is_live(row));
        self.clues_by_time.retain(|&at_ms, _| !is_covered(at_ms, watermark));
        self.times_by_id.retain(|_, times| times.iter().any(|&at_ms| !is_covered(at_ms, watermark)));
    }
}
