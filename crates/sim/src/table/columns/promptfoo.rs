//! The columns of promptfoo's CSV export.

use super::{Columns, Role};
use crate::table::TableError;
use crate::table::cells::{Mark, folded};
use crate::table::sheet::Sheet;

impl Columns<'_> {
    /// promptfoo heads each column of answers `[provider] prompt`. The verdict follows, or in older releases is in it.
    pub(super) fn is_promptfoo_answer(&self, column: usize) -> bool {
        let has_verdict = |cell: &str| cell.starts_with("[PASS]") || cell.starts_with("[FAIL]");
        provider(&self.sheet.header[column]).is_some()
            && (self.status_of(column).is_some() || self.sheet.filled(column).any(has_verdict))
    }

    fn status_of(&self, answer: usize) -> Option<usize> {
        self.headings.get(answer + 1).filter(|next| next.is(&["status"])).map(|_| answer + 1)
    }

    pub(super) fn settle_promptfoo(&mut self, answers: &[usize]) -> Result<(), TableError> {
        let Sheet { header, rows, .. } = self.sheet;
        // The test's variables come first. All that follows belongs to some answer.
        self.give(answers[0]..header.len(), Role::Unused);
        for &answer in answers {
            let shares_provider =
                |&other: &usize| other != answer && provider(&header[other]) == provider(&header[answer]);
            let name = provider(&header[answer]).filter(|_| !answers.iter().any(shares_provider));
            let model = Some(name.unwrap_or(&header[answer]).to_string());
            let status = self.status_of(answer).unwrap_or(answer);
            let score = Some(answer + 2)
                .filter(|&next| self.headings.get(next).is_some_and(|next| next.is(&["score"])));
            let differs = |&score: &usize| {
                let marks =
                    rows.iter().filter_map(|row| Mark::of(row.cell(status)).zip(Mark::of(row.cell(score))));
                marks.into_iter().any(|(status, score)| status.value() != score.value())
            };
            let result = match (self.layout.result.as_deref().map(folded).as_deref(), score) {
                (Some("score"), Some(score)) => score,
                (None, Some(score)) if differs(&score) => {
                    let columns = self.names(&[status, score]);
                    return Err(TableError::Ambiguous { what: "the result", columns, flag: "--result" });
                }
                (None | Some("status"), _) => status,
                (Some(name), _) => {
                    let known =
                        ["Status"].into_iter().chain(score.map(|_| "Score")).map(String::from).collect();
                    return Err(TableError::Unknown { flag: "--result", name: name.into(), known });
                }
            };
            self.give([status], Role::Status(model.clone()));
            self.claim(result, Role::Result(model), "one model's result")?;
        }
        Ok(())
    }
}

fn provider(name: &str) -> Option<&str> {
    name.strip_prefix('[')?.split_once(']').map(|(provider, _)| provider)
}
