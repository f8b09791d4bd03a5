//! A run is one step's sums, in pages that are sorted by key and have consecutive row ids. Its *listing* is one more
//! row, whose id is that of the first page negated, so that a start reads the listings alone.
//!
//! ```text
//! listing = CRC-32 of its row id and the rest, step's start, is short, (first key, length, CRC-32) of each page
//! ```

use std::ops::{Range, RangeInclusive};

use hashbrown::HashMap;
use pointsman_protocol::Name;
use pointsman_usage::{Page, Step};

use crate::backend::Backend;
use crate::error::Result;
use crate::{StoreError, seal};

/// About what a database needs for a row beside its value.
const ROW_BYTES: u64 = 40;

/// A row of `usage_pages`.
#[derive(Clone, Debug)]
pub(crate) struct UsageTableRow {
    pub row_id: i64,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug)]
pub(crate) struct UsageRun {
    pub step: Step,
    pub first_page: i64,
    /// The first key, length and checksum of each.
    pages: Vec<(Name, u32, u32)>,
    /// The checksum of its listing.
    pub checksum: u32,
    pub bytes: u64,
}

impl UsageRun {
    /// Makes a run of at least one page, and adds its rows to `rows`.
    pub fn new(step: Step, first_page: i64, pages: Vec<Page>, rows: &mut Vec<UsageTableRow>) -> Self {
        let listed =
            |page: &Page| (page.first_key.clone(), page.bytes.len() as u32, page_checksum(&page.bytes));
        let body = (step.at_ms, step.is_short, Vec::from_iter(pages.iter().map(listed)));
        let body = postcard::to_stdvec(&body).expect("a vector takes any bytes");
        let checksum = listing_checksum(-first_page, &body);
        let listing =
            UsageTableRow { row_id: -first_page, bytes: [&checksum.to_le_bytes(), &body[..]].concat() };
        let run = Self::from_listing(&listing).expect("it was just written");
        rows.push(listing);
        rows.extend(
            (first_page..).zip(pages).map(|(row_id, page)| UsageTableRow { row_id, bytes: page.bytes }),
        );
        run
    }

    /// `None` if the row is not as it was written.
    pub fn from_listing(UsageTableRow { row_id, bytes }: &UsageTableRow) -> Option<Self> {
        let (stated, body) = bytes.split_first_chunk()?;
        let checksum = Some(listing_checksum(*row_id, body)).filter(|sum| sum.to_le_bytes() == *stated)?;
        let (at_ms, is_short, pages): (_, _, Vec<(Name, u32, u32)>) = postcard::from_bytes(body).ok()?;
        let page_bytes: u64 = pages.iter().map(|&(_, bytes, _)| ROW_BYTES + u64::from(bytes)).sum();
        let bytes = ROW_BYTES + bytes.len() as u64 + page_bytes;
        Some(Self { step: Step { at_ms, is_short }, first_page: -row_id, pages, checksum, bytes })
    }

    pub fn page_ids(&self) -> Range<i64> {
        self.first_page..self.first_page + self.pages.len() as i64
    }

    /// Its listing and its pages.
    pub fn row_ids(&self) -> [RangeInclusive<i64>; 2] {
        [-self.first_page..=-self.first_page, self.first_page..=self.page_ids().end - 1]
    }

    /// The pages that may hold keys of the family, in order.
    pub fn pages_of(&self, family: Option<&str>) -> Vec<PageRef<'_>> {
        let count_up_to = |key: &str| self.pages.partition_point(|(first_key, ..)| first_key.as_str() <= key);
        let between = |from: &str, to: &str| count_up_to(from).saturating_sub(1)..count_up_to(to);
        let mut places = match family {
            None => Vec::from_iter(0..self.pages.len()),
            // The key itself, and then the keys under it. "0" is the character after "/". The ranges are
            // separate because `chat-old` sorts between `chat` and `chat/code`.
            Some(key) => between(key, key).chain(between(&format!("{key}/"), &format!("{key}0"))).collect(),
        };
        places.dedup();
        places.into_iter().map(|place| PageRef { run: self, place }).collect()
    }
}

/// One page of a run.
#[derive(Clone, Copy)]
pub(crate) struct PageRef<'a> {
    run: &'a UsageRun,
    place: usize,
}

impl PageRef<'_> {
    pub fn bytes(self) -> usize {
        self.run.pages[self.place].1 as usize
    }

    pub fn step(self) -> Step {
        self.run.step
    }

    /// What to say if it is damaged.
    pub fn fault(self) -> String {
        let (row_id, first_key, at_ms) = (self.row_id(), &self.run.pages[self.place].0, self.step().at_ms);
        format!(
            "usage row {row_id} (the step at {at_ms}, keys from {first_key:?}) is missing or does not match its checksum"
        )
    }

    fn row_id(self) -> i64 {
        self.run.first_page + self.place as i64
    }
}

/// Each of these pages, or `None` for one that is missing or damaged.
pub(crate) async fn read_pages(
    backend: &mut dyn Backend,
    pages: &[PageRef<'_>],
) -> Result<Vec<Option<Page>>> {
    let neighbours = pages.chunk_by(|one, next| one.row_id() + 1 == next.row_id());
    let ranges = Vec::from_iter(neighbours.map(|pages| pages[0].row_id()..=pages[pages.len() - 1].row_id()));
    let (mut found, mut parts) = (HashMap::new(), vec![ranges]);
    while let Some(part) = parts.pop().filter(|part| !part.is_empty()) {
        match backend.usage_rows(&part, i64::MAX).await {
            // Retry row by row, so that damage to the database's structure loses only the rows that it
            // touches.
            Err(StoreError::Damaged(_)) => {
                let rows = Vec::from_iter(part.into_iter().flatten());
                parts.extend(rows.iter().filter(|_| rows.len() > 1).map(|&row_id| vec![row_id..=row_id]));
            }
            rows => found.extend(rows?.into_iter().map(|row| (row.row_id, row.bytes))),
        }
    }
    let checked = pages.iter().map(|page| {
        let (first_key, _, checksum) = &page.run.pages[page.place];
        let bytes = found.remove(&page.row_id()).filter(|bytes| page_checksum(bytes) == *checksum)?;
        Some(Page { first_key: first_key.clone(), bytes })
    });
    Ok(checked.collect())
}

fn page_checksum(bytes: &[u8]) -> u32 {
    seal::checksum("usage", bytes)
}

fn listing_checksum(row_id: i64, body: &[u8]) -> u32 {
    seal::checksum(&row_id.to_string(), body)
}
