//! One reading of a whole store, which `check`, `copy` and `repair` share: what is wrong, and what can be kept.

use std::collections::{BTreeSet, HashMap, HashSet};

use pointsman_protocol::Name;
use pointsman_registry::Record;

use crate::backend::Backend;
use crate::damage::{MOST_TRACES, Trace, is_covered};
use crate::error::Result;
use crate::examine::{RowVerdict, examine, is_in_place};
use crate::head::Head;
use crate::pages::Pages;
use crate::row::Row;
use crate::row_id::BUCKET_MS;
use crate::{Findings, StoreError};

pub(crate) struct Survey {
    /// Its losses grow by the events that turn out to be damaged or missing.
    pub head: Head,
    pub findings: Findings,
    /// This and the next two are the highest values among the events that can be kept.
    pub newest_ms: Option<u64>,
    pub last_sequence: u64,
    pub last_arm_id: u64,
    /// The counts of the events that are sound, or whose decision is known.
    ts1_events: i64,
    ts2_events: i64,
    /// A bit for each sequence seen.
    sequences: HashMap<u64, u64>,
    traced_rows: HashSet<i64>,
    keys_without_state: BTreeSet<Name>,
    /// Whether the database's own check passed. If not, a damaged row may be no event at all, and must not be
    /// counted in place of a missing one.
    is_structure_sound: bool,
    pages: Pages<Row>,
}

/// Some rows as they are stored, and the events in them that can be kept.
pub(crate) struct SurveyedRows {
    pub rows: Vec<Row>,
    pub records: Vec<Record>,
}

impl Survey {
    /// Call [`next`](Self::next) until it ends, and then [`finish`](Self::finish).
    pub async fn begin(backend: &mut dyn Backend) -> Result<Self> {
        let mut findings = Findings::default();
        match backend.begin_check().await {
            Err(StoreError::Damaged(fault)) => findings.add(fault),
            begun => begun?,
        }
        Ok(Self {
            is_structure_sound: findings.count == 0,
            head: Head::read(backend, &mut findings).await?,
            findings,
            newest_ms: None,
            last_sequence: 0,
            last_arm_id: 0,
            ts1_events: 0,
            ts2_events: 0,
            sequences: HashMap::new(),
            traced_rows: HashSet::new(),
            keys_without_state: BTreeSet::new(),
            pages: Pages::default(),
        })
    }

    /// Runs the whole survey, and passes each page of rows to `visit`.
    pub async fn run(backend: &mut dyn Backend, mut visit: impl FnMut(&[Row])) -> Result<Self> {
        let mut survey = Self::begin(backend).await?;
        while let Some(page) = survey.next(backend).await? {
            visit(&page.rows);
        }
        survey.finish(backend).await
    }

    pub async fn next(&mut self, backend: &mut dyn Backend) -> Result<Option<SurveyedRows>> {
        let Some(rows) = self.pages.next(backend, &mut self.findings).await? else { return Ok(None) };
        let records = rows.iter().filter_map(|row| self.salvage(row)).collect();
        Ok(Some(SurveyedRows { rows, records }))
    }

    pub async fn finish(mut self, backend: &mut dyn Backend) -> Result<Self> {
        self.head.usage.check_pages(backend, &mut self.findings).await?;
        match backend.end_check().await {
            Err(StoreError::Damaged(_)) if self.findings.count > 0 => {}
            ended => ended?,
        }
        if let Some(fault) = self.head.miscount(self.ts1_events, self.ts2_events) {
            self.findings.add(fault);
        }
        let Head { writer_row, entries, is_state_lost, .. } = &mut self.head;
        entries.losses.ts1 |= self.ts1_events < writer_row.ts1_events;
        if self.ts2_events < writer_row.ts2_events {
            entries.losses.ts2_until_ms = Some(u64::MAX);
        }
        // A key that was deleted on purpose looks the same, so these are named only if some key is missing.
        if *is_state_lost {
            for name in &self.keys_without_state {
                self.findings
                    .add(format_args!("key {name:?} has events but no state: it is lost, or was deleted"));
            }
        }
        Ok(self)
    }

    fn salvage(&mut self, row: &Row) -> Option<Record> {
        let named = |id: &str, fault: &str| format!("event row {} (id {id:?}) {fault}", row.row_id);
        let (record, fault) = match examine(row) {
            RowVerdict::Sound(record) => (record, None),
            RowVerdict::Mismarked(record) => (record, Some("has marks that do not match their checksum")),
            RowVerdict::Recovered(record) => {
                (record, Some("has an id or a time that does not match its checksum"))
            }
            RowVerdict::Traced(trace) => {
                self.trace(row, trace, named(&row.id, "does not match its checksum"));
                return None;
            }
            RowVerdict::Untraceable => {
                self.findings.add(named(&row.id, "matches no checksum, so its decision is unknown"));
                return None;
            }
        };
        let (id, at_ms) = (&*record.event.id, record.event.decision_at_ms);
        let entries = &self.head.entries;
        let awaits_deletion =
            entries.unfinished.is_some_and(|it| Some(it.bucket) == at_ms.map(|ms| ms / BUCKET_MS));
        if is_covered(at_ms, &entries.watermark) && !awaits_deletion {
            self.findings.add(named(id, "lies below the watermark"));
            return None;
        } else if !self.is_first_with(record.sequence) {
            self.findings.add(named(id, "has the sequence of another event"));
            return None;
        } else if !is_in_place(row, &record) || !self.head.could_have_given(row.row_id) {
            self.findings.add(named(id, "is out of place"));
        } else if !(1..=self.head.writer_row.sequence as u64).contains(&record.sequence) {
            self.findings.add(named(id, "has a sequence that was never given"));
        } else if let Some(fault) = fault {
            self.findings.add_contained(named(id, fault));
        }
        self.count(at_ms);
        self.last_sequence = self.last_sequence.max(record.sequence);
        if let Some(pull) = record.pull {
            self.last_arm_id = self.last_arm_id.max(pull.arm_id);
            if self.head.registry.stored_state(&record.event.key).is_none() {
                self.keys_without_state.insert(record.event.key.clone());
            }
        }
        Some(record)
    }

    fn trace(&mut self, row: &Row, trace: Trace, fault: String) {
        if self.is_structure_sound
            && self.traced_rows.len() < MOST_TRACES
            && self.traced_rows.insert(row.row_id)
        {
            self.findings.add_contained(fault);
            self.count(trace.at_ms);
            self.head.entries.losses.traces.push(trace);
        } else {
            self.findings.add(fault);
        }
    }

    fn count(&mut self, at_ms: Option<u64>) {
        *if at_ms.is_some() { &mut self.ts2_events } else { &mut self.ts1_events } += 1;
        self.newest_ms = self.newest_ms.max(at_ms);
    }

    fn is_first_with(&mut self, sequence: u64) -> bool {
        let (word, bit) = (self.sequences.entry(sequence / 64).or_default(), 1 << (sequence % 64));
        let is_first = *word & bit == 0;
        *word |= bit;
        is_first
    }
}
