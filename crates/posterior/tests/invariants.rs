//! Whatever happens to a bandit, a revision takes back exactly what its rating put in.

use pointsman_posterior::{Bandit, Draw, Observation, Prior, Shape, Share, Weights};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const ARMS: usize = 3;

#[derive(Clone, Debug)]
enum Step {
    /// Long runs of one reward bring about alarms and new generations.
    Pull {
        arm: usize,
        reward: f64,
        times: u64,
    },
    Measure {
        arm: usize,
        observation: Observation,
        times: u64,
    },
    Rate {
        arm: usize,
        rating: Option<f64>,
        times: u64,
    },
    Revise {
        which: prop::sample::Index,
        to: Option<f64>,
    },
    Reset {
        arm: usize,
        prior: Option<(f64, f64)>,
    },
}

#[derive(Clone, Copy)]
struct Rating {
    arm: usize,
    share: Share,
    value: Option<f64>,
}

fn value() -> impl Strategy<Value = f64> {
    prop_oneof![Just(0.0), Just(1.0), 0.0..=1.0]
}

fn rating() -> impl Strategy<Value = Option<f64>> {
    prop::option::weighted(0.8, value())
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let shape = || prop_oneof![Just(1.0), Just(Prior::MAX), 1.0..Prior::MAX];
    let measure =
        |most: f64| prop::option::of(prop_oneof![Just(0.0), Just(f64::MIN_POSITIVE), Just(most), 0.0..1.0]);
    let measured = (value(), measure(1e9), measure(1e6), any::<bool>()).prop_map(
        |(reward, latency_ms, cost_usd, sole)| Observation {
            reward,
            failed: false,
            latency_ms,
            cost_usd,
            sole,
        },
    );
    let step = prop_oneof![
        3 => (0..ARMS, measured, 1..300u64).prop_map(|(arm, observation, times)| Step::Measure { arm, observation, times }),
        4 => (0..ARMS, value(), 1..1_000u64).prop_map(|(arm, reward, times)| Step::Pull { arm, reward, times }),
        4 => (0..ARMS, rating(), 1..40u64).prop_map(|(arm, rating, times)| Step::Rate { arm, rating, times }),
        4 => (any::<prop::sample::Index>(), rating()).prop_map(|(which, to)| Step::Revise { which, to }),
        1 => (0..ARMS, prop::option::of((shape(), shape()))).prop_map(|(arm, prior)| Step::Reset { arm, prior }),
    ];
    prop::collection::vec(step, 0..40)
}

struct World {
    bandit: Bandit,
    ratings: Vec<Rating>,
    now: u64,
}

impl World {
    fn after(steps: &[Step]) -> Self {
        let mut world = Self { bandit: Bandit::default(), ratings: Vec::new(), now: 0 };
        for arm in 0..ARMS {
            world.bandit.add_arm([arm as u8; 32]);
        }
        steps.iter().for_each(|step| world.take(step));
        world
    }

    fn take(&mut self, step: &Step) {
        match *step {
            Step::Pull { arm, reward, times } => (0..times).for_each(|_| _ = self.pull(arm, reward)),
            Step::Measure { arm, observation, times } => {
                (0..times).for_each(|_| _ = self.pull(arm, observation))
            }
            Step::Rate { arm, rating, times } => (0..times).for_each(|_| _ = self.rate(arm, rating)),
            Step::Revise { which, to } if !self.ratings.is_empty() => {
                self.revise(which.index(self.ratings.len()), to);
            }
            Step::Revise { .. } => {}
            Step::Reset { arm, prior } => {
                self.bandit.reset_arm(arm, prior.map(|(alpha, beta)| Prior::new(alpha, beta).unwrap()));
            }
        }
    }

    fn pull(&mut self, arm: usize, observation: impl Into<Observation>) -> Draw {
        self.now += 1;
        self.bandit.observe(arm, observation, self.now).draw
    }

    /// Says whether the rating raised an alarm.
    fn rate(&mut self, arm: usize, value: Option<f64>) -> bool {
        let draw = self.pull(arm, 1.0);
        let rated = self.bandit.rate(arm, draw, value);
        self.ratings.push(Rating { arm, share: rated.share, value });
        rated.shift.is_some()
    }

    /// Says whether the rating was still held.
    fn revise(&mut self, which: usize, to: Option<f64>) -> bool {
        let Rating { arm, share, value } = self.ratings[which];
        let held = self.bandit.revise(arm, share, value, to).is_ok();
        if held {
            self.ratings[which].value = to;
        }
        held
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn withdrawing_every_rating_leaves_exactly_nothing(steps in steps()) {
        let mut world = World::after(&steps);
        for which in 0..world.ratings.len() {
            world.revise(which, None);
        }
        prop_assert!(world.bandit.facts().all(|arm| arm.rating_mass == 0.0));
        let [heeded, ignored] = [1.0, 0.0].map(|rating| world.bandit.posteriors(Weights { rating, ..Weights::default() }));
        prop_assert_eq!(heeded, ignored);
    }

    #[test]
    fn revising_and_revising_back_changes_no_bit(steps in steps(), to in rating()) {
        let mut world = World::after(&steps);
        let before = world.bandit.clone();
        for which in 0..world.ratings.len() {
            let original = world.ratings[which].value;
            prop_assert_eq!(world.revise(which, to), world.revise(which, original));
            prop_assert_eq!(&world.bandit, &before);
        }
    }

    #[test]
    fn revisions_publish_what_the_last_alone_would_have(
        steps in steps(),
        first in rating(),
        revisions in prop::collection::vec((0..500u64, rating()), 1..5),
    ) {
        let (mut revised, mut direct) = (World::after(&steps), World::after(&steps));
        let alarms = [revised.rate(0, first), direct.rate(0, revisions[revisions.len() - 1].1)];
        prop_assume!(alarms == [false; 2]);
        for &(times, to) in &revisions {
            for world in [&mut revised, &mut direct] {
                world.take(&Step::Pull { arm: 1, reward: 0.5, times });
            }
            revised.revise(revised.ratings.len() - 1, to);
        }
        prop_assert_eq!(revised.bandit.posteriors(Weights::default()), direct.bandit.posteriors(Weights::default()));
    }

    #[test]
    fn what_is_published_and_reported_is_always_usable(steps in steps(), [rating, latency, cost] in [value(), value(), value()]) {
        let (bandit, weights) = (World::after(&steps).bandit, Weights { rating, latency, cost });
        let posteriors = bandit.posteriors(weights);
        for Shape { alpha, beta } in posteriors.arms.iter().map(|arm| arm.shape).chain([posteriors.prior]) {
            prop_assert!([alpha, beta].iter().all(|shape| shape.is_finite() && *shape > 0.0), "{posteriors:?}");
        }
        prop_assert!(posteriors.arms.iter().all(|arm| arm.hope.is_finite() && arm.hope >= 1.0));
        let report = bandit.estimates(weights);
        for arm in &report {
            prop_assert!([0.0, arm.interval[0], arm.mean, arm.interval[1], 1.0].is_sorted(), "{arm:?}");
        }
        prop_assert!((report.iter().map(|arm| arm.probability_best).sum::<f64>() - 1.0).abs() < 1e-9);
        prop_assert!((report.iter().map(|arm| arm.traffic_share).sum::<f64>() - 1.0).abs() < 1e-9);
    }
}
