//! The keys as the feed last rendered them, and which to render next.

use std::sync::Arc;

use hashbrown::HashMap;

use crate::published::{Form, JsonMember, KeyVersion, Publisher};

/// Work is counted in arms sent to one follower. Rendering an arm costs about this many of those.
const RENDERING_WORK: usize = 8;

pub(super) type Slots = HashMap<Arc<str>, Slot>;

#[derive(Debug, Default)]
pub(super) struct Slot {
    /// `None` until its first round.
    pub rendered: Option<Rendered>,
    /// The board's version when it was rendered.
    pub rendered_at: u64,
    /// Those who follow it by name.
    pub followers: Vec<u64>,
}

/// Both are `None` if the learner has no such key.
#[derive(Debug, Default)]
pub(super) struct Rendered {
    version: Option<KeyVersion>,
    pub member: Option<JsonMember>,
}

impl Rendered {
    pub fn of(name: &str, published: &Publisher) -> Self {
        let entry = published.snapshot().entry(name);
        entry.map_or_else(Self::default, |entry| Self {
            version: Some(entry.version),
            member: entry.member(Form::Feed),
        })
    }
}

/// The slots that one round renders.
#[derive(Default)]
pub(super) struct Due {
    pub names: Vec<Arc<str>>,
    /// Whether others have changed too, and must wait.
    pub has_backlog: bool,
}

/// Takes every slot that is new or has had a notable change. Those that have only gained evidence share `budget`,
/// the least recently rendered first, so that only keys which never stop changing are held back.
pub(super) fn due(
    slots: &Slots,
    published: &Publisher,
    budget: usize,
    audience: impl Fn(&Slot) -> usize,
) -> Due {
    let (mut names, mut routine) = (Vec::new(), Vec::new());
    let notable = |version: Option<KeyVersion>| version.map(|version| version.notable);
    for (name, slot) in slots {
        // The lock is taken for each key, so that the writer never waits for more than one.
        let current = published.snapshot().version_of(name);
        match &slot.rendered {
            Some(rendered) if rendered.version == current => {}
            Some(rendered) if notable(rendered.version) == notable(current) => {
                routine.push((slot.rendered_at, name, audience(slot)));
            }
            _ => names.push(name.clone()),
        }
    }
    routine.sort_unstable_by_key(|&(rendered_at, ..)| rendered_at);
    let mut work = 0;
    for (_, name, audience) in routine {
        if work >= budget {
            return Due { names, has_backlog: true };
        }
        work += published.snapshot().arms_of(name) * (RENDERING_WORK + audience);
        names.push(name.clone());
    }
    Due { names, has_backlog: false }
}
