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

    pub fn print(&self) {
        let columns = distinct(self.samples.iter().map(|sample| sample.1));
        println!("\n| {} | {} |\n|---{}|", self.title, columns.join(" | "), "|---:".repeat(columns.len()));
        for measure in distinct(self.samples.iter().map(|sample| sample.0)) {
            let cells: Vec<_> = columns.iter().map(|column| self.median(measure, column)).collect();
            println!("| {measure} | {} |", cells.join(" | "));
        }
    }

    fn median(&self, measure: &str, column: &str) -> String {
        let samples = self.samples.iter().filter(|sample| (sample.0, sample.1) == (measure, column));
        let mut figures: Vec<_> = samples.map(|sample| sample.2).collect();
        figures.sort_by(f64::total_cmp);
        match figures.get(figures.len() / 2) {
            Some(median) if *median >= 20_000.0 => format!("{:.0}k", median / 1000.0),
            Some(median) if *median < 10.0 => format!("{median:.1}"),
            Some(median) => format!("{median:.0}"),
            None => String::new(),
        }
    }
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = std::collections::HashSet::new();
    names.filter(|name| seen.insert(*name)).collect()
}
