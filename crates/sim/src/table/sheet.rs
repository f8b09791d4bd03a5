//! Turns CSV or JSON Lines into a header and rows of text.

use std::collections::{BTreeMap, BTreeSet};

use csv::{ReaderBuilder, StringRecord, Trim};
use serde_json::Value;

use super::TableError;
use super::cells::{Mark, folded};

/// The rows that are looked at to tell the delimiter.
const SAMPLE_ROWS: usize = 200;
/// Labels of a last row that sums up the others.
const SUMMARIES: [&str; 6] = ["total", "totals", "grand total", "sum", "average", "mean"];
/// Every row gets a cell for every field, so objects whose fields all differ would exhaust memory.
const MAX_FIELDS: usize = 2_000;

pub(super) struct Sheet {
    pub format: &'static str,
    /// Whether a point may separate thousands, as it does where spreadsheets save with semicolons.
    pub may_group_by_points: bool,
    pub header: Vec<String>,
    pub rows: Vec<Row>,
}

pub(super) struct Row {
    /// Its line in the file.
    pub line: usize,
    cells: StringRecord,
}

impl Row {
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).unwrap_or("")
    }
}

impl Sheet {
    pub fn parse(bytes: &[u8]) -> Result<Self, TableError> {
        let text = str::from_utf8(bytes)
            .map_err(|error| TableError::Encoding { row: Lines::of(bytes).at(error.valid_up_to()) })?;
        let text = text.trim_start_matches('\u{feff}');
        let is_json = text.trim_start().trim_start_matches('[').trim_start().starts_with('{');
        let sheet = if is_json { Self::of_json(text) } else { Self::of_csv(text) }?;
        if sheet.rows.is_empty() { Err(TableError::Empty) } else { Ok(sheet) }
    }

    /// The cells of a column that are not empty.
    pub fn filled(&self, column: usize) -> impl Iterator<Item = &str> + Clone {
        self.rows.iter().map(move |row| row.cell(column)).filter(|cell| !cell.is_empty())
    }

    fn of_csv(text: &str) -> Result<Self, TableError> {
        let (delimiter, lines) = (delimiter(text), Lines::of(text.as_bytes()));
        let records: Vec<_> = records(text, delimiter).collect();
        // A record's position lies before any blank lines.
        let line = |record: &StringRecord| {
            let rest = &text.as_bytes()[record.position().map_or(0, |at| at.byte() as usize)..];
            lines.at(text.len() - rest.len() + rest.iter().take_while(|byte| b"\r\n".contains(byte)).count())
        };

        // Titles and notes above the header are narrower than the table, and hold no results.
        let width = usual_width(&records);
        let is_header = |record: &StringRecord| extent(record) >= width || marks_in(record) > 1;
        let start = records.iter().position(is_header).ok_or(TableError::Empty)?;
        let (header, body) = (&records[start], &records[start + 1..]);
        if marks_in(header) > 1 {
            return Err(TableError::NoHeader { row: line(header), columns: width });
        }
        let mut last_labels =
            body.last().into_iter().flatten().enumerate().filter(|(_, cell)| !cell.is_empty());
        if let Some((index, value)) =
            last_labels.next().filter(|(_, cell)| SUMMARIES.contains(&&*folded(cell)))
        {
            let row = line(&body[body.len() - 1]);
            return Err(TableError::Summary { row, column: index + 1, value: value.into() });
        }
        for record in body {
            // Data frames save their index first, without a name.
            let is_unnamed = |&(index, cell): &(usize, &str)| {
                index > 0 && !cell.is_empty() && header.get(index).is_none_or(str::is_empty)
            };
            if let Some((index, cell)) = record.iter().enumerate().find(is_unnamed) {
                let value = cell.chars().take(40).collect();
                return Err(TableError::Unnamed { row: line(record), column: index + 1, value });
            }
        }
        // Files that were joined end to end repeat their header.
        let rows = body.iter().filter(|&record| record != header);
        Ok(Self {
            format: "CSV",
            may_group_by_points: delimiter == b';',
            header: header.iter().map(String::from).collect(),
            rows: rows.map(|record| Row { line: line(record), cells: record.clone() }).collect(),
        })
    }

    fn of_json(text: &str) -> Result<Self, TableError> {
        // Python writes a missing number as NaN, which is not JSON.
        let text = &text.replace("\": NaN", "\": null").replace("\":NaN", "\":null");
        let (lines, mut objects) = (Lines::of(text.as_bytes()), Vec::new());
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
        loop {
            let line = lines.at(text.len() - text[values.byte_offset()..].trim_start().len());
            let Some(value) = values.next() else { break };
            let items =
                match value.map_err(|error| TableError::Json { row: line, cause: error.to_string() })? {
                    Value::Array(items) => items,
                    value => vec![value],
                };
            for item in items {
                if !item.is_object() {
                    return Err(TableError::Json {
                        row: line,
                        cause: "it holds another kind of value".into(),
                    });
                }
                let mut fields = BTreeMap::new();
                flatten(String::new(), item, &mut fields);
                objects.push((line, fields));
            }
        }
        let header: BTreeSet<_> = objects.iter().flat_map(|(_, fields)| fields.keys()).collect();
        if header.len() > MAX_FIELDS {
            return Err(TableError::Fields { fields: header.len(), most: MAX_FIELDS });
        }
        let rows = objects.iter().map(|(line, fields)| Row {
            line: *line,
            cells: header.iter().map(|&name| fields.get(name).map_or("", |cell| cell.trim())).collect(),
        });
        let (rows, header) = (rows.collect(), header.iter().map(|&name| name.clone()).collect());
        Ok(Self { format: "JSON Lines", may_group_by_points: false, header, rows })
    }
}

/// Names a nested field by its path, as in `usage.cost`.
fn flatten(path: String, value: Value, fields: &mut BTreeMap<String, String>) {
    match value {
        Value::Object(object) => {
            for (name, value) in object {
                flatten(if path.is_empty() { name } else { format!("{path}.{name}") }, value, fields);
            }
        }
        Value::Null => _ = fields.insert(path, String::new()),
        Value::String(text) => _ = fields.insert(path, text),
        value => _ = fields.insert(path, value.to_string()),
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
        (usual_width(&sample) > 1, sample.iter().map(marks_in).sum::<usize>())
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

/// How many cells hold results. Words such as `correct` do not count, since they also name columns in a
/// header.
fn marks_in(record: &StringRecord) -> usize {
    let is_name = |cell: &str| ["correct", "incorrect", "pass", "passed", "failed"].contains(&cell);
    record.iter().filter(|cell| !is_name(cell)).filter_map(Mark::of).count()
}

/// Where each line of a text ends.
struct Lines(Vec<usize>);

impl Lines {
    fn of(bytes: &[u8]) -> Self {
        let ends_line =
            |&at: &usize| bytes[at] == b'\n' || (bytes[at] == b'\r' && bytes.get(at + 1) != Some(&b'\n'));
        Self((0..bytes.len()).filter(ends_line).collect())
    }

    fn at(&self, offset: usize) -> usize {
        1 + self.0.partition_point(|&end| end < offset)
    }
}
