//! Every run's listing, in memory. A write is planned here first, and adopted once it has committed.

use std::collections::BTreeMap;

use pointsman_usage::{Page, Step};

use super::{UsageRun, UsageTableRow, read_pages};
use crate::Findings;
use crate::backend::{Backend, Write};
use crate::error::Result;
use crate::pages::Pages;

#[derive(Debug, Default)]
pub(crate) struct Directory {
    /// Each step's runs, oldest first. Every step here has at least one.
    pub steps: BTreeMap<Step, Vec<UsageRun>>,
    /// About what they take on disk.
    pub bytes: u64,
    /// The sum of the listings' checksums, which reveals a listing that is lost, extra or out of date.
    pub checksum: u32,
    last_page: i64,
}

/// What a write does to the directory.
#[derive(Debug)]
pub(crate) struct DirectoryPlan {
    pub checksum: u32,
    last_page: i64,
    added: Vec<UsageRun>,
    removed: Vec<(Step, i64)>,
}

impl Directory {
    /// Reads the listings that can be trusted, and adds the rest to `findings`.
    pub async fn read(
        backend: &mut dyn Backend,
        sealed_checksum: u32,
        findings: &mut Findings,
    ) -> Result<Self> {
        let (mut directory, mut listings, before) =
            (Self::default(), Pages::<UsageTableRow>::default(), findings.count);
        while let Some(rows) = listings.next(backend, findings).await? {
            for row in rows {
                match UsageRun::from_listing(&row) {
                    Some(run) => directory.insert(run),
                    None => {
                        findings.add(format_args!("usage row {} does not match its checksum", row.row_id))
                    }
                }
            }
        }
        if findings.count == before && directory.checksum != sealed_checksum {
            findings.add("usage_pages is not as it was last written");
        }
        Ok(directory)
    }

    /// Reads every page, and names the damaged ones. A learner can serve the store in spite of those.
    pub async fn check_pages(&self, backend: &mut dyn Backend, findings: &mut Findings) -> Result<()> {
        for run in self.runs() {
            let pages = run.pages_of(None);
            let found = read_pages(backend, &pages).await?;
            let damaged = pages.iter().zip(found).filter(|(_, found)| found.is_none());
            damaged.for_each(|(page, _)| findings.add_contained(page.fault()));
        }
        Ok(())
    }

    pub fn runs(&self) -> impl Iterator<Item = &UsageRun> {
        self.steps.values().flatten()
    }

    pub fn runs_of(&self, step: Step) -> &[UsageRun] {
        self.steps.get(&step).map_or(&[], Vec::as_slice)
    }

    pub fn plan(&self) -> DirectoryPlan {
        DirectoryPlan {
            checksum: self.checksum,
            last_page: self.last_page,
            added: Vec::new(),
            removed: Vec::new(),
        }
    }

    pub fn adopt(&mut self, DirectoryPlan { added, removed, .. }: DirectoryPlan) {
        for (step, first_page) in removed {
            let runs = self.steps.get_mut(&step).expect("the run is stored");
            for run in runs.extract_if(.., |run| run.first_page == first_page) {
                self.bytes -= run.bytes;
                self.checksum = self.checksum.wrapping_sub(run.checksum);
            }
            if runs.is_empty() {
                self.steps.remove(&step);
            }
        }
        added.into_iter().for_each(|run| self.insert(run));
    }

    fn insert(&mut self, run: UsageRun) {
        self.bytes += run.bytes;
        self.checksum = self.checksum.wrapping_add(run.checksum);
        self.last_page = self.last_page.max(run.page_ids().end - 1);
        let runs = self.steps.entry(run.step).or_default();
        runs.insert(runs.partition_point(|earlier| earlier.first_page < run.first_page), run);
    }
}

impl DirectoryPlan {
    pub fn add(&mut self, step: Step, pages: Vec<Page>, write: &mut Write) {
        let run = UsageRun::new(step, self.last_page + 1, pages, &mut write.usage_rows);
        self.checksum = self.checksum.wrapping_add(run.checksum);
        self.last_page = run.page_ids().end - 1;
        self.added.push(run);
    }

    pub fn remove(&mut self, run: &UsageRun, write: &mut Write) {
        write.deleted_usage_rows.extend(run.row_ids());
        self.checksum = self.checksum.wrapping_sub(run.checksum);
        self.removed.push((run.step, run.first_page));
    }
}
