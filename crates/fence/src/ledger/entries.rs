//! The messages that a ledger remembers, by id and by time.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::ops::Range;

use crate::{Message, Occupancy, Timestamp};

/// How far the work for a message has come.
#[derive(Debug)]
pub(super) enum Progress<Answer> {
    /// A reservation for it is alive.
    Running,
    /// Its reservation was dropped, so the work may or may not have been done.
    Interrupted,
    Done(Answer),
}

#[derive(Debug)]
pub(super) struct Entries<Id, Answer> {
    /// An id has several only if it was used again while an earlier message no longer counted.
    by_id: HashMap<Id, Vec<(Message, Progress<Answer>)>>,
    ids_by_time: BTreeMap<Timestamp, Vec<Id>>,
    len: usize,
}

impl<Id: Clone + Eq + Hash, Answer> Entries<Id, Answer> {
    pub fn new() -> Self {
        Self { by_id: HashMap::new(), ids_by_time: BTreeMap::new(), len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn under(&self, id: &Id) -> impl Iterator<Item = (Message, &Progress<Answer>)> {
        self.by_id.get(id).into_iter().flatten().map(|(message, progress)| (*message, progress))
    }

    pub fn progress_mut(&mut self, id: &Id, time: Timestamp) -> Option<&mut Progress<Answer>> {
        let entry = self.by_id.get_mut(id)?.iter_mut().find(|(message, _)| message.time == time);
        entry.map(|(_, progress)| progress)
    }

    /// Oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (&Id, Message, &Progress<Answer>)> {
        let ids = self.ids_by_time.iter().flat_map(|(&time, ids)| ids.iter().map(move |id| (time, id)));
        ids.filter_map(|(time, id)| {
            let (message, progress) = self.under(id).find(|(message, _)| message.time == time)?;
            Some((id, message, progress))
        })
    }

    pub fn occupancy(&self, times: Range<Timestamp>) -> Occupancy {
        let count_in = |times| self.ids_by_time.range(times).map(|(_, ids)| ids.len()).sum::<usize>();
        let oldest = self.oldest_in(&times);
        // The first range holds nearly everything, so it is quicker to count the rest.
        let count = match times.start {
            Timestamp::MIN => self.len - count_in(times.end..Timestamp::MAX),
            _ => count_in(times),
        };
        Occupancy { count: count as u64, oldest }
    }

    /// The id must have no message of this time yet.
    pub fn insert(&mut self, id: Id, message: Message, progress: Progress<Answer>) {
        self.ids_by_time.entry(message.time).or_default().push(id.clone());
        self.by_id.entry(id).or_insert_with(|| Vec::with_capacity(1)).push((message, progress));
        self.len += 1;
    }

    pub fn remove(&mut self, id: &Id, time: Timestamp) {
        let Some(ids) = self.ids_by_time.get_mut(&time) else { return };
        let Some(position) = ids.iter().rposition(|other| other == id) else { return };
        ids.swap_remove(position);
        if ids.is_empty() {
            self.ids_by_time.remove(&time);
        }
        self.remove_from_id(id, time);
    }

    pub fn oldest_in(&self, times: &Range<Timestamp>) -> Option<Timestamp> {
        self.ids_by_time.range(times.clone()).next().map(|(&time, _)| time)
    }

    pub fn remove_all_at(&mut self, time: Timestamp) {
        for id in self.ids_by_time.remove(&time).unwrap_or_default() {
            self.remove_from_id(&id, time);
        }
    }

    fn remove_from_id(&mut self, id: &Id, time: Timestamp) {
        let Some(entries) = self.by_id.get_mut(id) else { return };
        entries.retain(|(message, _)| message.time != time);
        if entries.is_empty() {
            self.by_id.remove(id);
        }
        self.len -= 1;
    }
}
