//! Simulated models, and how they change.

use rand::RngExt;

use crate::Random;
use crate::router::{Outcome, score};

/// A drift is made of this many small changes.
const DRIFT_STEPS: u32 = 500;

#[derive(Clone, Copy)]
pub(crate) struct Model {
    /// The chance that a call succeeds.
    pub success: f64,
    /// The reward of a call that does.
    pub reward: f64,
    /// The chance that its rating, if it gets one, is 1.
    pub approval: f64,
}

impl Model {
    /// A model whose rewards are 0 or 1.
    pub fn bernoulli(mean: f64) -> Self {
        Self { success: mean, reward: 1.0, approval: 1.0 }
    }

    pub fn expected_score(self, rating_weight: f64) -> f64 {
        score(self.success * self.reward, self.approval, rating_weight)
    }

    pub fn call(self, rated_share: f64, random: &mut Random) -> Outcome {
        let succeeded = random.random::<f64>() < self.success;
        let is_rated = succeeded && rated_share > 0.0 && random.random::<f64>() < rated_share;
        let rating = is_rated.then(|| f64::from(random.random::<f64>() < self.approval));
        Outcome { observation: if succeeded { self.reward } else { 0.0 }.into(), rating }
    }
}

pub(crate) struct Change {
    /// The share of the run that has passed.
    pub at: f64,
    pub arm: usize,
    pub model: Model,
}

pub(crate) struct World {
    pub models: Vec<Model>,
    pub changes: Vec<Change>,
}

impl World {
    pub fn bernoulli(means: &[f64]) -> Self {
        Self { models: means.iter().copied().map(Model::bernoulli).collect(), changes: Vec::new() }
    }

    /// Models with steady rewards and thumbs up or down, of whose calls 1% fail.
    pub fn rated(rewards: &[f64], approvals: &[f64]) -> Self {
        let models = rewards.iter().zip(approvals).map(|(&reward, &approval)| Model {
            success: 0.99,
            reward,
            approval,
        });
        Self { models: models.collect(), changes: Vec::new() }
    }

    pub fn jump(self, at: f64, arm: usize, success: f64) -> Self {
        let model = Model { success, ..self.models[arm] };
        self.with(Change { at, arm, model })
    }

    pub fn swing(self, at: f64, arm: usize, approval: f64) -> Self {
        let model = Model { approval, ..self.models[arm] };
        self.with(Change { at, arm, model })
    }

    /// The first arm all but stops answering for a while.
    pub fn outage(self, from: f64, to: f64) -> Self {
        let success = self.models[0].success;
        self.jump(from, 0, 0.02).jump(to, 0, success)
    }

    /// An arm moves in a straight line, to reach `success` at the end.
    pub fn drift(self, arm: usize, success: f64) -> Self {
        let start = self.models[arm].success;
        let times = (1..DRIFT_STEPS).map(|step| f64::from(step) / f64::from(DRIFT_STEPS));
        times.fold(self, |world, at| world.jump(at, arm, start + (success - start) * at))
    }

    fn with(mut self, change: Change) -> Self {
        self.changes.push(change);
        self
    }
}
