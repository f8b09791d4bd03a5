//! Orders the arms of one request, by their draws and by this gateway's [reflexes](Reflex).

use std::time::{Duration, Instant};

use hashlink::LinkedHashMap;
use pointsman_protocol::{MAX_ARMS_PER_KEY, Name};
use rand::Rng;

use crate::posteriors::Drawn;
use crate::reflex::Reflex;

/// Draws within this factor of the best are about equal, and share the load. At the default weights that is 6% in
/// price or speed.
const NEAR: f64 = 0.997;
/// The same once an arm has queued: 35%. Without a queue, sharing so widely would only raise the bill.
const NEAR_UNDER_LOAD: f64 = 0.985;
/// A key's first requests are shared as if under load, so that a queue is not taken for the norm.
const FIRST_RANKINGS: u64 = 200;
/// Over all keys. The keys that have gone unused longest make room.
const MOST_ARMS: usize = 100_000;
/// What was seen of a key this long ago no longer matters.
const IDLE_LIMIT: Duration = Duration::from_secs(3_600);

/// The reflexes of the keys in use.
#[derive(Default)]
pub(crate) struct Reflexes {
    /// Least recently used first.
    keys: LinkedHashMap<Name, KeyReflexes>,
    arms: usize,
}

struct KeyReflexes {
    arms: Vec<(Name, Reflex)>,
    used_at: Instant,
    rankings: u64,
}

/// The order of the variants is their order in a ranking.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    NearBest { waiting: usize },
    Worse,
    HeldBack,
    ToldToWait,
}

impl Reflexes {
    /// The arms in the order to try them.
    pub fn rank(&mut self, key: &Name, drawn: &[Drawn], now: Instant, rng: &mut impl Rng) -> Vec<Name> {
        let mut candidates = Vec::with_capacity(drawn.len());
        self.with_key(key, now, |key| {
            let (mut best_draw, mut is_under_load) = (0.0, key.rankings < FIRST_RANKINGS);
            key.rankings += 1;
            for (offered_at, drawn) in drawn.iter().enumerate() {
                let place = key.place(drawn.arm, offered_at);
                let is_held = key.arms[place].1.holds_back(drawn.latency, now, rng);
                is_under_load |= key.arms[place].1.has_queued_lately(now);
                best_draw = if is_held { best_draw } else { drawn.draw.max(best_draw) };
                candidates.push((if is_held { Standing::HeldBack } else { Standing::Worse }, drawn, place));
            }
            for (standing, drawn, place) in &mut candidates {
                let reflex = &mut key.arms[*place].1;
                let is_near = if is_under_load {
                    drawn.draw * drawn.hope >= NEAR_UNDER_LOAD * best_draw
                } else {
                    drawn.draw >= NEAR * best_draw
                };
                if is_near {
                    reflex.note_demand();
                }
                if reflex.is_told_to_wait(now) {
                    *standing = Standing::ToldToWait;
                } else if is_near && *standing == Standing::Worse {
                    *standing = Standing::NearBest { waiting: reflex.waiting() };
                }
            }
        });
        candidates
            .sort_unstable_by(|one, other| one.0.cmp(&other.0).then(other.1.draw.total_cmp(&one.1.draw)));
        candidates.iter().map(|(_, drawn, _)| Name::new(drawn.arm)).collect()
    }

    pub fn with_arm<T>(
        &mut self,
        key: &Name,
        arm: &str,
        now: Instant,
        work: impl FnOnce(&mut Reflex) -> T,
    ) -> T {
        self.with_key(key, now, |key| {
            let place = key.place(arm, 0);
            work(&mut key.arms[place].1)
        })
    }

    fn with_key<T>(&mut self, name: &Name, now: Instant, work: impl FnOnce(&mut KeyReflexes) -> T) -> T {
        while let Some((_, oldest)) = self.keys.front()
            && (self.arms > MOST_ARMS || now - oldest.used_at > IDLE_LIMIT)
        {
            self.arms -= oldest.arms.len();
            self.keys.pop_front();
        }
        let key = match self.keys.to_back(name) {
            Some(key) => key,
            None => self.keys.entry(name.clone()).or_insert(KeyReflexes {
                arms: Vec::new(),
                used_at: now,
                rankings: 0,
            }),
        };
        self.arms -= key.arms.len();
        // Only a caller that keeps making up new names gets here.
        if key.arms.len() > 2 * MAX_ARMS_PER_KEY {
            key.arms.clear();
        }
        key.used_at = now;
        let result = work(key);
        self.arms += key.arms.len();
        result
    }
}

impl KeyReflexes {
    /// Where the arm is, once added if need be. Callers mostly offer arms in one order, so `guess` is mostly right.
    fn place(&mut self, arm: &str, guess: usize) -> usize {
        if self.arms.get(guess).is_some_and(|(name, _)| name == arm) {
            return guess;
        }
        self.arms.iter().position(|(name, _)| name == arm).unwrap_or_else(|| {
            self.arms.push((arm.into(), Reflex::default()));
            self.arms.len() - 1
        })
    }
}
