//! The committed keys, and their JSON. A key is rendered when first asked for after a change, never by the writer.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parking_lot::RwLock;
use pointsman_protocol::{Control, ControlList, Controls, Name, Refusal};
use pointsman_registry::{KeyState, Weights};
use serde::Serialize;
use tokio::sync::Mutex;

const CHANGES_REPORTED: usize = 200;
/// A body of up to this many arms and controls is small. Such parameters render sooner than another thread could be woken.
const SMALL_ITEMS: usize = 512;

#[derive(Debug)]
pub(crate) struct Published {
    weights: Weights,
    snapshot: RwLock<Snapshot>,
    /// The last rendering of every key, for each view, with its version. Held while rendering, so that many
    /// pollers share one rendering and one buffer.
    whole: [Mutex<Option<(u64, Bytes)>>; 2],
    /// For each view, the turn to render a small body on another thread, and a large one. Taking turns bounds the
    /// threads, and the bodies that no caller has counted yet.
    turns: [[Arc<Mutex<()>>; 2]; 2],
}

#[derive(Debug, Default)]
struct Snapshot {
    version: u64,
    sequence: u64,
    keys: BTreeMap<Name, Arc<Key>>,
    controls: Arc<RenderedControls>,
}

#[derive(Debug, Default)]
struct RenderedControls {
    controls: Controls,
    /// The array, as parameters hold it.
    array: OnceLock<Bytes>,
    list: OnceLock<Bytes>,
}

#[derive(Debug)]
struct Key {
    name: Name,
    state: Arc<KeyState>,
    /// `"name":{…}` for each view.
    rendered: [OnceLock<Box<[u8]>>; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum View {
    /// All of the body but the value of `history` and the closing brace.
    Parameters,
    Report,
}

impl Published {
    pub fn new(weights: Weights) -> Self {
        Self { weights, snapshot: RwLock::default(), whole: Default::default(), turns: Default::default() }
    }

    /// Publishes the controls and these keys, in place of all other keys if `whole`.
    pub fn update<'a>(
        &self,
        sequence: u64,
        keys: impl Iterator<Item = (&'a Name, &'a Arc<KeyState>)>,
        controls: &Controls,
        whole: bool,
    ) {
        let mut snapshot = self.snapshot.write();
        snapshot.version += 1;
        snapshot.sequence = sequence;
        if whole {
            snapshot.keys.clear();
        }
        snapshot.adopt_controls(controls);
        for (name, state) in keys {
            if state.arms().is_empty() {
                snapshot.keys.remove(name);
            } else {
                snapshot.keys.insert(name.clone(), Key::unrendered(name, state));
            }
        }
    }

    /// The body of `GET /policy/controls`.
    pub fn control_list(&self) -> Bytes {
        let current = self.snapshot.read().controls.clone();
        current.list.get_or_init(|| json(&ControlList { controls: current.controls.clone() })).clone()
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
                if self.is_large(&[]) {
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

    fn is_large(&self, names: &[String]) -> bool {
        let (snapshot, mut items) = (self.snapshot.read(), 0);
        let arms = snapshot.select(names).map(|key| key.state.arms().len());
        arms.chain([snapshot.controls.controls.iter().len()]).any(|more| {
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
        let is_large = self.is_large(names);
        if view == View::Parameters && !is_large {
            return Ok(self.prepare(view, names)());
        }
        let turn = self.turns[view as usize][usize::from(is_large)].clone().lock_owned().await;
        if is_large {
            room.await?;
        }
        let render = self.prepare(view, names);
        // The turn goes along, so that it lasts until the body is handed over even if the caller has gone.
        let rendered = tokio::task::spawn_blocking(move || (render(), turn)).await;
        Ok(rendered.expect("rendering does not panic").0)
    }

    /// Takes the keys as they stand, to be rendered with their version.
    fn prepare(&self, view: View, names: &[String]) -> impl FnOnce() -> (u64, Bytes) + use<> {
        let snapshot = self.snapshot.read();
        let (version, sequence) = (snapshot.version, snapshot.sequence);
        let keys: Vec<_> = snapshot.select(names).cloned().collect();
        let (weights, controls) = (self.weights, snapshot.controls.clone());
        move || (version, body(view, sequence, &keys, weights, &controls))
    }
}

impl Snapshot {
    fn adopt_controls(&mut self, controls: &Controls) {
        let old = &self.controls.controls;
        if old.is_same_list(controls) {
            return;
        }
        let affects_scores = |control: &&Control| control.field.affects_scores();
        if !old.iter().filter(affects_scores).eq(controls.iter().filter(affects_scores)) {
            self.keys.values_mut().for_each(|key| *key = Key::unrendered(&key.name, &key.state));
        }
        self.controls = Arc::new(RenderedControls { controls: controls.clone(), ..Default::default() });
    }

    /// The keys named, or all if none is.
    fn select(&self, names: &[String]) -> impl Iterator<Item = &Arc<Key>> {
        let all = names.is_empty().then(|| self.keys.values()).into_iter().flatten();
        all.chain(names.iter().filter_map(|name| self.keys.get(name.as_str())))
    }
}

fn body(
    view: View,
    sequence: u64,
    keys: &[Arc<Key>],
    weights: Weights,
    controls: &RenderedControls,
) -> Bytes {
    let members: Vec<_> = keys.iter().map(|key| key.member(view, weights, &controls.controls)).collect();
    let controls = controls.array.get_or_init(|| json(&controls.controls));
    let mut body = Vec::with_capacity(
        80 + controls.len() + members.iter().map(|member| member.len() + 1).sum::<usize>(),
    );
    body.extend(format!(r#"{{"sequence":{sequence},"keys":{{"#).as_bytes());
    for (place, member) in members.into_iter().enumerate() {
        body.extend((place > 0).then_some(b','));
        body.extend(member);
    }
    match view {
        View::Parameters => {
            body.extend(br#"},"controls":"#);
            body.extend_from_slice(controls);
            body.extend(br#","history":"#);
        }
        View::Report => {
            let mut changes: Vec<_> = keys.iter().flat_map(|key| key.state.changes(&key.name)).collect();
            changes.sort_unstable_by_key(|change| std::cmp::Reverse(change.sequence));
            changes.truncate(CHANGES_REPORTED);
            body.extend(br#"},"changes":"#);
            append(&mut body, &changes);
            body.push(b'}');
        }
    }
    body.into_boxed_slice().into()
}

impl Key {
    fn unrendered(name: &Name, state: &Arc<KeyState>) -> Arc<Self> {
        Arc::new(Self { name: name.clone(), state: state.clone(), rendered: Default::default() })
    }

    fn member(&self, view: View, weights: Weights, controls: &Controls) -> &[u8] {
        self.rendered[view as usize].get_or_init(|| {
            let mut json = Vec::with_capacity(128 + 160 * self.state.arms().len());
            append(&mut json, &self.name);
            json.push(b':');
            let scoring = self.state.scoring(&self.name, weights, controls);
            match view {
                View::Parameters => append(&mut json, &self.state.parameters(scoring)),
                View::Report => append(&mut json, &self.state.report(scoring)),
            }
            json.into()
        })
    }
}

fn json(value: &impl Serialize) -> Bytes {
    let mut json = Vec::new();
    append(&mut json, value);
    json.into()
}

pub(crate) fn append(json: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(json, value).expect("wire types serialise");
}
