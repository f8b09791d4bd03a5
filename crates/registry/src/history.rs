use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};
use pointsman_fence::{Message, PayloadHash, Timestamp};
use pointsman_protocol::{Ack, Choice, Event, Name, Signal};

use crate::record::payload_hash;
use crate::{Pull, RatingPlace, Record};

/// The records that a draft can see: those fetched for it, then those that it has accepted.
#[derive(Debug)]
pub(crate) struct KnownRecords {
    records: Vec<Record>,
    fetched: usize,
    hasher: DefaultHashBuilder,
    /// The hash of each record's id, and its place in `records`.
    by_id: HashTable<(u64, usize)>,
}

/// What the history says about one event.
#[derive(Debug, Default)]
pub(crate) struct Context {
    /// The payload and first answer of the event with the same identity.
    pub same_identity: Option<(PayloadHash, Ack)>,
    /// A stored event with the same id and another time, if there is none with the same time. An id may be
    /// reused once it has left the window. If the window is then widened, both decisions are visible, and
    /// each must still accept its own events.
    other_time: Option<(Message, Ack)>,
    /// The field, other than the time, on which it differs from the other events of its decision.
    pub disagrees_on: Option<&'static str>,
    pub completion: Option<Pull>,
    pub served: Option<Served>,
    /// The observation that comes first by [`attempt_order`].
    pub earliest_attempt: Option<(u8, Pull)>,
    pub revisions: usize,
    /// The highest revision held, and its rating.
    pub highest: Option<(u64, Option<f64>)>,
    pub highest_sequence: u64,
    pub rated: Option<RatingPlace>,
}

/// What a completion said, and its sequence.
#[derive(Debug)]
pub(crate) struct Served {
    pub arm: Name,
    pub choice: Choice,
    pub sequence: u64,
}

impl KnownRecords {
    pub fn new(expected: usize) -> Self {
        let (records, by_id) = (Vec::with_capacity(expected), HashTable::with_capacity(expected));
        Self { records, fetched: 0, hasher: Default::default(), by_id }
    }

    pub fn replace_fetched(&mut self, fetched: Vec<Record>) {
        let before = std::mem::replace(&mut self.fetched, fetched.len());
        self.records.splice(..before, fetched);
        self.by_id.clear();
        self.by_id.reserve(self.records.len(), |&(hash, _)| hash);
        (0..self.records.len()).for_each(|place| self.index(place));
    }

    pub fn push(&mut self, record: Record) {
        self.records.push(record);
        self.index(self.records.len() - 1);
    }

    pub fn into_accepted(mut self) -> Vec<Record> {
        self.records.drain(..self.fetched);
        self.records
    }

    pub fn context(&self, event: &Event) -> Context {
        self.context_before(event, u64::MAX)
    }

    /// What the history said about `event` before the event with this sequence was accepted.
    pub fn context_before(&self, event: &Event, sequence: u64) -> Context {
        let hash = self.hasher.hash_one(&event.id);
        let namesakes = self.by_id.iter_hash(hash).map(|&(_, place)| &self.records[place]);
        let (mut context, mut same_time) = (Context::default(), false);
        // A ts1 event has no time, so it never matches a ts2 decision with the same id.
        for record in namesakes.filter(|held| held.event.id == event.id && held.sequence < sequence) {
            if record.event.decision_at_ms == event.decision_at_ms {
                same_time = true;
                context.add(record, event);
            } else if let Some(time) = record.event.decision_at_ms.map(Timestamp::from_unix_ms) {
                let payload = payload_hash(&record.event);
                context.other_time = Some((Message { time, payload }, record.ack(true)));
            }
        }
        if same_time {
            context.other_time = None;
        }
        context
    }

    fn index(&mut self, place: usize) {
        let hash = self.hasher.hash_one(&self.records[place].event.id);
        self.by_id.insert_unique(hash, (hash, place), |&(hash, _)| hash);
    }
}

impl Context {
    /// The stored message that the fence must compare with an event of this time.
    pub fn stored_message(&self, time: Timestamp) -> Option<(Message, Ack)> {
        self.same_identity.map(|(payload, ack)| (Message { time, payload }, ack)).or(self.other_time)
    }

    fn add(&mut self, record: &Record, event: &Event) {
        let held = &record.event;
        if same_identity(&held.signal, &event.signal) {
            self.same_identity = Some((payload_hash(held), record.ack(true)));
        }
        if held.key != event.key {
            self.disagrees_on = Some("key");
        } else if held.composition != event.composition {
            self.disagrees_on = Some("composition");
        }
        self.rated = self.rated.or(record.rated);
        let observations = self
            .earliest_attempt
            .into_iter()
            .chain(record.pull.map(|pull| (attempt_order(&held.signal), pull)));
        self.earliest_attempt = observations.min_by_key(|&(order, _)| order);
        match held.signal {
            Signal::Completion { ref arm, choice, .. } => {
                self.completion = record.pull;
                self.served = Some(Served { arm: arm.clone(), choice, sequence: record.sequence });
            }
            Signal::Rating { revision, rating } => {
                self.revisions += 1;
                if self.highest.is_none_or(|(highest, _)| revision > highest) {
                    (self.highest, self.highest_sequence) = (Some((revision, rating)), record.sequence);
                }
            }
            Signal::FailedAttempt { .. } | Signal::Ts1 { .. } => {}
        }
    }
}

/// Orders a decision's observations: failed attempts by their numbers, and the completion last.
pub(crate) fn attempt_order(signal: &Signal) -> u8 {
    if let Signal::FailedAttempt { attempt, .. } = signal { *attempt } else { u8::MAX }
}

fn same_identity(one: &Signal, other: &Signal) -> bool {
    match (one, other) {
        (Signal::FailedAttempt { attempt: one, .. }, Signal::FailedAttempt { attempt: other, .. }) => {
            one == other
        }
        (Signal::Rating { revision: one, .. }, Signal::Rating { revision: other, .. }) => one == other,
        _ => one.kind() == other.kind(),
    }
}
