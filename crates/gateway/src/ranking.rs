//! Orders the arms of one request, by their draws and by this gateway's [reflexes](Reflex).

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use hashlink::LinkedHashMap;
use pointsman_protocol::{MAX_ARMS_PER_KEY, Name};
use rand::Rng;

use crate::offer::Candidate;
use crate::reflex::Reflex;
use crate::sessions::Session;

/// Arms whose draws are within this factor of the best count as equal, and share the load. At the default
/// weights that is a difference of 6% in price or speed.
const NEAR: f64 = 0.997;
/// The wider factor that applies once an arm has shown a queue: 35% in price or speed. Without a queue,
/// sharing so widely would only raise the bill.
const NEAR_UNDER_LOAD: f64 = 0.985;
/// A key's first requests are spread as if under load, so that no queue forms while its usual times are being
/// learned.
const FIRST_RANKINGS: u64 = 200;
/// The most reflexes over all keys. The keys that have gone unused longest are dropped first.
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

/// How fit an arm is for this request. Arms are ranked in the order of these variants, and then by their
/// draws.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Standing {
    Usable {
        turn: u8,
        /// For an arm near the best, its calls under way, or a hash if there is a session. For any other,
        /// `u64::MAX`.
        load: u64,
    },
    HeldBack,
    ToldToWait,
}

impl Reflexes {
    /// Puts the arms in the order to try them, and marks those that are in trouble here.
    pub fn rank(
        &mut self,
        key: &Name,
        arms: &mut [Candidate],
        session: Option<Session>,
        now: Instant,
        rng: &mut impl Rng,
    ) {
        self.with_key(key, now, |key| {
            let (is_new, mut has_queued) = (key.rankings < FIRST_RANKINGS, false);
            key.rankings += 1;
            // The best draw is kept for each `turn`, so that under the guard on quality each model spreads
            // load over its own arms.
            let mut best_draws = vec![0.0_f64; arms.len()];
            for (offered_at, arm) in arms.iter_mut().enumerate() {
                arm.reflex_place = key.place(arm.name, offered_at) as u16;
                let reflex = &mut key.arms[usize::from(arm.reflex_place)].1;
                if reflex.holds_back(arm.drawn.latency, now, rng) {
                    arm.standing = Standing::HeldBack;
                } else if !arm.is_capped {
                    let best_draw = &mut best_draws[usize::from(arm.turn)];
                    *best_draw = arm.drawn.draw.max(*best_draw);
                }
                arm.is_in_trouble |= reflex.is_in_trouble(now);
                has_queued |= reflex.has_queued_lately(now);
            }
            for arm in arms.iter_mut() {
                let (reflex, best_draw) =
                    (&mut key.arms[usize::from(arm.reflex_place)].1, best_draws[usize::from(arm.turn)]);
                let is_near = if is_new || has_queued {
                    arm.drawn.draw * arm.drawn.hope >= NEAR_UNDER_LOAD * best_draw
                } else {
                    arm.drawn.draw >= NEAR * best_draw
                };
                if is_near {
                    reflex.note_demand();
                }
                let load = match session {
                    _ if !is_near => u64::MAX,
                    // A hash makes every gateway pick the same arm for the session. Once there is a queue,
                    // load matters more.
                    Some(session) if !has_queued => session.with(arm.name),
                    _ => reflex.waiting() as u64,
                };
                if reflex.is_told_to_wait(now) {
                    arm.standing = Standing::ToldToWait;
                } else if arm.standing != Standing::HeldBack {
                    arm.standing = Standing::Usable { turn: arm.turn, load };
                }
            }
        });
        // The bits of positive floats sort as the floats do.
        arms.sort_by_cached_key(|arm| (arm.standing, Reverse(arm.drawn.draw.to_bits())));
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
        // Bounds memory if a caller keeps inventing new names for arms.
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
    /// The arm's index, after adding it if need be. Callers mostly offer arms in the same order, so `guess`
    /// is tried first.
    fn place(&mut self, arm: &str, guess: usize) -> usize {
        let is_arm = |(name, _): &(Name, Reflex)| name == arm;
        let found = if self.arms.get(guess).is_some_and(is_arm) {
            Some(guess)
        } else {
            self.arms.iter().position(is_arm)
        };
        found.unwrap_or_else(|| {
            self.arms.push((arm.into(), Reflex::default()));
            self.arms.len() - 1
        })
    }
}
