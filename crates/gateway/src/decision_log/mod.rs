//! The decision log: a JSON line for each decision and each report.
//!
//! A caller only copies its line to memory, and a dedicated thread does all I/O. So a full disk or a stalled
//! reader loses lines, but never delays a request.

mod line;
mod output;

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use metrics::Counter;
use parking_lot::{Condvar, Mutex};

pub(crate) use self::line::{Entry, Line};
use self::output::Output;
use crate::Moment;
use crate::failure_log::LogThrottle;
use crate::instruments::described_counter;

/// Lines are dropped while this much is waiting.
const BACKLOG_BYTES: usize = 4 << 20;
/// The time between writes. Lines gather meanwhile, so that few callers have to wake the thread.
const PAUSE: Duration = Duration::from_millis(10);
/// How long a shutdown waits for the last lines to be taken.
const EXIT_PATIENCE: Duration = Duration::from_secs(1);

/// Its thread ends when it is dropped, after the last lines.
pub(crate) struct DecisionLog(Arc<Shared>);

struct Shared {
    backlog: Mutex<Backlog>,
    changed: Condvar,
    dropped: Counter,
}

#[derive(Default)]
struct Backlog {
    lines: Vec<u8>,
    /// How many lines were dropped after these, for lack of room.
    dropped: u64,
    is_writing: bool,
    is_closed: bool,
}

impl DecisionLog {
    pub fn start(path: &Path) -> io::Result<Self> {
        let output = Output::open(path)?;
        let dropped = described_counter(
            "gateway.bandit.decision_log.dropped.total",
            "Lines of the decision log that found no room, or could not be written",
        );
        let shared = Arc::new(Shared { backlog: Mutex::default(), changed: Condvar::new(), dropped });
        let log = Self(shared.clone());
        std::thread::Builder::new().name("decision-log".into()).spawn(move || shared.write_all(output))?;
        Ok(log)
    }

    pub fn write(&self, line: &Line) {
        let mut text = Vec::with_capacity(1_024);
        line.append_to(&mut text);
        let mut backlog = self.0.backlog.lock();
        if backlog.lines.len() < BACKLOG_BYTES {
            backlog.lines.extend(text);
            self.0.changed.notify_one();
        } else {
            backlog.dropped += 1;
            self.0.dropped.increment(1);
        }
    }

    /// Waits briefly until every line is written.
    pub async fn drain(&self) {
        let is_busy = |backlog: &Backlog| backlog.is_writing || !backlog.lines.is_empty();
        let written = async {
            while is_busy(&self.0.backlog.lock()) {
                tokio::time::sleep(PAUSE).await;
            }
        };
        _ = tokio::time::timeout(EXIT_PATIENCE, written).await;
    }
}

impl Drop for DecisionLog {
    fn drop(&mut self) {
        self.0.backlog.lock().is_closed = true;
        self.0.changed.notify_one();
    }
}

impl Shared {
    fn write_all(&self, mut output: Output) {
        let (mut untold, mut warnings) = (0, LogThrottle::default());
        while let Some((mut lines, dropped)) = self.take() {
            let (count, lost) =
                (lines.iter().filter(|&&byte| byte == b'\n').count() as u64, untold + dropped);
            // Record the gap in the log, so that a missing line is not taken for a request that never came.
            if lost > 0 {
                let entry = Entry::Dropped { lines: lost };
                Line::new(Moment::now(), None, entry).append_to(&mut lines);
            }
            untold = 0;
            let cause = match output.write(&lines) {
                Ok(()) => (dropped > 0).then(|| "its output is too slow".into()),
                Err(error) => {
                    untold = lost + count;
                    self.dropped.increment(count);
                    Some(error.to_string())
                }
            };
            if let Some(cause) = cause.filter(|_| warnings.is_due()) {
                tracing::warn!(cause, "the decision log is dropping lines; routing goes on");
            }
            self.backlog.lock().is_writing = false;
            std::thread::sleep(PAUSE);
        }
    }

    /// The lines that wait, and how many were dropped after them. `None` once there will be no more.
    fn take(&self) -> Option<(Vec<u8>, u64)> {
        let mut backlog = self.backlog.lock();
        self.changed.wait_while(&mut backlog, |backlog| backlog.lines.is_empty() && !backlog.is_closed);
        backlog.is_writing = !backlog.lines.is_empty();
        backlog.is_writing.then(|| (std::mem::take(&mut backlog.lines), std::mem::take(&mut backlog.dropped)))
    }
}
