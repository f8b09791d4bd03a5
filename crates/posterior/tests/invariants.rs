//! Whatever happens to a bandit, a revision takes back exactly what its rating put in.

use pointsman_posterior::{Bandit, Draw, Prior, Share};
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
    draw: Draw,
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
    let step = prop_oneof![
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

    fn pull(&mut self, arm: usize, reward: f64) -> Draw {
        self.now += 1;
        self.bandit.observe(arm, reward, self.now).draw
    }

    /// Says whether the rating raised an alarm.
    fn rate(&mut self, arm: usize, value: Option<f64>) -> bool {
        let draw = self.pull(arm, 1.0);
        let rated = self.bandit.rate(arm, draw, value);
        self.ratings.push(Rating { arm, draw, share: rated.share, value });
        rated.changed
    }

    /// Says whether the rating was still held.
    fn revise(&mut self, which: usize, to: Option<f64>) -> bool {
        let Rating { arm, draw, share, value } = self.ratings[which];
        let held = self.bandit.revise(arm, draw, share, value, to).is_ok();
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
        prop_assert!(world.bandit.published(1.0).all(|arm| arm.rating_mass == 0.0));
        prop_assert!(world.bandit.published(1.0).eq(world.bandit.published(0.0)));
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
        prop_assert!(revised.bandit.published(0.5).eq(direct.bandit.published(0.5)));
    }

    #[test]
    fn what_is_published_and_reported_is_always_usable(steps in steps(), weight in value()) {
        let bandit = World::after(&steps).bandit;
        for arm in bandit.published(weight) {
            prop_assert!([arm.alpha, arm.beta].iter().all(|shape| shape.is_finite() && *shape > 0.0), "{arm:?}");
        }
        let report = bandit.report(weight);
        for arm in &report {
            prop_assert!([0.0, arm.interval[0], arm.mean, arm.interval[1], 1.0].is_sorted(), "{arm:?}");
        }
        prop_assert!((report.iter().map(|arm| arm.probability_best).sum::<f64>() - 1.0).abs() < 1e-9);
        prop_assert!((report.iter().map(|arm| arm.traffic_share).sum::<f64>() - 1.0).abs() < 1e-9);
    }

    #[test]
    fn storing_loses_no_bit(steps in steps()) {
        let bandit = World::after(&steps).bandit;
        let stored = postcard::to_stdvec(&bandit).unwrap();
        prop_assert_eq!(postcard::from_bytes::<Bandit>(&stored).unwrap(), bandit);
    }
}
