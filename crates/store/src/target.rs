//! Fills an empty store. Until it is finished it is marked, and no learner will serve it.

use pointsman_registry::Registry;

use crate::StoreError;
use crate::backend::{Backend, Write};
use crate::entries::Entries;
use crate::error::Result;
use crate::head::Head;
use crate::journal::Checksums;
use crate::meta::COPY_UNFINISHED;
use crate::row::Row;
use crate::usage::{Directory, UsageMark, UsageRun, read_pages};
use crate::writer_row::{Inventory, WriterRow};

/// Keys written at a time.
const KEY_PAGE: usize = 1_000;
/// About how much usage is written at a time.
const USAGE_BYTES: usize = 4 << 20;

pub(crate) struct Target<'a> {
    pub backend: &'a mut dyn Backend,
    writer_row: WriterRow,
    /// See [`Directory::checksum`].
    usage_checksum: u32,
}

impl<'a> Target<'a> {
    pub async fn begin(backend: &'a mut dyn Backend) -> Result<Self> {
        let found = Head::read_sound(backend).await?;
        if found.writer_row.sequence > 0 || found.registry.arms() > 0 {
            return Err(StoreError::TargetNotEmpty);
        }
        backend.upgrade(&found.seals(found.inventory(None))).await?;
        let mut target = Self { backend, writer_row: found.writer_row, usage_checksum: 0 };
        target.mark_unfinished().await.map(|()| target)
    }

    pub async fn mark_unfinished(&mut self) -> Result<()> {
        self.write(Write { meta: vec![(COPY_UNFINISHED.into(), "1".into())], ..Write::default() }).await
    }

    pub async fn add_rows(&mut self, rows: Vec<Row>) -> Result<()> {
        self.write(Write { rows, ..Write::default() }).await
    }

    /// Writes the sound pages of the runs in `source`. A run that is whole comes out byte for byte.
    pub async fn add_usage(&mut self, source: &mut dyn Backend, usage: &Directory) -> Result<()> {
        let mut write = Write::default();
        for run in usage.runs() {
            let pages = Vec::from_iter(read_pages(source, &run.pages_of(None)).await?.into_iter().flatten());
            if !pages.is_empty() {
                let run = UsageRun::new(run.step, run.first_page, pages, &mut write.usage_rows);
                self.usage_checksum = self.usage_checksum.wrapping_add(run.checksum);
            }
            if write.bytes() >= USAGE_BYTES {
                self.write(std::mem::take(&mut write)).await?;
            }
        }
        self.write(write).await
    }

    /// Writes all the rest. The journal stays empty.
    pub async fn finish(
        &mut self,
        registry: &Registry,
        entries: &Entries,
        writer_row: WriterRow,
        newest_ms: u64,
    ) -> Result<()> {
        let mut states = Checksums::default();
        let rows =
            registry.stored_states().map(|(name, state)| (name.clone(), states.add_state(&name, state)));
        let mut rows: Vec<_> = rows.collect();
        while !rows.is_empty() {
            let keys = rows.split_off(rows.len().saturating_sub(KEY_PAGE));
            self.write(Write { keys, ..Write::default() }).await?;
        }
        let usage = UsageMark { runs_checksum: self.usage_checksum, ..entries.usage };
        let entries = Entries { usage, ..entries.clone() };
        let inventory = Inventory { states, entries_checksum: entries.checksum(), newest_ms };
        let mut meta = entries.rows();
        meta.push((COPY_UNFINISHED.into(), "0".into()));
        self.write(Write { writer_row, seal: writer_row.seal(inventory), meta, ..Write::default() }).await
    }

    async fn write(&mut self, write: Write<'_>) -> Result<()> {
        let writer_row = WriterRow { token: 0, commits: self.writer_row.commits + 1, ..write.writer_row };
        self.backend.write(Write { after: self.writer_row, writer_row, ..write }).await?;
        self.writer_row = writer_row;
        Ok(())
    }
}
