//! Kills, restarts and clean stops.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

use crate::support::*;

/// Kills the learner under load while it compacts, and accounts for every event after each kill.
fn survive_kills(kills: u64) {
    const WINDOW_S: u64 = 60;
    let sandbox = Sandbox::new().window(WINDOW_S, 0);
    let mut random = ChaCha8Rng::seed_from_u64(kills);
    let (mut learner, mut compacted) = (sandbox.serve(), 0);
    let (mut sequence, mut pulls) = (0, 0);
    for round in 0..kills {
        // Every other round's events are about to expire, so that starts and ticks have passes to make.
        let age_ms = if round % 2 == 0 { WINDOW_S * 1000 - 1_300 } else { WINDOW_S * 500 };
        let client = learner.clone();
        let sent = under_load(
            &client,
            round,
            || now_ms() - age_ms,
            || {
                sleep(Duration::from_millis(
                    random.random_range(0..if round % 8 == 0 { 1_300 } else { 200 }),
                ));
                compacted += learner.history()["maintenance"]["compacted_events"].as_u64().unwrap();
                learner.kill();
            },
        );
        assert_eq!(sandbox.rows_below_watermark(), 0);
        // A second kill, during the start and its first run.
        let mut starting = sandbox
            .command(&["serve"])
            .stdout(std::process::Stdio::null())
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap();
        sleep(Duration::from_millis(random.random_range(0..40)));
        starting.kill().unwrap();
        starting.wait().unwrap();
        assert_eq!(sandbox.rows_below_watermark(), 0);

        // Under a wide window, only the watermark can refuse a retry.
        let wide = sandbox.serve_with(&["--history-window-s", "86400"]);
        let watermark_ms = wide.history()["watermark_ms"].as_u64().unwrap();
        let is_compacted =
            |event: &Value| event["decision_at_ms"].as_u64().is_some_and(|at_ms| at_ms < watermark_ms);
        let (events, acks) = sent.acknowledged();
        for ((event, ack), again) in events.iter().zip(&acks).zip(wide.batch(&events)) {
            assert!(
                if is_compacted(event) { again["status"] == 410 } else { again == repeated(ack) },
                "{event} {ack} {again}"
            );
        }
        // Of an unanswered event that is now compacted, nobody can say whether it counted.
        let (unknown, retried): (Vec<_>, Vec<_>) = sent.unanswered.into_iter().partition(is_compacted);
        assert!(wide.batch(&retried).iter().all(|answer| answer["sequence"].is_u64()));
        let now_sequence = wide.parameters()["sequence"].as_u64().unwrap();
        let extra_events = (now_sequence - sequence).strict_sub((events.len() + retried.len()) as u64);
        let extra_pulls = (wide.pulls() - pulls).strict_sub(observations(&events) + observations(&retried));
        assert!(
            extra_events <= unknown.len() as u64 && extra_pulls <= observations(&unknown).min(extra_events)
        );
        (sequence, pulls) = (now_sequence, wide.pulls());
        wide.kill();
        learner = sandbox.serve();
    }
    assert!(compacted > 0 && pulls > 0);
    sandbox.succeeds(&["check"]);
}

#[test]
fn three_dozen_kills_lose_nothing_and_count_nothing_twice() {
    survive_kills(36);
}

#[test]
#[ignore = "a soak of several minutes: cargo test soak -- --ignored"]
fn soak_of_a_thousand_kills() {
    survive_kills(1_000);
}

#[test]
fn restarts_anywhere_leave_the_state_bit_identical_to_an_unbroken_run() {
    let (unbroken, broken) = (Sandbox::sqlite(), Sandbox::sqlite());
    unbroken.serve().stop();
    // The same seed of draws.
    fs::copy(&unbroken.db, &broken.db).unwrap();
    let events = mixed(2, 4_000, now_ms());
    let measure = |event: Value| match event["reward"].as_f64() {
        Some(reward) if event["key"] == "code" => measured(event, 100.0 + 900.0 * reward, reward / 1_000.0),
        _ => event,
    };
    let events: Vec<_> =
        events.into_iter().filter(|event| event["semantics"] != "ts1").map(measure).collect();
    let reference = unbroken.serve();
    let mut random = ChaCha8Rng::seed_from_u64(2);
    let mut rest = events.as_slice();
    while let Some(part) =
        rest.split_off(..random.random_range(1..200).min(rest.len())).filter(|part| !part.is_empty())
    {
        let learner = broken.serve();
        let answers: Vec<_> = part.chunks(17).flat_map(|chunk| learner.batch(chunk)).collect();
        assert_eq!((answers, learner.keys()), (reference.batch(part), reference.keys()));
        if random.random_bool(0.3) {
            learner.stop();
        }
    }
    assert!(reference.logged(&["detected a change"]) > 0);
    let mut both = broken.sql();
    both.execute(&format!("ATTACH '{}' AS unbroken", unbroken.db));
    let records = "SELECT record FROM reward_events INTERSECT SELECT record FROM unbroken.reward_events";
    assert_eq!(both.number(&format!("SELECT count(*) FROM ({records})")), events.len() as i64);
}

#[test]
fn a_stop_under_load_answers_what_it_took_and_leaves_one_whole_file() {
    for signal in [rustix::process::Signal::TERM, rustix::process::Signal::INT] {
        let sandbox = Sandbox::sqlite();
        let mut learner = sandbox.serve();
        let sent = under_load(&learner.clone(), 1, now_ms, || {
            eventually("events flow", || learner.pulls() > 500);
            learner.signal(signal);
            assert!(learner.wait().success());
        });
        assert!(!sandbox.path("learner.db-wal").exists());
        let copy = Sandbox::sqlite();
        fs::copy(&sandbox.db, &copy.db).unwrap();
        let (learner, (events, acks)) = (copy.serve(), sent.acknowledged());
        assert_eq!(learner.parameters()["sequence"], events.len());
        assert!(learner.batch(&events).into_iter().eq(acks.iter().map(repeated)));
    }
}
