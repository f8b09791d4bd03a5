//! The rule under test, for keys and models that are known by their numbers.

use pointsman_posterior::{Bandit, Draw, Family, Kin, Member, Observation, Sampler, StatedQuality, Weights};
use rand::RngExt;

use crate::baseline::Baseline;
use crate::{Method, Random};

/// How keys are related: all are under one parent, and each may also be in one of some groups under it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Keys {
    pub count: usize,
    pub groups: usize,
}

impl Keys {
    pub const ONE: Self = Self { count: 1, groups: 0 };

    pub fn group(self, key: usize) -> Option<usize> {
        key.checked_rem(self.groups)
    }
}

pub(crate) enum Learner {
    Product(Box<Product>),
    Baselines(Vec<Baseline>),
}

pub(crate) struct Product {
    weights: Weights,
    relations: Keys,
    names: Vec<String>,
    /// Each key's bandit, and the model of each of its arms.
    keys: Vec<(Bandit, Vec<usize>)>,
    /// The parent of all keys, unless they are to learn separately.
    parent: Option<Family>,
    groups: Vec<Family>,
    /// By key and model; empty if nothing is stated.
    stated: Vec<Vec<StatedQuality>>,
    /// Changes detected so far.
    alarms: u64,
}

impl Learner {
    pub fn new(method: Method, keys: Keys, models: usize, weights: Weights, random: &mut Random) -> Self {
        if !matches!(method, Method::Pointsman | Method::Overwrite | Method::SeparateKeys) {
            return Self::Baselines((0..keys.count).map(|_| Baseline::new(method, models)).collect());
        }
        let mut product = Product {
            weights,
            relations: keys,
            names: (0..models).map(|model| model.to_string()).collect(),
            keys: vec![Default::default(); keys.count],
            parent: (method == Method::Pointsman && keys.count > 1).then(Family::default),
            groups: vec![Family::default(); keys.groups],
            stated: Vec::new(),
            alarms: 0,
        };
        // A lone key has all its arms from the start. With many keys, each arm is added when it is first
        // tried.
        if keys.count == 1 {
            (0..models).for_each(|model| _ = product.arm(0, model, random));
        }
        Self::Product(product.into())
    }

    /// Returns the draw that a rating of this call needs, if the rule takes ratings.
    pub fn observe(
        &mut self,
        [key, model]: [usize; 2],
        observation: Observation,
        order: u64,
        random: &mut Random,
    ) -> Option<Draw> {
        match self {
            Self::Product(product) => Some(product.learn(key, model, random, |member| {
                let observed = member.observe(observation, order);
                let shifts = [observed.reward_shift, observed.latency_shift, observed.cost_shift];
                (observed.draw, shifts.iter().flatten().count())
            })),
            Self::Baselines(baselines) => {
                baselines[key].observe(model, observation.reward);
                None
            }
        }
    }

    pub fn rate(&mut self, [key, model]: [usize; 2], draw: Draw, rating: f64, random: &mut Random) {
        if let Self::Product(product) = self {
            product.learn(key, model, random, |member| {
                ((), member.rate(draw, Some(rating)).shift.iter().count())
            });
        }
    }

    pub fn state_qualities(&mut self, stated: Vec<Vec<StatedQuality>>) {
        if let Self::Product(product) = self {
            product.stated = stated;
        }
    }

    /// Sets what each model is drawn from in this key. Returns the evidence of their quality, if the rule counts it.
    pub fn publish(&self, key: usize, samplers: &mut [Sampler]) -> Option<f64> {
        match self {
            Self::Product(product) => Some(product.publish(key, samplers)),
            Self::Baselines(baselines) => {
                for (sampler, [alpha, beta]) in samplers.iter_mut().zip(baselines[key].shapes()) {
                    *sampler = Sampler::new(alpha, beta);
                }
                None
            }
        }
    }

    /// The changes that the rule has detected.
    pub fn alarms(&self) -> u64 {
        match self {
            Self::Product(product) => product.alarms,
            Self::Baselines(_) => 0,
        }
    }
}

impl Product {
    fn arm(&mut self, key: usize, model: usize, random: &mut Random) -> usize {
        let (bandit, models) = &mut self.keys[key];
        models.iter().position(|&known| known == model).unwrap_or_else(|| {
            models.push(model);
            bandit.add_arm(random.random())
        })
    }

    /// `lesson` also returns how many changes the key detected.
    fn learn<T>(
        &mut self,
        key: usize,
        model: usize,
        random: &mut Random,
        lesson: impl FnOnce(&mut Member) -> (T, usize),
    ) -> T {
        let arm = self.arm(key, model, random);
        let group = self.relations.group(key).filter(|_| self.parent.is_some());
        let mut families: Vec<_> =
            group.map(|group| &mut self.groups[group]).into_iter().chain(&mut self.parent).collect();
        let mut member = Member::new(&mut self.keys[key].0, arm, &self.names[model], &mut families);
        let (result, shifts) = lesson(&mut member);
        self.alarms += (shifts + member.shifts.len()) as u64;
        result
    }

    fn publish(&self, key: usize, samplers: &mut [Sampler]) -> f64 {
        let (bandit, models) = &self.keys[key];
        let (is_unseen, stated) = (bandit.arms.iter().all(|arm| arm.pulls == 0), self.stated.get(key));
        if let Some(stated) = stated.filter(|_| is_unseen) {
            samplers.iter_mut().zip(stated).for_each(|(sampler, stated)| *sampler = stated.sampler());
            return stated.iter().map(|stated| stated.count).sum();
        }
        let group = self.relations.group(key).filter(|_| self.parent.is_some());
        let families: Vec<_> =
            group.map(|group| &self.groups[group]).into_iter().chain(&self.parent).collect();
        let mut names: Vec<_> = models.iter().map(|&model| self.names[model].as_str()).collect();
        names.extend(Kin::inherited(&families, &names));
        if names.is_empty() || (families.is_empty() && is_unseen) {
            samplers.fill(Sampler::default());
            return 0.0;
        }
        let model = |name: &str| name.parse::<usize>().expect("names are numbers");
        let stated = stated.map_or(Vec::new(), |stated| {
            let untried =
                Vec::from_iter(self.names.iter().map(String::as_str).filter(|name| !names.contains(name)));
            names.extend(untried);
            names.iter().map(|name| Some(stated[model(name)])).collect()
        });
        let posteriors =
            bandit.posteriors_given(self.weights, &stated, Kin { families: &families, names: &names });
        samplers.fill(Sampler::new(posteriors.prior.alpha, posteriors.prior.beta));
        for (name, arm) in names.iter().zip(posteriors.arms) {
            samplers[model(name)] = Sampler::new(arm.shape.alpha, arm.shape.beta);
        }
        posteriors.quality_evidence
    }
}
