//! `/metrics` by key and arm.

use crate::support::*;

#[test]
fn an_arms_events_show_under_its_names_whatever_they_hold() {
    let sandbox = Sandbox::new().set("BANDIT_METRICS_ARMS", 2);
    let (learner, now) = (sandbox.serve(), now_ms());
    let (odd, escaped) = (r#"é\",x="1"} 7\"#, r#"é\\\",x=\"1\"} 7\\"#);
    learner.batch(&[
        measured(with(completion("1", now, odd, 1.0), "choice", "guarded"), 500.0, 0.25),
        measured(completion("2", now, odd, 1.0), 200_000.0, 0.5),
        failure("3", now, odd, 1),
        completion("3", now, "spare", 1.0),
        completion("4", now, "spare", 1.0),
        rating("1", now, 1, 0.5),
        ts1("5", "quiet", 1.0),
    ]);
    for (name, more_labels, value) in [
        ("requests_total", "", 3.0),
        ("failures_total", "", 1.0),
        ("cost_usd_total", "", 0.75),
        ("ratings_total", "", 1.0),
        ("rating_points_total", "", 0.5),
        ("share", "", 0.6),
        ("latency_seconds_bucket", r#",le="0.25""#, 0.0),
        ("latency_seconds_bucket", r#",le="0.5""#, 1.0),
        ("latency_seconds_bucket", r#",le="120""#, 1.0),
        ("latency_seconds_bucket", r#",le="+Inf""#, 2.0),
        ("latency_seconds_sum", "", 200.5),
        ("latency_seconds_count", "", 2.0),
    ] {
        let series = format!(r#"bandit_learner_arm_{name}{{key="chat",arm="{escaped}"{more_labels}}}"#);
        assert_eq!(learner.metric(&series), Some(value), "{series}");
    }
    assert_eq!(learner.metric(r#"bandit_learner_key_guarded_share{key="chat"}"#), Some(0.25));
    assert!(!learner.get("/metrics").text.contains("quiet"));
}

#[test]
fn a_fall_is_shown_and_a_rise_is_not() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    for (arm, before) in [("rises", 0.0), ("falls", 1.0)] {
        let reward = |number| if number < 200 { before } else { 1.0 - before };
        let events =
            (0..260).map(|number| completion(&format!("{arm}-{number}"), now_ms(), arm, reward(number)));
        learner.batch(&Vec::from_iter(events.map(|event| with(event, "key", arm))));
        let age =
            learner.metric(&format!(r#"bandit_learner_arm_fall_age_seconds{{key="{arm}",arm="{arm}"}}"#));
        assert_eq!(
            (age.is_some(), learner.metric("bandit_learner_falls_total")),
            (arm == "falls", Some(before))
        );
    }
}
