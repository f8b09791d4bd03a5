//! Reads the states: `key_states` first, and then the journal's patches in order.
//!
//! A patch applies only to the version that it was made from. So a damaged one leaves its own state as it was
//! just before, never a mix of two moments, and costs no other state anything.

use std::collections::BTreeSet;

use hashbrown::HashMap;
use pointsman_protocol::Name;
use pointsman_registry::Registry;

use super::patch::{Parts, Patch};
use super::{Checksums, Digest, FIRST_VERSION, FOLD_BYTES, Journal, JournalRow, NO_VERSION, StateStatus};
use crate::Findings;
use crate::backend::Backend;
use crate::error::Result;
use crate::meta::SEALED_FORMAT;
use crate::pages::Pages;

enum ReplayedState {
    Parts(Parts),
    /// A row of `key_states` that is not a valid patch: it is in format 1, or damaged.
    Unparted(Vec<u8>),
}

#[derive(Default)]
struct JournalReplay {
    journal: Journal,
    states: HashMap<Name, ReplayedState>,
    /// The states with a patch that could not be applied.
    behind: BTreeSet<Name>,
}

/// Adds to `registry` every state that can be trusted, and to `findings` what cannot. Also says whether some state is
/// lost.
pub(crate) async fn replay(
    backend: &mut dyn Backend,
    (format, sealed): (u64, Option<Checksums>),
    registry: &mut Registry,
    findings: &mut Findings,
) -> Result<(Journal, bool)> {
    let (mut replay, earlier_findings) = (JournalReplay::default(), findings.count);
    replay.journal.last_row_id = FIRST_VERSION;
    backend.keys().await?.into_iter().for_each(|(name, row)| replay.add_key(name.into(), row));
    let mut pages = Pages::<JournalRow>::default();
    while format >= SEALED_FORMAT
        && let Some(rows) = pages.next(backend, findings).await?
    {
        rows.iter().for_each(|row| replay.add_row(row, findings));
    }

    let JournalReplay { mut journal, states, behind } = replay;
    let mut is_state_lost = false;
    for (name, stored) in states {
        let restored = match stored {
            ReplayedState::Parts(Parts { arms, .. }) if arms.is_empty() => Ok(()),
            ReplayedState::Parts(Parts { head, arms }) => registry.restore(name.clone(), &head, &arms),
            ReplayedState::Unparted(bytes) => registry.restore_format_1(name.clone(), &bytes),
        };
        if let Err(cause) = restored {
            findings.add(format_args!("key {name:?}: {cause}"));
            is_state_lost = true;
        }
    }
    for name in behind {
        findings.add(format_args!("key {name:?} has changes in the journal that follow on something lost"));
    }
    match sealed.map(|sealed| (sealed, journal.sums)) {
        Some((sealed, found)) if sealed.keys != found.keys => {
            findings.add(format_args!("it should hold {} keys, but holds {}", sealed.keys, found.keys));
            is_state_lost |= sealed.keys > found.keys;
        }
        _ if findings.count > earlier_findings => {}
        Some((sealed, found)) if sealed.keys_checksum != found.keys_checksum => {
            findings.add("some key is not the one that was last written");
        }
        Some((sealed, found)) if sealed != found => {
            findings
                .add("the journal is not as it was last written, so some key may lack its latest changes");
        }
        _ => {}
    }
    // Start with folding already due. Otherwise a learner that is killed again and again would never fold.
    journal.owed_bytes = journal.excess_bytes().min(FOLD_BYTES);
    Ok((journal, is_state_lost))
}

impl JournalReplay {
    fn add_key(&mut self, name: Name, row: Vec<u8>) {
        let (journal, digest) = (&mut self.journal, Digest::of_key(&name, &row));
        journal.sums.replace_key(None, Some(digest));
        journal.key_bytes += u64::from(digest.bytes);
        journal.states.insert(name.clone(), StateStatus { folded: Some(digest), ..StateStatus::default() });
        match Patch::read(&row) {
            Some((patch, [])) if patch.name == name => {
                journal.states.entry_ref(&name).or_default().version = patch.version;
                journal.last_row_id = journal.last_row_id.max(patch.version);
                self.apply(name, patch);
            }
            _ => {
                journal.note_change(&name, NO_VERSION);
                self.states.insert(name, ReplayedState::Unparted(row));
            }
        }
    }

    fn add_row(&mut self, row: &JournalRow, findings: &mut Findings) {
        let (journal, digest) = (&mut self.journal, Digest::of_row(row));
        journal.sums.journal_checksum = journal.sums.journal_checksum.wrapping_add(digest.checksum);
        journal.last_row_id = journal.last_row_id.max(row.row_id);
        journal.note_row(row.row_id, digest);
        let (mut rest, mut is_sound) = (row.patches.as_slice(), true);
        while !rest.is_empty() {
            if let Some((patch, after)) = Patch::read(rest) {
                self.add_patch(patch, row.row_id);
                rest = after;
            } else {
                // Its length may be what is damaged, so the next patch is found by its checksum.
                (rest, is_sound) = (&rest[1..], false);
            }
        }
        if !is_sound {
            findings.add(format_args!("journal row {} does not match its checksums", row.row_id));
        }
    }

    fn add_patch(&mut self, patch: Patch, row_id: i64) {
        let name = Name::from(patch.name);
        let version = self.journal.states.get(&name).map_or(NO_VERSION, |status| status.version);
        if row_id <= version {
            // `key_states` already includes this patch.
        } else if [version, NO_VERSION].contains(&patch.version) {
            self.behind.remove(&name);
            self.journal.note_change(&name, row_id);
            self.apply(name, patch);
        } else {
            // Not a fault yet: a later patch may delete the state, in which case folding has already removed
            // its row.
            self.behind.insert(name);
        }
    }

    fn apply(&mut self, name: Name, patch: Patch) {
        if let Some(ReplayedState::Parts(parts)) = self.states.get_mut(&name) {
            patch.apply_to(parts);
        } else {
            let mut parts = Parts::default();
            patch.apply_to(&mut parts);
            self.states.insert(name, ReplayedState::Parts(parts));
        }
    }
}
