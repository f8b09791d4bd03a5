//! What a server has spent so far, from Linux's `/proc`. It shows which resource limits a rate.

use std::fs;
use std::path::Path;

use crate::table::Table;

/// `/proc` counts processor time in hundredths of a second.
const MICROS_PER_TICK: f64 = 10_000.0;

pub struct Spent {
    processor_micros: f64,
    /// Of the thread on which sqlx runs SQLite.
    sqlite_micros: f64,
    written_bytes: f64,
}

impl Spent {
    pub fn by(process_id: u32) -> Self {
        let process = Path::new("/proc").join(process_id.to_string());
        let threads = fs::read_dir(process.join("task")).unwrap().flatten().map(|thread| thread.path());
        let is_sqlite = |thread: &Path| {
            fs::read_to_string(thread.join("comm")).is_ok_and(|name| name.starts_with("sqlx"))
        };
        let io = fs::read_to_string(process.join("io")).unwrap();
        Self {
            processor_micros: processor_micros(&process),
            sqlite_micros: threads
                .filter(|thread| is_sqlite(thread))
                .map(|thread| processor_micros(&thread))
                .sum(),
            written_bytes: io
                .lines()
                .find_map(|line| line.strip_prefix("write_bytes: "))
                .unwrap()
                .parse()
                .unwrap(),
        }
    }

    /// Adds what each of `events` has cost since `before`, in rows with these titles.
    pub fn report(
        &self,
        before: &Self,
        events: usize,
        table: &mut Table,
        titles: [&'static str; 3],
        column: &'static str,
    ) {
        let figures = |spent: &Self| [spent.processor_micros, spent.sqlite_micros, spent.written_bytes];
        for ((title, after), before) in titles.into_iter().zip(figures(self)).zip(figures(before)) {
            if after > before {
                table.add(title, column, (after - before) / events as f64);
            }
        }
    }
}

/// User time and system time are the 12th and 13th fields after the name.
fn processor_micros(task: &Path) -> f64 {
    let stat = fs::read_to_string(task.join("stat")).unwrap();
    let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
    fields.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap() * MICROS_PER_TICK).sum()
}
