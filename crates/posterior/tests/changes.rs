//! What the change detector notices, and what it lets pass.

use pointsman_posterior::{Bandit, Prior};

const YEAR_MS: u64 = 365 * 86_400_000;

fn bandit(arms: u8) -> Bandit {
    let mut bandit = Bandit::default();
    (0..arms).for_each(|arm| _ = bandit.add_arm([arm; 32]));
    bandit
}

/// Pulls the arms in turn, and returns the number of alarms.
fn serve(bandit: &mut Bandit, orders: std::ops::Range<u64>) -> usize {
    let arms = bandit.arms.len() as u64;
    orders.filter(|&order| bandit.observe((order % arms) as usize, 0.9, order).reward_shift.is_some()).count()
}

/// The failures that it takes to notice that arm 0 is dead, while the others go on being pulled.
fn failures_to_notice(bandit: &mut Bandit, order: u64) -> usize {
    let noticed = (1..10_000).find(|_| {
        (1..bandit.arms.len()).for_each(|arm| _ = bandit.observe(arm, 0.9, order));
        bandit.observe(0, 0.0, order).reward_shift.is_some()
    });
    noticed.unwrap()
}

#[test]
fn an_arm_that_always_wins_or_always_loses_never_changes() {
    for reward in [0.0, 1.0] {
        let mut bandit = bandit(1);
        assert!((0..1_000_000).all(|order| bandit.observe(0, reward, order).reward_shift.is_none()));
    }
}

#[test]
fn a_warm_start_hides_no_dead_arm() {
    let (mut warm, mut seasoned) = (bandit(1), bandit(1));
    warm.reset_arm(0, Some(Prior::new(9_000.0, 1_000.0).unwrap()));
    serve(&mut seasoned, 0..10_000);
    for mut bandit in [warm, seasoned] {
        assert!(failures_to_notice(&mut bandit, 10_000) <= 7);
    }
}

#[test]
fn failures_that_overtake_answers_are_no_change() {
    // Traffic swaps arms every 5,000 decisions. One call in ten fails at once; the rest take 1,000.
    let (mut bandit, arm) = (bandit(2), |order: u64| (order / 5_000 % 2) as usize);
    for now in 0..50_000u64 {
        if now % 10 == 0 {
            assert!(bandit.observe(arm(now), 0.0, now).reward_shift.is_none(), "{now}");
        }
        if let Some(order) = now.checked_sub(1_000).filter(|order| order % 10 != 0) {
            // The first answers of all, after nothing but failures, may pass for a recovery.
            assert!(bandit.observe(arm(order), 1.0, order).reward_shift.is_none() || order < 100, "{now}");
        }
    }
    // A real outage is noticed as fast as ever, and the answers from before it do not mask it.
    assert!((50_000..50_007).any(|order| bandit.observe(1, 0.0, order).reward_shift.is_some()));
    (49_000..50_000).for_each(|order| assert_eq!(bandit.observe(1, 1.0, order).share.mass, 0));
    assert_eq!(bandit.facts().nth(1).unwrap().reward, Some(0.0));
}

#[test]
fn disorder_that_hits_wins_and_losses_alike_excuses_nothing() {
    let (mut bandit, shuffled) = (bandit(3), |pull: u64| pull * 7_919 % 1_000);
    (0..3_000).for_each(|pull| {
        assert!(bandit.observe(pull as usize % 3, 0.9, shuffled(pull)).reward_shift.is_none())
    });
    let mut outage = (0..60).map(|pull| (pull % 3, [0.0, 0.9, 0.9][pull % 3], shuffled(pull as u64)));
    assert!(outage.any(|(arm, reward, order)| bandit.observe(arm, reward, order).reward_shift.is_some()));
}

#[test]
fn a_clock_that_jumps_a_year_does_no_lasting_harm() {
    let mut bandit = bandit(8);
    let starts = [YEAR_MS, 2 * YEAR_MS, 0];
    assert_eq!(starts.map(|start| serve(&mut bandit, start..start + 40_000)), [0; 3]);
    assert!(failures_to_notice(&mut bandit, 40_000) <= 7);
}

#[test]
fn an_arm_that_a_keys_first_ratings_buried_is_tried_again() {
    let mut bandit = bandit(2);
    let mut rate = |arm, ups, downs| {
        for number in 0..ups + downs {
            let draw = bandit.observe(arm, 1.0, 0).draw;
            bandit.rate(arm, draw, Some(f64::from(number < ups)));
        }
    };
    rate(0, 4, 6);
    rate(1, 30, 10);
    assert!(bandit.estimates(Default::default())[0].traffic_share > 0.1);
}
