//! Settings, and what the start says about bad ones.

use crate::support::*;

#[test]
fn a_bad_value_stops_the_start_and_is_named() {
    let sandbox = Sandbox::sqlite();
    let cases = [
        ("BANDIT_LISTEN", "nowhere"),
        ("BANDIT_LISTEN", "0.0.0.0:0"),
        ("BANDIT_DB", ""),
        ("BANDIT_DB", "no-folder/learner.db"),
        ("BANDIT_DB", ":memory:"),
        ("BANDIT_DB_TIMEOUT_SECS", "0"),
        ("BANDIT_HISTORY_WINDOW_S", "2h"),
        ("BANDIT_HISTORY_WINDOW_S", "18446744073709551615"),
        ("BANDIT_HISTORY_ENVELOPE_TTL_S", "-1"),
        ("BANDIT_METRICS_ARMS", "-1"),
        ("BANDIT_RATING_WINDOW", "24"),
        ("BANDIT_RATING_WINDOW", "0s"),
        ("BANDIT_HISTORY_RETRY_HORIZON_S", ""),
        ("BANDIT_HISTORY_SKEW_S", "1.5"),
        ("BANDIT_HISTORY_MAX_EVENTS", "0"),
        ("BANDIT_HISTORY_MAINTENANCE_INTERVAL_S", "0"),
        ("BANDIT_REWARD_EVENT_LIMIT", "many"),
        ("BANDIT_RATING_WEIGHT", "NaN"),
        ("BANDIT_RATING_WEIGHT", "1.01"),
        ("BANDIT_MAX_ARMS", "0"),
        ("BANDIT_API_TOKEN", ""),
        ("BANDIT_ADMIN_TOKEN", "hunter2 hunter2"),
    ];
    for (name, value) in cases {
        let (code, output) = run(sandbox.command(&["serve"]).env(name, value));
        assert!(
            code == Some(2) && output.contains(name) && !output.contains("hunter2"),
            "{name}={value}: {output}"
        );
    }
    assert!(!sandbox.path("learner.db").exists());
}

#[test]
fn the_floor_is_exact_and_its_sum_is_shown() {
    let sandbox = Sandbox::new().set("BANDIT_HISTORY_WINDOW_S", 2999);
    let (code, output) = run(&mut sandbox.command(&["serve"]));
    assert!(code == Some(2) && output.contains("900 + retry horizon 1800 + skew 300 = 3000"), "{output}");
    let learner = sandbox.serve_with(&["--history-window-s", "3000"]);
    assert_eq!(learner.history()["window_ms"], 3_000_000);
}

#[test]
fn a_rating_window_sets_the_ttl_and_only_ever_widens_the_window() {
    for (span, ttl_ms, window_ms) in [("24h", 86_400_000, 88_500_000), ("30m", 1_800_000, 7_200_000)] {
        let history = Sandbox::new().serve_with(&["--rating-window", span]).history();
        assert_eq!([&history["envelope_ttl_ms"], &history["window_ms"]], [ttl_ms, window_ms]);
    }
}

#[test]
fn help_shows_no_secret() {
    let sandbox = Sandbox::sqlite().set("BANDIT_API_TOKEN", "hunter2").set("BANDIT_ADMIN_TOKEN", "hunter2");
    let help =
        sandbox.set("BANDIT_DB", "postgres://user:hunter2@localhost/db").succeeds(&["serve", "--help"]);
    assert!(help.contains("BANDIT_API_TOKEN") && !help.contains("hunter2"), "{help}");
}

#[test]
fn a_taken_port_is_named() {
    let (first, second) = (Sandbox::new(), Sandbox::new());
    let learner = first.serve();
    second.fails(&["serve", "--listen", learner.address()], "BANDIT_LISTEN");
}
