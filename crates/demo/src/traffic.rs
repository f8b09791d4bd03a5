//! Requests and ratings, made as a real gateway makes them.

use std::collections::BTreeMap;

use pointsman_gateway::{About, Fault, Gateway, Reason, Refusal};
use rand::RngExt;

use crate::world::{Condition, MODELS, TASKS, Task};

pub const TICKS_PER_S: u64 = 20;
const RATED: f64 = 0.15;
const SENT_TWICE: f64 = 0.1;
const CORRECTED: f64 = 0.05;

pub struct Traffic {
    gateway: Gateway,
    /// Ratings still to come, by the tick at which they do.
    clicks: BTreeMap<u64, Vec<Click>>,
    pub condition: Condition,
    pub counts: Counts,
    /// The last decision whose rating was corrected: one worth looking up.
    pub example: Option<String>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub requests: u64,
    pub retries: u64,
    pub ratings: u64,
    pub repeated_ratings: u64,
}

struct Click {
    decision_id: String,
    envelope: About,
    is_up: bool,
    revision: u64,
}

impl Traffic {
    pub fn new(gateway: Gateway) -> Self {
        let (clicks, counts) = Default::default();
        Self { gateway, clicks, condition: Condition::Healthy, counts, example: None }
    }

    /// Makes the requests and sends the ratings of one tick.
    pub fn advance(&mut self, tick: u64) -> Result<(), Refusal> {
        for task in &TASKS {
            (0..task.requests_per_s / TICKS_PER_S).try_for_each(|_| self.request(task, tick))?;
        }
        self.clicks.remove(&tick).into_iter().flatten().try_for_each(|click| self.rate(click))
    }

    /// Answers are reported at once, so no call is ever under way, and the gateway sees no stall and no load to spread.
    fn request(&mut self, task: &Task, tick: u64) -> Result<(), Refusal> {
        let decision = self.gateway.decide(task.key, &MODELS.map(|model| model.name))?;
        self.counts.requests += 1;
        for (attempt, arm) in (1..).zip(decision.ranking().to_vec()) {
            self.counts.retries += u64::from(attempt > 1);
            let Some(answer) = task.call(&arm, self.condition, &mut rand::rng()) else {
                self.gateway.fail(&decision, &arm, attempt, Fault::of_status(503))?;
                continue;
            };
            let envelope = self.gateway.complete(&decision, &arm, answer.served)?;
            self.plan_clicks(tick, decision.id(), &envelope, answer.is_liked);
            break;
        }
        Ok(())
    }

    /// Some users rate, seconds later, and a few of those press the wrong thumb first.
    fn plan_clicks(&mut self, mut tick: u64, decision_id: &str, envelope: &str, is_liked: bool) {
        let mut rng = rand::rng();
        if !rng.random_bool(RATED) {
            return;
        }
        let mistake = rng.random_bool(CORRECTED).then_some(!is_liked);
        for (revision, is_up) in (1..).zip(mistake.into_iter().chain([is_liked])) {
            tick += rng.random_range(TICKS_PER_S..5 * TICKS_PER_S);
            let (decision_id, envelope) = (decision_id.into(), About::Envelope(envelope.into()));
            self.clicks.entry(tick).or_default().push(Click { decision_id, envelope, is_up, revision });
        }
    }

    fn rate(&mut self, click: Click) -> Result<(), Refusal> {
        let send = || self.gateway.rate(&click.envelope, Some(click.is_up.into()), click.revision);
        match send() {
            // The process was paused for longer than an envelope lasts.
            Err(refusal) if refusal.reason == Reason::EnvelopeExpired => return Ok(()),
            sent => sent?,
        }
        self.counts.ratings += 1;
        if rand::rng().random_bool(SENT_TWICE) {
            send()?;
            self.counts.repeated_ratings += 1;
        }
        if click.revision > 1 {
            self.example = Some(click.decision_id);
        }
        Ok(())
    }
}
