//! Everything in a store except its events.

use pointsman_registry::{Counters, Registry};

use crate::backend::Backend;
use crate::entries::Entries;
use crate::error::Result;
use crate::journal::{Journal, replay};
use crate::meta::{COPY_UNFINISHED, FORMAT, Meta, SCHEMA_VERSION, SEALED_FORMAT};
use crate::row_id::{self, RowId};
use crate::usage::Directory;
use crate::writer_row::{Inventory, WriterRow};
use crate::{Findings, StoreError};

#[derive(Debug)]
pub(crate) struct Head {
    pub format: u64,
    pub writer_row: WriterRow,
    /// The inventory that the last commit recorded; `None` in format 1, or if the seal is broken.
    pub sealed_inventory: Option<Inventory>,
    pub entries: Entries,
    /// Holds only the keys that could be read.
    pub registry: Registry,
    pub journal: Journal,
    pub usage: Directory,
    /// Whether some row of `key_states` is missing or damaged.
    pub is_state_lost: bool,
}

/// What is written in one transaction with the migrations.
pub(crate) struct Seals {
    pub writer_row: String,
    pub meta: Vec<(String, String)>,
}

impl Seals {
    pub fn of_new_store() -> Self {
        let entries = Entries { seed: rand::random(), ..Entries::default() };
        let inventory = Inventory { entries_checksum: entries.checksum(), ..Inventory::default() };
        Self::new(WriterRow::default().seal(inventory), &entries)
    }

    fn new(writer_row: String, entries: &Entries) -> Self {
        let mut meta = entries.rows();
        meta.push((SCHEMA_VERSION.into(), FORMAT.to_string()));
        Self { writer_row, meta }
    }
}

impl Head {
    pub async fn read_sound(backend: &mut dyn Backend) -> Result<Self> {
        let mut findings = Findings::default();
        let head = Self::read(backend, &mut findings).await?;
        if findings.count == 0 { Ok(head) } else { Err(StoreError::Unsound(findings)) }
    }

    /// Reads what can be trusted, and adds the rest to `findings`.
    pub async fn read(backend: &mut dyn Backend, findings: &mut Findings) -> Result<Self> {
        let meta = Meta(backend.meta().await?);
        let format = meta.readable_format()?;
        if meta.get(COPY_UNFINISHED).is_some_and(|flag| flag != "0") {
            return Err(StoreError::UnfinishedCopy);
        }
        let (writer_row, sealed_inventory) = read_writer_row(backend, format, findings).await?;
        let mut entries = read_entries(&meta, format, sealed_inventory, findings);
        for sequence in [&mut entries.usage.counted_after, &mut entries.usage.saved_through] {
            *sequence = (*sequence).min(writer_row.sequence as u64);
        }
        let usage = match format {
            ..SEALED_FORMAT => Directory::default(),
            _ => Directory::read(backend, entries.usage.runs_checksum, findings).await?,
        };

        let counters = Counters {
            sequence: writer_row.sequence as u64,
            ts1_events: writer_row.ts1_events as u64,
            last_arm_id: writer_row.last_arm_id as u64,
        };
        let mut registry = Registry::new(entries.seed, counters, []).with_controls(entries.controls.clone());
        let sealed = sealed_inventory.map(|sealed| sealed.states);
        let (journal, is_state_lost) = replay(backend, (format, sealed), &mut registry, findings).await?;
        Ok(Self { format, writer_row, sealed_inventory, entries, registry, journal, usage, is_state_lost })
    }

    /// The inventory of a sound store, whose newest event is at `newest_stored_ms`.
    pub fn inventory(&self, newest_stored_ms: Option<u64>) -> Inventory {
        self.sealed_inventory.unwrap_or_else(|| Inventory {
            states: self.journal.sums(),
            entries_checksum: self.entries.checksum(),
            newest_ms: newest_stored_ms.unwrap_or(0).max(self.entries.watermark.mark().unix_ms()),
        })
    }

    pub fn seals(&self, inventory: Inventory) -> Seals {
        Seals::new(self.writer_row.seal(inventory), &self.entries)
    }

    /// Whether this row id could have been issued, given the counters in table `writer`.
    pub fn could_have_given(&self, row: RowId) -> bool {
        match row_id::split(row) {
            Some((_, counter)) => counter as i64 <= self.writer_row.sequence,
            None => row < row_id::ts1_row_id(self.writer_row.ts1_events.max(0)),
        }
    }

    /// Describes the mismatch if these counts differ from those in table `writer`. It matters because the
    /// retry of a missing event would count twice.
    pub fn miscount(&self, ts1: i64, ts2: i64) -> Option<String> {
        let WriterRow { ts1_events, ts2_events, .. } = self.writer_row;
        ((ts1, ts2) != (ts1_events, ts2_events)).then(|| {
            format!("it should hold {ts2_events} ts2 and {ts1_events} ts1 events, but holds {ts2} and {ts1}")
        })
    }
}

async fn read_writer_row(
    backend: &mut dyn Backend,
    format: u64,
    findings: &mut Findings,
) -> Result<(WriterRow, Option<Inventory>)> {
    let plain = backend.writer_row().await?;
    if format < SEALED_FORMAT {
        return Ok((plain, None));
    }
    let sealed = plain.as_sealed(&backend.writer_row_seal().await?);
    if sealed.is_none_or(|(writer_row, _)| writer_row != plain) {
        findings.add("the counters in table writer do not match their seal");
    }
    Ok(sealed.map_or((plain, None), |(writer_row, inventory)| (writer_row, Some(inventory))))
}

fn read_entries(meta: &Meta, format: u64, sealed: Option<Inventory>, findings: &mut Findings) -> Entries {
    let (mut entries, before) = (Entries::read(meta, format, findings), findings.count);
    if sealed.is_some_and(|sealed| sealed.entries_checksum != entries.checksum()) {
        if before == 0 {
            findings.add("schema_meta is not as it was last written");
        }
        // The watermark may be an earlier one, and would then readmit what was compacted.
        entries.losses.ts2_until_ms = Some(u64::MAX);
        // The usage mark may be an earlier one too, and events would then be added up twice.
        entries.usage.saved_through = u64::MAX;
    }
    entries
}
