//! Drives the registry through retries, reorderings, ratings, resets, compactions, failed commits and jumps of
//! the clock, beside a naive model that never forgets.

#[path = "registry/stored_parts.rs"]
mod stored_parts;

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use pointsman_fence::{Floor, Gate, Now, Timestamp, Watermark, Window};
use pointsman_posterior::{Bandit, Draw, Observation, Weights};
use pointsman_protocol::{Ack, Delete, Event, Outcome, Reason, Reset, Signal};
use pointsman_registry::{Counters, Limits, Record, Registry};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use self::stored_parts::StoredParts;

const WINDOW_MS: u64 = 1_000;
const SKEW_MS: u64 = 100;
const BUDGET: u64 = 25;
const TS1_CAP: u64 = 5;
const YEAR_MS: i64 = 365 * 86_400_000;

#[derive(Clone, Debug)]
enum Request {
    /// A decision, counted back from the newest, and its signal.
    Event(usize, Signal),
    Reset(&'static str),
    Delete(&'static str),
}

#[derive(Clone, Debug)]
enum Step {
    Decide { age_ms: u64 },
    Group { requests: Vec<Request>, commits: bool },
    Compact { most: usize },
    Jump { by_ms: i64 },
    Restart,
}

fn step() -> impl Strategy<Value = Step> {
    let arm = || prop_oneof![Just("a"), Just("b")];
    // Only 0 and 1, whose outcome does not depend on the draw: the model knows no seeds.
    let value = || prop_oneof![Just(0.0), Just(1.0)];
    let signal = prop_oneof![
        3 => (arm(), value()).prop_map(|(arm, reward)| Signal::completion(arm, reward)),
        1 => (arm(), 1..3u8).prop_map(|(arm, attempt)| Signal::failed_attempt(arm, attempt)),
        5 => (1..5u64, prop::option::of(value())).prop_map(|(revision, rating)| Signal::Rating { revision, rating }),
        1 => (arm(), value()).prop_map(|(arm, reward)| Signal::Ts1 { arm: arm.into(), reward }),
    ];
    let request = prop_oneof![
        40 => (prop_oneof![4 => 0..4usize, 1 => 0..40usize], signal).prop_map(|(back, signal)| Request::Event(back, signal)),
        1 => arm().prop_map(Request::Reset),
        1 => arm().prop_map(Request::Delete),
    ];
    prop_oneof![
        10 => (0..400u64).prop_map(|age_ms| Step::Decide { age_ms }),
        20 => (prop::collection::vec(request, 1..6), prop::bool::weighted(0.85)).prop_map(|(requests, commits)| Step::Group { requests, commits }),
        4 => (1..20usize).prop_map(|most| Step::Compact { most }),
        6 => prop_oneof![20 => -200..600i64, 1 => Just(YEAR_MS), 1 => Just(-YEAR_MS)].prop_map(|by_ms| Step::Jump { by_ms }),
        1 => Just(Step::Restart),
    ]
}

/// Everything ever acknowledged, and what each arm has been told.
#[derive(Clone, Default)]
struct Model {
    accepted: Vec<(Event, Ack)>,
    /// What the ts2 key was told, with each decision's rating standing once, where it first arrived.
    told: Vec<Told>,
}

#[derive(Clone, PartialEq)]
enum Told {
    Pull { arm: String, reward: f64, completes: Option<String>, at_ms: u64 },
    Rating { arm: String, rating: Option<f64>, decision: String },
    Reset(String),
    Delete(String),
}

impl Model {
    fn offer(&mut self, event: &Event, has_room: bool) -> Result<Ack, Reason> {
        let identity = |event: &Event| match &event.signal {
            Signal::FailedAttempt { attempt, .. } => (event.signal.kind(), u64::from(*attempt)),
            Signal::Rating { revision, .. } => (event.signal.kind(), *revision),
            signal => (signal.kind(), 0),
        };
        let decision: Vec<_> =
            self.accepted.iter().filter(|(held, _)| held.id == event.id).cloned().collect();
        if let Some((held, ack)) = decision.iter().find(|(held, _)| identity(held) == identity(event)) {
            return if held == event { Ok(Ack { duplicate: true, ..*ack }) } else { Err(Reason::Conflict) };
        }
        let ts1_events =
            self.accepted.iter().filter(|(held, _)| held.decision_at_ms.is_none()).count() as u64;
        match event.decision_at_ms {
            Some(_) if !has_room => return Err(Reason::HistoryFullWithinWindow),
            None if ts1_events >= TS1_CAP => return Err(Reason::HistoryFullTs1),
            _ => {}
        }
        let ratings = decision.iter().filter_map(|(held, _)| match held.signal {
            Signal::Rating { revision, rating } => Some((revision, rating)),
            _ => None,
        });
        let highest = ratings.max_by_key(|&(revision, _)| revision);
        let (id, at_ms) = (event.id.to_string(), event.decision_at_ms.unwrap_or_default());
        let outcome = match &event.signal {
            Signal::Ts1 { .. } => Outcome::Applied,
            Signal::FailedAttempt { arm, .. } => {
                self.told.push(Told::Pull { arm: arm.to_string(), reward: 0.0, completes: None, at_ms });
                Outcome::Applied
            }
            Signal::Completion { arm, reward, .. } => {
                self.told.push(Told::Pull {
                    arm: arm.to_string(),
                    reward: *reward,
                    completes: Some(id.clone()),
                    at_ms,
                });
                highest.map_or(Outcome::Applied, |(_, rating)| self.rate(id, rating))
            }
            Signal::Rating { revision, .. } if highest.is_some_and(|(held, _)| held > *revision) => {
                Outcome::Superseded
            }
            Signal::Rating { rating, .. } => self.rate(id, *rating),
        };
        let ack = Ack { outcome, sequence: self.accepted.len() as u64 + 1, duplicate: false };
        self.accepted.push((event.clone(), ack));
        Ok(ack)
    }

    fn rate(&mut self, id: String, new: Option<f64>) -> Outcome {
        let completion = self.told.iter().enumerate().find_map(|(place, told)| match told {
            Told::Pull { arm, completes, .. } if completes.as_ref() == Some(&id) => {
                Some((place, arm.clone()))
            }
            _ => None,
        });
        let Some((place, arm)) = completion else { return Outcome::Pending };
        if self.told[place..]
            .iter()
            .any(|told| *told == Told::Reset(arm.clone()) || *told == Told::Delete(arm.clone()))
        {
            return Outcome::Stale;
        }
        match self
            .told
            .iter_mut()
            .find(|told| matches!(told, Told::Rating { decision, .. } if *decision == id))
        {
            Some(Told::Rating { rating, .. }) => *rating = new,
            _ => self.told.push(Told::Rating { arm, rating: new, decision: id }),
        }
        Outcome::Applied
    }

    /// Alpha, beta and pulls of each arm, learned from the start with no revision.
    fn published(&self) -> BTreeMap<String, (f64, f64, u64)> {
        let (mut bandit, mut names) = (Bandit::default(), Vec::<String>::new());
        for told in &self.told {
            let (Told::Pull { arm, .. } | Told::Rating { arm, .. } | Told::Reset(arm) | Told::Delete(arm)) =
                told;
            let index = names.iter().position(|name| name == arm).unwrap_or_else(|| {
                names.push(arm.clone());
                bandit.add_arm([0; 32])
            });
            match *told {
                Told::Pull { reward, at_ms, ref completes, .. } => {
                    bandit.observe(
                        index,
                        Observation { failed: completes.is_none(), ..reward.into() },
                        at_ms,
                    );
                }
                Told::Rating { rating, .. } => _ = bandit.rate(index, Draw(1 << 31), rating),
                Told::Reset(_) => bandit.reset_arm(index, None),
                Told::Delete(_) => {
                    names.remove(index);
                    bandit.remove_arm(index);
                }
            }
        }
        names
            .into_iter()
            .zip(
                bandit
                    .posteriors(Weights::default())
                    .arms
                    .iter()
                    .map(|arm| (arm.shape.alpha, arm.shape.beta, arm.facts.pulls)),
            )
            .collect()
    }
}

/// The registry, with a list for its store.
struct World {
    registry: Registry,
    stored: Vec<Record>,
    parts: StoredParts,
    watermark: Watermark,
    newest_deleted_ms: Option<u64>,
    now_ms: u64,
    decisions_ms: Vec<u64>,
    model: Model,
    detected_a_change: bool,
    seen: HashMap<String, u64>,
}

fn window() -> Window {
    Window::new(
        Duration::from_millis(WINDOW_MS),
        Floor { skew: Duration::from_millis(SKEW_MS), ..Floor::default() },
    )
    .unwrap()
}

impl World {
    fn run(&mut self, step: Step) {
        match step {
            Step::Decide { age_ms } => self.decisions_ms.push(self.now_ms + 150 - age_ms),
            Step::Jump { by_ms } => self.now_ms = self.now_ms.saturating_add_signed(by_ms),
            Step::Compact { most } => self.compact(most),
            Step::Restart => {
                let reloaded = self.parts.reload(self.registry.counters());
                assert_eq!(reloaded, self.registry);
                self.registry = reloaded;
            }
            Step::Group { requests, commits } => self.group(requests, commits),
        }
    }

    fn stored_times(&self) -> Vec<u64> {
        self.stored.iter().filter_map(|record| record.event.decision_at_ms).collect()
    }

    fn compact(&mut self, most: usize) {
        let expiry_ms = Gate::new(window(), &self.watermark, Now::at(Timestamp::from_unix_ms(self.now_ms)))
            .expired()
            .end
            .unix_ms();
        let mut times = self.stored_times();
        times.retain(|&at_ms| at_ms < expiry_ms);
        times.sort();
        times.truncate(most);
        self.stored.retain(|record| record.event.decision_at_ms.is_none_or(|at_ms| !times.contains(&at_ms)));
        self.newest_deleted_ms = self.newest_deleted_ms.max(times.last().copied());
        self.watermark.record_deleted(
            Timestamp::MIN,
            times.into_iter().map(Timestamp::from_unix_ms),
            window(),
        );
    }

    fn group(&mut self, requests: Vec<Request>, commits: bool) {
        let (mut model, mut times) = (self.model.clone(), self.stored_times());
        let gate = Gate::new(window(), &self.watermark, Now::at(Timestamp::from_unix_ms(self.now_ms)));
        let stored = times.iter().copied().map(Timestamp::from_unix_ms);
        let room = gate.room(
            BUDGET,
            gate.budget_ranges().map(|range| stored.clone().filter(|time| range.contains(time)).collect()),
        );
        let mut draft =
            self.registry.draft(Limits { ts1_events: TS1_CAP, arms: 9 }, gate, room, self.stored.clone(), 1);
        for request in requests {
            let (back, signal) = match request {
                Request::Event(back, signal) => (back, signal),
                Request::Reset(arm) => {
                    draft
                        .reset(&Reset {
                            key: "ts2".into(),
                            arm: Some(arm.into()),
                            composition: None,
                            prior: None,
                        })
                        .unwrap();
                    model.told.push(Told::Reset(arm.into()));
                    continue;
                }
                Request::Delete(arm) => {
                    let deleted = draft.delete(&Delete { key: "ts2".into(), arm: Some(arm.into()) });
                    assert_eq!(deleted.is_ok(), model.published().contains_key(arm));
                    model.told.extend(deleted.map(|_| Told::Delete(arm.into())));
                    continue;
                }
            };
            let decision = self.decisions_ms.len().saturating_sub(back + 1);
            let decision_at_ms =
                Some(self.decisions_ms[decision]).filter(|_| !matches!(signal, Signal::Ts1 { .. }));
            let key = if decision_at_ms.is_some() { "ts2" } else { "ts1" };
            let id = format!("{key}-{decision}").into();
            let event = Event { id, decision_at_ms, key: key.into(), composition: "default".into(), signal };
            let answer = draft.offer(&event).map_err(|refusal| refusal.reason);
            let has_room =
                (times.iter().filter(|&&at_ms| at_ms <= self.now_ms + SKEW_MS).count() as u64) < BUDGET;
            let expected = match decision_at_ms {
                Some(at_ms) if at_ms > self.now_ms + SKEW_MS => Err(Reason::DecisionTimeInFuture),
                Some(at_ms) if at_ms + WINDOW_MS + SKEW_MS < self.now_ms => Err(Reason::OutsideHistoryWindow),
                // After the clock has gone back, the fence may refuse what it could have forgotten.
                Some(at_ms)
                    if Some(at_ms) <= self.newest_deleted_ms
                        && answer == Err(Reason::OutsideHistoryWindow) =>
                {
                    answer
                }
                _ => model.offer(&event, has_room),
            };
            assert_eq!(answer, expected, "{event:?}");
            times.extend(decision_at_ms.filter(|_| answer.is_ok_and(|ack| !ack.duplicate)));
            let label = answer.map_or_else(
                |reason| format!("{reason:?}"),
                |ack| format!("{:?} {}", ack.outcome, ack.duplicate),
            );
            *self.seen.entry(label).or_default() += 1;
        }
        let changes = draft.finish();
        if commits {
            self.parts.write(&changes);
            self.registry.adopt(&changes);
            self.detected_a_change |= !changes.detected.is_empty();
            let reread = |record: &Record| {
                Record::decode(record.event.id.clone(), record.event.decision_at_ms, &record.encode())
            };
            self.stored.extend(changes.records.iter().map(|record| reread(record).unwrap()));
            self.model = model;
        }
    }
}

#[test]
fn the_registry_agrees_with_a_model_that_never_forgets() {
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 300,
        ..Default::default()
    };
    let seen = std::cell::RefCell::new(HashMap::new());
    proptest!(config, |(steps in prop::collection::vec(step(), 1..150))| {
        let now_ms = 1_800_000_000_000;
        let mut world = World {
            registry: Registry::new([7; 32], Counters::default(), []),
            stored: Vec::new(),
            parts: StoredParts::default(),
            watermark: Watermark::default(),
            newest_deleted_ms: None,
            now_ms,
            decisions_ms: vec![now_ms],
            model: Model::default(),
            detected_a_change: false,
            seen: seen.take(),
        };
        steps.into_iter().for_each(|step| world.run(step));
        let key = world.registry.keys().find(|(name, _)| *name == "ts2");
        let arms = key.map(|(_, key)| key.parameters(Weights::default()).arms).unwrap_or_default();
        prop_assert!(arms.values().all(|arm| arm.alpha.is_finite() && arm.beta.is_finite() && arm.alpha.min(arm.beta) > 0.0));
        // The detector sees first ratings, where the model has only the last.
        prop_assume!(!world.detected_a_change);
        let published: BTreeMap<_, _> = arms.into_iter().map(|(name, arm)| (name, (arm.alpha, arm.beta, arm.pulls))).collect();
        prop_assert_eq!(published, world.model.published());
        prop_assert_eq!(world.registry.counters().sequence, world.model.accepted.len() as u64);
        seen.replace(world.seen);
    });
    // Four outcomes, each new and repeated, and five refusals: the run must have met them all.
    assert_eq!(seen.borrow().len(), 13, "{seen:?}");
}
