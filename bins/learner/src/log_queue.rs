//! Writes the log on a thread of its own, so that a reader who has stalled cannot stop the process.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// Lines are dropped while this much is waiting.
const BACKLOG_BYTES: usize = 1 << 20;
/// If nothing else is queued, the caller waits up to this long for its line to be written. So the line
/// normally appears before the answer that follows it, and a crash does not lose it.
const LINE_PATIENCE: Duration = Duration::from_millis(50);

/// Each `write` is one line, and never fails.
#[derive(Default)]
pub struct LogQueue {
    backlog: Mutex<Backlog>,
    changed: Condvar,
}

#[derive(Default)]
struct Backlog {
    lines: VecDeque<Box<[u8]>>,
    /// The size of the queued lines and of the one being written.
    bytes: usize,
    dropped: u64,
}

impl LogQueue {
    /// Starts the thread. `report_dropped` is called with the number of dropped lines once the output has
    /// caught up.
    pub fn start(
        mut output: impl Write + Send + 'static,
        report_dropped: impl Fn(u64) + Send + 'static,
    ) -> Arc<Self> {
        let handle = Arc::new(Self::default());
        let queue = handle.clone();
        std::thread::spawn(move || {
            loop {
                let line = queue.next_line();
                let _ = output.write_all(&line);
                if let dropped @ 1.. = queue.take_dropped_if_caught_up() {
                    report_dropped(dropped);
                }
                queue.backlog.lock().bytes -= line.len();
                queue.changed.notify_all();
            }
        });
        handle
    }

    /// Waits until every line is written, or for `patience`.
    pub fn drain(&self, patience: Duration) {
        self.changed.wait_while_for(&mut self.backlog.lock(), |backlog| backlog.bytes > 0, patience);
    }

    fn next_line(&self) -> Box<[u8]> {
        let mut backlog = self.backlog.lock();
        self.changed.wait_while(&mut backlog, |backlog| backlog.lines.is_empty());
        backlog.lines.pop_front().expect("a line is waiting")
    }

    fn take_dropped_if_caught_up(&self) -> u64 {
        let mut backlog = self.backlog.lock();
        if backlog.lines.is_empty() { std::mem::take(&mut backlog.dropped) } else { 0 }
    }
}

impl Write for &LogQueue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut backlog = self.backlog.lock();
        let waiting_bytes = backlog.bytes;
        if waiting_bytes >= BACKLOG_BYTES {
            backlog.dropped += 1;
        } else {
            backlog.bytes += line.len();
            backlog.lines.push_back(line.into());
            self.changed.notify_all();
        }
        drop(backlog);
        if waiting_bytes == 0 {
            self.drain(LINE_PATIENCE);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn lines_that_an_unread_output_has_no_room_for_are_dropped_and_counted() {
        let ((mut reader, output), (report, reported)) = (io::pipe().unwrap(), channel());
        let queue = LogQueue::start(output, move |dropped| report.send(dropped).unwrap());
        for _ in 0..3_000 {
            (&*queue).write_all(&[b'x'; 1_000]).unwrap();
        }
        let dropped = queue.backlog.lock().dropped;
        assert!(dropped > 0);
        reader.read_exact(&mut vec![0; (3_000 - dropped as usize) * 1_000]).unwrap();
        assert_eq!(reported.recv(), Ok(dropped));
        (&*queue).write_all(b"!").unwrap();
        assert_eq!(io::BufReader::new(reader).bytes().next().unwrap().unwrap(), b'!');
    }
}
