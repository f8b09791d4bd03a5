//! The report, checked against an independent CDF and against sampling.

use pointsman_posterior::{Bandit, Prior, Sampler};
use rand::SeedableRng;
use statrs::distribution::{Beta, ContinuousCDF};

fn believing(shapes: &[(f64, f64)]) -> Bandit {
    let mut bandit = Bandit::default();
    for &(alpha, beta) in shapes {
        let arm = bandit.add_arm([0; 32]);
        bandit.reset_arm(arm, Some(Prior::new(alpha, beta).unwrap()));
    }
    bandit
}

#[test]
fn intervals_hold_95_percent_at_every_level_of_evidence() {
    let levels = [1.0, 1.5, 7.0, 300.0, 10_000.0];
    for (alpha, beta) in levels.into_iter().flat_map(|alpha| levels.map(|beta| (alpha, beta))) {
        let exact = Beta::new(alpha, beta).unwrap();
        let [low, high] = believing(&[(alpha, beta)]).report(0.5)[0].interval.map(|edge| exact.cdf(edge));
        assert!((low - 0.025).abs() < 1e-4 && (high - 0.975).abs() < 1e-4, "{alpha} {beta}: {low} {high}");
    }
}

#[test]
fn a_new_arm_beats_a_known_one_as_often_as_that_one_loses() {
    for known in [(2.0, 1.0), (9_000.0, 1_000.0), (1.0, 10_000.0), (10_000.0, 1.0)] {
        let report = believing(&[known, (1.0, 1.0)]).report(0.5);
        assert!((report[1].probability_best - known.1 / (known.0 + known.1)).abs() < 1e-3, "{report:?}");
    }
}

#[test]
fn traffic_shares_match_routing_over_256_arms() {
    const DECISIONS: u32 = 10_000;
    let shapes: Vec<_> =
        (0..256).map(|arm| (f64::from(1 + arm * arm / 8), f64::from(2 + arm * arm / 70))).collect();
    let bandit = believing(&shapes);
    let samplers: Vec<_> = bandit.published(0.5).map(|arm| Sampler::new(arm.alpha, arm.beta)).collect();
    let (mut rng, mut wins) = (rand::rngs::Xoshiro256PlusPlus::seed_from_u64(1), [0.0; 256]);
    for _ in 0..DECISIONS {
        let draws = samplers.iter().map(|sampler| sampler.sample(&mut rng)).enumerate();
        wins[draws.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap().0] += 1.0;
    }
    for (arm, wins) in bandit.report(0.5).iter().zip(wins) {
        let expected = arm.traffic_share * f64::from(DECISIONS);
        assert!((wins - expected).abs() < 4.0 * expected.sqrt() + 3.0, "{wins} against {expected}");
    }
}
