//! The journal's state in memory: its files, where each waiting reward is in them, and whether it can write.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use metrics::Gauge;

use super::record::{self, Record};
use super::segment::Segment;
use crate::failure_log::LogThrottle;
use crate::instruments::durable_gauge;
use crate::reward::Reward;

pub(super) struct Index {
    pub segments: BTreeMap<u64, Segment>,
    last_segment: u64,
    /// The segment that new rewards go to.
    pub active: Option<u64>,
    /// By the reward's number.
    pub entries: BTreeMap<u64, Entry>,
    pub folder_needs_sync: bool,
    /// Why nothing can be written, until maintenance has written and synced a new file.
    pub failure: Option<String>,
    failure_log: LogThrottle,
    pub is_closed: bool,
    pub durable: Gauge,
}

pub(super) struct Entry {
    pub reward: Arc<Reward>,
    pub segment: u64,
    pub bytes: Range<u64>,
}

impl Index {
    pub fn new() -> Self {
        Self {
            segments: BTreeMap::new(),
            last_segment: 0,
            active: None,
            entries: BTreeMap::new(),
            folder_needs_sync: false,
            failure: None,
            failure_log: LogThrottle::default(),
            is_closed: false,
            durable: durable_gauge(true),
        }
    }

    pub fn segment(&mut self, id: u64) -> &mut Segment {
        self.segments.get_mut(&id).expect("a segment stays while it is active or holds a waiting reward")
    }

    pub fn insert(&mut self, segment: Segment) -> u64 {
        self.last_segment += 1;
        self.segments.insert(self.last_segment, segment);
        self.folder_needs_sync = true;
        self.last_segment
    }

    pub fn activate(&mut self, segment: Segment) -> u64 {
        let id = self.insert(segment);
        *self.active.insert(id)
    }

    /// Records where a reward is, replacing any earlier place.
    pub fn enter(&mut self, entry: Entry) {
        self.segment(entry.segment).waiting_bytes += entry.bytes.end - entry.bytes.start;
        if let Some(Entry { segment, bytes, .. }) = self.entries.insert(entry.reward.number, entry) {
            let old = self.segment(segment);
            old.waiting_bytes -= bytes.end - bytes.start;
            old.was_copied = true;
        }
    }

    pub fn settle(&mut self, numbers: &[u64]) {
        let mut settled = BTreeMap::<u64, Vec<Range<u64>>>::new();
        for number in numbers {
            let Some(Entry { segment, bytes, .. }) = self.entries.remove(number) else { continue };
            self.segment(segment).waiting_bytes -= bytes.end - bytes.start;
            let ranges = settled.entry(segment).or_default();
            match ranges.last_mut().filter(|last| last.end == bytes.start) {
                Some(last) => last.end = bytes.end,
                None => ranges.push(bytes),
            }
        }
        for (segment, ranges) in settled {
            let _ = self.segment(segment).append(&record::encode(&Record::<()>::Settled(ranges)));
        }
    }

    /// Stops writing, and returns the cause.
    pub fn fail(&mut self, error: &io::Error) -> String {
        if self.failure_log.is_due() {
            tracing::error!(%error, "cannot write to the state folder; new rewards are refused, and routing goes on");
        }
        self.active = None;
        self.durable.set(0);
        self.failure.insert(error.to_string()).clone()
    }

    /// Marks a segment as lost for good. After a failed sync, a second one can succeed although the data is
    /// gone.
    pub fn lose(&mut self, id: u64, error: &io::Error) {
        if !std::mem::replace(&mut self.segment(id).is_lost, true) {
            self.fail(error);
        }
    }
}
