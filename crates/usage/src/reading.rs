//! Makes an answer from pages, a step at a time, in memory that does not grow with the range.

use std::cmp::Reverse;
use std::ops::Range;

use hashbrown::HashMap;
use pointsman_protocol::{ArmUsage, Choice, MAX_USAGE_ARMS, MAX_USAGE_ROWS, Name, Usage, UsageRow};

use crate::comparison::Strata;
use crate::page::visit_keys;
use crate::summary::summary;
use crate::sums::UsageSums;
use crate::{Step, Unreadable};

/// Why there is no answer.
#[derive(Debug, thiserror::Error)]
pub enum ReadingError {
    /// It would have more than [`MAX_USAGE_ROWS`].
    #[error("the answer would have over {MAX_USAGE_ROWS} rows")]
    TooManyRows,
    /// One of the pages cannot be decoded.
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
}

/// Adds up pages, step by step, into the answer to one query of usage.
#[derive(Debug)]
pub struct Reading {
    family: Option<String>,
    range_ms: Range<u64>,
    row_ms: u64,
    arms: ArmTotals,
    /// The start of the rows that are being added up, and their sums by arm's number and choice.
    open_at_ms: u64,
    open: HashMap<(usize, Choice), UsageSums>,
    rows: Vec<UsageRow>,
    strata: Strata,
}

/// The arms met so far, by number. The last may stand for many, and has no name.
#[derive(Debug, Default)]
struct ArmTotals {
    numbers: HashMap<Name, usize>,
    totals: Vec<(Option<String>, UsageSums)>,
}

impl Reading {
    /// Starts a query of one family, or of all keys. Each row covers `row_ms`, or by default the whole range.
    pub fn new(family: Option<String>, range_ms: Range<u64>, row_ms: Option<u64>) -> Self {
        Self {
            family,
            open_at_ms: range_ms.start,
            range_ms,
            row_ms: row_ms.unwrap_or(u64::MAX),
            arms: ArmTotals::default(),
            open: HashMap::new(),
            rows: Vec::new(),
            strata: Strata::default(),
        }
    }

    /// Adds all the pages of a step that may hold the family's keys. Steps must come in order, each once.
    ///
    /// # Errors
    /// If the answer grows too large, or a page cannot be read.
    pub fn add(&mut self, step: Step, pages: &[Vec<u8>]) -> Result<(), ReadingError> {
        let elapsed_ms = step.at_ms.saturating_sub(self.range_ms.start);
        let at_ms = self.range_ms.start + elapsed_ms - elapsed_ms % self.row_ms;
        if at_ms != self.open_at_ms {
            self.close_rows();
            self.open_at_ms = at_ms;
        }
        visit_keys(pages, self.family.as_deref(), |key, cells| {
            for cell in cells.iter_mut() {
                cell.sums.drop_impossible_ratings();
                if !cell.sums.is_empty() {
                    self.open.entry((self.arms.number(cell.arm), cell.choice)).or_default().add(&cell.sums);
                }
            }
            self.strata.add(step, key, cells);
        })?;
        if self.rows.len() + self.open.len() > MAX_USAGE_ROWS {
            Err(ReadingError::TooManyRows)
        } else {
            Ok(())
        }
    }

    /// The answer, with `kept_from_ms` and `hourly_until_ms` left for the store to fill in.
    pub fn finish(mut self) -> Usage {
        self.close_rows();
        let mut total = UsageSums::default();
        self.arms.totals.iter().for_each(|(_, sums)| total.add(sums));
        let arms = self.arms.totals.into_iter().map(|(arm, sums)| ArmUsage { arm, figures: sums.figures() });
        let mut arms = Vec::from_iter(arms);
        arms.sort_by_cached_key(|it| (Reverse(it.figures.completions + it.figures.failures), it.arm.clone()));
        let comparison = self.strata.compare();
        Usage {
            from_ms: self.range_ms.start,
            to_ms: self.range_ms.end,
            kept_from_ms: None,
            hourly_until_ms: None,
            summary: summary(comparison.as_ref(), &self.rows),
            rows: self.rows,
            arms,
            total: total.figures(),
            comparison,
        }
    }

    fn close_rows(&mut self) {
        let first = self.rows.len();
        for ((number, choice), sums) in self.open.drain() {
            let (arm, total) = &mut self.arms.totals[number];
            total.add(&sums);
            self.rows.push(UsageRow {
                at_ms: self.open_at_ms,
                arm: arm.clone(),
                choice,
                figures: sums.figures(),
            });
        }
        self.rows[first..]
            .sort_by(|one, other| (&one.arm, one.choice as u8).cmp(&(&other.arm, other.choice as u8)));
    }
}

impl ArmTotals {
    fn number(&mut self, arm: &str) -> usize {
        if let Some(&number) = self.numbers.get(arm) {
            return number;
        }
        let number = self.numbers.len();
        if number < MAX_USAGE_ARMS {
            self.numbers.insert(arm.into(), number);
            self.totals.push((Some(arm.into()), UsageSums::default()));
        } else if self.totals.len() == number {
            self.totals.push((None, UsageSums::default()));
        }
        number
    }
}
