use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::scope;

use serde_json::Value;

use super::{Client, mixed};

/// What several senders got done before they were stopped, or the learner was.
#[derive(Default)]
pub struct Sent {
    /// Each event that was answered, with its answer.
    pub answered: Vec<(Value, Value)>,
    /// The events that were on their way.
    pub unanswered: Vec<Value>,
}

/// Raises a flag when dropped, so that threads which watch it end even if the test panics.
pub struct StopOnDrop<'a>(pub &'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// Sends new events, singly and in batches, while `meanwhile` runs. `at_ms` dates them.
pub fn under_load(
    learner: &Client,
    seed: u64,
    at_ms: impl Fn() -> u64 + Sync,
    meanwhile: impl FnOnce(),
) -> Sent {
    let stop = AtomicBool::new(false);
    let send = |size: u64| {
        let mut sent = Sent::default();
        for round in (0..5_000).take_while(|_| !stop.load(Relaxed)) {
            let events = mixed((seed * 1_000 + size) * 10_000 + round, size as usize, at_ms());
            match learner.try_batch(&events) {
                Some(results) => sent.answered.extend(events.into_iter().zip(results)),
                None => return Sent { unanswered: events, ..sent },
            }
        }
        sent
    };
    scope(|scope| {
        let senders = [1, 7, 150].map(|size| scope.spawn(move || send(size)));
        let stopper = StopOnDrop(&stop);
        meanwhile();
        drop(stopper);
        senders.into_iter().map(|sender| sender.join().unwrap()).fold(Sent::default(), |mut all, sent| {
            all.answered.extend(sent.answered);
            all.unanswered.extend(sent.unanswered);
            all
        })
    })
}

impl Sent {
    /// The events that were acknowledged, and their acknowledgements.
    pub fn acknowledged(&self) -> (Vec<Value>, Vec<Value>) {
        self.answered.iter().filter(|(_, answer)| answer["sequence"].is_u64()).cloned().unzip()
    }
}
