//! The made-up models, and the work that they are given.

use pointsman_gateway::protocol::Track;
use pointsman_gateway::{Decide, OfferedArm, Served};
use rand::{Rng, RngExt};

struct Model {
    name: &'static str,
    latency_ms: f64,
    cost_usd: f64,
    /// Its share of the traffic without a learner.
    weight: f64,
}

const MODELS: [Model; 4] = [
    Model { name: "flagship", latency_ms: 1_100.0, cost_usd: 0.008, weight: 0.6 },
    Model { name: "balanced", latency_ms: 700.0, cost_usd: 0.002, weight: 0.3 },
    Model { name: "swift", latency_ms: 250.0, cost_usd: 0.000_5, weight: 0.05 },
    Model { name: "tiny", latency_ms: 120.0, cost_usd: 0.000_1, weight: 0.05 },
];

pub struct Task {
    pub key: &'static str,
    /// At the day's peak.
    pub requests_per_s: f64,
    /// For each of [`MODELS`], the chance that its answer is usable. `None` if nobody checks or rates the answers.
    skill: Option<[f64; 4]>,
}

pub const TASKS: [Task; 5] = [
    Task { key: "chat/support", requests_per_s: 6.0, skill: Some([0.97, 0.96, 0.78, 0.62]) },
    Task { key: "chat/sales", requests_per_s: 1.5, skill: Some([0.97, 0.96, 0.74, 0.55]) },
    Task { key: "code", requests_per_s: 1.0, skill: Some([0.97, 0.66, 0.50, 0.30]) },
    Task { key: "summarise", requests_per_s: 1.25, skill: Some([0.98, 0.92, 0.98, 0.78]) },
    Task { key: "translate", requests_per_s: 0.25, skill: None },
];

/// The model that the script makes fail, slow down and worsen. It is the best for `chat`.
const TROUBLED: &str = "balanced";
const USUAL_FAILURE_RATE: f64 = 0.01;
/// The factor on its latency while it is slow. At the default weights, a mild slowdown would leave it the
/// best.
const SLOWDOWN: f64 = 20.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Healthy,
    Down,
    Slow,
    /// Its answers pass the gateway's checks, but users turn them down.
    Disliked,
}

/// The models in a table, for the opening.
pub fn price_list() -> String {
    let line = |model: Model| {
        let (latency, cost) =
            (Track::Latency.with_unit(model.latency_ms), Track::Cost.with_unit(model.cost_usd));
        format!("  {:8} {latency:>8}  {cost:8}  {:3.0}%", model.name, 100.0 * model.weight)
    };
    MODELS.map(line).join("\n")
}

pub struct Answer {
    pub served: Served,
    pub is_liked: Option<bool>,
}

impl Task {
    pub fn offer(&self) -> Decide {
        let arm =
            |Model { name, weight, .. }| OfferedArm { name: name.into(), model: Some(name.into()), weight };
        Decide { key: self.key.into(), arms: MODELS.map(arm).into(), session: None, decision_id: None }
    }

    /// Calls a model. `None` is a 503.
    pub fn call(&self, arm: &str, troubled: Condition, rng: &mut impl Rng) -> Option<Answer> {
        let (place, model) = MODELS.iter().enumerate().find(|(_, model)| model.name == arm)?;
        let condition = if arm == TROUBLED { troubled } else { Condition::Healthy };
        if condition == Condition::Down || rng.random_bool(USUAL_FAILURE_RATE) {
            return None;
        }
        // Log-uniform, so that the geometric mean matches the price list.
        let length = rng.random_range(-0.75..0.75_f64).exp2();
        let is_usable = self.skill.map(|skill| rng.random_bool(skill[place]));
        let slowdown = if condition == Condition::Slow { SLOWDOWN } else { 1.0 };
        let served = Served {
            quality: is_usable.map(f64::from),
            latency_ms: Some(model.latency_ms * length * slowdown),
            cost_usd: Some(model.cost_usd * length),
        };
        let appeal = if condition == Condition::Disliked { 0.15 } else { 0.95 };
        Some(Answer { served, is_liked: is_usable.map(|is_usable| is_usable && rng.random_bool(appeal)) })
    }
}
