//! Revisions, withdrawals, and what a decision shows of them.

use super::*;

#[test]
fn any_order_of_revisions_publishes_what_the_highest_alone_would() {
    let publish = |revisions: [u64; 3]| {
        let revise = |(step, revision): (usize, u64)| {
            let value = [None, Some(1.0), Some(0.0)][revision as usize - 1];
            Given(vec![rating("d", revision, value), completion(&format!("other-{step}"), "large")])
        };
        let rated = revisions.into_iter().enumerate().map(revise);
        let holds_one = Within("parameters/arms/small/rating_mass", 0.9..1.01);
        check([New(completion("d", "small"), Applied)].into_iter().chain(rated).chain([holds_one]))
    };
    for order in [[1, 2, 3], [1, 3, 2], [2, 1, 3], [2, 3, 1], [3, 1, 2], [3, 2, 1]] {
        assert_eq!(publish(order), publish([3, 3, 3]), "{order:?}");
    }
}

#[test]
fn a_rating_that_waited_counts_as_if_it_had_followed_its_completion() {
    assert_eq!(
        check([
            New(rating("d", 1, 1.0), Pending),
            New(rating("d", 2, 0.25), Pending),
            Shows("parameters", Value::Null),
            New(completion("d", "small"), Applied),
        ]),
        check([New(completion("d", "small"), Applied), New(rating("d", 2, 0.25), Applied)]),
    );
}

#[test]
fn a_rating_goes_to_the_arm_that_completed_and_is_no_pull() {
    check([
        New(failure("d", "large", 1), Applied),
        New(rating("d", 1, 0.25), Pending),
        New(completion("d", "small"), Applied),
        Within("report/arms/small/rating", 0.249..0.251),
        Shows("report/arms/large/rating", Value::Null),
        Shows("parameters/arms/small/pulls", json!(1)),
    ]);
}

#[test]
fn a_withdrawal_takes_the_rating_out_and_the_weight_applies_when_publishing() {
    let after = |steps: &[Step]| check([&[New(completion("d", "small"), Applied)], steps].concat());
    let rate = || New(rating("d", 1, 0.0), Applied);
    assert_ne!(after(&[rate()]), after(&[]));
    assert_eq!(after(&[rate(), New(rating("d", 2, Value::Null), Applied)]), after(&[]));

    let unweighted = || SetWeights(Weights { rating: 0.0, ..Weights::default() });
    let alpha = |steps: &[Step]| after(steps)["arms"]["small"]["alpha"].as_f64().unwrap();
    assert_eq!(alpha(&[rate(), unweighted()]), alpha(&[]));
    assert_eq!(after(&[unweighted(), rate(), SetWeights(Weights::default())]), after(&[rate()]));
}

#[test]
fn a_decision_shows_which_rating_counts() {
    check([
        Shows("decision/d", Value::Null),
        New(rating("d", 1, 0.0), Pending),
        New(rating("d", 3, 1.0), Pending),
        New(ts1("d"), Applied),
        Shows("decision/d/events/*/counts", json!([false, false])),
        New(completion("d", "small").with("reward", 0.5), Applied),
        New(rating("d", 2, 0.0), Superseded),
        Shows("decision/d/events/*/outcome", json!(["pending", "pending", "applied", "superseded"])),
        Shows("decision/d/events/*/counts", json!([false, true, true, false])),
        New(rating("d", 4, 0.25), Applied),
        Shows("decision/d/events/*/counts", json!([false, false, true, false, true])),
        Within("decision/d/events/2/draw", 0.0..1.0),
        Same("decision/d/events/4/draw", "decision/d/events/2/draw"),
        Shows("decision/d/events/3/draw", Value::Null),
        Within("decision/d/events/1/mass", 1.0..f64::MAX),
        Same("decision/d/events/4/mass", "decision/d/events/1/mass"),
    ]);
}

#[test]
fn feedback_of_one_kind_counts_as_a_rate_for_each_answer() {
    // Both arms draw ten clicks, and `large` serves a fifth as many answers.
    for (click, ratios) in [(0.0, 0.0..0.8), (1.0, 1.2..f64::MAX)] {
        let decision = |number: u32| {
            let (id, arm) = (format!("d-{number}"), if number.is_multiple_of(6) { "large" } else { "small" });
            [completion(&id, arm)].into_iter().chain((number % 60 < 2).then(|| rating(&id, 1, click)))
        };
        check([Given((0..600).flat_map(decision).collect()), ScoreRatio(ratios)]);
    }
}
