//! Numbers and names, as programs and people write them.

use std::collections::BTreeMap;

use unicode_normalization::UnicodeNormalization;

/// What a cell says of an answer.
#[derive(Clone, Copy)]
pub(super) enum Mark {
    /// A verdict or a percentage, which needs no scale.
    Share(f64),
    Number(f64),
}

impl Mark {
    pub fn of(cell: &str) -> Option<Self> {
        // Older releases of promptfoo put the verdict before the answer.
        let verdict = cell.strip_prefix('[').and_then(|rest| rest.split_once(']'));
        let verdict =
            verdict.map(|(verdict, _)| verdict).filter(|&verdict| matches!(verdict, "PASS" | "FAIL"));
        let cell = verdict.unwrap_or(cell).to_lowercase();
        match (cell.as_str(), cell.strip_suffix('%')) {
            ("true" | "yes" | "pass" | "passed" | "correct", _) => Some(Self::Share(1.0)),
            ("false" | "no" | "fail" | "failed" | "incorrect", _) => Some(Self::Share(0.0)),
            (_, Some(percent)) => number(&format!("{}e-2", percent.trim_end())).map(Self::Share),
            (cell, None) => number(cell).map(Self::Number),
        }
    }

    pub fn value(self) -> f64 {
        let (Self::Share(value) | Self::Number(value)) = self;
        value
    }
}

/// A finite number, with a decimal point or a decimal comma.
pub(super) fn number(cell: &str) -> Option<f64> {
    let plain = cell.nfkc().collect::<String>().replace(',', ".").replace('−', "-");
    plain.parse().ok().filter(|number: &f64| number.is_finite())
}

/// A name with single spaces.
fn tidy(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join(" ").nfc().collect()
}

/// A name in a form for comparing: lower case, normalised Unicode and single spaces.
pub(super) fn folded(name: &str) -> String {
    tidy(name).nfkc().collect::<String>().to_lowercase()
}

/// The words of a column's name: `latencyMs`, `latency_ms` and `Latency (ms)` have the same.
pub(super) fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut follows_lowercase) = (String::new(), false);
    for letter in name.chars() {
        spaced.extend((follows_lowercase && letter.is_uppercase()).then_some(' '));
        spaced.push(if letter.is_alphanumeric() { letter } else { ' ' });
        follows_lowercase = letter.is_lowercase();
    }
    folded(&spaced).split_whitespace().map(String::from).collect()
}

/// The distinct names among some cells, in an order that does not depend on theirs.
pub(super) struct Names {
    folded: Vec<String>,
    /// The most common spelling of each.
    pub spelled: Vec<String>,
}

impl Names {
    pub fn of<'a>(cells: impl Iterator<Item = &'a str>) -> Self {
        let mut counts = BTreeMap::<&str, usize>::new();
        cells.for_each(|cell| *counts.entry(cell).or_default() += 1);
        let mut best = BTreeMap::<String, (usize, &str)>::new();
        for (cell, count) in counts {
            let spelling = best.entry(folded(cell)).or_default();
            *spelling = (count, cell).max(*spelling);
        }
        let (folded, spelled) = best.into_iter().map(|(name, (_, cell))| (name, tidy(cell))).unzip();
        Self { folded, spelled }
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.folded.binary_search(&folded(name)).ok()
    }
}
