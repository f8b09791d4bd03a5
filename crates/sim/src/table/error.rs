//! Why a table cannot be read.

use pointsman_protocol::MAX_ARMS_PER_KEY;

/// Why a table cannot be read. Rows are lines of the file; they and the columns count from 1.
#[derive(Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum TableError {
    #[error("row {row} is not UTF-8 text; save the table as \"CSV UTF-8\"")]
    Encoding { row: usize },
    #[error("row {row} is not a JSON object: {cause}")]
    Json { row: usize, cause: String },
    #[error("the objects have {fields} different fields, and the most is {most}")]
    Fields { fields: usize, most: usize },
    #[error("the table has no results; it needs a header, then a row for each prompt")]
    Empty,
    #[error("row {row} holds results, but no header above it names all of its {columns} columns")]
    NoHeader { row: usize, columns: usize },
    #[error(
        "the table needs results of 2 to {MAX_ARMS_PER_KEY} models, and has those of {0:?}; name the models' columns with --models, or the column that holds their names with --model-column"
    )]
    ModelCount(Vec<String>),
    #[error("column {column}: the header already has a column {name:?}")]
    Repeated { column: usize, name: String },
    #[error("row {row}, column {column}: {value:?} has no name above it in the header")]
    Unnamed { row: usize, column: usize, value: String },
    #[error("row {row}, column {column}: {value:?} looks like a summary of the other rows; remove the row")]
    Summary { row: usize, column: usize, value: String },
    #[error("{flag} names {name:?}, but the table has only {known:?}")]
    Unknown { flag: &'static str, name: String, known: Vec<String> },
    #[error("{flag} names {name:?}, which picks no column in this shape of table ({shape})")]
    Unapplied { flag: &'static str, name: String, shape: &'static str },
    #[error("any of {columns:?} could be {what}; choose with {flag}")]
    Ambiguous { what: &'static str, columns: Vec<String>, flag: &'static str },
    #[error(
        "there is a row for each prompt and model, but no column is known to be {what}; name one of {columns:?} with {flag}"
    )]
    Lacking { what: &'static str, columns: Vec<String>, flag: &'static str },
    #[error(
        "the column {0:?} looks like a cost or a latency, but of none of the models; leave it out with --ignore, or name all the models with --models"
    )]
    Ownerless(String),
    #[error(
        "the column {0:?} holds results, but of no named model; name the column that holds each row's model with --model-column, or leave this one out with --ignore"
    )]
    Modelless(String),
    #[error("the column {0:?} is a price for tokens, and not the cost of a call; leave it out with --ignore")]
    TokenPrice(String),
    #[error("the column {0:?} does not say its unit; give --latency-unit ms or --latency-unit s")]
    Unit(String),
    #[error(
        "the column {name:?} has {contexts} values for {prompts} prompts, so it may be text and not a context; give --context none, or --context {name:?} if it is one"
    )]
    ManyContexts { name: String, contexts: usize, prompts: usize },
    #[error(
        "row {row}, column {column} ({name:?}): {value:?} is not a result from {low} to {high}; give the scale of the results, as in --scale {likely}, or leave the column out with --ignore"
    )]
    NotAResult {
        row: usize,
        column: usize,
        name: String,
        value: String,
        low: f64,
        high: f64,
        likely: &'static str,
    },
    #[error(
        "row {row}, column {column} ({name:?}): {value:?} is not plainly a number from 0 to {most}; write it with no unit and no separator of thousands, or leave the column out with --ignore"
    )]
    NotAMeasure { row: usize, column: usize, name: String, value: String, most: f64 },
    #[error(
        "rows {first} and {row} both hold a result of {model:?} for one prompt; name the columns that tell prompts apart with --id, or the one that tells its providers apart with --model-column"
    )]
    Twice { first: usize, row: usize, model: String },
    #[error(
        "only {complete} of {prompts} prompts have a result for every model, and {model:?} lacks {lacks}; choose the models with --models, or check what tells prompts apart (--id)"
    )]
    Sparse { complete: usize, prompts: usize, model: String, lacks: usize },
}
