//! One user who rates every answer, and against the crowd.

use pointsman_posterior::{Bandit, Sampler, Weights};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

const LIKED: [f64; 2] = [0.85, 0.7];
/// What a gateway lets one rater add in an hour.
const ALLOWANCE: usize = 10;
const KEYS: u64 = 300;

/// The better arm's share of a key's decisions 4,000 to 6,000. The crowd rates 2% of answers, and so does the
/// contrary user, from decision `contrary_from` until their allowance is used up.
fn share_of_the_better_arm(seed: u64, contrary_from: usize) -> f64 {
    let (mut random, mut bandit) = (Xoshiro256PlusPlus::seed_from_u64(seed), Bandit::default());
    (0..2).for_each(|arm| _ = bandit.add_arm([seed as u8 ^ arm; 32]));
    let (mut allowance, mut better) = (ALLOWANCE, 0);
    for poll in 0..30 {
        let arms = bandit.posteriors(Weights::default()).arms;
        let samplers = [0, 1].map(|arm| Sampler::new(arms[arm].shape.alpha, arms[arm].shape.beta));
        for decision in poll * 200..(poll + 1) * 200 {
            let arm = usize::from(samplers[1].sample(&mut random) > samplers[0].sample(&mut random));
            let draw = bandit.observe(arm, 1.0, decision as u64).draw;
            better += u32::from(arm == 0 && decision >= 4_000);
            if decision >= contrary_from && allowance > 0 && random.random_bool(0.02) {
                allowance -= 1;
                bandit.rate(arm, draw, Some(arm as f64));
            } else if random.random_bool(0.02) {
                bandit.rate(arm, draw, Some(random.random_bool(LIKED[arm]).into()));
            }
        }
    }
    f64::from(better) / 2_000.0
}

#[test]
fn the_crowds_favourite_keeps_most_of_the_traffic() {
    for (contrary_from, least) in [(0, 0.75), (800, 0.45), (2_000, 0.5), (usize::MAX, 0.85)] {
        let share =
            (0..KEYS).map(|seed| share_of_the_better_arm(seed, contrary_from)).sum::<f64>() / KEYS as f64;
        println!("from decision {contrary_from}: {share:.2}");
        assert!(share > least, "from decision {contrary_from}: {share}");
    }
}

#[test]
fn an_early_rating_is_revised_as_if_the_revision_had_come_first() {
    let publish = |first: f64, revised: Option<f64>| {
        let mut bandit = Bandit::default();
        let arm = bandit.add_arm([1; 32]);
        let mut rate = |rating| {
            let draw = bandit.observe(arm, 1.0, 0).draw;
            bandit.rate(arm, draw, Some(rating)).share
        };
        let share = rate(first);
        (0..30).for_each(|number| _ = rate(f64::from(number % 3) / 2.0));
        revised.inspect(|&to| bandit.revise(arm, share, Some(first), Some(to)).unwrap());
        bandit.posteriors(Weights::default())
    };
    assert_eq!(publish(0.1, Some(0.9)), publish(0.9, None));
    assert_ne!(publish(0.1, None), publish(0.9, None));
}
