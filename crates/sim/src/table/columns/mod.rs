//! Settles which column is what, or refuses where that would be a guess.

mod promptfoo;
mod wide;

use std::collections::HashSet;

use super::cells::{Mark, folded, number};
use super::sheet::Sheet;
use super::vocabulary::{Heading, Measure};
use super::{Layout, TableError};

/// Fewer rows than this may count up by chance.
const LEAST_ROWS_OF_AN_INDEX: usize = 6;
const GAPS: [&str; 9] = ["n/a", "#n/a", "na", "nan", "null", "none", "-", "error", "timeout"];
const WIDE: &str = "a row for each prompt";

/// What a column holds. A role that belongs to one model carries its name, or `None` where each row names its
/// own.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Role {
    Id,
    Context,
    Model,
    Result(Option<String>),
    /// The last field is the size of the column's unit, in dollars or milliseconds.
    Measure(Option<String>, Measure, f64),
    /// Says `ERROR` where there was no answer to judge.
    Status(Option<String>),
    /// Holds an error message where there was no answer.
    Error,
    Unused,
}

pub(super) struct Columns<'a> {
    sheet: &'a Sheet,
    layout: &'a Layout,
    headings: Vec<Heading>,
    /// Each column's role; `None` until it has been decided.
    roles: Vec<Option<Role>>,
}

impl<'a> Columns<'a> {
    /// The table's shape in words, and each column's role.
    pub fn settle(sheet: &'a Sheet, layout: &'a Layout) -> Result<(&'static str, Vec<Role>), TableError> {
        let headings = sheet.header.iter().map(|name| Heading::of(name)).collect();
        let mut columns = Self { sheet, layout, headings, roles: vec![None; sheet.header.len()] };
        for (flag, names, role) in
            [("--ignore", &layout.ignore, Role::Unused), ("--id", &layout.id, Role::Id)]
        {
            for name in names {
                let column = columns.named(flag, name)?;
                columns.roles[column] = Some(role.clone());
            }
        }
        let is_answer =
            |&column: &usize| columns.roles[column].is_none() && columns.is_promptfoo_answer(column);
        let answers = Vec::from_iter((0..sheet.header.len()).filter(is_answer));
        let shape = if answers.is_empty() {
            columns.check_distinct()?;
            columns.settle_context()?;
            if columns.settle_model()? {
                columns.settle_long()?;
                "a row for each prompt and model"
            } else {
                columns.settle_wide()?;
                WIDE
            }
        } else {
            columns.settle_promptfoo(&answers)?;
            columns.settle_context()?;
            "promptfoo's export"
        };
        columns.check_applied(shape)?;
        Ok((shape, columns.roles.into_iter().map(|role| role.unwrap_or(Role::Unused)).collect()))
    }

    /// Refuses a flag that matched no column, since the user would assume that it worked.
    fn check_applied(&self, shape: &'static str) -> Result<(), TableError> {
        let has = |test: fn(&Role) -> bool| self.roles.iter().flatten().any(test);
        let Layout { model_column, result, cost, latency, .. } = self.layout;
        for (flag, name, is_applied) in [
            ("--model-column", model_column, has(|role| *role == Role::Model)),
            ("--result", result, shape != WIDE),
            ("--cost", cost, has(|role| matches!(role, Role::Measure(_, Measure::Cost, _)))),
            ("--latency", latency, has(|role| matches!(role, Role::Measure(_, Measure::Latency, _)))),
        ] {
            if let Some(name) = name.clone().filter(|name| !is_applied && name != "none") {
                return Err(TableError::Unapplied { flag, name, shape });
            }
        }
        Ok(())
    }

    fn named(&self, flag: &'static str, name: &str) -> Result<usize, TableError> {
        let found = self.sheet.header.iter().position(|known| folded(known) == folded(name));
        found.ok_or_else(|| TableError::Unknown { flag, name: name.into(), known: self.sheet.header.clone() })
    }

    /// The columns that are not empty, have no role yet and pass the test.
    fn open(&self, test: impl Fn(usize) -> bool) -> Vec<usize> {
        let is_open =
            |&column: &usize| self.roles[column].is_none() && self.sheet.filled(column).next().is_some();
        (0..self.roles.len()).filter(is_open).filter(|&column| test(column)).collect()
    }

    fn names(&self, columns: &[usize]) -> Vec<String> {
        columns.iter().map(|&column| self.sheet.header[column].clone()).collect()
    }

    /// The column that the flag names, or else the only candidate.
    fn one(
        &self,
        what: &'static str,
        (flag, name): (&'static str, &Option<String>),
        candidates: Vec<usize>,
    ) -> Result<Option<usize>, TableError> {
        match (name.as_deref(), &candidates[..]) {
            (Some("none"), _) | (None, []) => Ok(None),
            (Some(name), _) => self.named(flag, name).map(Some),
            (None, &[column]) => Ok(Some(column)),
            (None, _) => Err(TableError::Ambiguous { what, columns: self.names(&candidates), flag }),
        }
    }

    fn give(&mut self, columns: impl IntoIterator<Item = usize>, role: Role) {
        columns.into_iter().for_each(|column| self.roles[column] = Some(role.clone()));
    }

    fn check_distinct(&self) -> Result<(), TableError> {
        let mut seen = HashSet::new();
        let mut names = self.sheet.header.iter().enumerate();
        match names.find(|(_, name)| !name.is_empty() && !seen.insert(folded(name))) {
            Some((index, name)) => Err(TableError::Repeated { column: index + 1, name: name.clone() }),
            None => Ok(()),
        }
    }

    /// Whether at least half of the column's cells are results. Cells that mark a gap, such as `n/a`, are not
    /// counted.
    fn holds_marks(&self, column: usize) -> bool {
        let cells =
            self.sheet.filled(column).filter(|cell| !GAPS.iter().any(|gap| gap.eq_ignore_ascii_case(cell)));
        let marks = cells.clone().filter_map(Mark::of).count();
        2 * marks >= cells.count() && (marks > 0 || self.sheet.filled(column).next().is_none())
    }

    fn counts_up(&self, column: usize) -> bool {
        let numbers = Vec::from_iter(self.sheet.rows.iter().map(|row| number(row.cell(column))));
        numbers.len() >= LEAST_ROWS_OF_AN_INDEX
            && numbers.windows(2).all(|pair| pair[0].is_some_and(|before| pair[1] == Some(before + 1.0)))
    }

    fn settle_context(&mut self) -> Result<(), TableError> {
        let candidates = self.open(|column| self.headings[column].is_context());
        let outright = candidates.iter().find(|&&column| self.headings[column].is(&["context"]));
        let candidates = outright.map_or(candidates.clone(), |&column| vec![column]);
        let context = self.one("the context", ("--context", &self.layout.context), candidates)?;
        self.give(context, Role::Context);
        Ok(())
    }

    /// Returns whether a column names each row's model.
    fn settle_model(&mut self) -> Result<bool, TableError> {
        let find = |test: fn(&Heading) -> bool| {
            self.open(|column| test(&self.headings[column]) && !self.holds_marks(column))
        };
        let varies = |&column: &usize| self.sheet.filled(column).collect::<HashSet<_>>().len() > 1;
        let mut candidates = find(Heading::is_model);
        if candidates.is_empty() {
            candidates.extend(find(Heading::is_provider).into_iter().filter(varies));
        }
        let model = self.one("the model", ("--model-column", &self.layout.model_column), candidates)?;
        self.give(model, Role::Model);
        Ok(model.is_some())
    }

    fn settle_long(&mut self) -> Result<(), TableError> {
        let lacking = |columns: &Self, what, flag| {
            Err(TableError::Lacking { what, columns: columns.names(&columns.open(|_| true)), flag })
        };
        let results = self.open(|column| self.headings[column].is_result() && self.holds_marks(column));
        let Some(result) = self.one("the result", ("--result", &self.layout.result), results)? else {
            return lacking(self, "the result", "--result");
        };
        self.give([result], Role::Result(None));
        for (measure, what, flag) in [
            (Measure::Cost, "the cost", ("--cost", &self.layout.cost)),
            (Measure::Latency, "the latency", ("--latency", &self.layout.latency)),
        ] {
            let candidates = self.open(|column| self.headings[column].measure() == Some(measure));
            if let Some(column) = self.one(what, flag, candidates)? {
                self.roles[column] = Some(self.measure(column, &self.headings[column], measure, None)?);
            }
        }
        self.give(self.open(|column| self.headings[column].is(&["status"])), Role::Status(None));
        self.give(self.open(|column| self.headings[column].is(&["error", "error message"])), Role::Error);
        if self.layout.id.is_empty() {
            // An id that no two rows share is the row's own, and not its prompt's.
            let is_shared = |column| {
                self.sheet.filled(column).collect::<HashSet<_>>().len() < self.sheet.filled(column).count()
            };
            let find = |test: fn(&Heading) -> bool| {
                self.open(|column| test(&self.headings[column]) && is_shared(column))
            };
            let Some(ids) =
                [find(Heading::is_id), find(Heading::is_prompt)].into_iter().find(|ids| !ids.is_empty())
            else {
                return lacking(self, "the prompt's id", "--id");
            };
            // Ids often start again in each context.
            self.give([ids, find(Heading::is_context)].concat(), Role::Id);
        }
        Ok(())
    }

    /// Gives a column a role that no other may have.
    fn claim(&mut self, column: usize, role: Role, what: &'static str) -> Result<(), TableError> {
        let is_rival = |other: &Option<Role>| match (other, &role) {
            (Some(Role::Result(Some(one))), Role::Result(Some(other))) => folded(one) == folded(other),
            (Some(Role::Measure(one, kind, _)), Role::Measure(other, same, _)) => {
                (one, kind) == (other, same)
            }
            _ => false,
        };
        if let Some(rival) = self.roles.iter().position(is_rival) {
            return Err(TableError::Ambiguous {
                what,
                columns: self.names(&[rival, column]),
                flag: "--ignore",
            });
        }
        self.roles[column] = Some(role);
        Ok(())
    }

    fn measure(
        &self,
        column: usize,
        heading: &Heading,
        measure: Measure,
        model: Option<&str>,
    ) -> Result<Role, TableError> {
        if heading.is_token_price() {
            return Err(TableError::TokenPrice(self.sheet.header[column].clone()));
        }
        let given = self.layout.latency_unit_ms.filter(|_| measure == Measure::Latency);
        let unit = heading
            .unit(measure)
            .or(given)
            .ok_or_else(|| TableError::Unit(self.sheet.header[column].clone()))?;
        Ok(Role::Measure(model.map(String::from), measure, unit))
    }
}
