//! The stored form of some keys' sums in one step. Once released, any change here needs a new store format.
//!
//! ```text
//! page = the names of its arms, then (key, length, cell…)… in order of key
//! cell = arm's number, choice, completions, failures, costs, ratings, latencies, their buckets
//! ```
//!
//! Each value is in postcard's encoding. A key's length lets a reader skip it.

use hashbrown::HashMap;
use pointsman_protocol::{Choice, Name, is_in_family};
use serde::{Deserialize, Serialize};

use crate::latencies::Latencies;
use crate::moments::Moments;
use crate::sums::{Cell, UsageSums};

/// A page is closed once it reaches this size. With a typical last key, it fits two pages of SQLite or one of
/// PostgreSQL.
const FULL_BYTES: usize = 7_600;
/// A choice is stored as its place here.
const CHOICES: [Choice; 4] = [Choice::Learned, Choice::Sole, Choice::Control, Choice::Guarded];

/// Some keys' sums in one step. No key is split between the pages that were written together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Page {
    /// The first of its keys in sorted order, by which a reader finds the page.
    pub first_key: Name,
    /// The encoded sums, laid out as this module describes.
    pub bytes: Vec<u8>,
}

/// The error for bytes that cannot be decoded as a page.
#[derive(Debug, thiserror::Error)]
#[error("a page of usage cannot be read")]
pub struct Unreadable;

/// Adds up pages, whose keys may overlap, into pages in order of key.
///
/// # Errors
/// If some are not the bytes of a page.
pub fn merge(pages: &[Vec<u8>]) -> Result<Vec<Page>, Unreadable> {
    let mut writer = PageWriter::default();
    visit_keys(pages, None, |key, cells| writer.add(key, cells))?;
    Ok(writer.finish())
}

/// Shows each key of a family once and in order, with its cells added up over all the pages.
pub(crate) fn visit_keys<'a>(
    pages: &'a [Vec<u8>],
    family: Option<&str>,
    mut visit: impl FnMut(&'a str, &mut [Cell<&'a str>]),
) -> Result<(), Unreadable> {
    let (mut arms_of_pages, mut parts) = (Vec::new(), Vec::new());
    for (page, mut rest) in pages.iter().map(Vec::as_slice).enumerate() {
        arms_of_pages.push(take::<Vec<&str>>(&mut rest)?);
        while !rest.is_empty() {
            let (key, bytes): (&str, &[u8]) = take(&mut rest)?;
            if family.is_none_or(|name| key.starts_with(name) && is_in_family(key, family)) {
                parts.push((key, page, bytes));
            }
        }
    }
    parts.sort_by_key(|&(key, ..)| key);
    let mut cells = Vec::new();
    for parts in parts.chunk_by(|one, next| one.0 == next.0) {
        cells.clear();
        for &(_, page, mut rest) in parts {
            while !rest.is_empty() {
                cells.push(take_cell(&mut rest, &arms_of_pages[page])?);
            }
        }
        if parts.len() > 1 {
            add_up_alike(&mut cells);
        }
        visit(parts[0].0, &mut cells);
    }
    Ok(())
}

fn add_up_alike(cells: &mut Vec<Cell<&str>>) {
    cells.sort_by(|one, other| one.order().cmp(&other.order()));
    cells.dedup_by(|later, kept| {
        let is_alike = later.order() == kept.order();
        if is_alike {
            kept.sums.add(&later.sums);
        }
        is_alike
    });
}

#[derive(Default)]
pub(crate) struct PageWriter {
    pages: Vec<Page>,
    first_key: Option<Name>,
    arm_numbers: HashMap<Name, usize>,
    arms: Vec<u8>,
    keys: Vec<u8>,
    cells: Vec<u8>,
}

impl PageWriter {
    /// Keys must come in order.
    pub fn add(&mut self, key: &str, cells: &[Cell<impl AsRef<str>>]) {
        self.cells.clear();
        for Cell { arm, choice, sums } in cells {
            let number = self.number_of(arm.as_ref());
            let choice =
                CHOICES.iter().position(|known| known == choice).expect("no event has another choice");
            let moments = [sums.costs, sums.ratings, sums.latencies.moments].map(StoredMoments::from);
            put(&mut self.cells, &(number, choice, sums.completions, sums.failures, moments));
            put(&mut self.cells, &sums.latencies.buckets);
        }
        self.first_key.get_or_insert_with(|| key.into());
        put(&mut self.keys, &(key, self.cells.len()));
        self.keys.extend_from_slice(&self.cells);
        if self.arms.len() + self.keys.len() >= FULL_BYTES {
            self.end_page();
        }
    }

    pub fn finish(mut self) -> Vec<Page> {
        self.end_page();
        self.pages
    }

    fn number_of(&mut self, arm: &str) -> usize {
        self.arm_numbers.get(arm).copied().unwrap_or_else(|| {
            let number = self.arm_numbers.len();
            self.arm_numbers.insert(arm.into(), number);
            put(&mut self.arms, &arm);
            number
        })
    }

    fn end_page(&mut self) {
        let Some(first_key) = self.first_key.take() else { return };
        let mut bytes = Vec::with_capacity(16 + self.arms.len() + self.keys.len());
        put(&mut bytes, &self.arm_numbers.len());
        bytes.append(&mut self.arms);
        bytes.append(&mut self.keys);
        self.arm_numbers.clear();
        self.pages.push(Page { first_key, bytes });
    }
}

#[derive(Serialize, Deserialize)]
enum StoredMoments {
    Empty,
    Single(u64),
    Any(i64, i128, i128),
}

impl From<Moments> for StoredMoments {
    fn from(moments: Moments) -> Self {
        if moments == Moments::default() {
            return Self::Empty;
        }
        moments.single().map_or(Self::Any(moments.count, moments.sum, moments.squares), Self::Single)
    }
}

impl From<StoredMoments> for Moments {
    fn from(stored: StoredMoments) -> Self {
        match stored {
            StoredMoments::Empty => Self::default(),
            StoredMoments::Single(units) => Self::of(units),
            StoredMoments::Any(count, sum, squares) => Self { count, sum, squares },
        }
    }
}

fn take_cell<'a>(bytes: &mut &[u8], arms: &[&'a str]) -> Result<Cell<&'a str>, Unreadable> {
    let (arm, choice, completions, failures, moments): (usize, usize, _, _, [StoredMoments; 3]) =
        take(bytes)?;
    let [costs, ratings, moments] = moments.map(Moments::from);
    let latencies = Latencies { moments, buckets: take(bytes)? };
    let (&arm, &choice) = arms.get(arm).zip(CHOICES.get(choice)).ok_or(Unreadable)?;
    Ok(Cell { arm, choice, sums: UsageSums { completions, failures, costs, latencies, ratings } })
}

fn put(bytes: &mut Vec<u8>, value: &impl Serialize) {
    postcard::to_io(value, bytes).expect("a vector takes any bytes");
}

fn take<'a, Value: Deserialize<'a>>(bytes: &mut &'a [u8]) -> Result<Value, Unreadable> {
    let (value, rest) = postcard::take_from_bytes(bytes).map_err(|_| Unreadable)?;
    *bytes = rest;
    Ok(value)
}
