//! The layout of format 2. Once it is released, any change here or in `packed` needs a new format.

use std::sync::Arc;

use pointsman_posterior::state::{
    Ageing, AgeingClock, Arm, Arrivals, BestLatency, Detector, EarliestRatings, FamilyArm, Gifts, Holding,
    Lateness, Level, Likeness, Measurements, Pool, Ratings, Rewards, Stragglers, Sums, Test, Tie, Track,
};
use pointsman_posterior::{Bandit, Draw, Family, Share, Shift};
use pointsman_protocol::{
    self as protocol, Choice, DEFAULT_COMPOSITION, Event, Measures, Name, Outcome, Semantics, Signal,
};

use super::StoredState;
use super::layout::{Stored, enums, heads, sparse_structs, structs};
use crate::family::{FamilyState, Link, Tags};
use crate::first_attempts::{FirstAttempts, GuardedDecisions};
use crate::key::{Measuring, Noticed};
use crate::{ArmLabel, KeyState, Pull, RatingPlace, Record};

/// A record, less its id and time, which have columns.
pub(super) struct RecordBody {
    sequence: u64,
    outcome: Outcome,
    key: Name,
    /// Left out if it is the default.
    composition: Option<Name>,
    signal: Signal,
    pull: Option<Pull>,
    rated: Option<RatingPlace>,
    pending: i8,
}

// An event.
structs! {
    RecordBody {
        sequence: u64,
        outcome: Outcome,
        key: Name,
        composition: Option<Name>,
        signal: Signal,
        pull: Option<Pull>,
        rated: Option<RatingPlace>,
        pending: i8,
    }
    Measures { latency_ms: Option<f64>, cost_usd: Option<f64> }
    Pull { arm_id: u64, draw: Draw, share: Share }
    RatingPlace { share: Share, is_win_or_loss: bool }
    Draw { 0: u32 }
    Share { generation: u64, mass: u64, is_early: bool }
}

enums! {
    Signal {
        0 => Completion { arm: Name, reward: f64, measures: Measures, choice: Choice },
        1 => FailedAttempt { arm: Name, attempt: u8, choice: Choice },
        2 => Rating { revision: u64, rating: Option<f64> },
        3 => Ts1 { arm: Name, reward: f64 },
    }
    Outcome { 0 => Applied, 1 => Pending, 2 => Superseded, 3 => Stale, 255 => Unknown }
    Choice { 0 => Learned, 1 => Sole, 2 => Control, 3 => Guarded, 255 => Unknown }
}

// A key. Its head is the key less its arms, and each of its arms is a label and then an `Arm`.
heads! {
    KeyState {
        semantics: Option<Semantics>,
        composition: Option<Name>,
        measuring: Measuring,
        first_attempts: FirstAttempts,
        guarded: GuardedDecisions,
        parent: Option<Link>,
        bandit: Bandit,
    } without arms
    Bandit {
        clock: AgeingClock,
        newest_ms: u64,
        rewards: Arrivals,
        latencies: Arrivals,
        costs: Arrivals,
        levels: [Level; 4],
    } without arms
}

structs! {
    ArmLabel { name: Name, id: u64, changes: Vec<Noticed> }
    Noticed { track: protocol::Track, shift: Option<Shift>, at_ms: u64, sequence: u64 }
    Shift { from: f64, to: f64 }
    GuardedDecisions { bits: u64, count: u32 }
    AgeingClock { 0: f64 }
    Arrivals { count: u64, lateness: Lateness }
    Lateness { overtaken: u32, mark: u64, newest: u64, arrived: [u32; 2], late: [u32; 2] }
    Arm {
        next_draw: Draw,
        pulls: u64,
        epoch: u64,
        last_seen_ms: Option<u64>,
        rewards: Track<Rewards>,
        ratings: Track<Ratings>,
        latency: Track<Measurements>,
        cost: Track<Measurements>,
        free_share: Option<f64>,
        best_latency: Option<BestLatency>,
        unweighed_latency: Option<f64>,
        unweighed_cost: Option<f64>,
        ties: [Tie; 4],
    }
    Track<Rewards> { ageing: Ageing, evidence: Rewards, detector: Detector, stragglers: Stragglers, last_heard: u64 }
    Track<Ratings> { ageing: Ageing, evidence: Ratings, detector: Detector, stragglers: Stragglers, last_heard: u64 }
    Track<Measurements> { ageing: Ageing, evidence: Measurements, detector: Detector, stragglers: Stragglers, last_heard: u64 }
    Ageing { since: AgeingClock, age: f64, doublings: f64, changed: bool }
    Sums { count: f64, sum: f64, squares: f64 }
    Rewards { sums: Sums, attempts: f64, failed: f64, graded: f64, first_failures: f64, has_recovered: bool, newest_loss: u64 }
    Measurements { sums: Sums, share_of_values: f64 }
    Ratings { generation: u64, totals: [[u128; 3]; 2], served: f64, earliest: EarliestRatings }
    Test { ratio: f64, others: u32, run_length: u32, run_mean: f32, mean_before: f32 }
    Stragglers { before: u64, expected: u32 }
    BestLatency { log_ms: f64, at_ms: u64 }
}

enums! {
    Semantics { 0 => Ts1, 1 => Ts2, 255 => Unknown }
    Measuring { 0 => NoCompletion, 1 => Unmeasured, 2 => Measured }
    protocol::Track { 0 => Reward, 1 => Rating, 2 => Latency, 3 => Cost, 255 => Unknown }
}

// A family, in the same parts.
heads! {
    Family {
        clock: AgeingClock,
        arrivals: [Arrivals; 4],
        likeness: [Likeness; 4],
        levels: [Level; 4],
        last_stamp: u64,
    } without arms
}

structs! {
    FamilyState { id: u64, tags: Tags, parent: Option<Link>, changes: Vec<(Name, Noticed)>, family: Family }
    Tags { semantics: Semantics, composition: Name }
    Link { name: Name, id: u64 }
    FamilyArm {
        name: Arc<str>,
        first_stamp: u64,
        members: u64,
        free_share: Option<f64>,
        pools: [Pool; 4],
        ties: [Tie; 4],
    }
    Pool { track: Track<Gifts>, stamp: u64 }
    Track<Gifts> { ageing: Ageing, evidence: Gifts, detector: Detector, stragglers: Stragglers, last_heard: u64 }
    Holding { sums: Sums, failed: f64, graded: f64, served: f64, squared_counts: f64 }
}

sparse_structs! {
    EarliestRatings { count: u8, totals: [u64; 3] }
    Likeness { losses: [f64; 8], values: u8, best_cap: f64 }
    Gifts { total: Holding, givers: u64 }
    Tie { stamp: u64, is_apart: bool, gift: Option<(Holding, f64)>, term: Level }
    Level { weight: f64, sum: f64 }
}

impl StoredState for FamilyState {
    fn arm_count(&self) -> usize {
        self.arms()
    }

    fn write_head(&self, bytes: &mut Vec<u8>) {
        self.write(bytes);
    }

    fn write_arm(&self, arm: usize, bytes: &mut Vec<u8>) {
        self.family.arms[arm].write(bytes);
    }
}

pub(super) fn family_state(mut head: &[u8], arms: &[Vec<u8>]) -> Option<FamilyState> {
    let mut state = FamilyState::read(&mut head)?;
    state.family.arms = arms.iter().map(|arm| Stored::read(&mut arm.as_slice())).collect::<Option<_>>()?;
    Some(state)
}

impl StoredState for KeyState {
    fn arm_count(&self) -> usize {
        self.arms.len()
    }

    fn write_head(&self, bytes: &mut Vec<u8>) {
        self.write(bytes);
    }

    fn write_arm(&self, arm: usize, bytes: &mut Vec<u8>) {
        self.arms[arm].write(bytes);
        self.bandit.arms[arm].write(bytes);
    }
}

pub(super) fn key_state(mut head: &[u8], arms: &[Vec<u8>]) -> Option<KeyState> {
    let (mut key, mut labels) = (KeyState::read(&mut head)?, Vec::with_capacity(arms.len()));
    for mut arm in arms.iter().map(Vec::as_slice) {
        labels.push(ArmLabel::read(&mut arm)?);
        key.bandit.arms.push(Stored::read(&mut arm)?);
    }
    Some(KeyState { arms: Arc::new(labels), ..key })
}

impl RecordBody {
    pub fn of(record: &Record) -> Self {
        let Record { ref event, sequence, outcome, pull, rated, pending, .. } = *record;
        let composition = (event.composition != DEFAULT_COMPOSITION).then(|| event.composition.clone());
        Self {
            sequence,
            outcome,
            key: event.key.clone(),
            composition,
            signal: event.signal.clone(),
            pull,
            rated,
            pending,
        }
    }

    pub fn into_record(self, id: Arc<str>, decision_at_ms: Option<u64>) -> Record {
        let Self { sequence, outcome, key, composition, signal, pull, rated, pending } = self;
        let composition = composition.unwrap_or(Name::const_new(DEFAULT_COMPOSITION));
        let event = Event { id, decision_at_ms, key, composition, signal };
        Record { event, sequence, outcome, pull, rated, pending }
    }
}
