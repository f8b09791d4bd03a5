//! The made-up models, the work that they are given, and what befalls them.

use pointsman_gateway::Served;
use pointsman_gateway::protocol::Track;
use rand::{Rng, RngExt};

pub struct Model {
    pub name: &'static str,
    latency_ms: f64,
    cost_usd: f64,
}

pub const MODELS: [Model; 4] = [
    Model { name: "flagship", latency_ms: 1_100.0, cost_usd: 0.008 },
    Model { name: "balanced", latency_ms: 700.0, cost_usd: 0.002 },
    Model { name: "swift", latency_ms: 250.0, cost_usd: 0.000_5 },
    Model { name: "tiny", latency_ms: 120.0, cost_usd: 0.000_1 },
];

pub struct Task {
    pub key: &'static str,
    pub requests_per_s: u64,
    /// For each of [`MODELS`], the chance that its answer is usable.
    skill: [f64; 4],
}

pub const TASKS: [Task; 3] = [
    Task { key: "chat", requests_per_s: 200, skill: [0.97, 0.96, 0.78, 0.62] },
    Task { key: "code", requests_per_s: 60, skill: [0.97, 0.66, 0.50, 0.30] },
    Task { key: "summarise", requests_per_s: 40, skill: [0.98, 0.92, 0.98, 0.78] },
];

/// The model to which things happen: the best for `chat`.
const TROUBLED: &str = "balanced";
const USUAL_FAILURE_RATE: f64 = 0.01;
/// At the default weights, a mild slowdown would leave it the best.
const SLOWDOWN: f64 = 20.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Healthy,
    Down,
    Slow,
    /// Its answers pass the gateway's checks, but users turn them down.
    Disliked,
}

/// From which second of the cycle each condition holds, and how it is announced.
const SCRIPT: [(u64, Condition, &str); 6] = [
    (20, Condition::Down, "balanced goes down. Its requests fail, and are retried on the next model."),
    (35, Condition::Healthy, "balanced is back. Nobody tells the learner."),
    (50, Condition::Slow, "balanced slows down. Its answers are as good, but take 14 s instead of 0.7 s."),
    (65, Condition::Healthy, "balanced is quick again."),
    (95, Condition::Disliked, "balanced starts giving answers that users dislike. Only ratings show it."),
    (110, Condition::Healthy, "balanced answers well again."),
];
const CYCLE_S: u64 = 150;

/// The turn of events at this second, if there is one.
pub fn turn_at(second: u64) -> Option<(Condition, &'static str)> {
    SCRIPT.iter().find(|(at, ..)| *at == second % CYCLE_S).map(|&(_, condition, news)| (condition, news))
}

/// The models in a table, for the opening.
pub fn price_list() -> String {
    let line = |model: Model| {
        let (latency, cost) =
            (Track::Latency.with_unit(model.latency_ms), Track::Cost.with_unit(model.cost_usd));
        format!("  {:8} {latency:>8}  {cost}", model.name)
    };
    MODELS.map(line).join("\n")
}

pub struct Answer {
    pub served: Served,
    pub is_liked: bool,
}

impl Task {
    /// Calls a model. `None` is a 503.
    pub fn call(&self, arm: &str, troubled: Condition, rng: &mut impl Rng) -> Option<Answer> {
        let (model, skill) = MODELS.iter().zip(self.skill).find(|(model, _)| model.name == arm)?;
        let condition = if arm == TROUBLED { troubled } else { Condition::Healthy };
        if condition == Condition::Down || rng.random_bool(USUAL_FAILURE_RATE) {
            return None;
        }
        // Even in logarithms, so that the typical answer is the one in the price list.
        let length = rng.random_range(-0.75..0.75_f64).exp2();
        let is_usable = rng.random_bool(skill);
        let slowdown = if condition == Condition::Slow { SLOWDOWN } else { 1.0 };
        let served = Served {
            quality: Some(is_usable.into()),
            latency_ms: Some(model.latency_ms * length * slowdown),
            cost_usd: Some(model.cost_usd * length),
        };
        let appeal = if condition == Condition::Disliked { 0.15 } else { 0.95 };
        Some(Answer { served, is_liked: is_usable && rng.random_bool(appeal) })
    }
}
