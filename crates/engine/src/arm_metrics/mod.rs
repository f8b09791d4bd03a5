//! Counts for each arm since this process started, and the choice of the busiest for `/metrics`.
//!
//! Every arm is counted, whether or not it is shown. So a count never falls when an arm leaves the busiest and
//! comes back, and the limit on arms bounds the memory.

mod tally;

use std::collections::BTreeMap;

use hashbrown::HashMap;
use pointsman_protocol::Name;
use pointsman_registry::{Changes, KeyState, Registry, Replacement};
use tokio::time::Instant;

pub use self::tally::{ArmTally, LATENCY_BOUNDS_S};

/// Recent requests count half after each period of this length.
const HALF_LIFE_S: u64 = 300;
/// An arm that is shown gives way only to one this much busier, so that series do not come and go by chance.
const INCUMBENCY: f64 = 2.0;

/// One key's arms among the busiest.
#[derive(Clone, Debug)]
pub struct KeyMetrics {
    /// The share of its latest decisions that the guard on quality made.
    pub guarded_share: f64,
    /// Each arm, with its share of the key's recent requests.
    pub arms: Vec<(ArmTally, f64)>,
}

pub(crate) struct ArmMetrics {
    most_shown: usize,
    started: Instant,
    keys: HashMap<Name, KeyTally>,
}

#[derive(Default)]
struct KeyTally {
    arms: Vec<ArmTally>,
    /// The period to which its arms' recent requests have been aged.
    period: u64,
    /// The number of the key's arms and the id of the newest: a cheap way to notice that an arm was deleted.
    roster: (usize, u64),
    guarded_share: f64,
}

impl ArmMetrics {
    pub fn new(most_shown: usize) -> Self {
        Self { most_shown, started: Instant::now(), keys: HashMap::new() }
    }

    /// Counts what has been committed.
    pub fn add(&mut self, changes: &Changes) {
        if self.most_shown == 0 {
            return;
        }
        let period = self.period();
        for event in changes.records.iter().map(|record| &record.event) {
            if let Some((arm, _)) = event.signal.observation() {
                let key = self.keys.entry_ref(&event.key).or_default();
                key.age(period);
                key.arm(arm).count_request(&event.signal);
            }
        }
        for first in &changes.first_ratings {
            self.keys.entry_ref(&first.key).or_default().arm(&first.arm).count_rating(first.rating);
        }
        // A change detected in a family may match no key here, and is then skipped.
        for change in changes.detected.iter().filter(|change| change.is_fall()) {
            let arms = self.keys.get_mut(change.key.as_str()).into_iter().flat_map(|key| &mut key.arms);
            arms.filter(|arm| arm.name == change.arm).for_each(|arm| arm.last_fall = Some(Instant::now()));
        }
        for Replacement { name, after, .. } in &changes.keys {
            if self.keys.get_mut(name).is_some_and(|key| !key.follow(after)) {
                self.keys.remove(name);
            }
        }
    }

    /// Forgets the arms that were deleted while another learner was the writer.
    pub fn follow(&mut self, registry: &Registry) {
        let mut before = std::mem::take(&mut self.keys);
        for (name, state) in registry.keys() {
            let Some(mut key) = before.remove(name) else { continue };
            if key.follow(state) {
                self.keys.insert(name.clone(), key);
            }
        }
    }

    /// The arms with the most recent requests, by key.
    pub fn busiest(&mut self) -> BTreeMap<Name, KeyMetrics> {
        let (period, mut ranked) = (self.period(), Vec::new());
        for (name, key) in &mut self.keys {
            key.age(period);
            let all: f64 = key.arms.iter().map(|arm| arm.recent_requests).sum();
            for arm in &mut key.arms {
                let was_shown = std::mem::take(&mut arm.is_shown);
                let merit = (arm.recent_requests * if was_shown { INCUMBENCY } else { 1.0 }, was_shown);
                ranked.push((merit, name, key.guarded_share, all, arm));
            }
        }
        if ranked.len() > self.most_shown {
            ranked.select_nth_unstable_by(self.most_shown, |(one, ..), (other, ..)| {
                other.0.total_cmp(&one.0).then(other.1.cmp(&one.1))
            });
        }
        let mut shown = BTreeMap::new();
        for (_, name, guarded_share, all, arm) in ranked.into_iter().take(self.most_shown) {
            arm.is_shown = true;
            let key = shown.entry(name.clone()).or_insert(KeyMetrics { guarded_share, arms: Vec::new() });
            key.arms.push((arm.clone(), if all > 0.0 { arm.recent_requests / all } else { 0.0 }));
        }
        shown
    }

    fn period(&self) -> u64 {
        self.started.elapsed().as_secs() / HALF_LIFE_S
    }
}

impl KeyTally {
    fn arm(&mut self, name: &Name) -> &mut ArmTally {
        let place = self.arms.iter().position(|arm| arm.name == *name).unwrap_or_else(|| {
            // Most keys have few arms, and there may be very many keys.
            self.arms.reserve_exact(1);
            self.arms.push(ArmTally { name: name.clone(), ..ArmTally::default() });
            self.roster = Default::default();
            self.arms.len() - 1
        });
        &mut self.arms[place]
    }

    fn age(&mut self, period: u64) {
        if period > self.period {
            let kept = (-((period - self.period) as f64)).exp2();
            self.arms.iter_mut().for_each(|arm| arm.recent_requests *= kept);
            self.period = period;
        }
    }

    /// Drops the arms that the key no longer has. Returns whether any is left.
    fn follow(&mut self, state: &KeyState) -> bool {
        let labels = state.arms();
        let roster = (labels.len(), labels.last().map_or(u64::MAX, |label| label.id));
        if std::mem::replace(&mut self.roster, roster) != roster {
            self.arms.retain(|arm| labels.iter().any(|label| label.name == arm.name));
        }
        self.guarded_share = state.guarded_share();
        !self.arms.is_empty()
    }
}
