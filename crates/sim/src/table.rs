//! Reads a table of evaluation results, as programs and spreadsheets save it.

use std::collections::{BTreeMap, HashMap};

use csv::{ReaderBuilder, StringRecord, Trim};
use unicode_normalization::UnicodeNormalization;

/// As many arms as the learner allows a key.
const MAX_MODELS: usize = 256;
/// The rows that are looked at to tell the delimiter.
const SAMPLE_ROWS: usize = 200;
/// Labels of a last row that sums up the others.
const SUMMARIES: [&str; 6] = ["total", "totals", "grand total", "sum", "average", "mean"];

/// A row for each prompt, and a result from 0 to 1 for each model.
///
/// Columns named `context` and `item` are labels, one of nothing but words is skipped, and every other
/// is a model.
///
/// ```
/// # use pointsman_sim::Table;
/// let clean = Table::parse(b"context,small,large\ncode,0.5,1\n")?;
/// let saved = Table::parse(b"Results;;\r\n\r\nContext;small;large\r\nCode;0,5;TRUE\r\n")?;
/// assert_eq!(clean, saved);
/// # Ok::<(), pointsman_sim::TableError>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub(crate) models: Vec<String>,
    pub(crate) skipped: Vec<String>,
    pub(crate) contexts: usize,
    pub(crate) prompts: Vec<Prompt>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Prompt {
    pub context: usize,
    pub results: Vec<f64>,
}

/// Why a table cannot be read. Rows are lines of the file; they and the columns count from 1.
#[derive(Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum TableError {
    #[error("row {row} is not UTF-8 text; save the table as \"CSV UTF-8\"")]
    Encoding { row: usize },
    #[error("the table has no results; it needs a header, then a row for each prompt")]
    Empty,
    #[error("row {row} holds results, but no header above it names all of its {columns} columns")]
    NoHeader { row: usize, columns: usize },
    #[error(
        "the header in row {row} names {models} columns of results, and 2 to {MAX_MODELS} are needed, separated by commas, semicolons or tabs"
    )]
    ModelCount { row: usize, models: usize },
    #[error("row {row}, column {column}: the header already has a column {name:?}")]
    Repeated { row: usize, column: usize, name: String },
    #[error("row {row}, column {column}: {value:?} has no name above it in the header")]
    Unnamed { row: usize, column: usize, value: String },
    #[error(
        "row {row}, column {column} ({name:?}): the result is missing; fill it in, with 0 for no answer, or remove the row"
    )]
    Missing { row: usize, column: usize, name: String },
    #[error(
        "row {row}, column {column} ({name:?}): {value:?} is not a result from 0 to 1; correct it, or remove the column if it is no model's"
    )]
    NotAResult { row: usize, column: usize, name: String, value: String },
    #[error("row {row}, column {column}: {value:?} looks like a summary of the other rows; remove the row")]
    Summary { row: usize, column: usize, value: String },
}

#[derive(Clone, Copy, PartialEq)]
enum Column {
    Context,
    Item,
    Model,
    Words,
    Unnamed,
}

impl Table {
    /// Reads CSV in UTF-8, separated by commas, semicolons or tabs.
    ///
    /// # Errors
    ///
    /// At the first thing that cannot be read without guessing.
    pub fn parse(bytes: &[u8]) -> Result<Self, TableError> {
        let text = str::from_utf8(bytes)
            .map_err(|error| TableError::Encoding { row: line_at(bytes, error.valid_up_to()) })?;
        let records: Vec<_> = records(text, delimiter(text)).collect();
        let row =
            |record: &StringRecord| line_at(bytes, record.position().map_or(0, |at| at.byte() as usize));

        // Titles and notes above the header are narrower than the table, and hold no results.
        let width = usual_width(&records);
        let is_header = |record: &StringRecord| extent(record) >= width || results_in(record) > 1;
        let start = records.iter().position(is_header).ok_or(TableError::Empty)?;
        let (header, body) = (&records[start], &records[start + 1..]);
        if results_in(header) > 1 {
            return Err(TableError::NoHeader { row: row(header), columns: width });
        }
        let columns = columns(header, body, row(header))?;
        let last = body.last().ok_or(TableError::Empty)?;
        if let Some((index, value)) =
            last.iter().enumerate().find(|(_, cell)| SUMMARIES.contains(&&*folded(cell)))
        {
            return Err(TableError::Summary { row: row(last), column: index + 1, value: value.into() });
        }

        let mut contexts = HashMap::new();
        let prompts = body.iter().map(|record| {
            let (mut context, mut results) = (String::new(), Vec::new());
            for index in 0..columns.len().max(record.len()) {
                let (cell, column) = (record.get(index).unwrap_or(""), index + 1);
                let (name, value) = (|| header[index].into(), || cell.chars().take(40).collect());
                match (columns.get(index).unwrap_or(&Column::Unnamed), cell.is_empty()) {
                    (Column::Context, _) => context = folded(cell),
                    (Column::Item | Column::Words, _) | (Column::Unnamed, true) => {}
                    (Column::Unnamed, false) => {
                        return Err(TableError::Unnamed { row: row(record), column, value: value() });
                    }
                    (Column::Model, true) => {
                        return Err(TableError::Missing { row: row(record), column, name: name() });
                    }
                    (Column::Model, false) => results.push(result(cell).ok_or_else(|| {
                        TableError::NotAResult { row: row(record), column, name: name(), value: value() }
                    })?),
                }
            }
            let next = contexts.len();
            Ok(Prompt { context: *contexts.entry(context).or_insert(next), results })
        });
        let prompts = prompts.collect::<Result<_, _>>()?;
        let names = |kind| {
            header
                .iter()
                .zip(&columns)
                .filter(|(_, column)| **column == kind)
                .map(|(name, _)| name.into())
                .collect()
        };
        Ok(Self {
            models: names(Column::Model),
            skipped: names(Column::Words),
            contexts: contexts.len(),
            prompts,
        })
    }

    /// The columns that were skipped because they hold no number.
    pub fn skipped(&self) -> &[String] {
        &self.skipped
    }

    /// The index of the model of this name, in any letter case.
    pub(crate) fn model(&self, name: &str) -> Option<usize> {
        self.models.iter().position(|model| folded(model) == folded(name))
    }
}

fn columns(header: &StringRecord, body: &[StringRecord], row: usize) -> Result<Vec<Column>, TableError> {
    let is_words = |index: usize| {
        let mut cells =
            body.iter().filter_map(|record| record.get(index)).filter(|cell| !cell.is_empty()).peekable();
        cells.peek().is_some() && cells.all(|cell| number(cell).is_none())
    };
    let names: Vec<_> = header.iter().map(folded).collect();
    let columns: Vec<_> = (names.iter().enumerate().map(|(index, name)| match name.as_str() {
        "context" => Column::Context,
        "item" => Column::Item,
        // Data frames save their index first, without a name.
        "" if index == 0 => Column::Item,
        "" => Column::Unnamed,
        _ if is_words(index) => Column::Words,
        _ => Column::Model,
    }))
    .collect();
    let models = columns.iter().filter(|&&column| column == Column::Model).count();
    if !(2..=MAX_MODELS).contains(&models) {
        return Err(TableError::ModelCount { row, models });
    }
    match (0..names.len()).find(|&index| !names[index].is_empty() && names[..index].contains(&names[index])) {
        Some(index) => Err(TableError::Repeated { row, column: index + 1, name: header[index].into() }),
        None => Ok(columns),
    }
}

/// The rows that are not blank.
fn records(text: &str, delimiter: u8) -> impl Iterator<Item = StringRecord> {
    let reader = ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .trim(Trim::All)
        .from_reader(text.as_bytes());
    let records =
        reader.into_records().map(|record| record.expect("valid text in memory, of any width, always reads"));
    records.filter(|record| extent(record) > 0)
}

/// The delimiter that finds the most results. The comma loses a tie, since it may be a decimal one.
fn delimiter(text: &str) -> u8 {
    let merit = |&delimiter: &u8| {
        let sample: Vec<_> = records(text, delimiter).take(SAMPLE_ROWS).collect();
        (usual_width(&sample) > 1, sample.iter().map(results_in).sum::<usize>())
    };
    [b',', b'\t', b';'].into_iter().max_by_key(merit).unwrap_or(b',')
}

/// The cells up to the last that is filled.
fn extent(record: &StringRecord) -> usize {
    record.len() - record.iter().rev().take_while(|cell| cell.is_empty()).count()
}

fn usual_width(records: &[StringRecord]) -> usize {
    let mut counts = BTreeMap::new();
    records.iter().for_each(|record| *counts.entry(extent(record)).or_insert(0usize) += 1);
    counts.into_iter().max_by_key(|&(_, count)| count).map_or(0, |(width, _)| width)
}

fn results_in(record: &StringRecord) -> usize {
    record.iter().filter_map(result).count()
}

fn result(cell: &str) -> Option<f64> {
    number(cell).filter(|value| (0.0..=1.0).contains(value))
}

/// No result reaches a thousand, so a comma can only be a decimal comma.
fn number(cell: &str) -> Option<f64> {
    let cell = cell.to_lowercase().replace(',', ".");
    match (cell.as_str(), cell.strip_suffix('%')) {
        ("true" | "yes", _) => Some(1.0),
        ("false" | "no", _) => Some(0.0),
        (_, Some(percent)) => format!("{}e-2", percent.trim_end()).parse().ok(),
        (number, None) => number.parse().ok(),
    }
}

/// A name without the differences that typing brings.
fn folded(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join(" ").nfkc().collect::<String>().to_lowercase()
}

/// The line of the first thing at or after `offset`: a record's position lies before any blank lines.
fn line_at(bytes: &[u8], offset: usize) -> usize {
    let end = offset + bytes[offset..].iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
    let ends_line =
        |&at: &usize| bytes[at] == b'\n' || (bytes[at] == b'\r' && bytes.get(at + 1) != Some(&b'\n'));
    1 + (0..end).filter(ends_line).count()
}
