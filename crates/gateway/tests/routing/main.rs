//! The router, under a clock that the test moves and parameters that the test sets.

mod controls;
mod guard;
mod reflexes;
mod sessions;

use std::time::Duration;

use pointsman_gateway::{Choice, Decision, Fault, Moment, Reason, Recipe, Refusal, Router, Served};
use rand::SeedableRng;
use rand::rngs::SmallRng;
use serde_json::{Value, json};

struct Rig {
    router: Router,
    now: Moment,
    random: SmallRng,
    /// The parameters of the key `chat`.
    chat: Value,
}

/// An arm that takes a second, and whose score is well known.
fn arm(score: f64) -> Value {
    json!({
        "alpha": 1e6 * score, "beta": 1e6 * (1.0 - score),
        "pulls": 1_000, "evidence_mass": 1_000, "rating_mass": 0, "epoch": 0, "latency_ms": 1_000,
    })
}

impl Rig {
    /// The learner's last word was that `best` is far ahead of `spare`, and that of `worst`.
    fn new() -> Self {
        Self::with(Recipe::default(), 1)
    }

    fn with(recipe: Recipe, seed: u64) -> Self {
        let arms = json!({"best": arm(0.99), "spare": arm(0.8), "worst": arm(0.6)});
        let rig = Self {
            router: Router::new(recipe, 10_000, Duration::from_secs(900)),
            now: Moment::now(),
            random: SmallRng::seed_from_u64(seed),
            chat: json!({"semantics": "ts2", "composition": "default", "arms": arms}),
        };
        rig.publish(json!([]));
        rig
    }

    fn publish(&self, controls: Value) {
        let keys = serde_json::from_value(json!({"chat": self.chat})).unwrap();
        self.router.adopt(keys, serde_json::from_value(controls).unwrap());
    }

    fn pass(&mut self, ms: u64) {
        self.now =
            Moment { instant: self.now.instant + Duration::from_millis(ms), unix_ms: self.now.unix_ms + ms };
    }

    fn decide(&mut self) -> Decision {
        self.router.decide("chat", &["best", "spare"], self.now, &mut self.random).unwrap()
    }

    /// `request` is a body for `/v1/decide`; the key and the arms default to `chat` and its three.
    fn ask(&mut self, mut request: Value) -> Result<Decision, Refusal> {
        let fields = request.as_object_mut().unwrap();
        fields.entry("key").or_insert(json!("chat"));
        fields.entry("arms").or_insert(json!(["best", "spare", "worst"]));
        self.router.decide_on(&serde_json::from_value(request).unwrap(), self.now, &mut self.random)
    }

    fn answer(&self, decision: &Decision, arm: &str) {
        self.router.complete(decision, arm, Served::default(), self.now).unwrap();
    }

    /// Routes a request to its end, while every call to `dead` fails.
    fn serve(&mut self, request: Value, dead: &str) -> Decision {
        let decision = self.ask(request).unwrap();
        self.pass(100);
        let has_failed = decision.arm() == dead;
        if has_failed {
            self.router.fail(&decision, dead, 1, Fault::Provider, self.now).unwrap();
        }
        self.answer(&decision, &decision.ranking()[usize::from(has_failed)]);
        decision
    }

    fn serve_many(&mut self, count: usize, request: Value, dead: &str) -> Vec<Decision> {
        (0..count).map(|_| self.serve(request.clone(), dead)).collect()
    }
}

fn control(arm: Option<&str>, field: &str, value: impl Into<Value>) -> Value {
    json!({"key": "chat", "arm": arm, "field": field, "value": value.into()})
}

#[track_caller]
fn assert_shares<const N: usize>(decisions: &[Decision], expected: [(&str, f64); N], within: f64) {
    for (arm, expected) in expected {
        let share =
            decisions.iter().filter(|decision| decision.arm() == arm).count() as f64 / decisions.len() as f64;
        assert!((share - expected).abs() <= within, "{arm} has {share}, and not {expected}");
    }
}

fn share_of_choice(decisions: &[Decision], choice: Choice) -> f64 {
    decisions.iter().filter(|decision| decision.choice() == choice).count() as f64 / decisions.len() as f64
}
