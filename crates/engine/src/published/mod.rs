//! What readers see: the committed snapshot, and the bodies of the parameters and the report.

mod entry;
mod snapshot;

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::{RwLock, RwLockReadGuard};
use pointsman_protocol::{Controls, Name, Refusal};
use pointsman_registry::{FamilyState, KeyState, Weights};
use serde::Serialize;
use tokio::sync::{Mutex, Notify, OwnedMutexGuard};

use self::entry::PublishedEntry;
pub(crate) use self::entry::{Form, JsonMember, append_object, object_bytes};
use self::snapshot::Snapshot;
pub(crate) use self::snapshot::{KeyVersion, Listing, RenderedControls};

const CHANGES_REPORTED: usize = 200;
/// A body of up to this many arms and controls is small. Such parameters render sooner than another thread could be woken.
const SMALL_ITEMS: usize = 512;

#[derive(Debug)]
pub(crate) struct Publisher {
    snapshot: RwLock<Snapshot>,
    changed: Notify,
    /// The last rendering of every key, for each view, with its version. Held while rendering, so that many
    /// pollers share one rendering and one buffer.
    whole: [Mutex<Option<(u64, Bytes)>>; 2],
    /// For each view, a lock for rendering small bodies on another thread, and one for large bodies.
    /// Rendering one at a time bounds the threads, and the memory of bodies that no caller has accounted for
    /// yet.
    turns: [[Arc<Mutex<()>>; 2]; 2],
    /// The same for looking through every key.
    search_turn: Arc<Mutex<()>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum View {
    /// All of the body but the value of `history` and the closing brace.
    Parameters,
    Report,
}

impl Publisher {
    pub fn new(weights: Weights) -> Self {
        let (changed, whole, turns, search_turn) = Default::default();
        Self { snapshot: RwLock::new(Snapshot::new(weights)), changed, whole, turns, search_turn }
    }

    /// Publishes the controls and these keys and families, in place of all others if `whole`.
    pub fn update<'a>(
        &self,
        sequence: u64,
        keys: impl Iterator<Item = (&'a Name, &'a Arc<KeyState>)>,
        families: impl Iterator<Item = (&'a Name, &'a Arc<FamilyState>)>,
        controls: Option<&Controls>,
        whole: bool,
    ) {
        self.snapshot.write().update(sequence, keys, families, controls, whole);
        self.changed.notify_one();
    }

    /// The writer waits while this is held, so take what is needed and render it afterwards.
    pub fn snapshot(&self) -> RwLockReadGuard<'_, Snapshot> {
        self.snapshot.read()
    }

    /// Returns once there may have been an update since the last call. It serves one task.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    /// The body of `GET /policy/controls`.
    pub fn control_list(&self) -> Bytes {
        let current = self.snapshot.read().controls.clone();
        current.list().clone()
    }

    /// Looks through every key, on another thread. It sees every commit acknowledged before the call.
    pub async fn search<T: Send + 'static>(
        self: &Arc<Self>,
        look: impl FnOnce(Listing) -> T + Send + 'static,
    ) -> T {
        let (published, turn) = (self.clone(), self.search_turn.clone().lock_owned().await);
        let list_and_look = move || {
            let listing = published.snapshot().listing();
            look(listing)
        };
        in_turn(turn, list_and_look).await
    }

    /// The view of the keys named, or of all if none is. It shows every commit acknowledged before the call.
    pub async fn render(
        &self,
        view: View,
        mut names: Vec<String>,
        room: impl Future<Output = Result<(), Refusal>>,
    ) -> Result<Bytes, Refusal> {
        if !names.is_empty() {
            names.sort_unstable();
            names.dedup();
            return self.render_in_turn(view, &names, room).await.map(|(_, body)| body);
        }
        let wanted = self.snapshot.read().version;
        let mut whole = self.whole[view as usize].lock().await;
        match &*whole {
            Some((version, body)) if *version >= wanted => {
                let body = body.clone();
                if self.is_large(view, &[]) {
                    room.await?;
                }
                Ok(body)
            }
            _ => {
                *whole = None;
                Ok(whole.insert(self.render_in_turn(view, &[], room).await?).1.clone())
            }
        }
    }

    fn is_large(&self, view: View, names: &[String]) -> bool {
        let (snapshot, mut items) = (self.snapshot.read(), 0);
        let arms = select(&snapshot, names).map(|name| snapshot.arms_of(name));
        let controls = (view == View::Parameters).then(|| snapshot.controls.controls.iter().len());
        arms.chain(controls).any(|more| {
            items += more;
            items > SMALL_ITEMS
        })
    }

    async fn render_in_turn(
        &self,
        view: View,
        names: &[String],
        room: impl Future<Output = Result<(), Refusal>>,
    ) -> Result<(u64, Bytes), Refusal> {
        let is_large = self.is_large(view, names);
        if view == View::Parameters && !is_large {
            return Ok(self.prepare(view, names)());
        }
        let turn = self.turns[view as usize][usize::from(is_large)].clone().lock_owned().await;
        if is_large {
            room.await?;
        }
        Ok(in_turn(turn, self.prepare(view, names)).await)
    }

    /// Takes the keys as they stand, to be rendered with their version.
    fn prepare(&self, view: View, names: &[String]) -> impl FnOnce() -> (u64, Bytes) + use<> {
        let snapshot = self.snapshot.read();
        let (version, sequence) = (snapshot.version, snapshot.sequence);
        let keys: Vec<_> = select(&snapshot, names).filter_map(|name| snapshot.entry(name)).collect();
        let around = BTreeSet::from_iter(names.iter().flat_map(|name| snapshot.families_around(name)));
        let unnamed = around
            .into_iter()
            .filter(|family| names.binary_search_by(|name| name.as_str().cmp(family)).is_err());
        let families: Vec<_> =
            unnamed.filter_map(|name| snapshot.entry(name)).map(PublishedEntry::without_key).collect();
        let controls = snapshot.controls.clone();
        move || (version, body(view, sequence, &keys, &families, &controls))
    }
}

/// Runs `work` on another thread. The lock moves there too, so that it stays held even if the caller is
/// cancelled.
async fn in_turn<T: Send + 'static>(
    turn: OwnedMutexGuard<()>,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    tokio::task::spawn_blocking(move || (work(), turn)).await.expect("reading does not panic").0
}

/// The names given, or every key's if none is.
fn select<'a>(snapshot: &'a Snapshot, names: &'a [String]) -> impl Iterator<Item = &'a str> {
    let all = names.is_empty().then(|| snapshot.names()).into_iter().flatten();
    all.chain(names.iter().map(String::as_str))
}

/// Of the entries `above` the keys, only the families are shown.
fn body(
    view: View,
    sequence: u64,
    keys: &[PublishedEntry],
    above: &[PublishedEntry],
    controls: &RenderedControls,
) -> Bytes {
    let form = if view == View::Parameters { Form::Parameters } else { Form::Report };
    let members: Vec<_> = keys.iter().filter_map(|key| key.member(form)).collect();
    let mut body = Vec::with_capacity(80 + controls.array().len() + object_bytes(&members));
    body.extend(format!(r#"{{"sequence":{sequence},"keys":"#).as_bytes());
    append_object(&mut body, &members);
    match view {
        View::Parameters => {
            let families = above.iter().chain(keys).filter_map(|entry| entry.member(Form::Families));
            body.extend(br#","families":"#);
            append_object(&mut body, &Vec::from_iter(families));
            body.extend(br#","controls":"#);
            body.extend_from_slice(controls.array());
            body.extend(br#","history":"#);
        }
        View::Report => {
            let mut changes: Vec<_> = above.iter().chain(keys).flat_map(PublishedEntry::changes).collect();
            changes.sort_unstable_by_key(|change| std::cmp::Reverse(change.sequence));
            changes.truncate(CHANGES_REPORTED);
            body.extend(br#","changes":"#);
            append(&mut body, &changes);
            body.push(b'}');
        }
    }
    body.into_boxed_slice().into()
}

fn json(value: &impl Serialize) -> Bytes {
    let mut json = Vec::new();
    append(&mut json, value);
    json.into()
}

pub(crate) fn append(json: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(json, value).expect("wire types serialise");
}
