//! Gathers the cells of each prompt and model.

use std::collections::HashMap;

use pointsman_protocol::{MAX_ARMS_PER_KEY, MAX_COST_USD, MAX_LATENCY_MS};

use super::cells::{Mark, Names, folded, number};
use super::columns::Role;
use super::sheet::{Row, Sheet};
use super::vocabulary::Measure;
use super::{Answer, Layout, TableError};

/// What judges write where they could give no score.
const NO_SCORE: f64 = -1.0;

/// A prompt that some models may not have answered.
pub(super) struct Gathered<'a> {
    /// Its first line in the file.
    pub line: usize,
    pub context: &'a str,
    pub answers: Vec<Option<Answer>>,
}

pub(super) struct Gatherer<'a> {
    pub sheet: &'a Sheet,
    pub roles: &'a [Role],
    pub layout: &'a Layout,
}

impl<'a> Gatherer<'a> {
    fn with_role(&self, role: Role) -> impl Iterator<Item = usize> {
        (0..self.roles.len()).filter(move |&column| self.roles[column] == role)
    }

    pub fn models(&self) -> Result<Names, TableError> {
        let in_header = self.roles.iter().filter_map(|role| match role {
            Role::Result(model) => model.as_deref(),
            _ => None,
        });
        let in_rows = self.with_role(Role::Model).flat_map(|column| self.sheet.filled(column));
        let mut models = Names::of(in_header.chain(in_rows));
        if !self.layout.models.is_empty() {
            let find = |name: &String| {
                let position = models.position(name).or(models.position(super::vocabulary::model_of(name)));
                let unknown = || TableError::Unknown {
                    flag: "--models",
                    name: name.clone(),
                    known: models.spelled.clone(),
                };
                position.map(|model| models.spelled[model].as_str()).ok_or_else(unknown)
            };
            models =
                Names::of(self.layout.models.iter().map(find).collect::<Result<Vec<_>, _>>()?.into_iter());
        }
        if !(2..=MAX_ARMS_PER_KEY).contains(&models.spelled.len()) {
            models.spelled.truncate(MAX_ARMS_PER_KEY + 1);
            return Err(TableError::ModelCount(models.spelled));
        }
        Ok(models)
    }

    pub fn prompts(&self, models: &Names) -> Result<Vec<Gathered<'a>>, TableError> {
        let (context, model_column) =
            (self.with_role(Role::Context).next(), self.with_role(Role::Model).next());
        let blank = |row: &'a Row| Gathered {
            line: row.line,
            context: context.map_or("", |column| row.cell(column)),
            answers: vec![None; models.spelled.len()],
        };
        let Some(model_column) = model_column else {
            self.check_last_row()?;
            let columns = Vec::from_iter(models.spelled.iter().map(|model| self.columns_of(Some(model))));
            let prompt = |row| {
                let answers =
                    columns.iter().map(|columns| self.answer(row, columns)).collect::<Result<_, _>>()?;
                Ok(Gathered { answers, ..blank(row) })
            };
            return self.sheet.rows.iter().map(prompt).collect();
        };
        let (ids, columns) = (Vec::from_iter(self.with_role(Role::Id).chain(context)), self.columns_of(None));
        let (mut prompts, mut places, mut lines) = (Vec::new(), HashMap::new(), HashMap::new());
        for row in &self.sheet.rows {
            let name = row.cell(model_column);
            let model = models.position(name);
            // A row that names no model still shows that its prompt is incomplete.
            if model.is_none() && !name.is_empty() {
                continue;
            }
            let id = Vec::from_iter(ids.iter().map(|&column| folded(row.cell(column))));
            let place = *places.entry(id).or_insert_with(|| {
                prompts.push(blank(row));
                prompts.len() - 1
            });
            // Skip a row with no result. If another row has one, this was a failed call that was retried.
            let Some((model, answer)) = model.zip(self.answer(row, &columns)?) else { continue };
            if let Some(first) = lines.insert((place, model), row.line) {
                return Err(TableError::Twice { first, row: row.line, model: name.into() });
            }
            prompts[place].answers[model] = Some(answer);
        }
        Ok(prompts)
    }

    /// A spreadsheet's row of averages often has no label, and is then the only one with no id.
    fn check_last_row(&self) -> Result<(), TableError> {
        let Some((last, others @ [_, _, ..])) = self.sheet.rows.split_last() else { return Ok(()) };
        let is_odd =
            |&id: &usize| last.cell(id).is_empty() && others.iter().all(|row| !row.cell(id).is_empty());
        let first_value = (0..self.roles.len()).find(|&column| !last.cell(column).is_empty());
        match self.with_role(Role::Id).find(is_odd).and(first_value) {
            Some(column) => Err(TableError::Summary {
                row: last.line,
                column: column + 1,
                value: self.quote(last, column).1,
            }),
            None => Ok(()),
        }
    }

    /// The columns that tell of this model's answers, or with `None` of each row's own model's.
    fn columns_of(&self, model: Option<&str>) -> Vec<usize> {
        let tells = |&column: &usize| match &self.roles[column] {
            Role::Result(owner) | Role::Measure(owner, ..) | Role::Status(owner) => {
                owner.as_deref().map(folded) == model.map(folded)
            }
            role => *role == Role::Error,
        };
        (0..self.roles.len()).filter(tells).collect()
    }

    fn answer(&self, row: &Row, columns: &[usize]) -> Result<Option<Answer>, TableError> {
        let has_failed = |&column: &usize| match self.roles[column] {
            Role::Status(_) => row.cell(column).eq_ignore_ascii_case("error"),
            Role::Error => {
                !["", "0", "false", "no", "none", "null", "nan"].contains(&&*folded(row.cell(column)))
            }
            _ => false,
        };
        if columns.iter().any(has_failed) {
            return Ok(None);
        }
        let (mut result, mut cost_usd, mut latency_ms) = (None, None, None);
        for &column in columns {
            match self.roles[column] {
                Role::Result(_) => result = self.result(row, column)?,
                Role::Measure(_, Measure::Cost, unit) => {
                    cost_usd = self.measure(row, column, Measure::Cost, unit)?
                }
                Role::Measure(_, measure, unit) => latency_ms = self.measure(row, column, measure, unit)?,
                _ => {}
            }
        }
        Ok(result.map(|result| Answer { result, cost_usd, latency_ms }))
    }

    fn result(&self, row: &Row, column: usize) -> Result<Option<f64>, TableError> {
        let [low, high] = self.layout.scale.unwrap_or([0.0, 1.0]);
        let result = match Mark::of(row.cell(column)) {
            None => return Ok(None),
            Some(Mark::Number(NO_SCORE)) if self.layout.scale.is_some() && low > NO_SCORE => return Ok(None),
            Some(Mark::Number(number)) => (number - low) / (high - low),
            Some(Mark::Share(share)) => share,
        };
        if (0.0..=1.0).contains(&result) {
            return Ok(Some(result));
        }
        let values = Vec::from_iter(self.sheet.filled(column).filter_map(Mark::of).map(Mark::value));
        let likely = match (values.contains(&0.0), values.iter().copied().fold(0.0, f64::max)) {
            (_, ..=1.0) => "-1..1",
            (true, ..=5.0) => "0..5",
            (false, ..=5.0) => "1..5",
            (true, ..=10.0) => "0..10",
            (false, ..=10.0) => "1..10",
            _ => "0..100",
        };
        let (name, value) = self.quote(row, column);
        Err(TableError::NotAResult { row: row.line, column: column + 1, name, value, low, high, likely })
    }

    fn measure(
        &self,
        row: &Row,
        column: usize,
        measure: Measure,
        unit: f64,
    ) -> Result<Option<f64>, TableError> {
        let cell = row.cell(column).trim_matches(|letter: char| letter == '$' || letter.is_whitespace());
        // A spreadsheet's errors, such as #DIV/0!, are gaps too.
        if !cell.contains(char::is_numeric) || cell.starts_with('#') {
            return Ok(None);
        }
        // A latency such as 1,250 ms is ambiguous: the comma may group thousands or mark decimals. Refuse it.
        let is_separator = |letter| letter == ',' || (letter == '.' && self.sheet.may_group_by_points);
        let may_be_grouped = (measure, unit) == (Measure::Latency, 1.0)
            && cell
                .split_once(is_separator)
                .is_some_and(|(before, after)| before.len() <= 3 && after.len() == 3);
        let most = if measure == Measure::Cost { MAX_COST_USD } else { MAX_LATENCY_MS };
        let value = number(cell).map(|number| number * unit);
        value.filter(|value| !may_be_grouped && (0.0..=most).contains(value)).map(Some).ok_or_else(|| {
            let (name, value) = self.quote(row, column);
            TableError::NotAMeasure { row: row.line, column: column + 1, name, value, most: most / unit }
        })
    }

    fn quote(&self, row: &Row, column: usize) -> (String, String) {
        (self.sheet.header[column].clone(), row.cell(column).chars().take(40).collect())
    }
}
