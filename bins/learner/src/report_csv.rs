//! Rows of usage as CSV that is safe to open in a spreadsheet.

use anyhow::Result;
use pointsman_protocol::{UsageFigures, UsageRow};

use crate::idle_keys::date;

const COLUMNS: [&str; 13] = [
    "time",
    "at_ms",
    "arm",
    "choice",
    "completions",
    "failures",
    "cost_usd",
    "priced_completions",
    "timed_completions",
    "latency_p50_ms",
    "latency_p95_ms",
    "ratings",
    "mean_rating",
];

/// A cell that starts with one of these is a formula, in some spreadsheet.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// The CSV text, with no line break at the end. `other_arms` is the name for a row that has no arm.
pub fn text(rows: &[UsageRow], other_arms: &str) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(COLUMNS)?;
    for &UsageRow { at_ms, ref arm, choice, figures } in rows {
        let UsageFigures { completions, failures, cost_usd, priced_completions, timed_completions, .. } =
            figures;
        writer.serialize((
            (date(at_ms), at_ms, inert(arm.as_deref().unwrap_or(other_arms)), choice),
            (completions, failures, cost_usd, priced_completions, timed_completions),
            (figures.latency_p50_ms, figures.latency_p95_ms, figures.ratings, figures.mean_rating),
        ))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?.trim_end().into())
}

/// Puts an apostrophe before anything that a spreadsheet would run as a formula. That includes text after a
/// semicolon, which starts a new cell in many locales.
fn inert(name: &str) -> String {
    let is_formula = |part: &str| {
        part.trim_start_matches(|letter: char| letter.is_whitespace() || letter == '"')
            .starts_with(FORMULA_STARTS)
    };
    let parts = name.split(';').map(|part| if is_formula(part) { format!("'{part}") } else { part.into() });
    Vec::from_iter(parts).join(";")
}
