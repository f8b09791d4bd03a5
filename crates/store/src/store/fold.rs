//! Keeps the journal short. `registry` must always be as committed.

use pointsman_registry::Registry;

use super::Store;
use crate::backend::Write;
use crate::error::Result;
use crate::journal::FOLD_BYTES;

impl Store {
    /// Whether the next [`tidy`](Self::tidy) will wait for a commit.
    pub fn is_fold_due(&self) -> bool {
        self.journal.is_fold_due()
    }

    /// Call this after each commit. It folds a part of the journal if that is due, and then leaves the database
    /// to its own upkeep.
    ///
    /// # Errors
    /// If the fold did not commit, or that is not known. Nothing is lost.
    pub async fn tidy(&mut self, registry: &Registry) -> Result<()> {
        if self.journal.is_fold_due() {
            let budget_bytes = self.journal.take_owed_bytes();
            self.fold(registry, budget_bytes).await?;
        }
        self.backend.start_upkeep();
        Ok(())
    }

    /// Folds the whole journal, which spares the next start from reading it.
    ///
    /// # Errors
    /// If a step did not commit, or that is not known. Nothing is lost.
    pub async fn fold_all(&mut self, registry: &Registry) -> Result<()> {
        while !self.journal.is_empty() {
            self.fold(registry, 4 * FOLD_BYTES).await?;
        }
        Ok(())
    }

    pub(super) async fn fold(&mut self, registry: &Registry, budget_bytes: u64) -> Result<()> {
        let mut write = Write { writer_row: self.writer_row, ..Write::default() };
        let plan = self.journal.plan_fold(registry, budget_bytes, &mut write);
        self.write_with(write, self.inventory, None, plan).await
    }
}
