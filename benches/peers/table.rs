/// Figures by measure and system, printed as a Markdown table of medians.
pub struct Table {
    title: &'static str,
    samples: Vec<(&'static str, &'static str, f64)>,
}

impl Table {
    pub fn new(title: &'static str) -> Self {
        Self { title, samples: Vec::new() }
    }

    pub fn add(&mut self, measure: &'static str, column: &'static str, figure: f64) {
        eprintln!("{measure}, {column}: {figure:.0}");
        self.samples.push((measure, column, figure));
    }

    /// Adds the column `title`: the medians of `own`, divided by the best of those of `peers`.
    pub fn add_ratios(&mut self, title: &'static str, own: &str, peers: &[&str]) {
        for measure in distinct(self.samples.iter().map(|sample| sample.0)) {
            let better = if measure.ends_with("(events/s)") { f64::max } else { f64::min };
            let best = peers.iter().filter_map(|peer| self.median(measure, peer)).reduce(better);
            self.samples
                .extend(self.median(measure, own).zip(best).map(|(own, best)| (measure, title, own / best)));
        }
    }

    pub fn print(&self) {
        let columns = distinct(self.samples.iter().map(|sample| sample.1));
        println!("\n| {} | {} |\n|---{}|", self.title, columns.join(" | "), "|---:".repeat(columns.len()));
        for measure in distinct(self.samples.iter().map(|sample| sample.0)) {
            let cells: Vec<_> = columns.iter().map(|column| cell(self.median(measure, column))).collect();
            println!("| {measure} | {} |", cells.join(" | "));
        }
    }

    fn median(&self, measure: &str, column: &str) -> Option<f64> {
        let samples = self.samples.iter().filter(|sample| (sample.0, sample.1) == (measure, column));
        let mut figures: Vec<_> = samples.map(|sample| sample.2).collect();
        figures.sort_by(f64::total_cmp);
        figures.get(figures.len() / 2).copied()
    }
}

fn cell(figure: Option<f64>) -> String {
    match figure {
        Some(figure) if figure >= 20_000.0 => format!("{:.0}k", figure / 1000.0),
        Some(figure) if figure < 10.0 => format!("{figure:.2}"),
        Some(figure) => format!("{figure:.0}"),
        None => String::new(),
    }
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = std::collections::HashSet::new();
    names.filter(|name| seen.insert(*name)).collect()
}
