//! The flags and output that `replay` and `seed` share.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use pointsman_sim::{Layout, Reading, RoleColumns, Table};

use crate::status::printable;

#[derive(Args)]
pub struct TableFile {
    /// Evaluation results: CSV or JSON Lines, with a row for each prompt or for each prompt and model; or promptfoo's CSV
    #[arg(value_name = "FILE")]
    pub path: PathBuf,
    #[command(flatten)]
    columns: Columns,
}

#[derive(Args)]
#[command(next_help_heading = "Reading the file")]
struct Columns {
    /// The column of contexts, or none
    #[arg(long, value_name = "COLUMN")]
    context: Option<String>,
    /// The columns that tell prompts apart
    #[arg(long, value_delimiter = ',', value_name = "COLUMNS")]
    id: Vec<String>,
    /// The column that names each row's model, or none
    #[arg(long, value_name = "COLUMN")]
    model_column: Option<String>,
    /// Read these models only
    #[arg(long, value_delimiter = ',')]
    models: Vec<String>,
    /// The column of results, where a row has one model; for promptfoo, status or score
    #[arg(long, value_name = "COLUMN")]
    result: Option<String>,
    /// The worst result and the best, such as 1..10 [default: 0..1]
    #[arg(long, value_name = "WORST..BEST", value_parser = scale, allow_hyphen_values = true)]
    scale: Option<[f64; 2]>,
    /// Columns to leave out
    #[arg(long, value_delimiter = ',', value_name = "COLUMNS")]
    ignore: Vec<String>,
}

impl TableFile {
    /// `measures` says which costs and latencies to read.
    pub fn read(&self, measures: Layout) -> Result<(Table, Reading)> {
        let Columns { context, id, model_column, models, result, scale, ignore } = &self.columns;
        let layout = Layout {
            context: context.clone(),
            id: id.clone(),
            model_column: model_column.clone(),
            models: models.clone(),
            result: result.clone(),
            scale: *scale,
            ignore: ignore.clone(),
            ..measures
        };
        let read = || anyhow::Ok(Table::read(&std::fs::read(&self.path)?, &layout)?);
        read().with_context(|| format!("cannot read {}", self.path.display()))
    }
}

/// Describes how the file was read, so that the user can spot a misreading before trusting the figures.
pub fn describe(table: &Table, reading: &Reading) -> String {
    let roles = reading
        .columns
        .iter()
        .map(|RoleColumns { role, names }| format!("  {role}: {}", printable(&names.join(", "))));
    let counts = format!(
        "Prompts: {}. Models: {}. Contexts: {}.",
        table.prompt_count(),
        table.models().len(),
        table.contexts().len()
    );
    let lines = [format!("Read as {}.", reading.format)].into_iter().chain(roles).chain([counts]);
    Vec::from_iter(lines.chain(reading.notes.iter().cloned())).join("\n")
}

fn scale(text: &str) -> Result<[f64; 2], &'static str> {
    let ends = text.split_once("..").or(text.rsplit_once('-'));
    let ends =
        ends.and_then(|(low, high)| Some([low.trim().parse::<f64>().ok()?, high.trim().parse().ok()?]));
    ends.filter(|[low, high]| low < high && (high - low).is_finite())
        .ok_or("give the worst result and the best, as in 1..10")
}
