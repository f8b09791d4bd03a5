//! Requests and ratings, routed as a real gateway routes them.

use std::collections::BTreeMap;

use pointsman_gateway::protocol::{DEFAULT_COMPOSITION, Event, Parameters, Signal};
use pointsman_gateway::{Config, Decision, Fault, Moment, Reason, Recipe, Refusal, Router};
use rand::RngExt;

use crate::world::{Condition, TASKS, Task};

const RATED: f64 = 0.15;
const SENT_TWICE: f64 = 0.1;
const CORRECTED: f64 = 0.05;

pub struct Traffic {
    router: Router,
    /// For each of [`TASKS`], the part of a request that is left over from the last step.
    owed: [f64; TASKS.len()],
    /// Ratings still to come, by the time at which they do.
    clicks: BTreeMap<u64, Vec<Event>>,
    /// What the learner has not been sent yet.
    pub waiting: Vec<Event>,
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

impl Traffic {
    pub fn new() -> Self {
        // No rating goes through the router, so it need not remember a decision for long.
        let router = Router::new(Recipe::default(), 1_000, Config::DEFAULT_DECISION_MEMORY_TTL);
        let (owed, clicks, waiting, counts) = Default::default();
        Self { router, owed, clicks, waiting, condition: Condition::Healthy, counts, example: None }
    }

    pub fn route_by(&self, parameters: Parameters) {
        self.router.adopt(parameters.keys, parameters.controls);
    }

    /// Makes the requests of this many `seconds` at the day's peak, and the ratings that are due.
    pub fn advance(&mut self, seconds: f64, now: Moment) -> Result<(), Refusal> {
        for (place, task) in TASKS.iter().enumerate() {
            self.owed[place] += seconds * task.requests_per_s;
            while self.owed[place] >= 1.0 {
                self.owed[place] -= 1.0;
                self.request(task, now)?;
            }
        }
        let later = self.clicks.split_off(&now.unix_ms);
        std::mem::replace(&mut self.clicks, later).into_values().flatten().for_each(|click| self.rate(click));
        Ok(())
    }

    /// Answers are reported at once, so no call is ever under way, and the router sees no stall and no load to spread.
    fn request(&mut self, task: &Task, now: Moment) -> Result<(), Refusal> {
        let decision = match self.router.decide_on(&task.offer(), now, &mut rand::rng()) {
            // Someone has turned every model off.
            Err(refusal) if refusal.reason == Reason::NoArms => return Ok(()),
            decided => decided?,
        };
        self.counts.requests += 1;
        for (attempt, arm) in (1..).zip(decision.ranking()) {
            self.counts.retries += u64::from(attempt > 1);
            let Some(answer) = task.call(arm, self.condition, &mut rand::rng()) else {
                self.waiting.extend(self.router.fail(&decision, arm, attempt, Fault::of_status(503), now)?);
                continue;
            };
            self.waiting.extend(self.router.complete(&decision, arm, answer.served, now)?);
            if let Some(is_liked) = answer.is_liked {
                self.plan_clicks(task, &decision, is_liked);
            }
            break;
        }
        Ok(())
    }

    /// Some users rate, seconds later, and a few of those press the wrong thumb first.
    fn plan_clicks(&mut self, task: &Task, decision: &Decision, is_liked: bool) {
        let (mut rng, mut at_ms) = (rand::rng(), decision.at_ms());
        if !rng.random_bool(RATED) {
            return;
        }
        let mistake = rng.random_bool(CORRECTED).then_some(!is_liked);
        for (revision, is_up) in (1..).zip(mistake.into_iter().chain([is_liked])) {
            at_ms += rng.random_range(1_000..5_000);
            self.clicks.entry(at_ms).or_default().push(Event {
                id: decision.id().into(),
                decision_at_ms: Some(decision.at_ms()),
                key: task.key.into(),
                composition: DEFAULT_COMPOSITION.into(),
                signal: Signal::Rating { revision, rating: Some(is_up.into()) },
            });
        }
    }

    fn rate(&mut self, click: Event) {
        self.counts.ratings += 1;
        if matches!(click.signal, Signal::Rating { revision: 2.., .. }) {
            self.example = Some(click.id.to_string());
        }
        if rand::rng().random_bool(SENT_TWICE) {
            self.counts.repeated_ratings += 1;
            self.waiting.push(click.clone());
        }
        self.waiting.push(click);
    }
}
