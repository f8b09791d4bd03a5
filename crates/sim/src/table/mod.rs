//! Reads a table of evaluation results, as evaluation tools and spreadsheets save it.

mod answers;
mod cells;
mod columns;
mod error;
mod sheet;
mod vocabulary;

use serde::Serialize;

use self::answers::{Gathered, Gatherer};
use self::cells::{Names, folded};
use self::columns::{Columns, Role};
pub use self::error::TableError;
use self::sheet::Sheet;
use self::vocabulary::Measure;

/// With more contexts than this, and fewer than two prompts to each, the column may hold passages of text.
const FEW_CONTEXTS: usize = 20;

/// Each model's result, from 0 to 1, for each prompt. It does not depend on the order of a file's rows or columns.
///
/// ```
/// # use pointsman_sim::{Layout, Table};
/// let layout = Layout::default();
/// let (wide, _) = Table::read(b"context,small,large\ncode,0.5,1\n", &layout)?;
/// let (long, _) = Table::read(b"id;category;model;score\n7;code;large;TRUE\n7;code;small;0,5\n", &layout)?;
/// assert_eq!(wide, long);
/// # Ok::<(), pointsman_sim::TableError>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub(crate) models: Vec<String>,
    /// The prompts that have none are in one with the empty name.
    pub(crate) contexts: Vec<String>,
    pub(crate) prompts: Vec<Prompt>,
}

#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub(crate) struct Prompt {
    pub context: usize,
    pub answers: Vec<Answer>,
}

/// In a [`Table`], every answer has a measure or none has.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) struct Answer {
    pub result: f64,
    pub cost_usd: Option<f64>,
    pub latency_ms: Option<f64>,
}

/// The user's hints on how to read a file whose header is not enough. The name `none` means that there is no
/// such column.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// The column of contexts, such as a task or a category. Each context becomes a key.
    pub context: Option<String>,
    /// The columns that tell prompts apart.
    pub id: Vec<String>,
    /// The column that names each row's model.
    pub model_column: Option<String>,
    /// The only models to read; all, if it is empty.
    pub models: Vec<String>,
    /// The column of results, in a table with a row for each prompt and model.
    pub result: Option<String>,
    /// The worst result and the best; 0 and 1 by default.
    pub scale: Option<[f64; 2]>,
    /// The column of costs. Where a row has every model, it is what follows a model's name in the heading.
    pub cost: Option<String>,
    /// The column of latencies, named as for `cost`.
    pub latency: Option<String>,
    /// The milliseconds in a unit of latency, for columns that do not name theirs.
    pub latency_unit_ms: Option<f64>,
    /// Columns to leave out.
    pub ignore: Vec<String>,
}

/// How a file was read.
#[derive(Clone, Debug, Serialize)]
pub struct Reading {
    /// Its format and its shape.
    pub format: String,
    /// Each role, with the columns that have it.
    pub columns: Vec<RoleColumns>,
    /// The prompts that were left out because some model has no result for them.
    pub left_out: usize,
    /// Sentences for the user on what was left out, rescaled or filled in.
    pub notes: Vec<String>,
}

/// The columns that were read in one way.
#[derive(Clone, Debug, Serialize)]
pub struct RoleColumns {
    /// What they were taken for.
    pub role: &'static str,
    /// Their names in the header.
    pub names: Vec<String>,
}

impl Table {
    /// Reads CSV or JSON Lines in UTF-8, with a row for each prompt or for each prompt and model.
    ///
    /// # Errors
    ///
    /// At the first thing that cannot be read without guessing.
    pub fn read(bytes: &[u8], layout: &Layout) -> Result<(Self, Reading), TableError> {
        let sheet = Sheet::parse(bytes)?;
        let (shape, roles) = Columns::settle(&sheet, layout)?;
        let gatherer = Gatherer { sheet: &sheet, roles: &roles, layout };
        let models = gatherer.models()?;
        let (complete, incomplete): (Vec<_>, Vec<_>) =
            gatherer.prompts(&models)?.into_iter().partition(|prompt| !prompt.answers.contains(&None));
        let mut notes = Vec::from_iter(note_left_out(&models, complete.len(), &incomplete)?);
        notes.extend(
            layout.scale.map(|[low, high]| format!("A result of {low} counts as 0, and one of {high} as 1.")),
        );

        let contexts = Names::of(complete.iter().map(|prompt| prompt.context));
        let count = contexts.spelled.len();
        if layout.context.is_none() && count > FEW_CONTEXTS.max(complete.len() / 2) {
            let name =
                sheet.header[roles.iter().position(|role| *role == Role::Context).unwrap_or(0)].clone();
            return Err(TableError::ManyContexts { name, contexts: count, prompts: complete.len() });
        }
        let prompts = complete.into_iter().map(|prompt| Prompt {
            context: contexts.position(prompt.context).expect("it is among those that were named"),
            answers: prompt.answers.into_iter().flatten().collect(),
        });
        let mut prompts: Vec<_> = prompts.collect();
        prompts.sort_by(|one, other| one.partial_cmp(other).expect("every number is finite"));
        let columns = describe(&sheet, &roles, &models);
        let mut table = Self { models: models.spelled, contexts: contexts.spelled, prompts };
        notes.extend(table.fill_gaps("cost", |answer| &mut answer.cost_usd));
        notes.extend(table.fill_gaps("latency", |answer| &mut answer.latency_ms));
        let format = format!("{}, {shape}", sheet.format);
        Ok((table, Reading { format, columns, left_out: incomplete.len(), notes }))
    }

    /// The names of its models, in order.
    pub fn models(&self) -> &[String] {
        &self.models
    }

    /// The names of its contexts, in order. Prompts that have none are in one with the empty name.
    pub fn contexts(&self) -> &[String] {
        &self.contexts
    }

    /// How many prompts it has.
    pub fn prompt_count(&self) -> usize {
        self.prompts.len()
    }

    /// The index of the model of this name, in any letter case.
    pub fn model(&self, name: &str) -> Option<usize> {
        self.models.iter().position(|model| folded(model) == folded(name))
    }

    /// Fills gaps in a measure with each model's mean, or drops the measure if some model has none. Returns a
    /// note of what it did.
    fn fill_gaps(&mut self, what: &str, measure: fn(&mut Answer) -> &mut Option<f64>) -> Option<String> {
        let (mut gaps, mut means) = (0, Vec::new());
        for model in 0..self.models.len() {
            let known = self.prompts.iter_mut().filter_map(|prompt| *measure(&mut prompt.answers[model]));
            let known = Vec::from_iter(known);
            gaps += self.prompts.len() - known.len();
            means.push((!known.is_empty()).then(|| known.iter().sum::<f64>() / known.len() as f64));
        }
        if gaps == 0 || means.iter().all(Option::is_none) {
            return None;
        }
        let unmeasured = means.iter().position(Option::is_none);
        for (answer, &mean) in
            self.prompts.iter_mut().flat_map(|prompt| prompt.answers.iter_mut().zip(&means))
        {
            *measure(answer) = measure(answer).or(mean).filter(|_| unmeasured.is_none());
        }
        Some(match unmeasured {
            Some(model) => format!("No {what} is used, because {:?} has none.", self.models[model]),
            None => format!("Answers with no {what}, which count at their model's mean: {gaps}."),
        })
    }
}

/// Describes the prompts that were left out for lacking some model's result, and fails if they are most of
/// them.
fn note_left_out(
    models: &Names,
    complete: usize,
    incomplete: &[Gathered],
) -> Result<Option<String>, TableError> {
    let Some(first) = incomplete.first() else { return Ok(None) };
    let lacks = |model: usize| incomplete.iter().filter(|prompt| prompt.answers[model].is_none()).count();
    let worst = (0..models.spelled.len()).max_by_key(|&model| lacks(model)).unwrap_or(0);
    let (model, lacks, prompts) = (models.spelled[worst].clone(), lacks(worst), complete + incomplete.len());
    if incomplete.len() > complete {
        return Err(TableError::Sparse { complete, prompts, model, lacks });
    }
    Ok(Some(format!(
        "Left out {} of {prompts} prompts for a missing result or an error, the first in row {}; {model:?} lacks {lacks}.",
        incomplete.len(),
        first.line
    )))
}

fn describe(sheet: &Sheet, roles: &[Role], models: &Names) -> Vec<RoleColumns> {
    let mut columns: Vec<RoleColumns> = Vec::new();
    for (index, (name, role)) in sheet.header.iter().zip(roles).enumerate() {
        let owner = match role {
            Role::Result(owner) | Role::Measure(owner, ..) | Role::Status(owner) => owner.as_deref(),
            _ => None,
        };
        let role = match role {
            _ if owner.is_some_and(|model| models.position(model).is_none()) => "not used",
            Role::Id => "id",
            Role::Context => "context",
            Role::Model => "model",
            Role::Result(_) => "result",
            Role::Measure(_, Measure::Cost, 1.0) => "cost in dollars",
            Role::Measure(_, Measure::Cost, _) => "cost in cents",
            Role::Measure(_, Measure::Latency, 1.0) => "latency in ms",
            Role::Measure(_, Measure::Latency, _) => "latency in s",
            Role::Status(_) | Role::Error => "errors",
            Role::Unused if name.is_empty() => continue,
            Role::Unused => "not used",
        };
        let name =
            match owner.filter(|&model| !folded(name).contains(&folded(model)) || folded(name) == "status") {
                Some(model) => format!("{name} of {model}"),
                None if name.is_empty() => format!("column {}", index + 1),
                None => name.clone(),
            };
        match columns.iter_mut().find(|known| known.role == role) {
            Some(known) => known.names.extend((!known.names.contains(&name)).then_some(name)),
            None => columns.push(RoleColumns { role, names: vec![name] }),
        }
    }
    columns.sort_by_key(|columns| columns.role == "not used");
    columns
}
