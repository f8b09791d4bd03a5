//! The columns of a table with a row for each prompt.

use super::{Columns, Role};
use crate::table::TableError;
use crate::table::cells::folded;
use crate::table::vocabulary::{Measure, model_of};

impl Columns<'_> {
    pub(super) fn settle_wide(&mut self) -> Result<(), TableError> {
        let is_chosen = |column: usize| {
            let name = &self.sheet.header[column];
            self.layout.models.iter().any(|model| [name, model_of(name)].map(folded).contains(&folded(model)))
        };
        let is_id = |column: usize| self.headings[column].is_id() || self.counts_up(column);
        let ids = self.open(|column| !is_chosen(column) && is_id(column));
        let results = self.open(|column| {
            let heading = &self.headings[column];
            let is_other = heading.measure().is_some() || heading.is_no_result() || heading.is_context();
            self.holds_marks(column) && (is_chosen(column) || !(is_other || is_id(column)))
        });
        let is_modelless = |&&column: &&usize| self.headings[column].is_bare_result();
        if let Some(&column) = results.iter().find(is_modelless).filter(|_| self.layout.models.is_empty()) {
            return Err(TableError::Modelless(self.sheet.header[column].clone()));
        }
        self.give(ids, Role::Id);
        let models = Vec::from_iter(results.iter().map(|&column| model_of(&self.sheet.header[column])));
        for (&column, &model) in results.iter().zip(&models) {
            self.claim(column, Role::Result(Some(model.into())), "one model's result")?;
        }
        for column in self.open(|column| self.headings[column].measure().is_some()) {
            let heading = &self.headings[column];
            let owners = models.iter().filter_map(|&model| {
                let rest = heading.without(model)?;
                Some((model, rest.measure()?, rest))
            });
            let Some((model, measure, rest)) = owners.max_by_key(|(model, ..)| model.len()) else {
                if heading.is_bare_measure() || !self.layout.models.is_empty() || !self.holds_marks(column) {
                    continue;
                }
                return Err(TableError::Ownerless(self.sheet.header[column].clone()));
            };
            let choice = if measure == Measure::Cost { &self.layout.cost } else { &self.layout.latency };
            // Here the flag names what follows the model's name, as in `total_cost`.
            let is_wanted = |name: &String| rest.without(name).is_some_and(|left| left.is(&[""]));
            if choice.as_ref().is_none_or(is_wanted) {
                let role = self.measure(column, &rest, measure, Some(model))?;
                self.claim(column, role, "one model's cost or latency")?;
            }
        }
        Ok(())
    }
}
