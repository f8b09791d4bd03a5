//! Where the registry's states are stored. A commit appends one row to `key_journal`, with the parts that it changed.
//! Later the states that have waited longest are *folded*: written whole to `key_states`, which frees the oldest rows.
//!
//! Each write is planned here first, and adopted once it has committed.

mod patch;
mod patches;
mod replay;

use std::collections::VecDeque;

use hashbrown::HashMap;
use pointsman_protocol::Name;
use pointsman_registry::{Changes, Registry, StoredState};

pub(crate) use self::patches::Patches;
pub(crate) use self::replay::replay;
use crate::backend::Write;
use crate::seal;

/// The id of the journal row that last changed a state.
type Version = i64;
/// The version of a state that no patch can build on: it does not exist, or is in format 1. A patch on this
/// version holds every arm.
const NO_VERSION: Version = 0;
/// The version of a state that came from a copy or an upgrade. Journal row ids start above it.
const FIRST_VERSION: Version = 1;

/// Folding starts once the journal is this many times the size of `key_states`. The longer it may grow, the less
/// often each state is rewritten, and the more a start after a kill has to read.
const SIZE_RATIO: u64 = 4;
const MOST_BYTES: u64 = 256 << 20;
/// A fold waits until this many bytes are due, so that it is worth a transaction.
pub(crate) const FOLD_BYTES: u64 = 1 << 20;

/// A row of `key_journal`.
#[derive(Clone, Debug)]
pub(crate) struct JournalRow {
    pub row_id: i64,
    pub patches: Vec<u8>,
}

/// Totals over `key_states` and `key_journal`. They reveal a row that is lost, extra or out of date, which
/// the row's own checksum cannot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Checksums {
    /// The rows of `key_states`, and the sum of their checksums.
    pub keys: u64,
    pub keys_checksum: u32,
    pub journal_checksum: u32,
}

#[derive(Debug, Default)]
pub(crate) struct Journal {
    states: HashMap<Name, StateStatus>,
    /// The states with changes that are not yet in `key_states`, each with the oldest journal row that it
    /// needs, ordered by that row.
    waiting: VecDeque<(i64, Name)>,
    rows: VecDeque<(i64, Digest)>,
    /// No row id or version is above this.
    last_row_id: i64,
    sums: Checksums,
    key_bytes: u64,
    journal_bytes: u64,
    /// How many bytes of folding are due. Each byte appended to a full journal adds one. That spreads the
    /// work evenly, and the journal exceeds its limit by no more than the size of `key_states`.
    owed_bytes: u64,
}

#[derive(Clone, Copy, Debug, Default)]
struct StateStatus {
    version: Version,
    /// Its row in `key_states`.
    folded: Option<Digest>,
    is_waiting: bool,
}

#[derive(Clone, Copy, Debug)]
struct Digest {
    checksum: u32,
    bytes: u32,
}

/// What a write does to the journal.
#[derive(Debug, Default)]
pub(crate) struct JournalPlan {
    pub sums: Checksums,
    appended: Option<(Digest, Vec<Name>)>,
    /// The new rows of the first waiting states; `None` for one that is deleted.
    folded: Vec<Option<Digest>>,
    freed_rows: usize,
}

impl Journal {
    pub fn sums(&self) -> Checksums {
        self.sums
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.waiting.is_empty()
    }

    pub fn is_fold_due(&self) -> bool {
        self.owed_bytes >= FOLD_BYTES
    }

    /// Whether `key_states` still holds a key in format 1. Those are the first to be folded.
    pub fn has_format_1(&self) -> bool {
        self.waiting.front().is_some_and(|&(needed, _)| needed == NO_VERSION)
    }

    /// Returns the bytes of folding that are due, and resets them first, so that a fold that fails is not
    /// retried at every commit.
    pub fn take_owed_bytes(&mut self) -> u64 {
        std::mem::take(&mut self.owed_bytes)
    }

    /// The plan of a write that touches no state.
    pub fn plan_nothing(&self) -> JournalPlan {
        JournalPlan { sums: self.sums, ..JournalPlan::default() }
    }

    /// Adds to `write` what `changes` do to the states, given their `patches`.
    pub fn plan_append(&self, changes: &Changes, patches: Patches, write: &mut Write) -> JournalPlan {
        let version_of = |name: &Name| self.states.get(name).map_or(NO_VERSION, |status| status.version);
        let (patches, names) = patches.seal(changes, &version_of);
        let mut plan = self.plan_nothing();
        if !names.is_empty() {
            let row = JournalRow { row_id: self.last_row_id + 1, patches };
            let digest = Digest::of_row(&row);
            plan.sums.journal_checksum = plan.sums.journal_checksum.wrapping_add(digest.checksum);
            (plan.appended, write.journal_row) = (Some((digest, names)), Some(row));
        }
        plan
    }

    /// Adds to `write` a fold of about `budget_bytes` from `registry`, which must be as committed. It ends sooner
    /// once it has freed twice as much.
    pub fn plan_fold(&self, registry: &Registry, budget_bytes: u64, write: &mut Write) -> JournalPlan {
        let (mut plan, mut written_bytes, mut freed_bytes) = (self.plan_nothing(), 0, 0);
        while freed_bytes < 2 * budget_bytes {
            let (oldest, next) = (self.rows.get(plan.freed_rows), self.waiting.get(plan.folded.len()));
            if let Some(&(row_id, digest)) = oldest
                && next.is_none_or(|&(needed, _)| needed > row_id)
            {
                plan.sums.journal_checksum = plan.sums.journal_checksum.wrapping_sub(digest.checksum);
                plan.freed_rows += 1;
                freed_bytes += u64::from(digest.bytes);
                write.freed_journal_rows = Some(self.rows[0].0..=row_id);
            } else if let Some((_, name)) = next.filter(|_| written_bytes < budget_bytes) {
                let StateStatus { version, folded: old, .. } = self.states[name];
                let row = registry.stored_state(name).map(|state| key_row(name, version, state, old));
                let new = row.as_ref().map(|row| Digest::of_key(name, row));
                written_bytes += new.or(old).map_or(0, |digest| u64::from(digest.bytes));
                plan.sums.replace_key(old, new);
                plan.folded.push(new);
                match row {
                    Some(row) => write.keys.push((name.clone(), row)),
                    None => write.deleted_keys.extend(old.map(|_| name.clone())),
                }
            } else {
                break;
            }
        }
        plan
    }

    pub fn adopt(&mut self, JournalPlan { sums, appended, folded, freed_rows }: JournalPlan) {
        self.sums = sums;
        if let Some((digest, names)) = appended {
            self.last_row_id += 1;
            self.note_row(self.last_row_id, digest);
            names.iter().for_each(|name| self.note_change(name, self.last_row_id));
            self.owed_bytes += self.excess_bytes().min(digest.bytes.into());
        }
        for (new, (_, name)) in folded.iter().zip(self.waiting.drain(..folded.len())) {
            let old = self.states.remove(&name).unwrap_or_default();
            self.key_bytes -= old.folded.map_or(0, |old| u64::from(old.bytes));
            if let Some(digest) = new {
                self.key_bytes += u64::from(digest.bytes);
                let version = old.version.max(FIRST_VERSION);
                self.states.insert(name, StateStatus { version, folded: *new, is_waiting: false });
            }
        }
        self.journal_bytes -= self.rows.drain(..freed_rows).map(|(_, row)| u64::from(row.bytes)).sum::<u64>();
    }

    fn excess_bytes(&self) -> u64 {
        self.journal_bytes.saturating_sub((SIZE_RATIO * self.key_bytes).min(MOST_BYTES))
    }

    fn note_row(&mut self, row_id: i64, digest: Digest) {
        self.rows.push_back((row_id, digest));
        self.journal_bytes += u64::from(digest.bytes);
    }

    fn note_change(&mut self, name: &Name, row_id: i64) {
        let status = self.states.entry_ref(name).or_default();
        status.version = row_id;
        if !std::mem::replace(&mut status.is_waiting, true) {
            self.waiting.push_back((row_id, name.clone()));
        }
    }
}

impl Checksums {
    /// The row of `key_states` that holds `state` in a store with an empty journal. It is added to the sums.
    pub fn add_state(&mut self, name: &str, state: &dyn StoredState) -> Vec<u8> {
        let row = key_row(name, FIRST_VERSION, state, None);
        self.replace_key(None, Some(Digest::of_key(name, &row)));
        row
    }

    fn replace_key(&mut self, old: Option<Digest>, new: Option<Digest>) {
        let checksum = |digest: Option<Digest>| digest.map_or(0, |digest| digest.checksum);
        self.keys = self.keys + u64::from(new.is_some()) - u64::from(old.is_some());
        self.keys_checksum = self.keys_checksum.wrapping_add(checksum(new)).wrapping_sub(checksum(old));
    }
}

impl Digest {
    fn of_key(name: &str, row: &[u8]) -> Self {
        Self { checksum: seal::checksum(name, row), bytes: row.len() as u32 }
    }

    fn of_row(row: &JournalRow) -> Self {
        Self::of_key(&row.row_id.to_string(), &row.patches)
    }
}

fn key_row(name: &str, version: Version, state: &dyn StoredState, old: Option<Digest>) -> Vec<u8> {
    let mut row = Vec::with_capacity(old.map_or(0, |old| old.bytes as usize * 9 / 8));
    patch::write_unsealed(&mut row, name, state, |_| true);
    patch::seal(&mut row, name, version.max(FIRST_VERSION));
    row
}
