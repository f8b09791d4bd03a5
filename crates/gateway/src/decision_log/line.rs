//! The lines of the decision log. They hold no name of a session or a rater, and no ticket or envelope.

use pointsman_protocol::{Choice, Reason, Refusal};
use serde::Serialize;

use crate::chooser::Ballot;
use crate::decision::Subject;
use crate::offer::Candidate;
use crate::posteriors::Source;
use crate::ranking::Standing;
use crate::shares::Cause;
use crate::{Fault, Moment};

#[derive(Serialize)]
pub(crate) struct Line<'a> {
    at_ms: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    decision_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<&'a str>,
    #[serde(flatten)]
    entry: Entry<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    refused: Option<Reason>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Entry<'a> {
    Decision {
        arm: &'a str,
        choice: Choice,
        chosen_by: Rule,
        drawn_from: Source,
        quality_evidence: f64,
        arms: Vec<RankedArm<'a>>,
        off: Vec<&'a str>,
    },
    NoDecision {
        off: Vec<&'a str>,
    },
    Failure {
        arm: &'a str,
        attempt: u8,
        fault: &'static str,
        retry_after_s: Option<f64>,
        counts: bool,
    },
    Abandonment {
        arm: &'a str,
        attempt: u8,
        counts: bool,
    },
    Completion {
        arm: &'a str,
        reward: Option<f64>,
        latency_ms: Option<f64>,
        cost_usd: Option<f64>,
    },
    Rating {
        rating: Option<f64>,
        revision: u64,
    },
    Dropped {
        lines: u64,
    },
}

/// What put an arm first.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Rule {
    OnlyArm,
    ControlGroup,
    Session,
    MinShare,
    MaxShare,
    Reflex,
    LoadSharing,
    Guard,
    Draw,
}

#[derive(Serialize)]
pub(crate) struct RankedArm<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
    weight: f64,
    draw: f64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    marks: Vec<&'static str>,
}

impl<'a> Line<'a> {
    pub fn new(now: Moment, subject: Option<&'a Subject>, entry: Entry<'a>) -> Self {
        let (decision_id, key) = subject.map(|subject| (&*subject.decision_id, subject.key.as_str())).unzip();
        Self { at_ms: now.unix_ms, decision_id, key, entry, refused: None }
    }

    /// For a request whose arms were all off.
    pub fn no_decision(now: Moment, key: &'a str, decision_id: Option<&'a str>, off: Vec<&'a str>) -> Self {
        let line = Self::new(now, None, Entry::NoDecision { off });
        Self { decision_id, key: Some(key), refused: Some(Reason::NoArms), ..line }
    }

    /// Adds the reason, if the caller was refused.
    pub fn answered(self, answer: &Result<(), Refusal>) -> Self {
        Self { refused: answer.as_ref().err().map(|refusal| refusal.reason), ..self }
    }

    pub(super) fn append_to(&self, text: &mut Vec<u8>) {
        serde_json::to_writer(&mut *text, self).expect("names and numbers serialise");
        text.push(b'\n');
    }
}

impl<'a> Entry<'a> {
    /// `ballot` has been ranked, and `offered` names the arms that it began with.
    pub fn decision(ballot: &Ballot<'a>, offered: impl Iterator<Item = &'a str>) -> Self {
        Self::Decision {
            arm: ballot.arms[0].name,
            choice: ballot.choice,
            chosen_by: Rule::of(ballot),
            drawn_from: ballot.basis.source,
            quality_evidence: ballot.basis.quality_evidence,
            arms: ballot.arms.iter().map(RankedArm::of).collect(),
            off: offered.filter(|&name| ballot.arms.iter().all(|arm| arm.name != name)).collect(),
        }
    }

    pub fn failure(arm: &'a str, attempt: u8, fault: Fault, counts: bool) -> Self {
        let (fault, retry_after) = match fault {
            Fault::Provider => ("provider", None),
            Fault::Rejection => ("rejection", None),
            Fault::RateLimit { retry_after } => ("rate_limit", retry_after),
            Fault::Caller => ("caller", None),
        };
        Self::Failure {
            arm,
            attempt,
            fault,
            retry_after_s: retry_after.map(|wait| wait.as_secs_f64()),
            counts,
        }
    }
}

impl Rule {
    fn of(Ballot { arms, choice, cause, .. }: &Ballot) -> Self {
        let first = &arms[0];
        // The arm that the guard on quality and the draws alone would have chosen.
        let by_merit = |one: &&Candidate, other: &&Candidate| {
            one.turn.cmp(&other.turn).then(other.drawn.draw.total_cmp(&one.drawn.draw))
        };
        let favourite = arms.iter().min_by(by_merit).unwrap_or(first);
        match cause {
            _ if arms.len() == 1 => Self::OnlyArm,
            Cause::ControlGroup => Self::ControlGroup,
            Cause::Session => Self::Session,
            Cause::Ranking if first.is_owed() => Self::MinShare,
            Cause::Ranking if favourite.name == first.name => match choice {
                Choice::Guarded => Self::Guard,
                _ => Self::Draw,
            },
            Cause::Ranking if favourite.is_capped && !first.is_capped => Self::MaxShare,
            Cause::Ranking => match favourite.standing {
                Standing::Usable { .. } => Self::LoadSharing,
                Standing::HeldBack | Standing::ToldToWait => Self::Reflex,
            },
        }
    }
}

impl<'a> RankedArm<'a> {
    fn of(arm: &Candidate<'a>) -> Self {
        let marks = [
            (arm.is_owed(), "owed"),
            (arm.is_capped, "capped"),
            (arm.is_in_trouble, "in_trouble"),
            (arm.standing == Standing::HeldBack, "held_back"),
            (arm.standing == Standing::ToldToWait, "told_to_wait"),
        ];
        let marks = marks.into_iter().filter_map(|(holds, mark)| holds.then_some(mark)).collect();
        Self { name: arm.name, model: arm.model, weight: arm.weight, draw: arm.drawn.draw, marks }
    }
}
