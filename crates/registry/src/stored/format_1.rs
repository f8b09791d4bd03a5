//! Reads format 1. Its types and its arithmetic are frozen here, whatever becomes of the working ones.

use std::sync::Arc;

use pointsman_posterior::state::{self, AgeingClock, Arrivals, EarliestRatings, Ratings, Rewards, Sums};
use pointsman_posterior::{Bandit, Draw, Share};
use pointsman_protocol::{self as protocol, DEFAULT_COMPOSITION, Event, Name, Outcome, Semantics, Signal};
use serde::Deserialize;

use crate::key::{Measuring, Noticed};
use crate::record::payload_hash;
use crate::{ArmLabel, KeyState, Pull, RatingPlace, Record};

const FIRST_UNIT: f64 = (1u64 << 24) as f64;
const GENERATION_DOUBLINGS: f64 = 20.0;
const FADE: f64 = 0.000_97;
const DISTRUST: f64 = 3.0;
const LAST_AGE: f64 = (1 << 24) as f64;

/// A generation and a mass.
type StoredShare = (u64, u64);

#[derive(Deserialize)]
struct StoredRecord {
    payload: [u8; 16],
    sequence: u64,
    outcome: u8,
    key: Name,
    composition: Option<Name>,
    signal: StoredSignal,
    /// The arm's id, the draw and the share.
    pull: Option<(u64, u32, StoredShare)>,
    rated: Option<StoredShare>,
    pending: i8,
}

#[derive(Deserialize)]
enum StoredSignal {
    Completion(Name, f64),
    FailedAttempt(Name, u8),
    Rating(u64, Option<f64>),
    Ts1(Name, f64),
}

#[derive(Deserialize)]
struct StoredKey {
    is_ts2: Option<bool>,
    composition: Option<Name>,
    labels: Vec<StoredLabel>,
    clock: f64,
    observations: u64,
    lateness: (u32, u64, u64, [u32; 2], [u32; 2]),
    arms: Vec<StoredArm>,
}

#[derive(Deserialize)]
struct StoredLabel {
    name: Name,
    id: u64,
    /// Whether it was in the ratings, when it was noticed, and by which event.
    changes: Vec<(bool, u64, u64)>,
}

#[derive(Deserialize)]
struct StoredArm {
    next_draw: u32,
    pulls: u64,
    epoch: u64,
    last_observation: u64,
    stragglers: (u64, u32),
    rewards: StoredTrack,
    ratings: StoredTrack,
}

#[derive(Deserialize)]
struct StoredTrack {
    first_generation: u64,
    since: f64,
    age: f64,
    doublings: f64,
    changed: bool,
    generation: u64,
    /// The masses of losses and of wins, in that generation and in the one before.
    sums: [[u128; 2]; 2],
    wins: f64,
    outcomes: f64,
    tests: [(f64, u32); 4],
}

/// Decodes a record. Format 1 has no checksum for it, so it is verified by its payload hash alone.
pub(super) fn record(id: Arc<str>, decision_at_ms: Option<u64>, bytes: &[u8]) -> Option<Record> {
    let stored: StoredRecord = postcard::from_bytes(bytes).ok()?;
    let signal = match stored.signal {
        StoredSignal::Completion(arm, reward) => Signal::completion(arm, reward),
        StoredSignal::FailedAttempt(arm, attempt) => Signal::failed_attempt(arm, attempt),
        StoredSignal::Rating(revision, rating) => Signal::Rating { revision, rating },
        StoredSignal::Ts1(arm, reward) => Signal::Ts1 { arm, reward },
    };
    let composition = stored.composition.unwrap_or(Name::const_new(DEFAULT_COMPOSITION));
    let event = Event { id, decision_at_ms, key: stored.key, composition, signal };
    let outcomes = [Outcome::Applied, Outcome::Pending, Outcome::Superseded, Outcome::Stale];
    let share = |(generation, mass)| Share { generation, mass, is_early: false };
    Some(Record {
        event: Some(event).filter(|event| payload_hash(event).0 == stored.payload)?,
        sequence: stored.sequence,
        outcome: *outcomes.get(usize::from(stored.outcome))?,
        pull: stored.pull.map(|(arm_id, draw, held)| Pull { arm_id, draw: Draw(draw), share: share(held) }),
        rated: stored.rated.map(|held| RatingPlace { share: share(held), is_win_or_loss: true }),
        pending: stored.pending,
    })
}

/// A key's state is a CRC-32 and then the body that it covers.
pub(super) fn key_state(bytes: &[u8]) -> Option<KeyState> {
    let (checksum, body) = bytes.split_first_chunk()?;
    let stored: StoredKey = (u32::from_le_bytes(*checksum) == crc32fast::hash(body))
        .then(|| postcard::from_bytes(body).ok())??;
    let (overtaken, mark, newest, arrived, late) = stored.lateness;
    let lateness = state::Lateness { overtaken, mark, newest, arrived, late };
    let mut bandit = Bandit {
        clock: AgeingClock(stored.clock),
        rewards: Arrivals { count: stored.observations, lateness },
        ..Bandit::default()
    };
    for arm in stored.arms {
        let index = bandit.add_arm([0; 32]);
        arm.fill(Arc::make_mut(&mut bandit.arms[index]), stored.clock);
    }
    Some(KeyState {
        semantics: stored.is_ts2.map(|is_ts2| if is_ts2 { Semantics::Ts2 } else { Semantics::Ts1 }),
        composition: stored.composition,
        measuring: if stored.observations > 0 { Measuring::Unmeasured } else { Measuring::NoCompletion },
        arms: Arc::new(stored.labels.into_iter().map(StoredLabel::into_label).collect()),
        first_attempts: Default::default(),
        guarded: Default::default(),
        parent: None,
        bandit,
    })
}

impl StoredLabel {
    fn into_label(self) -> ArmLabel {
        let noticed = |(in_ratings, at_ms, sequence)| {
            let track = if in_ratings { protocol::Track::Rating } else { protocol::Track::Reward };
            Noticed { track, shift: None, at_ms, sequence }
        };
        ArmLabel { name: self.name, id: self.id, changes: self.changes.into_iter().map(noticed).collect() }
    }
}

impl StoredArm {
    fn fill(self, arm: &mut state::Arm, clock: f64) {
        (arm.next_draw, arm.pulls, arm.epoch) = (Draw(self.next_draw), self.pulls, self.epoch);
        let [losses, wins] = self.rewards.counts(clock);
        // Format 1 cannot tell a failure from any other loss, so its evidence adds nothing to the failure
        // rate.
        let sums = Sums { count: wins + losses, sum: wins, squares: wins };
        let (before, expected) = self.stragglers;
        arm.rewards = state::Track {
            stragglers: state::Stragglers { before, expected },
            last_heard: self.last_observation,
            ..self.rewards.holding(Rewards { sums, has_recovered: losses > 0.0, ..Rewards::default() }, clock)
        };
        let totals = self.ratings.sums.map(|[lost, won]| [lost + won, won, 0]);
        arm.ratings = self.ratings.holding(
            Ratings {
                generation: self.ratings.generation,
                totals,
                served: wins,
                earliest: EarliestRatings::UNKNOWN,
            },
            clock,
        );
    }
}

impl StoredTrack {
    fn ageing(&self, clock: f64) -> state::Ageing {
        let age = self.age + (clock - self.since);
        let (held_age, beyond) = (age.min(LAST_AGE), (age / LAST_AGE - 1.0).max(0.0));
        let fading = FADE * (held_age.powf(0.75) * (1.0 + 0.75 * beyond) - self.age.powf(0.75));
        let distrust = if self.changed { DISTRUST * ((held_age / self.age).ln() + beyond) } else { 0.0 };
        let earlier = self.first_generation as f64 * GENERATION_DOUBLINGS + self.doublings;
        let doublings = earlier + (fading + distrust) * std::f64::consts::LOG2_E;
        state::Ageing { since: AgeingClock(clock), age: held_age, doublings, changed: self.changed }
    }

    /// The losses and the wins, counted in fresh observations.
    fn counts(&self, clock: f64) -> [f64; 2] {
        let doublings = self.ageing(clock).doublings - self.generation as f64 * GENERATION_DOUBLINGS;
        let [newer, older] = self.sums;
        let mass =
            |outcome: usize| newer[outcome] as f64 + older[outcome] as f64 / GENERATION_DOUBLINGS.exp2();
        [0, 1].map(|outcome| mass(outcome) / (FIRST_UNIT * doublings.exp2()))
    }

    fn holding<E>(&self, evidence: E, clock: f64) -> state::Track<E> {
        let mean = (self.wins / self.outcomes.max(1.0)) as f32;
        let test =
            |(ratio, others)| state::Test { ratio, others, run_length: 0, run_mean: mean, mean_before: mean };
        let tests = self.tests.map(test);
        state::Track {
            ageing: self.ageing(clock),
            evidence,
            detector: state::Detector { wins: self.wins, outcomes: self.outcomes, tests },
            stragglers: Default::default(),
            last_heard: 0,
        }
    }
}
