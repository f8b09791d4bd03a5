//! Seeded simulations of traffic whose truth is known, read as a learner would read it.
//!
//! `cargo test --test coverage -- --nocapture` prints the figures of docs/usage.md.

use pointsman_protocol::{Choice, ComparedFigure, Comparison, Event, Measures, Signal, Verdict};
use pointsman_usage::{HOUR_MS, Place, Reading, STEP_MS, Unsaved};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::{Distribution, Exp1, LogNormal};

const TRIALS: u64 = 1_000;
/// Learned routing's cost, as a share of the control group's.
const COST_RATIO: f64 = 0.4;
const FAILURE_RATES: [f64; 2] = [0.02, 0.04];
const MEAN_RATINGS: [f64; 2] = [0.8, 0.8];

#[derive(Clone, Copy)]
struct World {
    span_ms: u64,
    requests: u64,
    /// The mean number of requests in a session, which come a minute apart on average.
    session_length: f64,
    /// Each key's mean cost in the control group. The keys are equally busy.
    prices: &'static [f64],
    /// By key, and by the share of the time that has passed.
    control_share: fn(usize, f64) -> f64,
}

const PLAIN: World = World {
    span_ms: 4 * HOUR_MS,
    requests: 5_000,
    session_length: 1.0,
    prices: &[0.005],
    control_share: |_, _| 0.1,
};

/// Costs are log-normal with a σ of 1.5: the dearest hundredth of the requests is a fifth of the bill.
fn cost_factor(share_of_variance: f64) -> LogNormal<f64> {
    let sigma = 1.5 * share_of_variance.sqrt();
    LogNormal::new(-sigma * sigma / 2.0, sigma).unwrap()
}

impl World {
    fn simulate(self, seed: u64) -> Comparison {
        let (mut random, mut unsaved) = (ChaCha8Rng::seed_from_u64(seed), Unsaved::default());
        let shared_variance = if self.session_length > 1.0 { 0.6 } else { 0.0 };
        let (of_session, of_request) = (cost_factor(shared_variance), cost_factor(1.0 - shared_variance));
        for _ in 0..(self.requests as f64 / self.session_length) as u64 {
            let (key, mut at_ms) =
                (random.random_range(0..self.prices.len()), random.random_range(0..self.span_ms));
            let is_control =
                random.random_bool((self.control_share)(key, at_ms as f64 / self.span_ms as f64));
            let usual_usd =
                self.prices[key] * of_session.sample(&mut random) * if is_control { 1.0 } else { COST_RATIO };
            loop {
                let request =
                    Request { key, at_ms, is_control, cost_usd: usual_usd * of_request.sample(&mut random) };
                request.add_to(&mut unsaved, &mut random);
                let pause: f64 = Exp1.sample(&mut random);
                at_ms = (at_ms + (60_000.0 * pause) as u64) % self.span_ms;
                if random.random_bool(1.0 / self.session_length) {
                    break;
                }
            }
        }
        compare(&unsaved)
    }

    /// The share of trials whose interval holds the truth: of the difference in cost, of its ratio, of the difference
    /// in failures, and of that in ratings.
    fn coverage(self, name: &str) -> [f64; 4] {
        let saving = (COST_RATIO - 1.0) * self.prices.iter().sum::<f64>() / self.prices.len() as f64;
        let mut covered = [0; 4];
        for Comparison { cost_usd, failure_rate, rating, .. } in (0..TRIALS).map(|seed| self.simulate(seed)) {
            let checks = [
                (cost_usd.difference, saving),
                (cost_usd.relative_interval, COST_RATIO - 1.0),
                (failure_rate.difference, FAILURE_RATES[0] - FAILURE_RATES[1]),
                (rating.difference, MEAN_RATINGS[0] - MEAN_RATINGS[1]),
            ];
            for (count, (interval, truth)) in covered.iter_mut().zip(checks) {
                *count += u64::from(interval.is_some_and(|[low, high]| (low..=high).contains(&truth)));
            }
        }
        let coverage = covered.map(|count| count as f64 / TRIALS as f64);
        println!("{name}: {coverage:?}");
        coverage
    }

    #[track_caller]
    fn assert_covers(self, name: &str) {
        let coverage = self.coverage(name);
        let (of_cost, of_fractions) = coverage.split_at(2);
        assert!(of_cost.iter().all(|share| (0.93..=0.97).contains(share)), "{name}: {coverage:?}");
        // No interval is made narrower than for independent requests, which failures and ratings are here.
        assert!(of_fractions.iter().all(|share| (0.93..=0.985).contains(share)), "{name}: {coverage:?}");
    }
}

struct Request {
    key: usize,
    at_ms: u64,
    is_control: bool,
    cost_usd: f64,
}

impl Request {
    fn event(&self, signal: Signal) -> Event {
        let key = ["a", "b", "c"][self.key].into();
        Event { id: "".into(), decision_at_ms: Some(self.at_ms), key, composition: "default".into(), signal }
    }

    fn choice(&self) -> Choice {
        if self.is_control { Choice::Control } else { Choice::Learned }
    }

    fn completion(&self) -> Event {
        let measures = Measures { latency_ms: None, cost_usd: Some(self.cost_usd) };
        self.event(Signal::Completion { arm: "arm".into(), reward: 1.0, measures, choice: self.choice() })
    }

    fn failure(&self) -> Event {
        self.event(Signal::FailedAttempt { arm: "arm".into(), attempt: 1, choice: self.choice() })
    }

    fn add_to(&self, unsaved: &mut Unsaved, random: &mut ChaCha8Rng) {
        let (group, completion) = (usize::from(self.is_control), self.completion());
        while random.random_bool(FAILURE_RATES[group]) {
            unsaved.observe(&self.failure());
        }
        unsaved.observe(&completion);
        if random.random_bool(0.3) {
            let rating = random.random_bool(MEAN_RATINGS[group]).into();
            unsaved.revise_rating(Place::of(&completion, "arm", self.choice()).unwrap(), None, Some(rating));
        }
    }
}

fn compare(unsaved: &Unsaved) -> Comparison {
    let mut reading = Reading::new(None, 0..u64::MAX, None);
    for step in unsaved.steps() {
        reading
            .add(step, &Vec::from_iter(unsaved.pages(step, None).into_iter().map(|page| page.bytes)))
            .unwrap();
    }
    reading.finish().comparison.unwrap()
}

#[test]
fn intervals_cover_the_truth_with_heavy_tailed_costs() {
    PLAIN.assert_covers("four hours");
    World { span_ms: STEP_MS, ..PLAIN }.assert_covers("one step");
}

#[test]
fn intervals_cover_the_truth_when_most_steps_hold_one_control_request_or_none() {
    World { span_ms: 48 * HOUR_MS, ..PLAIN }.assert_covers("two quiet days");
}

#[test]
fn intervals_cover_the_truth_with_sessions() {
    let sessions = World { span_ms: 12 * HOUR_MS, requests: 20_000, session_length: 8.0, ..PLAIN };
    sessions.assert_covers("sessions over twelve hours");
}

#[test]
fn intervals_cover_the_truth_when_the_control_share_differs_by_key_and_time() {
    let control_share = |key: usize, time: f64| [0.5, 0.1, 0.2][key] * if time < 0.4 { 1.0 } else { 0.5 };
    World { requests: 12_000, prices: &[0.02, 0.002, 0.005], control_share, ..PLAIN }
        .assert_covers("uneven shares");
}

#[test]
fn sessions_narrow_the_intervals_of_a_short_time_which_then_say_so() {
    let sessions = World { requests: 10_000, session_length: 8.0, ..PLAIN };
    let cases = [(STEP_MS, 0.5..0.7, false), (HOUR_MS, 0.75..0.9, false), (3 * HOUR_MS, 0.88..0.97, true)];
    for (span_ms, coverage, allows_for_sessions) in cases {
        let world = World { span_ms, ..sessions };
        assert!(coverage.contains(&world.coverage(&format!("sessions over {span_ms} ms"))[1]));
        assert_eq!(world.simulate(0).cost_usd.allows_for_sessions, allows_for_sessions);
    }
}

/// Both groups are treated alike, and long sessions are the dear ones.
#[test]
fn groups_that_are_treated_alike_are_seldom_told_apart() {
    for span_ms in [STEP_MS, 12 * HOUR_MS] {
        let is_told_apart = |&seed: &u64| {
            let (mut random, mut unsaved) = (ChaCha8Rng::seed_from_u64(seed), Unsaved::default());
            for _ in 0..2_000 {
                let (length, at_ms) = ([1, 12][random.random_range(0..2)], random.random_range(0..span_ms));
                let cost_usd = 0.001 * f64::from(length) * cost_factor(0.2).sample(&mut random);
                let completion =
                    Request { key: 0, at_ms, is_control: random.random_bool(0.1), cost_usd }.completion();
                (0..length).for_each(|_| unsaved.observe(&completion));
            }
            matches!(compare(&unsaved).cost_usd.verdict, Verdict::Lower | Verdict::Higher)
        };
        let told_apart = (0..TRIALS).filter(is_told_apart).count() as f64 / TRIALS as f64;
        println!("told apart over {span_ms} ms: {told_apart}");
        assert!(told_apart <= 0.07, "{told_apart}");
    }
}

#[test]
fn one_outage_that_only_the_control_group_suffers_is_a_clear_difference() {
    let (mut random, mut unsaved) = (ChaCha8Rng::seed_from_u64(1), Unsaved::default());
    for at_ms in (0..24 * HOUR_MS).step_by(5_000) {
        let request = Request { key: 0, at_ms, is_control: random.random_bool(0.1), cost_usd: 0.001 };
        if request.is_control && at_ms / HOUR_MS == 3 {
            unsaved.observe(&request.failure());
        }
        unsaved.observe(&request.completion());
    }
    let Comparison { cost_usd, failure_rate, rating, .. } = compare(&unsaved);
    assert_eq!([cost_usd.verdict, failure_rate.verdict], [Verdict::NoClearDifference, Verdict::Lower]);
    assert_eq!(rating, ComparedFigure::default());
}

#[test]
fn a_few_requests_of_a_dear_key_give_no_false_confidence() {
    let misleads = |&seed: &u64| {
        let (mut random, mut unsaved) = (ChaCha8Rng::seed_from_u64(seed), Unsaved::default());
        for (key, count, usual_usd) in [(0, 400, 0.001), (1, 10, 0.1)] {
            for number in 0..count {
                let cost_usd = usual_usd * cost_factor(0.5).sample(&mut random);
                unsaved
                    .observe(&Request { key, at_ms: 0, is_control: number % 10 == 0, cost_usd }.completion());
            }
        }
        compare(&unsaved).cost_usd.difference.is_some_and(|[low, high]| low > 0.0 || high < 0.0)
    };
    assert!((0..200).filter(misleads).count() <= 10);
}
