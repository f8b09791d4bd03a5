use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A bar on a terminal, and a log line at each tenth elsewhere.
pub struct Progress {
    bar: ProgressBar,
    doing: &'static str,
    tenths: u64,
}

impl Progress {
    pub fn new(doing: &'static str) -> Self {
        let style = ProgressStyle::with_template("{prefix} {wide_bar} {percent}%, {eta} left")
            .expect("the template is valid");
        let bar = ProgressBar::no_length()
            .with_style(style)
            .with_prefix(doing)
            .with_finish(ProgressFinish::AndClear);
        Self { bar, doing, tenths: 0 }
    }

    pub fn show(&mut self, done: u64, all: u64) {
        self.bar.set_length(all);
        self.bar.set_position(done);
        let tenths = (done * 10).checked_div(all).unwrap_or(10).min(10);
        if self.bar.is_hidden() && std::mem::replace(&mut self.tenths, tenths) != tenths {
            tracing::info!("{}: {}%", self.doing, tenths * 10);
        }
    }
}
