//! Worlds of many keys under one parent, such as a key for each tenant. A few keys have most of the traffic.

use pointsman_posterior::{Observation, Weights};
use rand::distr::weighted::WeightedIndex;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use crate::comparison::Run;
use crate::learner::Keys;
use crate::router::{Outcome, Router, score};
use crate::{Delays, Method, Random};

const KEYS: usize = 100;
/// An incident lasts from 40% to 50% of a run.
const INCIDENT: [f64; 2] = [0.4, 0.5];
const RATED_SHARE: f64 = 0.1;
/// Prices and latencies of four providers, the best first.
const PROVIDERS: [[f64; 2]; 4] =
    [[0.000_15, 2_200.0], [0.000_25, 2_200.0], [0.001_2, 2_800.0], [0.000_15, 4_100.0]];

/// One model, as one key meets it.
#[derive(Clone, Copy)]
struct Model {
    success: f64,
    /// The chance of a good rating, if answers are rated.
    approval: Option<f64>,
    /// The typical price and latency, if answers are measured.
    measures: Option<[f64; 2]>,
    is_offered: bool,
}

/// What happens to a key's models during the incident, given the key's number.
type Incident = fn(usize, &mut [Model]);

pub(crate) struct World {
    keys: Keys,
    models: Vec<Vec<Model>>,
    incident: Option<Incident>,
    /// Whether the incident lasts to the end of the run.
    is_lasting: bool,
    /// The mean number of requests that a key sends in a row.
    burst: f64,
}

fn normal(random: &mut Random) -> f64 {
    random.sample(StandardNormal)
}

impl World {
    /// `log_odds` are those of each model over all keys. Keys differ in how hard they are, and by `spread` in each model.
    fn of_chances(log_odds: &[f64], spread: f64, random: &mut Random) -> Self {
        let mut key = |_| {
            let level = 0.7 * normal(random);
            let model = |usual: &f64| {
                let success = 1.0 / (1.0 + (-usual - level - spread * normal(random)).exp());
                Model { success, approval: None, measures: None, is_offered: true }
            };
            log_odds.iter().map(model).collect()
        };
        let (keys, models) = (Keys { count: KEYS, groups: 0 }, (0..KEYS).map(&mut key).collect());
        Self { keys, models, incident: None, is_lasting: false, burst: 1.0 }
    }

    fn with(self, incident: Incident) -> Self {
        Self { incident: Some(incident), ..self }
    }

    fn each_model(mut self, mut change: impl FnMut(usize, usize, &mut Model)) -> Self {
        for (key, models) in self.models.iter_mut().enumerate() {
            models.iter_mut().enumerate().for_each(|(place, model)| change(key, place, model));
        }
        self
    }

    /// Four fifths of the differences between six models are the same in every key.
    pub fn similar(random: &mut Random) -> Self {
        let log_odds: [f64; 6] = std::array::from_fn(|_| 0.85 + 0.447 * normal(random));
        Self::of_chances(&log_odds, 0.224, random)
    }

    /// The differences between models in one key say nothing about any other key.
    pub fn unrelated(random: &mut Random) -> Self {
        Self::of_chances(&[0.85; 6], 0.5, random)
    }

    /// Unrelated keys with large differences: a model that is good in one key is useless in another.
    pub fn opposed(random: &mut Random) -> Self {
        Self::of_chances(&[0.0; 6], 1.5, random)
    }

    /// The same with three keys, which is too few to show how unlike they are.
    pub fn few_opposed(random: &mut Random) -> Self {
        let mut world = Self::opposed(random);
        world.models.truncate(3);
        Self { keys: Keys { count: world.models.len(), groups: 0 }, ..world }
    }

    /// Keys are in ten groups, and more alike within one.
    pub fn nested(random: &mut Random) -> Self {
        let effects: [[f64; 6]; 10] = std::array::from_fn(|_| std::array::from_fn(|_| 0.35 * normal(random)));
        let keys = Keys { count: KEYS, groups: effects.len() };
        Self { keys, ..Self::similar(random) }.each_model(|key, place, model| {
            let odds = model.success / (1.0 - model.success) * effects[key % effects.len()][place].exp();
            model.success = odds / (1.0 + odds);
        })
    }

    /// Each key has about half of ten models.
    pub fn different_arms(random: &mut Random) -> Self {
        let log_odds: [f64; 10] = std::array::from_fn(|_| 0.85 + 0.447 * normal(random));
        Self::of_chances(&log_odds, 0.224, random)
            .each_model(|key, place, model| model.is_offered = place == key % 10 || random.random_bool(0.45))
    }

    /// Every call succeeds, and the differences show only in ratings.
    pub fn rated(random: &mut Random) -> Self {
        Self::similar(random)
            .each_model(|_, _, model| (model.approval, model.success) = (Some(model.success), 1.0))
    }

    /// A key sends a hundred requests in a row, on average.
    pub fn bursts(random: &mut Random) -> Self {
        Self { burst: 100.0, ..Self::ladder(random) }
    }

    fn ladder(random: &mut Random) -> Self {
        Self::of_chances(
            &[0.9, 0.8, 0.7, 0.6].map(|chance: f64| (chance / (1.0 - chance)).ln()),
            0.225,
            random,
        )
    }

    /// The best model is down for every key.
    pub fn shared_outage(random: &mut Random) -> Self {
        Self::ladder(random).with(|_, models| models[0].success = 0.0)
    }

    /// It is down for the busiest key alone.
    pub fn one_key_fault(random: &mut Random) -> Self {
        Self::ladder(random).with(|key, models| models[0].success *= f64::from(key != 0))
    }

    /// It is down for every fifth key.
    pub fn partial_outage(random: &mut Random) -> Self {
        Self::ladder(random).with(|key, models| models[0].success *= f64::from(key % 5 != 0))
    }

    /// Four providers of one model, and keys whose requests differ a hundredfold in size.
    pub fn tenants(random: &mut Random) -> Self {
        let sizes: Vec<f64> = (0..KEYS).map(|_| 10f64.powf(random.random_range(-1.0..1.0))).collect();
        Self::ladder(random).each_model(|key, place, model| {
            (model.success, model.measures) = (0.995, Some(PROVIDERS[place].map(|usual| usual * sizes[key])));
        })
    }

    /// The best of them is three times slower.
    pub fn shared_slowdown(random: &mut Random) -> Self {
        Self::tenants(random)
            .with(|_, models| models[0].measures = models[0].measures.map(|[usd, ms]| [usd, 3.0 * ms]))
    }

    /// The dearest becomes the cheapest, for good.
    pub fn shared_price_cut(random: &mut Random) -> Self {
        let cut: Incident =
            |_, models| models[2].measures = models[2].measures.map(|[usd, ms]| [usd / 32.0, ms]);
        Self { is_lasting: true, ..Self::tenants(random).with(cut) }
    }

    pub fn run(
        self,
        method: Method,
        decisions: u32,
        delays: Delays,
        weights: Weights,
        mut random: Random,
    ) -> Run {
        let mut affected = self.models.clone();
        if let Some(incident) = self.incident {
            affected.iter_mut().enumerate().for_each(|(key, models)| incident(key, models));
        }
        let popularity = WeightedIndex::new((1..=self.keys.count).map(|rank| 1.0 / rank as f64))
            .expect("weights are positive");
        let mut router = Router::new(method, self.keys, affected[0].len(), delays, weights, random.fork());
        let (mut run, mut key) = (Run::new(decisions.into()), 0);
        for decision in 0..decisions {
            if random.random_bool(self.burst.recip()) {
                key = random.sample(&popularity);
            }
            let passed = f64::from(decision) / f64::from(decisions);
            let is_in_incident = passed >= INCIDENT[0] && (self.is_lasting || passed < INCIDENT[1]);
            let models = &(if is_in_incident { &affected } else { &self.models })[key];
            let chosen = router.decide_among(key, |place| models[place].is_offered);
            router.report(key, chosen, models[chosen].call(&mut random));
            let offered = || models.iter().filter(|model| model.is_offered);
            let least = |measure: usize| {
                offered().filter_map(|model| Some(model.measures?[measure])).fold(f64::MAX, f64::min)
            };
            let expected = |model: &Model| model.expected_score(weights, [least(0), least(1)]);
            run.add(offered().map(expected).fold(0.0, f64::max) - expected(&models[chosen]));
        }
        run.alarms = router.alarms();
        run
    }
}

impl Model {
    fn expected_score(self, weights: Weights, [least_usd, least_ms]: [f64; 2]) -> f64 {
        let discount = self.measures.map_or(1.0, |[usd, ms]| {
            (1.0 - weights.cost).powf((usd / least_usd).log2())
                * (1.0 - weights.latency).powf((ms / least_ms).log2())
        });
        score(self.success, self.approval.unwrap_or(1.0), weights.rating) * discount
    }

    fn call(self, random: &mut Random) -> Outcome {
        if !random.random_bool(self.success) {
            // A wrong answer is no failure, unless answers are measured or the model is down.
            let failed = self.measures.is_some() || self.success == 0.0;
            return Outcome { observation: Observation { failed, ..Observation::default() }, rating: None };
        }
        let measures = self.measures.map(|[usd, ms]| {
            let length = normal(random).exp();
            (usd * length, ms * length * (0.3 * normal(random)).exp())
        });
        let (cost_usd, latency_ms) = measures.unzip();
        let approval = self.approval.filter(|_| random.random_bool(RATED_SHARE));
        Outcome {
            observation: Observation { reward: 1.0, latency_ms, cost_usd, ..Observation::default() },
            rating: approval.map(|approval| random.random_bool(approval).into()),
        }
    }
}
