//! The committed keys, and their JSON. A key is rendered when first asked for after a change, never by the writer.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parking_lot::RwLock;
use pointsman_protocol::Name;
use pointsman_registry::KeyState;
use serde::Serialize;
use tokio::sync::Mutex;

const CHANGES_REPORTED: usize = 200;
/// Parameters of up to this many arms render sooner than another thread could be woken.
const INLINE_ARMS: usize = 512;

#[derive(Debug)]
pub(crate) struct Published {
    rating_weight: f64,
    snapshot: RwLock<Snapshot>,
    /// The last rendering of every key, for each view, with its version. Held while rendering, so that many
    /// pollers share one rendering and one buffer.
    whole: [Mutex<Option<(u64, Bytes)>>; 2],
}

#[derive(Debug, Default)]
struct Snapshot {
    version: u64,
    sequence: u64,
    keys: BTreeMap<Name, Arc<Key>>,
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
    pub fn new(rating_weight: f64) -> Self {
        Self { rating_weight, snapshot: RwLock::default(), whole: Default::default() }
    }

    /// Publishes these keys, in place of all others if `whole`.
    pub fn update<'a>(
        &self,
        sequence: u64,
        keys: impl Iterator<Item = (&'a Name, &'a Arc<KeyState>)>,
        whole: bool,
    ) {
        let mut snapshot = self.snapshot.write();
        snapshot.version += 1;
        snapshot.sequence = sequence;
        if whole {
            snapshot.keys.clear();
        }
        for (name, state) in keys {
            if state.arms().is_empty() {
                snapshot.keys.remove(name);
            } else {
                let key = Key { name: name.clone(), state: state.clone(), rendered: Default::default() };
                snapshot.keys.insert(name.clone(), Arc::new(key));
            }
        }
    }

    /// The view of the keys named, or of all if none is. It shows every commit acknowledged before the call.
    pub async fn render(&self, view: View, mut names: Vec<String>) -> Bytes {
        if !names.is_empty() {
            names.sort_unstable();
            names.dedup();
            return self.render_now(view, &names).await.1;
        }
        let wanted = self.snapshot.read().version;
        let mut whole = self.whole[view as usize].lock().await;
        match &*whole {
            Some((version, body)) if *version >= wanted => body.clone(),
            _ => whole.insert(self.render_now(view, &[]).await).1.clone(),
        }
    }

    async fn render_now(&self, view: View, names: &[String]) -> (u64, Bytes) {
        let (version, sequence, keys) = {
            let snapshot = self.snapshot.read();
            let keys: Vec<_> = match names {
                [] => snapshot.keys.values().cloned().collect(),
                _ => names.iter().filter_map(|name| snapshot.keys.get(name.as_str())).cloned().collect(),
            };
            (snapshot.version, snapshot.sequence, keys)
        };
        let small = keys.len() <= INLINE_ARMS
            && keys.iter().map(|key| key.state.arms().len()).sum::<usize>() <= INLINE_ARMS;
        let rating_weight = self.rating_weight;
        let render = move || body(view, sequence, &keys, rating_weight);
        if view == View::Parameters && small {
            return (version, render());
        }
        (version, tokio::task::spawn_blocking(render).await.expect("rendering does not panic"))
    }
}

fn body(view: View, sequence: u64, keys: &[Arc<Key>], rating_weight: f64) -> Bytes {
    let members: Vec<_> = keys.iter().map(|key| key.member(view, rating_weight)).collect();
    let mut body = Vec::with_capacity(64 + members.iter().map(|member| member.len() + 1).sum::<usize>());
    body.extend(format!(r#"{{"sequence":{sequence},"keys":{{"#).as_bytes());
    for (place, member) in members.into_iter().enumerate() {
        body.extend((place > 0).then_some(b','));
        body.extend(member);
    }
    match view {
        View::Parameters => body.extend(br#"},"history":"#),
        View::Report => {
            let mut changes: Vec<_> = keys.iter().flat_map(|key| key.state.changes(&key.name)).collect();
            changes.sort_unstable_by_key(|change| std::cmp::Reverse(change.sequence));
            changes.truncate(CHANGES_REPORTED);
            body.extend(br#"},"changes":"#);
            append(&mut body, &changes);
            body.push(b'}');
        }
    }
    body.into()
}

impl Key {
    fn member(&self, view: View, rating_weight: f64) -> &[u8] {
        self.rendered[view as usize].get_or_init(|| {
            let mut json = Vec::with_capacity(128 + 160 * self.state.arms().len());
            append(&mut json, &self.name);
            json.push(b':');
            match view {
                View::Parameters => append(&mut json, &self.state.parameters(rating_weight)),
                View::Report => append(&mut json, &self.state.report(rating_weight)),
            }
            json.into()
        })
    }
}

pub(crate) fn append(json: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(json, value).expect("wire types serialise");
}
