//! Runs a table of steps, and checks what must hold of any history.

use std::ops::Range;
use std::time::Duration;

use pointsman_fence::Timestamp;
use pointsman_protocol::{Ack, Event, Outcome, Reason, Refusal};
use pointsman_registry::{Limits, Weights, decision_history};
use serde_json::{Value, json};

use crate::rig::Rig;

/// One row of a table. A path starts with `parameters`, `report`, `changes` or `decision/ID`, and goes on as in the
/// API's JSON for the key `chat`; `*` stands for each item of a list.
#[derive(Clone, Debug)]
pub enum Step {
    /// The event is accepted with this outcome and the next sequence number.
    New(Value, Outcome),
    /// The event is a duplicate of the one with this sequence number, and gets its answer.
    Retry(Value, u64),
    /// The event is refused, and the detail holds these words.
    Refused(Value, Reason, &'static str),
    /// All of the events are accepted.
    Given(Vec<Value>),
    Reset(Value, Result<(), Reason>),
    Delete(Value, Result<(), Reason>),
    /// Moves the clock by this many milliseconds.
    Wait(i64),
    Compact,
    SetWindow(Duration),
    SetBudget(u64),
    SetLimits(Limits),
    SetWeights(Weights),
    Shows(&'static str, Value),
    Within(&'static str, Range<f64>),
    /// The two paths show the same.
    Same(&'static str, &'static str),
    /// The score of the arm `large`, as a multiple of that of `small`.
    ScoreRatio(Range<f64>),
}

/// Ways of running a table, which must make no difference.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    OneByOne,
    InBatches,
    CompactingAlways,
}

/// Runs the steps in each [`Mode`], and returns the parameters of `chat` that they leave.
///
/// Beside what the steps expect, a refusal or a duplicate must change nothing, only `applied` may move what is
/// published, and at the end a retry of each `New` event must get its first answer, unless it has left the window.
#[track_caller]
pub fn check(steps: impl IntoIterator<Item = Step>) -> Value {
    let steps = Vec::from_iter(steps);
    let expected = run(&steps, Mode::OneByOne);
    assert!(run(&steps, Mode::InBatches).registry == expected.registry, "batches end in another state");
    // Compaction shows once the window has been widened, or the clock has gone back.
    if !steps.iter().any(|step| matches!(step, Step::SetWindow(_) | Step::Wait(..0))) {
        assert!(run(&steps, Mode::CompactingAlways).registry == expected.registry, "compaction shows");
    }
    look(&expected, "parameters")
}

#[track_caller]
fn run(steps: &[Step], mode: Mode) -> Rig {
    let (mut rig, mut accepted) = (Rig::new(), Vec::<(Event, Ack)>::new());
    let rows = Vec::from_iter((1..).zip(steps));
    let go_together = |one: &(u32, &Step), next: &(u32, &Step)| {
        mode == Mode::InBatches && one.1.event().is_some() && next.1.event().is_some()
    };
    for group in rows.chunk_by(go_together) {
        if mode == Mode::CompactingAlways {
            rig.compact();
        }
        let events =
            Vec::from_iter(group.iter().filter_map(|(_, step)| Some(rig.parse(step.event()?.clone()))));
        if let [(row, step)] = group
            && events.is_empty()
        {
            take_step(&mut rig, step, &format!("row {row}, {mode:?}"));
            continue;
        }
        let (before, published) = (rig.registry.clone(), look(&rig, "parameters"));
        let answers = offer(&mut rig, &events);
        let mut sequence = before.counters().sequence;
        for (((row, step), event), answer) in group.iter().zip(events).zip(&answers) {
            let place = format!("row {row}, {mode:?}: {step:?}");
            match (step, answer) {
                (&&Step::New(_, outcome), &Ok(ack)) => {
                    sequence += 1;
                    assert_eq!(ack, Ack { outcome, sequence, duplicate: false }, "{place}");
                    accepted.push((event, ack));
                }
                (Step::Retry(_, sequence), Ok(ack)) => {
                    let (_, first) =
                        accepted.iter().find(|(_, first)| first.sequence == *sequence).expect(&place);
                    assert_eq!(*ack, Ack { duplicate: true, ..*first }, "{place}");
                }
                (Step::Refused(_, reason, words), Err(refusal)) => {
                    assert!(
                        refusal.reason == *reason && refusal.detail.contains(words),
                        "{place} got {refusal}"
                    );
                }
                _ => panic!("{place} got {answer:?}"),
            }
        }
        let mut new = answers.iter().flatten().filter(|ack| !ack.duplicate).peekable();
        assert!(new.peek().is_some() || rig.registry == before, "{group:?} changed the registry");
        let is_applied = new.any(|ack| ack.outcome == Outcome::Applied);
        assert!(is_applied || look(&rig, "parameters") == published, "{group:?} moved the parameters");
    }
    retry_all(&mut rig, accepted);
    rig
}

impl Step {
    fn event(&self) -> Option<&Value> {
        match self {
            Self::New(event, _) | Self::Retry(event, _) | Self::Refused(event, ..) => Some(event),
            _ => None,
        }
    }
}

fn offer(rig: &mut Rig, events: &[Event]) -> Vec<Result<Ack, Refusal>> {
    rig.commit(|draft| events.iter().map(|event| draft.offer(event)).collect())
}

#[track_caller]
fn retry_all(rig: &mut Rig, accepted: Vec<(Event, Ack)>) {
    let before = rig.registry.clone();
    let (events, acks): (Vec<_>, Vec<_>) = accepted.into_iter().unzip();
    for ((answer, event), first) in offer(rig, &events).into_iter().zip(&events).zip(acks) {
        let is_held =
            event.decision_at_ms.is_none_or(|at_ms| rig.gate().holds(Timestamp::from_unix_ms(at_ms)));
        let expected =
            if is_held { Ok(Ack { duplicate: true, ..first }) } else { Err(Reason::OutsideHistoryWindow) };
        assert_eq!(answer.map_err(|refusal| refusal.reason), expected, "the last retry of {event:?}");
    }
    assert!(rig.registry == before, "the last retries changed the registry");
}

#[track_caller]
fn take_step(rig: &mut Rig, step: &Step, place: &str) {
    let number =
        |rig: &Rig, path| look(rig, path).as_f64().unwrap_or_else(|| panic!("{place}: no number at {path}"));
    match step.clone() {
        Step::Given(events) => rig.send(events),
        Step::Reset(body, expected) => assert_eq!(rig.reset(body), expected, "{place}"),
        Step::Delete(body, expected) => assert_eq!(rig.delete(body), expected, "{place}"),
        Step::Wait(ms) => rig.now_ms = rig.now_ms.strict_add_signed(ms),
        Step::Compact => rig.compact(),
        Step::SetWindow(length) => rig.window_length = length,
        Step::SetBudget(budget) => rig.budget = budget,
        Step::SetLimits(limits) => rig.limits = limits,
        Step::SetWeights(weights) => rig.weights = weights,
        Step::Shows(path, expected) => assert_eq!(look(rig, path), expected, "{place}: {path}"),
        Step::Within(path, range) => {
            assert!(range.contains(&number(rig, path)), "{place}: {path} is {}", look(rig, path));
        }
        Step::Same(one, other) => assert_eq!(look(rig, one), look(rig, other), "{place}"),
        Step::ScoreRatio(range) => {
            let ratio = number(rig, "report/arms/large/mean") / number(rig, "report/arms/small/mean");
            assert!(range.contains(&ratio), "{place}: the ratio is {ratio}");
        }
        Step::New(..) | Step::Retry(..) | Step::Refused(..) => unreachable!("events are offered in groups"),
    }
}

/// `null` if there is no such key or decision.
fn look(rig: &Rig, path: &str) -> Value {
    let mut parts = path.split('/');
    let key = rig.registry.keys().find(|(name, _)| *name == "chat").map(|(_, key)| key);
    let root = match parts.next().unwrap() {
        "parameters" => json!(key.map(|_| rig.key("chat"))),
        "report" => json!(key.map(|key| key.report(rig.weights))),
        "changes" => json!(key.map(|key| Vec::from_iter(key.changes("chat")))),
        "decision" => {
            json!(decision_history(parts.next().unwrap(), rig.history.clone(), rig.gate(), &rig.registry))
        }
        other => panic!("no path starts with {other}"),
    };
    descend(&root, &Vec::from_iter(parts))
}

fn descend(value: &Value, path: &[&str]) -> Value {
    match (path, value) {
        ([], _) => value.clone(),
        (["*", rest @ ..], Value::Array(items)) => items.iter().map(|item| descend(item, rest)).collect(),
        ([index, rest @ ..], Value::Array(items)) => descend(&items[index.parse::<usize>().unwrap()], rest),
        ([field, rest @ ..], Value::Object(fields)) => {
            descend(fields.get(*field).unwrap_or(&Value::Null), rest)
        }
        _ => panic!("{value} has no {path:?}"),
    }
}
